"""A worker process as its parent sees it: started, listened to, stopped and reaped."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import IO, Any

from pgterm.jobs.messages import Exited, Order, Stop
from pgterm.jobs.signals import SAVING_SECONDS
from pgterm.pipes import FIXED_HASHES, received, send, wait_for_worker

STOP_SECONDS = 5.0  # a worker saves well within this, unless it is stuck in C
_NICENESS = 10


def launch(
    module: str, stdout: int, stderr: int | IO[bytes], nice: bool, gpu: str = ""
) -> subprocess.Popen[bytes]:
    """Run one of pgterm's modules outside the terminal's job, so that Ctrl-C does not reach it.

    A `nice` process gives way to its parent, which may have keys to answer. Given a `gpu`, it sees
    no other.
    """
    options: dict[str, Any] = {"process_group": 0}
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        if nice:
            flags |= subprocess.BELOW_NORMAL_PRIORITY_CLASS
        options = {"creationflags": flags}
    options["env"] = FIXED_HASHES | os.environ
    if gpu:
        options["env"]["CUDA_VISIBLE_DEVICES"] = gpu
    # -P keeps a stray numpy.py in the current folder from being imported.
    command = [sys.executable, "-P", "-m", module]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, **options
    )
    if nice and sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
    return process


def kill(pid: int) -> None:
    """End a worker at once, with every process that it started."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    kill_children(pid)


def kill_children(pid: int) -> None:
    """End what is left of a worker's process group. On Windows, its job object sees to that."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def _let_children_end(pid: int) -> None:
    """multiprocessing leaves a process that frees its shared memory once the worker has gone."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # which says that the group is empty
            for _ in range(30):
                os.killpg(pid, 0)
                time.sleep(0.01)


class Worker:
    """A process that runs `worker.py`. `deliver` gets its messages on another thread.

    The last message is always Exited. That comes from waiting on the process, and not on its pipe,
    which a child that it forked may hold open.
    """

    def __init__(
        self, deliver: Callable[["Worker", Any], object], nice: bool, gpu: str = ""
    ) -> None:
        self._deliver, self.gpu = deliver, gpu
        self._stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._process = launch("pgterm.jobs.worker", subprocess.PIPE, self._stderr, nice, gpu)
        self.pid = self._process.pid
        self._deadline = threading.Timer(STOP_SECONDS, self._kill_as_stuck)
        self._deadline.daemon = True
        self._stopping = self._stuck = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reaper = threading.Thread(target=self._reap, daemon=True)
        self._reader.start()
        self._reaper.start()

    def send(self, order: Order) -> None:
        """Give it an order. It takes them in turn, but hears Stop and Detach at once."""
        assert self._process.stdin
        send(self._process.stdin, order)

    def stop(self, runs: int = 0) -> None:
        """Ask it to save its `runs` and exit, and kill it if it has not in good time."""
        if not self._stopping:
            self._stopping = True
            self._deadline.interval += SAVING_SECONDS * runs
            self._deadline.start()
            self.send(Stop())

    def kill(self) -> None:
        """End it now. Whatever it has not saved is lost."""
        if self._process.returncode is None:
            kill(self.pid)

    def wait(self) -> None:
        """Return once Exited has been delivered."""
        self._reaper.join()

    def _kill_as_stuck(self) -> None:
        self._stuck = True
        self.kill()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies:
            wait_for_worker(replies)
            for message in received(replies):
                self._deliver(self, message)

    def _reap(self) -> None:
        status = self._process.wait()
        self._deadline.cancel()
        _let_children_end(self.pid)
        kill_children(self.pid)
        self._reader.join(STOP_SECONDS)
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        with self._stderr:
            self._deliver(self, Exited(self._reason_for(status)))

    def _reason_for(self, status: int) -> str:
        if self._stuck:
            return f"It did not stop within {STOP_SECONDS:g} s, so its process was killed."
        if status < 0:
            hint = ", as happens when memory runs out" if status == -9 else ""
            return f"Its process was ended by signal {-status}{hint}."
        self._stderr.seek(max(self._stderr.seek(0, os.SEEK_END) - 4096, 0))
        last_line = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"Its process ended with status {status}. {last_line}".rstrip()
