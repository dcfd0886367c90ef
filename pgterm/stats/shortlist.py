"""Which of a run's policies is best: by its log, and then by fresh episodes."""

import math
from collections.abc import Callable, Container, Generator, Iterable
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from pgterm.stats.claims import Returns
from pgterm.stats.seeds import Numbers
from pgterm.store.log import SessionLog
from pgterm.store.records import Best, Header, Iteration

SHORTLISTED = 4
RANKING_SHARE = 0.04  # of the run's steps, for the fresh episodes
_BORROWED_EPISODES = 2  # the weight that each neighbour has in a policy's estimate
_MUCH_WORSE = 0.2  # of what the best policy gained on the first

T = TypeVar("T")
# Plays some policies (named by their updates) in a numbered round, each for some steps, and returns
# each one's returns. What it yields meanwhile is passed on.
Play = Callable[[list[int], int, int], Generator[T, None, list[Numbers]]]


class Candidate(NamedTuple):
    """A policy that may be the run's best, and the evidence for it."""

    estimate: float  # of its mean return
    updates: int
    played: Returns
    length: float  # of its episodes, roughly
    # Those to compare it by. Training's copy of an environment may be at another stage than
    # evaluation's, so these are all of one kind: fresh ones if it was ranked, or else evaluations.
    compared: Returns

    def towards(self, mean: float, episodes: int, weight: int) -> "Candidate":
        """Average in a `mean` of some `episodes`, where the estimate is worth `weight` of them."""
        estimate = self.estimate + (mean - self.estimate) * episodes / (episodes + weight)
        return Candidate(estimate, self.updates, self.played, self.length, self.compared)

    def after_playing(self, returns: Numbers) -> "Candidate":
        """The candidate after more episodes, whose highest return counts as the second highest."""
        second = np.sort(returns)[-2] if len(returns) > 1 else self.played.highest
        mean = float(returns.clip(max=second).mean())
        moved = self.towards(mean, len(returns), self.played.episodes + _BORROWED_EPISODES)
        fresh = Returns.of(returns)
        return moved._replace(
            played=self.played.joined(fresh), compared=self.compared.joined(fresh)
        )


class Shortlist:
    """The most promising policies so far, from the episodes that the run has played anyway.

    The policy after K updates plays iteration K − 1's evaluation and iteration K's batch. Those
    may be only two or three episodes, so its estimate borrows from the policies on either side.
    With `among`, only policies with those numbers of updates are listed.
    """

    def __init__(
        self, header: Header, size: int = SHORTLISTED, among: Container[int] | None = None
    ) -> None:
        self._size = size
        self._among = among
        self._greedy = header.config.eval_greedy  # training's episodes are then another policy's
        self._wrapped = bool(header.environment and header.environment.reshaped)
        self._factor: float | None = None  # by which wrappers have only rescaled; NaN if not
        self._listed: list[Candidate] = []
        self._first: Candidate | None = None
        self._previous: Candidate | None = None  # it waits for the next policy's episodes
        self._newest = Returns()  # of the newest policy's evaluation
        self._updates = 0
        self._length = 1.0

    def note(self, record: Iteration) -> None:
        if self._wrapped:
            self._note_factor(record)
        played = self._newest
        if not self._greedy:
            played = played.joined(Returns.logged(record, "train", self._wrapped))
        if played.episodes:
            mean = self._without_luck(played)
            if previous := self._previous:
                weight = previous.played.episodes + _BORROWED_EPISODES
                self._listed = self._with(previous.towards(mean, _BORROWED_EPISODES, weight))
            self._previous = self._candidate(played, mean)
            self._first = self._first or self._previous
        self._newest = Returns.logged(record, "eval", self._wrapped)
        if record.test_episodes:
            self._newest = self._newest.joined(Returns.logged(record, "test", self._wrapped))
        self._updates = record.iteration + 1
        self._length = record.eval_length or self._length

    def _note_factor(self, record: Iteration) -> None:
        for kind in ("train", "eval"):
            own = Returns.logged(record, kind).mean
            wrapped = Returns.logged(record, kind, wrapped=True).mean
            if self._factor is None and (own or wrapped):
                self._factor = wrapped / own if wrapped * own > 0 else math.nan
            if self._factor and not math.isclose(wrapped, self._factor * own, rel_tol=1e-5):
                self._factor = math.nan

    def _without_luck(self, played: Returns) -> float:
        """The mean, with the best episode no higher than the others or the last policy's best."""
        count, mean, _, highest = played
        others = mean - (highest - mean) / (count - 1) if count > 1 else -math.inf
        matched = max(others, self._previous.played.highest if self._previous else -math.inf)
        return mean - (highest - matched) / count if -math.inf < matched < highest else mean

    def _candidate(self, played: Returns, mean: float) -> Candidate:
        before = self._previous.estimate if self._previous else mean
        compared = self._newest if self._newest.episodes else played
        candidate = Candidate(before, self._updates, played, self._length, compared)
        return candidate.towards(mean, played.episodes, _BORROWED_EPISODES)

    def _with(self, new: Candidate | None) -> list[Candidate]:
        if not new or (self._among is not None and new.updates not in self._among):
            return self._listed
        return sorted([*self._listed, new], reverse=True)[: self._size]

    @property
    def candidates(self) -> list[Candidate]:
        """Best first."""
        return self._with(self._previous)

    @property
    def in_the_running(self) -> list[int]:
        """The updates of each policy that is a candidate, or may yet become one."""
        return [each.updates for each in (*self._listed, self._previous) if each]

    @property
    def last(self) -> Candidate | None:
        """The newest policy that has played an episode."""
        if not self._newest.episodes:
            return self._previous
        return self._candidate(self._newest, self._without_luck(self._newest))

    def best(self, ranked: Iterable[Candidate] = ()) -> Best | None:
        """The best policy: by the log alone, unless some have been `ranked` on fresh episodes."""
        if not (last := self.last):
            return None
        field = {each.updates: each for each in ranked or (*self.candidates, last)}
        best = max(field.values())
        last = field[last.updates]
        if ranked and _surely_ahead(last, best, 0):  # as when the task has grown harder since
            best = last
        gain = abs(best.estimate - (self._first or last).estimate)
        worse = _surely_ahead(best, last, _MUCH_WORSE * gain) and gain > 4 * _noise(best, last)
        count, mean, *_ = best.compared
        factor = self._factor or 1.0
        if math.isnan(factor):
            return Best(best.updates, mean, count, last.compared.mean, worse, wrapped=True)
        return Best(best.updates, mean / factor, count, last.compared.mean / factor, worse)


def _noise(one: Candidate, other: Candidate) -> float:
    """The standard error of the difference in their compared returns."""
    # A few episodes may all be equal by chance, so their own deviation is not trusted.
    pair = (x.compared if x.compared.episodes >= 5 else x.played for x in (one, other))
    counts = one.compared.episodes, other.compared.episodes
    return math.hypot(*(each.std / count**0.5 for each, count in zip(pair, counts, strict=True)))


def _surely_ahead(one: Candidate, other: Candidate, by: float) -> bool:
    return one.compared.mean - other.compared.mean > max(by, 2 * _noise(one, other))


def rank(field: list[Candidate], play: Play[T], steps: int) -> Generator[T, None, list[Candidate]]:
    """Spend about `steps` on the field: half on all of it, and half on its two leaders.

    All get the same starts and the same draws. The first of `field` are kept if only some fit.
    """
    field = field[: int(steps / 2 / max(1, *(each.length for each in field)))]
    if len(field) < 2:
        return []
    field = [each._replace(compared=Returns()) for each in field]
    returns = yield from play([each.updates for each in field], 0, steps // 2 // len(field))
    field = sorted(map(Candidate.after_playing, field, returns), reverse=True)
    returns = yield from play([each.updates for each in field[:2]], 1, steps // 4)
    return [*map(Candidate.after_playing, field[:2], returns), *field[2:]]


def updates_at(log: SessionLog, at: int | Literal["best"] | None) -> int:
    """The number of updates that --at names. Without it, that is all of them."""
    log.require_policy(at)
    if at == "best":
        return best_updates(log)
    return log.length if at is None else int(at)


def best_updates(log: SessionLog, among: list[int] | None = None) -> int:
    """The number of updates that the best policy had. A run that did not end is judged here."""
    if log.end and log.end.best and not among:
        return min(log.end.best.updates, log.length)
    shortlist = Shortlist(log.header, 1, among)
    for record in log.iterations:
        shortlist.note(record)
    candidates = list(shortlist.candidates)
    last = shortlist.last
    if last and (not among or last.updates in among):
        candidates.append(last)
    return max(candidates).updates if candidates else log.length
