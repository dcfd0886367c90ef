"""The CPU's own random orderings, found in parallel and without atomics.

In `rng.fill_permutations`, step i picks a place j ≤ i, moves what is there to place i, and puts i
there. So a place ends up with the last step that picked it. If none did, it keeps what its own step
moved to it: the step before that with the same pick, or if there is none, whatever the picked
place's own step had moved there. Only "the last step so far to pick each place" is serial, and it
is found for a window of WIDE steps at a time.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda, int32

from pgterm.kernels import rng
from pgterm.kernels.cuda import device
from pgterm.kernels.cuda.device import THREADS, WIDE, DeviceArray, Scratch, kernel, wide_kernel
from pgterm.kernels.cuda.twins import twin

_NONE = -1
_uniform, _substream = twin(rng.uniform), twin(rng.substream)


class _Steps(NamedTuple):
    """Each is [orderings, steps], but `last` is by place."""

    picks: DeviceArray
    earlier: DeviceArray  # the step before with the same pick
    latest: DeviceArray  # the last of its window with the same pick
    last: DeviceArray  # to pick this place


@wide_kernel
def _pick(key: int, steps: _Steps) -> None:
    picks = cuda.shared.array(WIDE, int32)
    thread, row, top = cuda.threadIdx.x, cuda.blockIdx.y, cuda.blockIdx.x * WIDE
    i, count = top + thread, steps.picks.shape[1]
    pick = picks[thread] = np.int32(_uniform(_substream(key, row), i, 0.0, 1.0) * (i + 1))
    cuda.syncthreads()
    if i < count:
        earlier = latest = _NONE
        for other in range(min(WIDE, count - top)):
            if picks[other] == pick:
                earlier, latest = top + other if other < thread else earlier, top + other
        steps.picks[row, i], steps.earlier[row, i] = pick, earlier
        steps.latest[row, i], steps.last[row, i] = latest, _NONE


@wide_kernel
def _join_windows(steps: _Steps) -> None:
    """Only a window's first step with each pick looks back, so no two threads meet."""
    row, count = cuda.blockIdx.x, steps.picks.shape[1]
    for top in range(0, count, WIDE):
        i = top + cuda.threadIdx.x
        if i < count and steps.earlier[row, i] == _NONE:
            pick = steps.picks[row, i]
            steps.earlier[row, i] = steps.last[row, pick]
            steps.last[row, pick] = steps.latest[row, i]
        cuda.syncthreads()


@kernel
def _trace_back(steps: _Steps, order: DeviceArray) -> None:
    row, place = cuda.blockIdx.y, cuda.grid(1)
    if place < order.shape[1]:
        found, i = steps.last[row, place], place
        while found == _NONE:
            found, i = steps.earlier[row, i], steps.picks[row, i]
        order[row, place] = found


def permutations(key: int, rows: int, count: int, scratch: Scratch) -> DeviceArray:
    """What `rng.fill_permutations` writes."""
    kinds = [np.int32] * len(_Steps._fields) + [np.int64]
    *tables, order = (scratch.take(rows * count, dtype=x).reshape(rows, count) for x in kinds)
    steps = _Steps(*tables)
    device.launch(_pick, (-(-count // WIDE), rows), WIDE, key, steps)
    device.launch(_join_windows, rows, WIDE, steps)
    device.launch(_trace_back, (-(-count // THREADS), rows), THREADS, steps, order)
    return order
