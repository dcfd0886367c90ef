"""The scheduler that trains jobs on this machine's cores and GPUs, for sweeps and the TUI alike.

Run as a program, it works through the queue of a TUI that has quit.
"""

import collections
import contextlib
import math
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Hashable
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from pgterm.jobs import process
from pgterm.jobs.messages import Detach, Done, Event, Exited, Job, News, Release, Together
from pgterm.jobs.process import Worker
from pgterm.jobs.signals import SAVING_SECONDS, stop_on_signals
from pgterm.machine import usable_cores, visible_gpus
from pgterm.pipes import received, send
from pgterm.store import folders
from pgterm.training.grouping import shape_of

_POLL_SECONDS = 0.2


class Scheduler(Protocol):
    """Trains jobs in other processes. Each job's last event is Done, unless `close` comes first."""

    def slots(self, device: str) -> int:
        """How many jobs, or groups of them, it can train at once on this kind of device."""

    def submit(self, job: Job) -> None:
        """Queue a job. It starts in a later `poll`."""

    def poll(self, timeout: float = 0) -> list[Event]:
        """Start the jobs that there is room for, and wait up to `timeout` seconds for news."""

    def close(self) -> None:
        """Drop the queue, stop the jobs that have started, and wait for their processes."""


class LocalScheduler(Scheduler):
    """A worker on each core, which pays its start-up once and then trains job after job.

    Each GPU has one of them, which trains the waiting jobs of one shape together.
    """

    def __init__(
        self, cores: int | None = None, nice: bool = False, keeps_workers: bool = False
    ) -> None:
        """With `keeps_workers`, an idle one waits for another job, as a search needs."""
        self.cores, self._nice, self._keeps_workers = usable_cores(cores), nice, keeps_workers
        self._idle: list[Worker] = []
        self._waiting = collections.deque[Job]()
        self._running: dict[Worker, dict[Path, Job]] = {}  # with the jobs that have yet to end
        self._released: set[Path] = set()  # told to leave their groups
        self._spent: set[Worker] = set()  # not to be used again
        self._leaving: set[Worker] = set()  # asked to stop, and not yet reaped
        self._inbox = queue.SimpleQueue[tuple[Worker, Any]]()

    def slots(self, device: str) -> int:
        return max(len(visible_gpus()), 1) if device == "cuda" else self.cores

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def worker_of(self, folder: Path | None) -> Worker | None:
        """The process that is training in this folder, if one of this scheduler's is."""
        return next((each for each, jobs in self._running.items() if folder in jobs), None)

    def poll(self, timeout: float = 0) -> list[Event]:
        self._start_jobs()
        events: list[Event] = []
        for worker, message in self._received(timeout):
            jobs = self._running.get(worker, {})
            if isinstance(message, Exited):
                self._leaving.discard(worker)
                self._spent.discard(worker)
                self._idle = [each for each in self._idle if each is not worker]
                self._running.pop(worker, None)
                events += [Event(job, Done(message.reason)) for job in jobs.values()]
            elif isinstance(message, News) and message.folder in jobs:
                news = message.message
                events.append(Event(jobs[message.folder], news))
                if isinstance(news, Done):
                    del jobs[message.folder]
                    if news.error:  # after a fault, a GPU answers that process no more
                        self._spent.add(worker)
            elif worker in self._running and not isinstance(message, News):
                events += [Event(job, message) for job in jobs.values()]
                if isinstance(message, Done):
                    del self._running[worker]
                    if message.left_no_trace:
                        self._spent.discard(worker)
                    if message.error or message.stopped or worker in self._spent | self._leaving:
                        self._dismiss(worker)
                    else:
                        self._idle.append(worker)
        self._start_jobs()
        return events

    def _received(self, timeout: float) -> list[tuple[Worker, Any]]:
        try:
            first = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return []
        return [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]

    def _start_jobs(self) -> None:
        """Fill the free cores. A session of a user's code gets a worker that has run nothing."""
        while len(self._running) < self.cores:
            jobs, gpu = self._take_next()
            if not jobs:
                break
            threads = max(self.cores // (len(self._waiting) + len(self._running) + 1), 1)
            worker = next((each for each in self._idle if each.gpu == gpu), None)
            if worker and (jobs[0].is_trial or not jobs[0].needs_own_process):
                self._idle.remove(worker)
            else:
                worker = Worker(lambda *delivery: self._inbox.put(delivery), self._nice, gpu)
            self._running[worker] = {job.folder: job for job in jobs}
            self._released -= self._running[worker].keys()
            if jobs[0].needs_own_process:
                self._spent.add(worker)
            if group_key(jobs[0]):
                worker.send(Together(jobs))
            else:
                worker.send(replace(jobs[0], threads=threads))
        while self._idle and not self._keeps_workers:
            self._dismiss(self._idle.pop())

    def _take_next(self) -> tuple[list[Job], str]:
        """The first job that can start, with any that go with it, and any GPU that they need."""
        free_gpus: list[str] | None = None
        for job in self._waiting:
            if job.config.device == "cuda" and free_gpus is None:
                taken = {worker.gpu for worker in self._running}
                free_gpus = [each for each in visible_gpus() if each not in taken]
            # One that was stopped and queued again waits for its last worker to let go.
            if (free_gpus or job.config.device != "cuda") and not self.worker_of(job.folder):
                break
        else:
            return [], ""
        gpu = free_gpus[0] if free_gpus and job.config.device == "cuda" else ""
        key = group_key(job)
        if not (key and free_gpus):
            self._waiting.remove(job)
            return [job], gpu
        alike = [x for x in self._waiting if group_key(x) == key and not self.worker_of(x.folder)]
        jobs = alike[: math.ceil(len(alike) / len(free_gpus))]
        started = {each.folder for each in jobs}
        self._waiting = collections.deque(x for x in self._waiting if x.folder not in started)
        return jobs, gpu

    def _dismiss(self, worker: Worker) -> None:
        self._leaving.add(worker)
        worker.stop(len(self._running.get(worker, ())))

    def stop(self, folder: Path) -> None:
        """Take that folder's job off the queue, or have its worker save it and let it go."""
        self._waiting = collections.deque(job for job in self._waiting if job.folder != folder)
        if worker := self.worker_of(folder):
            if group_key(self._running[worker][folder]):
                worker.send(Release(folder))
                self._released.add(folder)
            else:
                self._dismiss(worker)

    def close(self) -> None:
        self._waiting.clear()
        for worker in (*self._running, *self._idle):
            self._dismiss(worker)
        self._idle.clear()
        for worker in self._leaving:
            worker.wait()

    def hand_over(self, root: Path) -> Path:
        """Leave the jobs to finish unattended. Returns the file whose deletion stops them."""
        waiting = list(self._waiting)
        self._waiting.clear()
        for worker, jobs in self._running.items():
            # The successor knows a run by its lock, so one that has yet to take it starts again.
            if worker not in self._leaving and not all(map(folders.is_being_written, jobs)):
                self._dismiss(worker)
                waiting[:0] = [job for job in jobs.values() if job.folder not in self._released]
        for worker in self._leaving:
            worker.wait()
        staying = self._running.keys() - self._leaving
        running = {worker.pid: list(self._running[worker].values()) for worker in staying}
        root.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(prefix="delete-to-stop-", dir=root)
        os.close(descriptor)
        marker = Path(name)
        for worker in staying:
            worker.send(Detach(marker))
        successor = process.launch(__name__, subprocess.DEVNULL, subprocess.DEVNULL, self._nice)
        assert successor.stdin
        with successor.stdin as pipe:
            send(pipe, (marker, running, waiting))
        self._running.clear()
        return marker


def group_key(job: Job) -> Hashable | None:
    """What the jobs that train together have in common, or None if this one trains alone."""
    return None if job.script else shape_of(job.config)


def _finish_in_background(
    marker: Path, inherited: dict[int, list[Job]], waiting: list[Job]
) -> None:
    """Train the `waiting` jobs as cores come free of the `inherited` ones, given by process id."""
    scheduler = LocalScheduler(nice=True)
    cores = scheduler.cores
    for job in waiting:
        scheduler.submit(job)

    def still_training() -> dict[int, list[Job]]:
        live = {
            pid: jobs
            for pid, jobs in inherited.items()
            if any(folders.is_being_written(job.folder) for job in jobs)
        }
        for pid in inherited.keys() - live.keys():  # in case it crashed; if not, it is soon gone
            threading.Timer(process.STOP_SECONDS, process.kill_children, [pid]).start()
        return live

    with stop_on_signals() as stopping:
        while (inherited or scheduler.busy) and marker.exists() and not stopping.is_set():
            inherited = still_training()
            gpu_in_use = any(jobs[0].config.device == "cuda" for jobs in inherited.values())
            scheduler.cores = 0 if gpu_in_use else cores - len(inherited)
            scheduler.poll(_POLL_SECONDS)
        marker.unlink(missing_ok=True)
        deadline = time.monotonic() + process.STOP_SECONDS
        deadline += SAVING_SECONDS * sum(map(len, inherited.values()))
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
