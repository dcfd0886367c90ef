"""The rollout buffer: what happened at each step, with episodes lying end to end."""

from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import Bytes, Doubles, Floats, Ints

# How a step ends its episode.
GOING = 0
TERMINATED = 1
TIME_LIMIT = 2
CUT = 3  # the batch is full; the episode goes on in the next one
# Each of these ends the run.
BAD_OBSERVATION = 4
BAD_ACTION = 5
BAD_REWARD = 6
UNSTABLE = 7
RAISED = 8


class RolloutBuffer(NamedTuple):
    """A batch's arrays, with a row for each step."""

    observations: Floats  # as `Spaces.packed` stores them
    outputs: Floats  # the policy's means, and then its log-probabilities
    actions: Floats  # as sampled, before any clipping
    log_probabilities: Floats
    rewards: Doubles
    endings: Bytes
    # These three are written only at a step that has an ending.
    final_observations: Floats
    returns: Doubles
    lengths: Ints


def new_rollout(steps: int, inputs: int, outputs: int, action_size: int) -> RolloutBuffer:
    return RolloutBuffer(
        observations=np.empty((steps, inputs), np.float32),
        outputs=np.empty((steps, outputs), np.float32),
        actions=np.empty((steps, action_size), np.float32),
        log_probabilities=np.empty(steps, np.float32),
        rewards=np.empty(steps),
        endings=np.empty(steps, np.uint8),
        final_observations=np.empty((steps, inputs), np.float32),
        returns=np.empty(steps),
        lengths=np.empty(steps, np.int64),
    )


def section(rollout: RolloutBuffer, start: int, stop: int) -> RolloutBuffer:
    """A view of some steps."""
    return RolloutBuffer(*[column[start:stop] for column in rollout])  # type: ignore[arg-type]


def joined(rollouts: list[RolloutBuffer]) -> RolloutBuffer:
    return RolloutBuffer(*map(np.concatenate, zip(*rollouts, strict=True)))


def lengthened(rollout: RolloutBuffer, filled: int) -> RolloutBuffer:
    """A rollout buffer of twice the length, with the same first rows."""
    longer = RolloutBuffer._make(np.empty((2 * len(x), *x.shape[1:]), x.dtype) for x in rollout)
    for source, target in zip(rollout, longer, strict=True):
        target[:filled] = source[:filled]  # type: ignore[index]
    return longer
