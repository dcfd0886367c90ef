"""These run on a GPU if there is one. tests/test_cuda.py runs them under the simulator."""

import importlib.util
import os
import pickle
import threading

import greenlet
import numpy as np
import pytest


def _has_device():
    if not importlib.util.find_spec("numba_cuda"):
        return False
    from numba import cuda

    return cuda.is_available()


collect_ignore_glob = [] if _has_device() else ["test_*.py"]


def _take_turns(block, block_index, *arguments):
    """Run a simulated block's threads one by one, each as far as its next barrier.

    The simulator's own threads are slow to start, and race to allocate shared memory. The order
    flips with each round and block, so a kernel that lacks a barrier gives a wrong result.
    """
    from numba.cuda.simulator.kernelapi import Dim3

    host = threading.current_thread()
    host.blockIdx, host.syncthreads = Dim3(*block_index), greenlet.getcurrent().switch
    threads = [
        (Dim3(*index), greenlet.greenlet(lambda: block._f(*arguments)))
        for index in np.ndindex(*block._block_dim)
    ][:: -1 if sum(block_index) % 2 else 1]
    while not threads[0][1].dead:
        for host.threadIdx, thread in threads:
            thread.switch()
        assert len({thread.dead for _, thread in threads}) == 1, "only some reached a barrier"
        threads.reverse()


@pytest.fixture(autouse=True)
def threads_in_turn(monkeypatch):
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        monkeypatch.setattr("numba.cuda.simulator.kernel.BlockManager.run", _take_turns)


def _specimen(value):
    """A value of the same Numba type, with nothing in it."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_specimen, value))
    return (
        np.zeros((2,) * len(value.shape), value.dtype) if hasattr(value, "copy_to_host") else value
    )


@pytest.fixture(autouse=True)
def launches_recorded(monkeypatch):
    """With PGTERM_LAUNCHES, what each kernel is really given goes there, to be compiled for."""
    from pgterm.kernels.cuda import device, fused, losses, rollout

    if not (path := os.environ.get("PGTERM_LAUNCHES")):
        return
    launch, makers = device.launch, {}

    def noting(make):
        def noted(*given):
            plain = [(x.dynamics, x.planar) if hasattr(x, "planar") else x for x in given]
            makers[entry := make(*given)] = make.__module__, make.__name__, plain
            return entry

        return noted

    for module in (fused, losses, rollout):
        for name in (each for each in [*vars(module)] if each.endswith("_kernel")):
            monkeypatch.setattr(module, name, noting(getattr(module, name)))

    def recorded(entry, blocks, threads, *arguments):
        made = makers.get(entry) or (entry.py_func.__module__, entry.py_func.__name__, None)
        with open(path, "ab") as file:  # noqa: PTH123
            pickle.dump((*made, [*map(_specimen, arguments)]), file)
        launch(entry, blocks, threads, *arguments)

    monkeypatch.setattr(device, "launch", recorded)
