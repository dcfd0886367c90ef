"""Means and deviations of a batch's series of numbers, in float64 and in a fixed order."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float64

from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.intrinsics import THREADS, Array, at, inline, part
from pgterm.kernels.cuda.state import CRITIC, POLICY, Batch, State
from pgterm.kernels.rollout.buffer import CUT, GOING

# The series. These four are known once the advantages are, and the others once the batch is played.
ADVANTAGES, VALUES, TARGETS, RESIDUALS = range(4)
RETURNS_SO_FAR, EPISODE_RETURNS, EPISODE_LENGTHS, ENDINGS, FIRST_INPUT = range(4, 9)

PART_ROWS = 32 * THREADS
MOST_PARTS = 64


class Moments(NamedTuple):
    number: float
    mean: float
    squares: float  # their summed squared deviation
    least: float
    greatest: float


@inline
def joined(one: Moments, other: Moments) -> Moments:
    """The summary of both (Chan et al., 1979). Equal numbers have no deviation at all."""
    if not (one.number and other.number):
        return one if one.number else other
    number = one.number + other.number
    gap = other.mean - one.mean
    share = other.number / number
    squares = one.squares + other.squares + one.number * share * gap * gap
    least, greatest = min(one.least, other.least), max(one.greatest, other.greatest)
    return Moments(number, one.mean + share * gap, squares, least, greatest)


@inline
def deviation(moments: Moments) -> float:
    return math.sqrt(moments.squares / moments.number)


@inline
def _read(row: Array) -> Moments:
    return Moments(row[0], row[1], row[2], row[3], row[4])


@inline
def _write(row: Array, moments: Moments) -> None:
    row[0], row[1], row[2], row[3], row[4] = moments


@inline
def moments_of(batch: Batch, run: int, series: int) -> Moments:
    """The summary of one series, after `summarise`."""
    parts = batch.moments[run, series]
    total = _read(parts[0])
    for index in range(1, len(parts)):
        total = joined(total, _read(parts[index]))
    return total


@inline
def running_with(state: State, run: int, column: int, more: Moments) -> Moments:
    """One column of a run's running moments, with these numbers too."""
    table = state.running_moments[run]
    return joined(Moments(table[0, column], table[1, column], table[2, column], 0.0, 0.0), more)


@inline
def first_row_of(batch: Batch, run: int) -> int:
    return run * (len(batch.rewards) // len(batch.moments))


@inline
def _number(batch: Batch, series: int, row: int) -> Any:
    rollout, targets = batch.rollout, batch.samples.targets
    if series >= FIRST_INPUT:
        return np.float64(rollout.observations[row, series - FIRST_INPUT])
    if series == ADVANTAGES:
        return targets[POLICY, row]
    if series == VALUES:
        return batch.values[row]
    if series == TARGETS:
        return targets[CRITIC, row]
    if series == RESIDUALS:
        return targets[CRITIC, row] - batch.values[row]
    if series == RETURNS_SO_FAR:
        return batch.returns_so_far[row]
    if series == EPISODE_RETURNS:
        return rollout.returns[row]
    return np.float64(rollout.lengths[row] if series == EPISODE_LENGTHS else rollout.endings[row])


@Kernel
def summarise(settings: Array, batch: Batch, first_series: int) -> None:
    """Each block sums up one part of one series. The grid is [parts, series, runs]."""
    series, run, thread = first_series + cuda.blockIdx.y, cuda.blockIdx.z, cuda.threadIdx.x
    if settings[run].snapshot_row < 0 or (
        series >= FIRST_INPUT and not settings[run].normalize_observations
    ):
        return
    start, stop = part(batch.episodes.tallies[run].steps, cuda.blockIdx.x, cuda.gridDim.x)
    first_row = first_row_of(batch, run)
    own = Moments(0.0, 0.0, 0.0, 0.0, 0.0)
    of_episodes = EPISODE_RETURNS <= series <= EPISODE_LENGTHS
    for row in range(first_row + start + thread, first_row + stop, THREADS):
        if not of_episodes or GOING < batch.rollout.endings[at(row)] < CUT:
            number = _number(batch, series, at(row))
            own = joined(own, Moments(1.0, number, 0.0, number, number))

    table = cuda.shared.array((THREADS, 5), float64)
    half = THREADS // 2
    while half:
        if half <= thread < 2 * half:
            _write(table[thread], own)
        cuda.syncthreads()
        if thread < half:
            own = joined(own, _read(table[thread + half]))
        half //= 2
    if thread == 0:
        _write(batch.moments[run, series, cuda.blockIdx.x], own)
