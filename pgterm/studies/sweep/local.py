"""This machine's cores: a long-lived worker on each, which pays its start-up once."""

import collections
import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any

import msgspec

from pgterm.child import Child, command_for
from pgterm.errors import notice
from pgterm.machine import usable_cores
from pgterm.studies.sweep.grid import Job
from pgterm.studies.sweep.outcomes import Ended

_Heard = queue.SimpleQueue[tuple["_Worker", str, Any]]


class _Worker:
    def __init__(self, heard: _Heard) -> None:
        self.child = Child(command_for("pgterm.studies.sweep.worker"), piped=True, yielding=False)
        threading.Thread(target=self._listen, args=(heard,), daemon=True).start()

    def _listen(self, heard: _Heard) -> None:
        assert self.child.process.stdout
        with self.child.process.stdout as lines:
            for line in lines:
                kind, what = msgspec.json.decode(line)
                heard.put((self, kind, what))
        heard.put((self, "died", ""))

    def give(self, job: Job, threads: int) -> None:
        assert self.child.process.stdin
        with contextlib.suppress(OSError):  # then it has died, and its listener says so
            self.child.process.stdin.write(
                msgspec.json.encode([job.config, str(job.folder), threads]) + b"\n"
            )
            self.child.process.stdin.flush()

    def dismiss(self) -> None:
        assert self.child.process.stdin
        with contextlib.suppress(OSError):
            self.child.process.stdin.close()


class LocalCrew:
    def __init__(self, threads: int | None) -> None:
        self.cores = min(threads or usable_cores(), usable_cores())

    def __call__(
        self, jobs: Sequence[Job], advanced: Callable[[Job, float], None], stopping: threading.Event
    ) -> Generator[Ended, None, None]:
        waiting, threads = collections.deque(jobs), max(self.cores // len(jobs), 1)
        heard = _Heard()
        everyone, busy = list[_Worker](), dict[_Worker, Job]()

        def employ(worker: _Worker | None) -> None:
            if waiting:
                if not worker:
                    everyone.append(worker := _Worker(heard))
                busy[worker] = waiting.popleft()
                worker.give(busy[worker], threads)

        try:
            for _ in range(self.cores):
                employ(None)
            while busy and not stopping.is_set():
                try:
                    worker, kind, what = heard.get(timeout=0.1)
                except queue.Empty:
                    continue
                if kind == "notice":
                    notice("%s", what)
                elif kind == "done":
                    worker.child.last_message()  # which keeps its stderr from growing
                    advanced(busy[worker], what)
                elif job := busy.pop(worker, None):
                    error = (
                        str(what)
                        if kind == "ended"
                        else worker.child.reap() or "Its process was stopped."
                    )
                    # A user's module may keep state, which the next run must not start from.
                    if spent := ":" in job.config.env:
                        worker.dismiss()
                    employ(worker if kind == "ended" and not spent else None)
                    yield Ended(job, error)
        finally:
            for worker in everyone:
                worker.dismiss()
            for worker in everyone:
                worker.child.reap()
