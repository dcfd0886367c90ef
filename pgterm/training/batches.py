"""A batch: what is asked of a collector, what it gives back, and what the log says of that."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.infos import mean_info
from pgterm.errors import RunError
from pgterm.kernels import tape as tapes
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.losses import Samples
from pgterm.kernels.moments import summarise
from pgterm.kernels.tape import Tape

# The KL moved is a mean over states, so evenly spaced ones estimate it for a fraction of a pass.
KL_STATES = 256

FAULTS = {
    tapes.BAD_OBSERVATION: "the environment gave an observation that is not a finite float32",
    tapes.BAD_REWARD: "the environment gave a reward that is not finite",
    tapes.BAD_ACTION: "the policy's output overflowed; try a lower -lr or --normalize-observations",
    tapes.UNSTABLE: "the MuJoCo simulation became unstable; try smaller actions or a shorter dt",
    tapes.RAISED: "the compiled environment raised an exception, as for an index out of range or a "
    "division by zero; --stepper gymnasium runs it in Python, which shows where",
}


class Episodes(NamedTuple):
    """What the log says of a batch's finished episodes. The last four are of their returns."""

    number: int
    steps: int
    mean: float
    std: float
    least: float
    greatest: float


@dataclass(eq=False, repr=False)
class Batch:
    """What a collector played: the tape, and where and how its episodes ended.

    One that stays on a GPU has only its `tape`, its `seconds` and the methods.
    """

    tape: Tape
    ends: Ints  # the rows that have an ending
    returns: Doubles  # of the episodes that finished in this batch: raw and undiscounted
    lengths: Ints
    seconds: float
    info: dict[str, float | None] | None = None  # the means over those episodes' last infos

    def episodes(self) -> Episodes | None:
        """The figures of those that finished, if any did."""
        if not len(self.returns):
            return None
        return Episodes(len(self.returns), int(self.lengths.sum()), *summarise(self.returns))

    def spaced_steps(self) -> tuple[Floats, Floats]:
        """The observations and the policy's outputs at up to KL_STATES steps, on the host."""
        every = spacing(len(self.tape.rewards))
        return self.tape.observations[::every].copy(), self.tape.outputs[::every].copy()


def spacing(steps: int) -> int:
    """How far apart a batch's spaced steps lie."""
    return math.ceil(steps / KL_STATES)


def samples_of(tape: Tape, stds: Floats, choices: Ints) -> Samples:
    """A tape as samples with no targets yet, given the policy's stds when it played."""
    played = tape.observations, tape.actions, tape.outputs, tape.log_probabilities
    return Samples(*played, stds, choices, np.empty(0))


class TapeWithInfos(Tape):
    """A Python environment's tape, with the numbers in each finished episode's last `info`."""

    infos: list[dict[str, float]]

    @classmethod
    def of(cls, tape: Tape, infos: list[dict[str, float]]) -> "TapeWithInfos":
        """The same arrays, with these beside them."""
        both = cls(*tape)
        both.infos = infos
        return both


def checked_batch(tape: Tape, seconds: float, purpose: str) -> Batch:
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
    info = mean_info(tape.infos) if isinstance(tape, TapeWithInfos) else None
    return Batch(tape, ends, tape.returns[finished], tape.lengths[finished], seconds, info)


class BatchRequest(NamedTuple):
    """How many steps to play, and from which random stream."""

    purpose: str  # "training" or "evaluation", for messages
    stream: int
    steps: int
    group: int = 1  # this many episodes in a row share a start, and a batch holds whole groups
    greedy: bool = False


def bootstrapped_endings(config: RunConfig) -> tuple[int, ...]:
    """The endings after which the critic's estimate stands in for the rewards to come."""
    if not config.method.bootstraps:
        return ()
    return (tapes.TIME_LIMIT, tapes.CUT) if config.bootstraps_at_time_limit else (tapes.CUT,)


def bootstrapped_rows(batch: Batch, config: RunConfig) -> Ints:
    """The rows where an episode stops and its return bootstraps from the critic."""
    first = min(bootstrapped_endings(config), default=tapes.CUT + 1)
    return batch.ends.compress(batch.tape.endings[batch.ends] >= first)


def episode_figures(prefix: str, batch: Batch | None) -> dict[str, Any]:
    """The log's figures for its finished episodes, named as `train_return` and so on."""
    if not (found := batch.episodes() if batch else None):
        return {}
    return {
        f"{prefix}_return": found.mean,
        f"{prefix}_return_std": found.std,
        f"{prefix}_return_min": found.least,
        f"{prefix}_return_max": found.greatest,
        f"{prefix}_episodes": found.number,
        f"{prefix}_length": found.steps / found.number,
    }
