"""The worker process: it trains jobs and answers requests, in turn, until it is stopped."""

import atexit
import contextlib
import ctypes
import os
import queue
import signal
import struct
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pgterm.errors import Progress, RunError, UsageError, notices_to
from pgterm.jobs.groups import PROGRESS_SECONDS, done_with, open_run, progress_after, train_together
from pgterm.jobs.messages import (
    Detach,
    Done,
    Job,
    News,
    Notice,
    Release,
    Request,
    Stop,
    Together,
    failed_with,
)
from pgterm.jobs.process import STOP_SECONDS
from pgterm.jobs.signals import GRACE_SECONDS, SAVING_SECONDS, stop_on_signals
from pgterm.kernels import compile_listeners
from pgterm.pipes import received, send, take_standard_streams
from pgterm.store.records import Iteration

if TYPE_CHECKING:
    from pgterm.runs.run import Run
    from pgterm.runs.trials import TrialRun

_MOST_STDERR_BYTES = 2**20


class _Server:
    """The main thread works. One more listens for orders, and another enforces a stop."""

    def __init__(self, stopping: threading.Event) -> None:
        self._orders, self._replies = take_standard_streams()
        self._stopping = stopping
        self._detached = False
        self._to_do = queue.SimpleQueue[Job | Together | Request | None]()
        self._run: Run | TrialRun | None = None
        self._in_group = 0  # how many runs a stop must save
        self._released: set[Path] = set()
        self._replying = threading.Lock()
        self.ran_users_code = False

    def serve(self) -> None:
        for background in (self._listen, self._enforce_stop):
            threading.Thread(target=background, daemon=True).start()
        home = Path.cwd()
        with notices_to(lambda text: self._reply(Notice(text))):
            while order := self._to_do.get():
                os.chdir(home)  # the last environment may have moved
                self._reply(replace(self._carry_out(order), stopped=self._stopping.is_set()))
        self._stopping.set()

    def _listen(self) -> None:
        for order in received(self._orders):
            if isinstance(order, Stop):
                break
            if isinstance(order, Detach):
                self._detached = True
                self._to_do.put(None)
                while order.marker.exists():
                    time.sleep(PROGRESS_SECONDS)
                break
            if isinstance(order, Release):
                self._released.add(order.folder)
            else:
                self._released.clear()
                self._to_do.put(order)
        self._stopping.set()

    def _enforce_stop(self) -> None:
        """An iteration may be long, so after a moment the run ends at its last whole one."""
        self._stopping.wait()
        self._to_do.put(None)
        time.sleep(GRACE_SECONDS)
        if self._in_group:  # which can be saved only between its iterations
            time.sleep(STOP_SECONDS + SAVING_SECONDS * self._in_group)
        if run := self._run:
            run.abandon()
        self._reply(Done(stopped=True))
        _exit_at_once()

    def _reply(self, message: object) -> None:
        if not self._detached:
            with self._replying:
                send(self._replies, message)
        if os.fstat(2).st_size > _MOST_STDERR_BYTES:  # an environment may print at every step
            os.ftruncate(2, os.lseek(2, 0, os.SEEK_SET))

    def _carry_out(self, order: Job | Together | Request) -> Done:
        compile_listeners[:] = [lambda now: self._reply(Progress(now.doing, now.done, now.of))]
        try:
            if isinstance(order, Job):
                return self._train(order)
            if isinstance(order, Together):
                self._train_together(order.jobs)
            else:
                for record in order.answer():
                    self._reply(record)
        except (UsageError, RunError) as error:
            return failed_with(error)
        return Done()

    def _train_together(self, jobs: list[Job]) -> None:
        def should_stop(job: Job) -> bool:
            return self._stopping.is_set() or job.folder in self._released

        self._in_group = len(jobs)
        for job, message in train_together(jobs, should_stop):
            self._reply(News(job.folder, message))
        self._in_group = 0

    def _train(self, job: Job) -> Done:
        if self._stopping.is_set():
            return Done()
        self.ran_users_code |= job.needs_own_process
        run = self._run = open_run(job)
        told = time.monotonic()

        def tell(progress: Progress) -> None:
            nonlocal told
            if time.monotonic() - told > PROGRESS_SECONDS:
                told = time.monotonic()
                self._reply(progress)

        run.on_progress = tell
        try:
            with contextlib.closing(run.turns(self._stopping.is_set)) as turns:
                for record in turns:
                    if isinstance(record, Iteration):
                        tell(progress_after(record, run.config))
        finally:
            self._run = None
        return done_with(run)


def _bind_children() -> None:
    """Make whatever an environment starts end with this process, even if no parent is left."""
    if sys.platform == "win32":
        # A job object ends its members when its last handle closes, however this process ends.
        kernel32, handle = ctypes.WinDLL("kernel32"), ctypes.c_void_p
        kernel32.CreateJobObjectW.restype = handle
        job, this_process = handle(kernel32.CreateJobObjectW(None, None)), handle(-1)
        extended_limits, kill_on_close = 9, 0x2000
        limits = struct.pack("16xI124x", kill_on_close)
        kernel32.SetInformationJobObject(job, extended_limits, limits, len(limits))
        kernel32.AssignProcessToJobObject(job, this_process)
    else:
        atexit.register(_end_children)


def _end_children() -> None:
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        with contextlib.suppress(OSError, ValueError):  # only the main thread may set a handler
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)


def _exit_at_once() -> None:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    _end_children()
    os._exit(0)


def main() -> None:
    _bind_children()
    with stop_on_signals() as stopping:
        server = _Server(stopping)
        server.serve()
    if not server.ran_users_code:  # a user's module may have files to flush
        _exit_at_once()  # every log is closed, and unloading Numba takes longer than a short run


if __name__ == "__main__":
    main()
