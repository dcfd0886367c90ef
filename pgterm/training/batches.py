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

_NO_RETURNS = np.empty(0)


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
    memories: Floats = field(default_factory=lambda: NO_MEMORY.states)  # where each copy's began


class Scans(NamedTuple):
    """The `Trajectories` of a batch. Each scan is a kernel of `scans.py`."""

    rewards: Doubles
    endings: Bytes
    values: Doubles
    bootstrap_values: Doubles
    discount: float
    rounding: float = 0.0  # returns that are no further apart than this are equal

    def reward_to_go(self) -> Doubles:
        """Q_t = r_t + γ Q_{t+1}."""
        out = np.empty_like(self.rewards)
        scans.reward_to_go(self.rewards, self.endings, self.bootstrap_values, self.discount, out)
        return out

    def whole_return(self) -> Doubles:
        """The episode's return, at each of its steps."""
        out = self.reward_to_go()
        scans.repeat_first(self.endings, out)
        return out

    def n_step_return(self, n: int) -> Doubles:
        """n rewards, and then the critic's value."""
        out = np.empty_like(self.rewards)
        scans.n_step(self.reward_to_go(), self.values, self.endings, self.discount, n, out)
        return out

    def gae(self, trace_decay: float) -> Doubles:
        """Σ_l (γλ)^l δ_{t+l}, with `trace_decay` for λ."""
        out = np.empty_like(self.rewards)
        rewards, endings, values, bootstrap_values, discount, _ = self
        scans.gae(rewards, values, endings, bootstrap_values, discount, trace_decay, out)
        return out


def samples_of(
    rollout: RolloutBuffer, stds: Floats, choices: Ints, memory: Memory = NO_MEMORY
) -> Samples:
    """A rollout buffer as samples with no targets yet, given the policy's stds when it played."""
    played = rollout.observations, rollout.actions, rollout.outputs, rollout.log_probabilities
    return Samples(*played, stds, choices, np.empty(0), memory)


class EpisodeInfo(NamedTuple):
    """What a Python environment's finished episode leaves, beside its steps."""

    numbers: dict[str, float]  # in its last `info`
    wrapped: float | None  # its return as wrappers reshaped it, if any did


class RolloutWithInfos(RolloutBuffer):
    """A Python environment's rollout buffer."""

    infos: list[EpisodeInfo]

    @classmethod
    def of(cls, rollout: RolloutBuffer, infos: list[EpisodeInfo]) -> "RolloutWithInfos":
        """The same arrays, with these beside them."""
        both = cls(*rollout)
        both.infos = infos
        return both


def fault_error(purpose: str, ending: int, episode: int, step: int) -> RunError:
    """The error for a step that must not be trained on. Episodes and steps count from 1."""
    return RunError(f"at step {step} of {purpose} episode {episode}, {FAULTS[ending]}")


def checked_batch(rollout: RolloutBuffer, seconds: float, purpose: str) -> Batch:
    """The batch on this buffer. Raises RunError if any step of it must not be trained on."""
    ends = rollout.endings.nonzero()[0]
    finished, worst = ends, rollout.endings[ends].max()
    if worst in FAULTS:
        episode = int((rollout.endings[ends] > buffer.CUT).argmax())
        row = ends[episode]
        raise fault_error(purpose, rollout.endings[row], episode + 1, rollout.lengths[row])
    if worst == buffer.CUT:
        finished = ends[rollout.endings[ends] != buffer.CUT]
    returns, lengths = rollout.returns[finished], rollout.lengths[finished]
    if not isinstance(rollout, RolloutWithInfos):
        return Batch(rollout, ends, returns, lengths, seconds, None, _NO_RETURNS)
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


def first_bootstrapped(config: RunConfig) -> int:
    """From which of the buffer's endings on the critic's estimate stands in for rewards to come."""
    if not config.method.bootstraps:
        return buffer.RAISED + 1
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
