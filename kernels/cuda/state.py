"""The arrays that a group of runs keeps on the device, with a leading axis of runs."""

import enum
from typing import NamedTuple

from numba import cuda

from pgterm.kernels.arrays import record
from pgterm.kernels.cuda.compiling import THREADS, Array, Kernel, at
from pgterm.kernels.cuda.descent import Lessons, Networks
from pgterm.kernels.cuda.play import Episodes, Lanes
from pgterm.kernels.tape import Tape


class Scan(enum.IntEnum):
    """The sums over rewards that an estimator may take."""

    NONE = 0
    WHOLE_RETURN = 1
    REWARD_TO_GO = 2
    N_STEP = 3
    GAE = 4


class Among(enum.IntEnum):
    """How an episode's return is set against those of its group."""

    ALONE = 0
    LEAVE_ONE_OUT = 1
    STANDARDISED = 2


# All that may differ between the runs of a group, beside their descents and requests.
#
# The advantages are a scan plus some multiple of the critic's values, and so are its targets.
# `bootstraps_from` is the first of the tape's endings at which the critic stands in for the future.
# The host sets the first three for each iteration. With a `slot` of −1, the run sits it out.
SETTINGS = record(
    slot=int, iteration=int, index=int,
    discount=float, trace_decay=float, n_step=int, bootstraps_from=int, has_critic=int,
    scans=(int, 2), multiples=(float, 2), among=int,
    normalize_advantages=int, normalize_observations=int, normalize_rewards=int,
    anneal_horizon=int, annealed_before=int, anneals_by_steps=int, rate_past_horizon=float,
    aimed_kl=float,
)  # fmt: skip
PROGRESS = record(env_steps=int, adam_steps=(int, 2), kl_penalty=float)


class State(NamedTuple):
    """All that a checkpoint holds. The first rows are the runs', and the rest are for snapshots."""

    networks: Networks
    lanes: Lanes
    progress: Array
    running_moments: Array  # [rows, 3, inputs + 1]: of each input, and then of the return


class Batch(NamedTuple):
    """An iteration's steps. Each run has an equal share of the rows, of which it may use fewer."""

    tape: Tape
    episodes: Episodes  # or each lane's part of the tape
    lessons: Lessons
    rewards: Array  # in the unit that the critic learns in
    values: Array
    bootstrap_values: Array
    returns_so_far: Array
    moments: Array  # [runs, series, parts, 5]


@Kernel
def snapshot(settings: Array, arrays: tuple[Array, ...]) -> None:
    """Copy each run's row of some arrays to its slot. The grid is [blocks, arrays, runs]."""
    array, run = arrays[cuda.blockIdx.y], cuda.blockIdx.z
    slot = settings[run].slot
    if slot >= 0:
        first = cuda.blockIdx.x * THREADS + cuda.threadIdx.x
        for i in range(first, array.shape[1], cuda.gridDim.x * THREADS):
            array[at(slot), at(i)] = array[at(run), at(i)]
