"""Sharing out compiling between processes, through the cache's folder.

A process locks whatever it compiles, so no other does the same. What will be needed soon is left
there as a request. A process that has to wait for a lock compiles those meanwhile, and so do the
helpers that a run starts on its other cores.
"""

import contextlib
import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from pgterm.kernels import Compiling, compile_listeners
from pgterm.kernels.compiler import cache

_MOST_HELPERS = 3
_JOBS_FOR_A_HELPER = 3
_POLL_SECONDS = 0.02
_MOST_WAIT_SECONDS = 60  # for another process, which may have been suspended
_MOST_IDLE_SECONDS = 2  # of a helper


class Job(Protocol):
    """Something to compile. It is pickled, for whichever process gets to it first."""

    @property
    def name(self) -> str:
        """The name of its file in the cache."""

    def build(self) -> bytes:
        """The contents of that file."""


_expected: list[tuple[Callable[[], Sequence[Job]], int]] = []
_needed: set[str] = set()  # the names that this process has found missing


def expect(jobs: Callable[[], Sequence[Job]], cores: int) -> None:
    """Say what will be needed. It costs nothing until something is missing from the cache."""
    _expected[:] = [(jobs, cores)]


def request(job: Job) -> bool:
    """Ask any process to compile this. Returns False if the cache has it already."""
    if cache.has(job.name):
        return False
    _needed.add(job.name)
    cache.save(job.name + cache.REQUEST, pickle.dumps(job))
    return True


def obtain(name: str, build: Callable[[], bytes]) -> bytes:
    """What the cache holds under this name, once this process or another has built it."""
    if (payload := cache.load(name)) is not None:
        return payload
    _needed.add(name)
    _request_expected()
    deadline = time.monotonic() + _MOST_WAIT_SECONDS
    while True:
        progress = Compiling(name.partition("-")[0], sum(map(cache.has, _needed)), len(_needed))
        for listener in compile_listeners:
            listener(progress)
        with _claim(name) as is_ours:
            if is_ours or time.monotonic() > deadline:
                return _built(name, build)
        if not _do_one_request():
            time.sleep(_POLL_SECONDS)


def _built(name: str, build: Callable[[], bytes]) -> bytes:
    try:
        payload = cache.load(name)
        if payload is None:
            payload = build()
            cache.save(name, payload)
        return payload
    finally:
        cache.delete(name + cache.REQUEST)


@contextlib.contextmanager
def _claim(name: str) -> Iterator[bool]:
    """Try to lock this name. Yields False only if another process holds the lock."""
    from filelock import FileLock, Timeout

    is_ours = True
    with contextlib.ExitStack() as held:
        try:
            cache.make_folder()
            held.enter_context(FileLock(cache.folder() / (name + cache.LOCK), timeout=0))
            held.callback(cache.delete, name + cache.LOCK)
        except Timeout:
            is_ours = False
        except (OSError, NotImplementedError):
            pass
        yield is_ours


def _do_one_request() -> bool:
    """Compile the oldest request that nobody has claimed. Returns whether there was one."""
    for name in cache.requested():
        with _claim(name) as is_ours:
            if is_ours:
                with contextlib.suppress(Exception):  # whoever needs it will meet the error too
                    _built(name, lambda: _build_request(name))  # noqa: B023
                return True
    return False


def _build_request(name: str) -> bytes:
    job: Job = pickle.loads(cache.load(name + cache.REQUEST) or b"")
    return job.build()


def _request_expected() -> None:
    if not _expected:
        return
    jobs, cores = _expected.pop()
    missing = sum(map(request, jobs()))
    if cache.requested():  # or else the cache cannot be written, and a helper's work would be lost
        for _ in range(min(cores - 1, missing // _JOBS_FOR_A_HELPER, _MOST_HELPERS)):
            threading.Thread(target=_run_helper, daemon=True).start()


def _run_helper() -> None:
    command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.help_out()"]
    nowhere = subprocess.DEVNULL
    with (
        contextlib.suppress(OSError),
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere) as helper,
    ):
        helper.wait()


def help_out() -> None:
    """A helper process's main loop. It ends when there is no work, or when its parent does."""

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.disable()
    last_busy = time.monotonic()
    while time.monotonic() - last_busy < _MOST_IDLE_SECONDS:
        if _do_one_request():
            last_busy = time.monotonic()
        else:
            time.sleep(_POLL_SECONDS)
    os._exit(0)
