"""A process that trains one job after another. When its stdin closes, it saves and leaves."""

import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import msgspec

from pgterm.config import RunConfig
from pgterm.errors import EnvironmentCrash, RunError, UsageError, notices_to
from pgterm.kernels.cache import compile_listeners
from pgterm.learn.resume import resume
from pgterm.learn.run import Run, start
from pgterm.store import folders
from pgterm.store.records import Iteration

_GRACE_SECONDS = 0.5
_TELL_EVERY_SECONDS = 0.25


def open_run(config: RunConfig, folder: Path, threads: int) -> Run:
    if (folder / folders.LOG).exists():
        length = config.n_iter, config.total_steps
        return resume(folder, *length, config.env, threads, past_target=False)
    return start(config, folder, threads)


def reason_for(error: UsageError | RunError) -> str:
    """A sweep has no room for tracebacks, so this names the line where an environment raised."""
    reason, cause = str(error), error.__cause__
    if isinstance(error, EnvironmentCrash) and cause and cause.__traceback__:
        *_, frame = traceback.extract_tb(cause.__traceback__)
        reason += f" ({Path(frame.filename).name}, line {frame.lineno})"
    return reason.encode(errors="replace").decode()


def _train(run: Run, stopping: threading.Event, tell: Callable[[str, object], None]) -> None:
    told = time.monotonic()
    for record in run.records(stopping.is_set):
        if isinstance(record, Iteration) and time.monotonic() - told > _TELL_EVERY_SECONDS:
            told = time.monotonic()
            tell(
                "done",
                run.config.position(record.iteration + 1, record.env_steps) / run.config.length,
            )


def main() -> None:
    # An environment may print, or read: neither may touch the pipes to the sweep.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    jobs, stopping, running = queue.SimpleQueue[bytes](), threading.Event(), list[Run]()

    def tell(kind: str, what: object) -> None:
        if not stopping.is_set():
            os.write(answers, msgspec.json.encode([kind, what]) + b"\n")

    def listen() -> None:
        for line in orders:
            jobs.put(line)
        stopping.set()
        jobs.put(b"")
        time.sleep(_GRACE_SECONDS)
        for run in running:
            run.abandon()
        os._exit(130)

    threading.Thread(target=listen, daemon=True).start()
    compile_listeners[:] = [
        lambda _: tell("notice", "Compiling kernels for this CPU. They are kept.")
    ]
    home = Path.cwd()
    while (line := jobs.get()) and not stopping.is_set():
        config, folder, threads = msgspec.json.decode(line, type=tuple[RunConfig, str, int])
        os.chdir(home)
        try:
            with notices_to(lambda text: tell("notice", text)):
                running[:] = [open_run(config, Path(folder), threads)]
                _train(running[0], stopping, tell)
            tell("ended", "")
        except (UsageError, RunError) as error:
            tell("ended", reason_for(error))
    sys.stderr.flush()
    os._exit(0)  # every log is closed, and unloading Numba would take longer than a short run


if __name__ == "__main__":
    main()
