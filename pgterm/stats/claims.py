"""When episodes are enough to say that a policy has reached a return, and where a run did so."""

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from pgterm.stats.seeds import Numbers
from pgterm.store.columns import ColumnLog, is_return
from pgterm.store.records import Header, Iteration, Test

# With fewer, a policy that fails one episode in ten would too often show no failure.
FEWEST_EPISODES = 50
STANDARD_ERRORS = 2.5  # more than the usual 2, as a run makes many attempts
FEWEST_AT_THE_END = 10  # episodes; the end is judged only once, so it needs fewer
_LAST_SHARE = 0.1  # of a run, which stands for its end if that had no test
_PLENTY = 2000  # episodes, from a long run's last share

# The count, mean and standard deviation of one kind of episode, in every iteration.
_Group = tuple[Numbers, Numbers, Numbers]

_LOGGED = {
    "train": attrgetter("train_episodes", "train_return", "train_return_std", "train_return_max"),
    "eval": attrgetter("eval_episodes", "eval_return", "eval_return_std", "eval_return_max"),
    "test": attrgetter("test_episodes", "test_return", "test_return_std", "test_return"),
}


class Returns(NamedTuple):
    """Some episodes' returns, in summary."""

    episodes: int = 0
    mean: float = 0.0
    std: float = 0.0
    highest: float = -math.inf

    @classmethod
    def of(cls, returns: Numbers) -> "Returns":
        mean = float(returns[0] + (returns - returns[0]).mean())  # exact if they are all equal
        return cls(len(returns), mean, float((returns - mean).std()), float(returns.max()))

    @classmethod
    def logged(cls, record: Iteration, kind: str, wrapped: bool = False) -> "Returns":
        """An iteration's "train", "eval" or "test" episodes, in own or in `wrapped` rewards."""
        episodes, mean, std, highest = _LOGGED[kind](record)
        if wrapped:
            names = (f"{kind}_return{ending}" for ending in ("", "_std", "_max"))
            mean, std, highest = map((record.wrapped or {}).get, names)
        if not episodes or mean is None:
            return cls()
        return cls(episodes, mean, std or 0.0, mean if highest is None else highest)

    def joined(self, other: "Returns") -> "Returns":
        if not (self.episodes and other.episodes):
            return self if self.episodes else other
        episodes = self.episodes + other.episodes
        share = other.episodes / episodes
        gap = other.mean - self.mean
        within = (1 - share) * self.std * self.std + share * other.std * other.std
        std = math.sqrt(within + share * (1 - share) * gap * gap)
        return Returns(episodes, self.mean + share * gap, std, max(self.highest, other.highest))

    def confirm(self, level: float) -> bool:
        """Whether they show that the policy's mean return is at least `level`."""
        enough = self.episodes >= FEWEST_EPISODES
        return enough and self.mean - STANDARD_ERRORS * self._error >= level

    def suggest(self, level: float) -> bool:
        """Whether their mean is a standard error or more above `level`."""
        return bool(self.episodes) and self.mean - self._error >= level

    def rule_out(self, level: float) -> bool:
        """Whether they show that the policy's mean return is below `level`."""
        enough = self.episodes >= FEWEST_AT_THE_END
        return enough and self.mean + STANDARD_ERRORS * self._error < level

    @property
    def _error(self) -> float:
        return self.std / math.sqrt(max(self.episodes - 1, 1))


def confirmed(episodes: Any, mean: Any, std: Any, level: float) -> Any:
    """`Returns.confirm`, for arrays of each figure."""
    error = std / np.sqrt(np.maximum(episodes - 1, 1))
    return (episodes >= FEWEST_EPISODES) & (mean - STANDARD_ERRORS * error >= level)


def confirmed_lately(groups: list[_Group], level: float) -> Any:
    """For each iteration, whether the latest `FEWEST_EPISODES` or so confirm `level`.

    They come from several policies in a row, so one of those was at least that good.
    """
    totals = np.zeros((3, len(groups[0][0]) + 1))
    for count, mean, std in groups:
        # Sums about the level are exact for returns that equal it, as at a task's maximum.
        above = mean - level
        moments = np.nan_to_num([count, count * above, count * (std**2 + above**2)])
        totals[:, 1:] += moments.cumsum(axis=1)
    starts = (totals[0].searchsorted(totals[0, 1:] - FEWEST_EPISODES, "right") - 1).clip(min=0)
    count, excess, squares = totals[:, 1:] - totals[:, starts]
    mean = excess / count.clip(min=1)
    variance = (squares / count.clip(min=1) - mean**2).clip(min=0)
    return confirmed(count, mean, np.sqrt(variance), 0)


def solved_line(header: Header) -> float | None:
    return header.environment.solved if header.environment else None


class Claim(NamedTuple):
    """That a run had reached a level by some iteration."""

    iteration: int
    test: Returns | None = None  # the fresh episodes that show it, if those do


def reached(log: ColumnLog, level: float, metric: str = "eval_return") -> Claim | None:
    """The first claim that a policy was worth `level`. Other metrics need only touch it."""
    kinds = ["train", "eval", "test"]
    if log.header.config.eval_greedy:  # training's episodes are then another policy's
        kinds = ["train"] if metric == "train_return" else ["eval", "test"]
    groups = [
        (log[f"{kind}_episodes"], log[f"{kind}_return"], log[f"{kind}_return_std"])
        for kind in kinds
    ]
    with np.errstate(all="ignore"):  # a stranger's log may hold any number
        if not is_return(metric) or not any(count.any() for count, _, _ in groups):
            return next(_first(log[metric] >= level), None)
        claims = [
            *_by_tests(log, level),
            *_first(confirmed_lately(groups, level)),
            *_by_the_end(log, groups, level),
        ]
    return min(claims, key=lambda claim: claim.iteration, default=None)


def _first(holds: Any) -> Iterator[Claim]:
    if holds.any():
        yield Claim(int(holds.argmax()))


def _by_tests(log: ColumnLog, level: float) -> Iterator[Claim]:
    episodes, means, stds = log["test_episodes"], log["test_return"], log["test_return_std"]
    for at, _ in _first(confirmed(episodes, means, stds, level)):
        yield Claim(at, Returns(int(episodes[at]), means[at], stds[at]))
    for test in log.end.tests if log.end else ():
        found = _returns_of(test)
        if 0 < test.updates <= log.length and passes(found, level, test.updates == log.length):
            yield Claim(test.updates - 1, found)


def passes(found: Returns, level: float, is_last: bool) -> bool:
    """Whether a test shows the level. The last policy has no later chance, so its mean decides."""
    if is_last:
        return found.episodes >= FEWEST_EPISODES and found.mean >= level
    return found.confirm(level)


def _by_the_end(log: ColumnLog, groups: list[_Group], level: float) -> Iterator[Claim]:
    """Where the last policy had no full test, the last episodes of the run stand for it."""
    if not log.end:
        return
    tests = (_returns_of(each) for each in log.end.tests if each.updates == log.length)
    found = next(tests, Returns())
    if found.episodes >= FEWEST_EPISODES or found.rule_out(level):
        return
    for at in reversed(range(log.length)):
        for count, mean, std in groups:
            if count[at] and np.isfinite(mean[at] + std[at]):
                found = found.joined(Returns(int(count[at]), mean[at], std[at]))
        covers_the_end = at <= (1 - _LAST_SHARE) * log.length or found.episodes >= _PLENTY
        if found.episodes >= FEWEST_AT_THE_END and covers_the_end:
            if found.suggest(level):
                yield Claim(log.length - 1)
            return


def _returns_of(test: Test) -> Returns:
    return Returns(test.episodes, test.mean_return, test.std)
