"""When episodes are enough to say that a policy has reached a return, and where a run did so."""

import math
from typing import Any, NamedTuple

import numpy as np

from pgterm.envs.catalogue import CATALOGUE, solved_within
from pgterm.stats.seeds import Numbers
from pgterm.store.columns import ColumnLog, is_return
from pgterm.store.records import Header

# With fewer, a policy that fails one episode in ten would too often show no failure.
FEWEST_EPISODES = 50
STANDARD_ERRORS = 2.5  # more than the usual 2, as a run makes many attempts


class Returns(NamedTuple):
    """Some episodes' returns, in summary."""

    episodes: int = 0
    mean: float = 0.0
    std: float = 0.0
    highest: float = -math.inf

    @classmethod
    def of(cls, returns: Numbers) -> "Returns":
        """The summary of these returns."""
        mean = float(returns[0] + (returns - returns[0]).mean())  # exact if they are all equal
        return cls(len(returns), mean, float((returns - mean).std()), float(returns.max()))

    def joined(self, other: "Returns") -> "Returns":
        """The summary of these episodes and some others."""
        if not (self.episodes and other.episodes):
            return self if self.episodes else other
        episodes = self.episodes + other.episodes
        share, gap = other.episodes / episodes, other.mean - self.mean
        within = (1 - share) * self.std * self.std + share * other.std * other.std
        std = math.sqrt(within + share * (1 - share) * gap * gap)
        return Returns(episodes, self.mean + share * gap, std, max(self.highest, other.highest))

    def confirm(self, level: float) -> bool:
        """Whether they show that the policy's mean return is at least `level`."""
        return bool(confirmed(self.episodes, self.mean, self.std, level))


def confirmed(episodes: Any, mean: Any, std: Any, level: float) -> Any:
    """Whether a policy with these figures is surely worth `level`. They may be arrays."""
    error = std / np.sqrt(np.maximum(episodes - 1, 1))
    return (episodes >= FEWEST_EPISODES) & (mean - STANDARD_ERRORS * error >= level)


def confirmed_lately(groups: list[tuple[Numbers, Numbers, Numbers]], level: float) -> Any:
    """For each iteration, whether the latest `FEWEST_EPISODES` or so confirm `level`.

    They come from several policies in a row, so one of those was at least that good. Each group
    has the count, mean and standard deviation of some episodes in every iteration.
    """
    totals = np.zeros((3, len(groups[0][0]) + 1))
    for count, mean, std in groups:
        # Sums about the level are exact for returns that equal it, as at a task's maximum.
        moments = np.nan_to_num(
            [count, count * (mean - level), count * (std**2 + (mean - level) ** 2)]
        )
        totals[:, 1:] += moments.cumsum(axis=1)
    starts = (totals[0].searchsorted(totals[0, 1:] - FEWEST_EPISODES, "right") - 1).clip(min=0)
    count, excess, squares = totals[:, 1:] - totals[:, starts]
    mean = excess / count.clip(min=1)
    return confirmed(count, mean, np.sqrt((squares / count.clip(min=1) - mean**2).clip(min=0)), 0)


def solved_line(header: Header) -> float | None:
    """The return at which a session's task counts as solved, if it has one.

    Format 1 recorded it even under an --ep-len that makes it another task's.
    """
    facts, entry = header.environment, CATALOGUE.get(header.config.env)
    if not facts or header.format > 1:
        return facts.solved if facts else None
    return solved_within(facts.solved, header.config.ep_len, entry.time_limit if entry else None)


def tested_at(log: ColumnLog, level: float) -> int | None:
    """The first iteration whose policy passed a test, on fresh episodes, at this level."""
    passed = confirmed(log["test_episodes"], log["test_return"], log["test_return_std"], level)
    return int(passed.argmax()) if passed.any() else None


def reached_at(log: ColumnLog, level: float, metric: str = "eval_return") -> int | None:
    """The first iteration by which a policy was worth `level`, or another metric had reached it."""
    groups = [
        (log[f"{kind}_episodes"], log[f"{kind}_return"], log[f"{kind}_return_std"])
        for kind in ("train", "eval")
        if not log.header.config.eval_greedy or (kind == "train") == (metric == "train_return")
    ]
    with np.errstate(all="ignore"):  # a stranger's log may hold any number
        if not is_return(metric) or not any(count.any() for count, _, _ in groups):
            there = log[metric] >= level
        else:
            there = confirmed_lately(groups, level)
            tested, config = tested_at(log, level), log.header.config
            if tested is not None:  # which is evidence about one policy, so it comes first
                sought = level in (config.target, solved_line(log.header))
                return tested if sought or not there[:tested].any() else int(there.argmax())
    return int(there.argmax()) if there.any() else None
