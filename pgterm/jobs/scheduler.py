"""The scheduler that trains jobs on this machine's cores, for sweeps and the TUI alike.

Run as a program, it works through the queue of a TUI that has quit.
"""

import collections
import contextlib
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from pgterm.jobs import process
from pgterm.jobs.messages import Detach, Done, Event, Exited, Job
from pgterm.jobs.process import Worker
from pgterm.jobs.signals import stop_on_signals
from pgterm.machine import usable_cores
from pgterm.pipes import received, send
from pgterm.store import folders

_POLL_SECONDS = 0.2


class Scheduler(Protocol):
    """Trains jobs in other processes. Each job's last event is Done, unless `close` comes first."""

    def submit(self, job: Job) -> None:
        """Queue a job. It starts in a later `poll`."""

    def poll(self, timeout: float = 0) -> list[Event]:
        """Start the jobs that there is room for, and wait up to `timeout` seconds for news."""

    def close(self) -> None:
        """Drop the queue, stop the jobs that have started, and wait for their processes."""


class LocalScheduler(Scheduler):
    """A worker on each core, which pays its start-up once and then trains job after job."""

    def __init__(self, cores: int | None = None, nice: bool = False) -> None:
        self.cores, self._nice = usable_cores(cores), nice
        self._waiting = collections.deque[Job]()
        self._running: dict[Worker, Job] = {}
        self._leaving: set[Worker] = set()  # asked to stop, and not yet reaped
        self._inbox = queue.SimpleQueue[tuple[Worker, Any]]()

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    @property
    def busy(self) -> bool:
        """Whether any job is queued or in training."""
        return bool(self._waiting or self._running)

    def worker_of(self, folder: Path | None) -> Worker | None:
        """The process that is training in this folder, if one of this scheduler's is."""
        return next((each for each, job in self._running.items() if job.folder == folder), None)

    def poll(self, timeout: float = 0) -> list[Event]:
        self._start_jobs(idle=[])
        events, idle = list[Event](), list[Worker]()
        for worker, message in self._received(timeout):
            if isinstance(message, Exited):
                self._leaving.discard(worker)
                idle = [each for each in idle if each is not worker]
                if job := self._running.pop(worker, None):
                    events.append(Event(job, Done(message.reason)))
            elif job := self._running.get(worker):
                events.append(Event(job, message))
                if isinstance(message, Done):
                    del self._running[worker]
                    spent = job.needs_own_process or message.error or message.stopped
                    if spent or worker in self._leaving:
                        self._dismiss(worker)
                    else:
                        idle.append(worker)
        self._start_jobs(idle)
        return events

    def _received(self, timeout: float) -> list[tuple[Worker, Any]]:
        try:
            first = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return []
        return [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]

    def _start_jobs(self, idle: list[Worker]) -> None:
        """Fill the free cores. An idle worker is used again only between built-in environments."""
        while len(self._running) < self.cores:
            # One that was stopped and queued again waits for its last worker to let go.
            job = next((each for each in self._waiting if not self.worker_of(each.folder)), None)
            if not job:
                break
            threads = max(self.cores // (len(self._waiting) + len(self._running)), 1)
            self._waiting.remove(job)
            if idle and not job.needs_own_process:
                worker = idle.pop()
            else:
                worker = Worker(lambda *delivery: self._inbox.put(delivery), self._nice)
            self._running[worker] = job
            worker.send(replace(job, threads=threads))
        for worker in idle:
            self._dismiss(worker)

    def _dismiss(self, worker: Worker) -> None:
        self._leaving.add(worker)
        worker.stop()

    def stop(self, folder: Path) -> None:
        """Take that folder's job off the queue, or have its worker save it and exit."""
        self._waiting = collections.deque(job for job in self._waiting if job.folder != folder)
        if worker := self.worker_of(folder):
            self._dismiss(worker)

    def close(self) -> None:
        self._waiting.clear()
        for worker in self._running:
            self._dismiss(worker)
        for worker in self._leaving:
            worker.wait()

    def hand_over(self, root: Path) -> Path:
        """Leave the jobs to finish unattended. Returns the file whose deletion stops them."""
        waiting, self._waiting = [*self._waiting], collections.deque()
        for worker, job in self._running.items():
            # The successor knows a run by its lock, so one that has yet to take it starts again.
            if worker not in self._leaving and not folders.is_being_written(job.folder):
                self._dismiss(worker)
                waiting.insert(0, job)
        for worker in self._leaving:
            worker.wait()
        running = {w.pid: job for w, job in self._running.items() if w not in self._leaving}
        root.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(prefix="delete-to-stop-", dir=root)
        os.close(descriptor)
        marker = Path(name)
        for worker in self._running.keys() - self._leaving:
            worker.send(Detach(marker))
        successor = process.launch(__name__, subprocess.DEVNULL, subprocess.DEVNULL, self._nice)
        assert successor.stdin
        with successor.stdin as pipe:
            send(pipe, (marker, running, waiting))
        self._running.clear()
        return marker


def _finish_in_background(marker: Path, inherited: dict[int, Job], waiting: list[Job]) -> None:
    """Train the `waiting` jobs as cores come free of the `inherited` ones, given by process id."""
    scheduler = LocalScheduler(nice=True)
    cores = scheduler.cores
    for job in waiting:
        scheduler.submit(job)

    def still_training() -> dict[int, Job]:
        live = {pid: job for pid, job in inherited.items() if folders.is_being_written(job.folder)}
        for pid in inherited.keys() - live.keys():  # in case it crashed; if not, it is soon gone
            threading.Timer(process.STOP_SECONDS, process.kill_children, [pid]).start()
        return live

    with stop_on_signals() as stopping:
        while (inherited or scheduler.busy) and marker.exists() and not stopping.is_set():
            inherited = still_training()
            scheduler.cores = cores - len(inherited)
            scheduler.poll(_POLL_SECONDS)
        marker.unlink(missing_ok=True)
        deadline = time.monotonic() + process.STOP_SECONDS
        scheduler.close()
        while (inherited := still_training()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    for pid in inherited:
        process.kill(pid)
    for job in waiting:
        with contextlib.suppress(OSError):
            job.folder.rmdir()  # only if it never started, and so is empty


if __name__ == "__main__":
    _finish_in_background(*next(received(sys.stdin.buffer)))
