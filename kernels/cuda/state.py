"""The arrays that a group of runs keeps on the device, with a leading axis of runs."""

import enum
from typing import NamedTuple

from numba import cuda

from pgterm.kernels.arrays import record
from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.intrinsics import THREADS, Array, at
from pgterm.kernels.rollout.buffer import RolloutBuffer

POLICY, CRITIC = ROLES = range(2)
CLAIMED, PLAYED, LIMIT = range(3)  # a request's episodes claimed, steps played, most episodes
# The settings that a schedule may move. Each has a first value, a last, and one for after that.
RATE, CRITIC_RATE, ENTROPY_BONUS, CLIP, TRACE_DECAY = range(5)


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
# The critic stands in for the future at the ending `bootstraps_from`, and at those after it.
# The host sets the first three for each iteration. A run whose `snapshot_row` is −1 sits it out.
SETTINGS = record(
    snapshot_row=int, iteration=int, index=int,
    discount=float, n_step=int, bootstraps_from=int, has_critic=int,
    scans=(int, 2), multiples=(float, 2), among=int,
    normalize_advantages=int, normalize_observations=int, normalize_rewards=int,
    anneal_horizon=int, annealed_before=int, anneals_by_steps=int, ramps=(float, (5, 3)),
    aimed_kl=float, measured_share=float,
)  # fmt: skip
PROGRESS = record(env_steps=int, adam_steps=(int, 2), kl_penalty=float)
# One network's descent. One with no epochs is skipped. The last four fields start at 0.
DESCENT = record(
    loss_kind=int, loss_clip=float, kl_penalty=float, entropy_bonus=float,
    first_row=int, samples=int, epochs=int, minibatches=int, key=int,
    learning_rate=float, epsilon=float, max_norm=float, max_kl=float, steps_before=int,
    steps_taken=int, steps_reported=int, overflowed=int, counters=(int, 2),
)  # fmt: skip
# What one policy is to play: the fewest whole groups of a stream's episodes, from `first` on, that
# hold `steps`. The stream is child `index` of `key`. With a `policy` of −1, nothing is played.
REQUEST = record(
    policy=int, key=int, index=int, first=int, steps=int, group=int, greedy=int, noise=float,
    counters=(int, 3),
)  # fmt: skip
# What came of it. `fault` is the first ending that must not be trained on, if there is one.
TALLY = record(
    episodes=int, steps=int, average=float, deviation=float, least=float, greatest=float,
    fault=int, fault_episode=int, fault_step=int,
)  # fmt: skip
# Where one of a run's parallel environments stands between batches.
COPY = record(episode=int, age=int, total=float, discounted=float)


class Networks(NamedTuple):
    """A row for each run. A critic is laid out as the policy is, with its spare outputs at 0."""

    parameters: Array  # [roles, rows, stored floats]
    moments: Array  # [roles, rows, 2, parameters]
    scalers: Array  # [rows, 3, inputs]


class GroupSamples(NamedTuple):
    """What the networks learn from. Each has a row for each step of each run, but for `stds`."""

    observations: Array
    actions: Array
    outputs: Array
    log_probabilities: Array
    stds: Array  # [runs, 2, outputs]: of the policy that played
    values: Array  # [steps, 1]: the critic's, before the update
    targets: Array  # [roles, steps]


class Workspace(NamedTuple):
    """Each is [runs, roles, ...], but `scratch` has a row for each block."""

    descents: Array
    reports: Array  # [steps, figures], as on the CPU
    partials: Array  # [chunks, parameters and measures]; the first ends up holding their sum
    squares: Array  # [slices]: of the gradient
    scratch: Array


class Episodes(NamedTuple):
    """Some requests and their episodes. Each array has a row for each request."""

    requests: Array
    tallies: Array
    lengths: Array
    returns: Array
    endings: Array
    starts: Array  # in the rollout buffer, with one more for where the last episode stops


class Copies(NamedTuple):
    """The parallel environments, with a row for each run."""

    places: Array  # [rows, copies] of COPY
    states: Array  # [rows, copies, numbers]


class State(NamedTuple):
    """All that a checkpoint holds. The first rows are the runs', and the rest are for snapshots."""

    networks: Networks
    copies: Copies
    progress: Array
    running_moments: Array  # [rows, 3, inputs + 1]: of each input, and then of the return


class Batch(NamedTuple):
    """An iteration's steps. Each run has an equal share of the rows, of which it may use fewer."""

    rollout: RolloutBuffer
    episodes: Episodes  # or each copy's part of the rollout buffer
    samples: GroupSamples
    rewards: Array  # in the unit that the critic learns in
    values: Array
    bootstrap_values: Array
    returns_so_far: Array
    moments: Array  # [runs, series, parts, 5]


@Kernel
def snapshot(settings: Array, arrays: tuple[Array, ...]) -> None:
    """Copy each run's row of some arrays to its spare row. The grid is [blocks, arrays, runs]."""
    array, run = arrays[cuda.blockIdx.y], cuda.blockIdx.z
    snapshot_row = settings[run].snapshot_row
    if snapshot_row >= 0:
        first = cuda.blockIdx.x * THREADS + cuda.threadIdx.x
        for i in range(first, array.shape[1], cuda.gridDim.x * THREADS):
            array[at(snapshot_row), at(i)] = array[at(run), at(i)]
