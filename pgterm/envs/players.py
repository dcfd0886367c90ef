"""What both kinds of collector share: each thread's actor, and the finished batch."""

from typing import NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.errors import RunError
from pgterm.kernels import tape as tapes
from pgterm.kernels.arrays import Doubles, Ints, aligned_zeros
from pgterm.kernels.mlp import new_activations
from pgterm.kernels.network import Network
from pgterm.kernels.rollout import Actor
from pgterm.kernels.tape import Tape
from pgterm.kernels.team import SECONDS_PER_WEIGHT, Team

FAULTS = {
    tapes.BAD_OBSERVATION: "the environment gave an observation that is not a finite float32",
    tapes.BAD_REWARD: "the environment gave a reward that is not finite",
    tapes.BAD_ACTION: "the policy's output overflowed; try a lower -lr or --normalize-observations",
    tapes.UNSTABLE: "the MuJoCo simulation became unstable; try smaller actions or a shorter dt",
}


class Batch(NamedTuple):
    tape: Tape
    ends: Ints  # the rows that have an ending
    returns: Doubles  # of the episodes that finished in this batch: raw and undiscounted
    lengths: Ints
    seconds: float


def sound_batch(tape: Tape, seconds: float, purpose: str) -> Batch:
    """The batch on this tape. Raises RunError if any step of it must not be trained on."""
    ends = tape.endings.nonzero()[0]
    finished, worst = ends, tape.endings[ends].max()
    if worst in FAULTS:
        episode = int((tape.endings[ends] > tapes.CUT).argmax())
        row = ends[episode]
        raise RunError(
            f"at step {tape.lengths[row]} of {purpose} episode {episode + 1}, "
            f"{FAULTS[tape.endings[row]]}"
        )
    if worst == tapes.CUT:
        finished = ends[tape.endings[ends] != tapes.CUT]
    return Batch(tape, ends, tape.returns[finished], tape.lengths[finished], seconds)


class Players:
    """A policy, an environment, and the threads that can play one in the other."""

    def __init__(self, env: Environment, policy: Network, config: RunConfig, team: Team) -> None:
        self.env, self.team = env, team
        spaces = env.spaces
        bounds = spaces.bounds.copy()
        if config.raw_actions:
            bounds[0], bounds[1] = -np.inf, np.inf
        self.actors = [
            Actor(
                policy,
                spaces.choices,
                bounds,
                config.action_noise_std,
                new_activations(policy, rows=1),
                aligned_zeros(spaces.outputs),
            )
            for _ in range(team.size)
        ]
        self._sizes = spaces.inputs, spaces.outputs, spaces.action_size
        self._step_seconds = env.step_seconds + policy.weights.size * SECONDS_PER_WEIGHT

    def new_tape(self, steps: int) -> Tape:
        return tapes.new_tape(steps, *self._sizes)

    def threads_for(self, steps: int, pieces: int) -> int:
        return self.team.worth(steps * self._step_seconds, pieces)
