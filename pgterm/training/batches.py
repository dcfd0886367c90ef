"""A batch: what is asked of a collector, what it gives back, and what the log says of that."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.infos import mean_info
from pgterm.errors import RunError
from pgterm.kernels.arrays import Bytes, Doubles, Floats, Ints
from pgterm.kernels.nn.losses import Samples
from pgterm.kernels.nn.sequences import NO_MEMORY, Memory
from pgterm.kernels.rollout import buffer, scans
from pgterm.kernels.rollout.buffer import RolloutBuffer
from pgterm.kernels.rollout.lockstep import is_full
from pgterm.kernels.rollout.moments import summarise

FAULTS = {
    buffer.BAD_OBSERVATION: "the environment gave an observation that is not a finite float32",
    buffer.BAD_REWARD: "the environment gave a reward that is not finite",
    buffer.BAD_ACTION: "the policy's output overflowed, or no action is legal; try a lower -lr or "
    "--normalize-observations",
    buffer.UNSTABLE: "the MuJoCo simulation became unstable; try smaller actions or a shorter dt",
    buffer.RAISED: "the compiled environment raised an exception, as for an index out of range or "
    "a division by zero; --stepper gymnasium runs it in Python, which shows where",
}


@dataclass(eq=False, repr=False)
class Batch:
    """What a collector played: the rollout buffer, and where and how its episodes ended."""

    rollout: RolloutBuffer
    ends: Ints  # the rows that have an ending
    returns: Doubles  # of the episodes that finished in this batch: raw and undiscounted
    lengths: Ints
    seconds: float
    info: dict[str, float | None] | None  # the means over those episodes' last infos
    wrapped: Doubles  # their returns as wrappers reshaped them, if any did
    memories: Floats = field(default_factory=lambda: NO_MEMORY.states)  # each copy's, at its start


class Scans(NamedTuple):
    """A batch as the `Trajectories` of `estimators.py`. Each scan is a kernel of `scans.py`."""

    rewards: Doubles
    endings: Bytes
    values: Doubles
    bootstrap_values: Doubles
    discount: float
    rounding: float = 0.0  # returns that are no further apart than this are equal

    def reward_to_go(self) -> Doubles:
        out = np.empty_like(self.rewards)
        scans.reward_to_go(self.rewards, self.endings, self.bootstrap_values, self.discount, out)
        return out

    def whole_return(self) -> Doubles:
        out = self.reward_to_go()
        scans.repeat_first(self.endings, out)
        return out

    def n_step_return(self, n: int) -> Doubles:
        out = np.empty_like(self.rewards)
        scans.n_step(self.reward_to_go(), self.values, self.endings, self.discount, n, out)
        return out

    def gae(self, trace_decay: float) -> Doubles:
        out = np.empty_like(self.rewards)
        rewards, endings, values, bootstrap_values, discount, _ = self
        scans.gae(rewards, values, endings, bootstrap_values, discount, trace_decay, out)
        return out


def samples_of(
    rollout: RolloutBuffer, stds: Floats, choices: Ints, memory: Memory = NO_MEMORY
) -> Samples:
    """A rollout buffer as samples with no targets yet, given the policy's stds when it played."""
    observations, outputs, actions, log_probabilities = rollout[:4]
    no_targets = np.empty(0)
    return Samples(
        observations, actions, outputs, log_probabilities, stds, choices, no_targets, memory
    )


class EpisodeInfo(NamedTuple):
    """What a Python environment's finished episode leaves, beside its steps."""

    numbers: dict[str, float]  # in its last `info`
    wrapped: float | None  # its return as wrappers reshaped it, if any did


class RolloutWithInfos(RolloutBuffer):
    """A rollout buffer, with what each of its finished episodes left beside its steps."""

    infos: list[EpisodeInfo]

    @classmethod
    def of(cls, rollout: RolloutBuffer, infos: list[EpisodeInfo]) -> "RolloutWithInfos":
        both = cls(*rollout)
        both.infos = infos
        return both


def fault_error(purpose: str, ending: int, episode: int, step: int) -> RunError:
    """The error for a step that must not be trained on. Episodes and steps count from 1."""
    return RunError(f"at step {step} of {purpose} episode {episode}, {FAULTS[ending]}")


def checked_batch(rollout: RolloutBuffer, seconds: float, purpose: str) -> Batch:
    """The batch on this buffer. Raises RunError if any step of it must not be trained on."""
    ends = rollout.endings.nonzero()[0]
    endings = rollout.endings[ends]
    worst = endings.max()
    if worst in FAULTS:
        episode = int((endings > buffer.CUT).argmax())
        raise fault_error(purpose, endings[episode], episode + 1, rollout.lengths[ends[episode]])
    finished = ends[endings != buffer.CUT] if worst == buffer.CUT else ends
    returns, lengths = rollout.returns[finished], rollout.lengths[finished]
    if not isinstance(rollout, RolloutWithInfos):
        return Batch(rollout, ends, returns, lengths, seconds, None, np.empty(0))
    info = mean_info(each.numbers for each in rollout.infos)
    # Sorted, as workers end their copies' episodes in another order.
    wrapped = np.sort([each.wrapped for each in rollout.infos if each.wrapped is not None])
    return Batch(rollout, ends, returns, lengths, seconds, info, wrapped)


class BatchRequest(NamedTuple):
    """How many steps to play, and from which random stream."""

    purpose: str  # "training" or "evaluation", for messages
    stream: int
    steps: int
    group: int = 1  # this many episodes in a row share a start, and a batch holds whole groups
    greedy: bool = False

    def is_met_by(self, steps: Any, episodes: Any) -> Any:
        """Whether that many whole episodes, of that many steps in all, fill the batch."""
        return is_full(steps, episodes, self.steps, self.group)


def first_bootstrapped(config: RunConfig) -> int:
    """The lowest ending at which the critic's estimate stands in for the rewards to come."""
    if not config.method.bootstraps:
        return buffer.RAISED + 1  # none
    return buffer.TIME_LIMIT if config.bootstraps_at_time_limit else buffer.CUT


def bootstrapped_rows(batch: Batch, config: RunConfig) -> Ints:
    """The rows where an episode stops and its return bootstraps from the critic."""
    return batch.ends.compress(batch.rollout.endings[batch.ends] >= first_bootstrapped(config))


def episode_figures(prefix: str, batch: Batch | None) -> dict[str, Any]:
    """The log's figures for its finished episodes, named as `train_return` and so on."""
    if not (batch and len(batch.returns)):
        return {}
    mean, std, least, greatest = summarise(batch.returns)
    return {
        f"{prefix}_return": mean,
        f"{prefix}_return_std": std,
        f"{prefix}_return_min": least,
        f"{prefix}_return_max": greatest,
        f"{prefix}_episodes": len(batch.returns),
        f"{prefix}_length": int(batch.lengths.sum()) / len(batch.returns),
    }


def wrapped_figures(batch: Batch, evaluation: Batch | None) -> dict[str, float | None] | None:
    """The same figures of the returns that wrappers reshaped, by which the best is chosen."""
    figures: dict[str, float | None] = {}
    for prefix, played in (("train", batch), ("eval", evaluation)):
        if played and len(played.wrapped):
            mean, std, _, greatest = summarise(played.wrapped)
            figures[f"{prefix}_return"] = mean
            figures[f"{prefix}_return_std"] = std
            figures[f"{prefix}_return_max"] = greatest
    return figures or None
