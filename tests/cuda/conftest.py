"""These run on a GPU if there is one. tests/test_cuda.py runs them without: see the manual."""

import os
import threading

import greenlet
import numpy as np
import pytest

from pgterm.training.hardware import has_gpu

if os.environ.get("PGTERM_STAND_IN"):
    import stand_in  # noqa: F401

collect_ignore_glob = [] if has_gpu() else ["test_*.py"]


def _take_turns(block, block_index, *arguments):
    """Run a simulated block's threads one by one, each as far as its next barrier.

    The simulator's own threads are slow to start, and race to allocate shared memory. The order
    flips with each round and block, so a kernel that lacks a barrier gives a wrong result.
    """
    from numba.cuda.simulator.kernelapi import Dim3

    host, barrier, votes = threading.current_thread(), greenlet.getcurrent().switch, {}

    def count(vote):
        votes[host.threadIdx.x] = bool(vote)
        barrier()
        total = sum(votes.values())
        barrier()
        return total

    host.blockIdx, host.syncthreads = Dim3(*block_index), barrier
    host.syncthreads_count, host.syncthreads_or = count, lambda vote: int(count(vote) > 0)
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


@pytest.fixture
def unchecked(monkeypatch):
    """The check before each run has tests of its own, and is slow to simulate."""
    monkeypatch.setattr("pgterm.training.cuda.readiness.check_kernels", lambda *_: None)
