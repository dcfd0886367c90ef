"""A tuning from start to end: the search, the finals among its leaders, and the winner's test.

Each stage has seeds of its own, and the test's count up from --seed, as a sweep's would.
"""

import contextlib
import math
import statistics
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pgterm.config.options import SEED_LIMITS
from pgterm.config.schedules import started_by
from pgterm.errors import Progress, UsageError, notice
from pgterm.features.sweep.commands import scheduler_for
from pgterm.features.tune.budget import MOST_TEST_SEEDS, Budget
from pgterm.features.tune.candidates import DEFAULTS, Candidates
from pgterm.features.tune.journal import Bracket, Choice, Journal, Result, Setup
from pgterm.features.tune.judging import judged
from pgterm.features.tune.ranges import ranges_for, steps_of
from pgterm.features.tune.records import TuneRequest, Tuning
from pgterm.jobs.messages import Job, Notice
from pgterm.jobs.scheduler import Scheduler
from pgterm.jobs.search import Round, Search, Searches, Trial, halving
from pgterm.runs.origins import to_toml
from pgterm.stats.outcomes import Outcome
from pgterm.training.grouping import shape_of

if TYPE_CHECKING:
    from pgterm.features.tune.sampler import Sampler

EARLY_SHARE = 0.25  # of its run, which every candidate trains
_ONE_IN = 3  # of a bracket's candidates goes on to a whole run
_BRACKETS_AT_ONCE = 2
_RUNS_ON_A_GPU = 32  # which take it about as long as one
_ENOUGH_RUNS = 300  # with time for more, each candidate gets more seeds
_MOST_SEEDS = 8
_MOST_CANDIDATES = 5000  # past which proposing one takes longer than training it
_MOST_DRAWS = 100  # for one candidate whose values go together
_PROBED_ITERATIONS = 4
_FINALS_SEEDS, _SEARCH_SEEDS = 1_000_000, 2_000_000  # where they begin, past --seed
_NEWS_SECONDS = 0.25

News = Generator[Progress | Tuning, None, None]


def answer(request: TuneRequest) -> News:
    """Yield the tuning as it stands, now and then. The last is finished."""
    candidates = Candidates(request)
    scheduler = scheduler_for(request.ray, request.threads, request.nice, keeps_workers=True)
    with contextlib.closing(scheduler):
        yield from _Tuner(request, candidates, scheduler).tune()


class _Tuner:
    def __init__(self, request: TuneRequest, candidates: Candidates, scheduler: Scheduler) -> None:
        self._request = request
        self._candidates = candidates
        self._default = candidates.default
        self._scheduler = scheduler
        self._searches = Searches(scheduler, self._job_for)
        self._said: set[str] = set()
        self._doing = "Starting"
        self._told_at = 0.0
        if self._default.seed > SEED_LIMITS[1] - 2 * _SEARCH_SEEDS:
            raise UsageError("--seed leaves no room for the seeds after it: give a smaller one")

    def _job_for(self, candidate: int, seed: int) -> Job:
        config = replace(self._candidates.config(candidate), seed=seed)
        return Job(config, Path(), script=self._request.script)

    def tune(self) -> News:
        yield from self._set_up()
        with contextlib.closing(self._journal):
            choices = [line for line in self._journal.lines if isinstance(line, Choice)]
            if not choices or choices[-1].budget < self._request.budget:
                yield from self._search()
                choice = yield from self._finals()
                self._journal.add(choice)
            else:
                choice = choices[-1]
            yield from self._test(choice)

    def _set_up(self) -> News:
        """A few iterations show whether the defaults run, how fast, and with what actions."""
        request = self._request
        candidates = self._candidates
        default = self._default
        share = min(_PROBED_ITERATIONS * default.batch_size / steps_of(default), 1.0)
        in_groups = bool(shape_of(default))
        slots = self._scheduler.slots(default.device)
        probe = yield from self._probe(share, slots)

        held = request.given.keys() | started_by(request.given.get("schedule", {}))
        ranges = ranges_for(default, request.varied, held, probe.gaussian, in_groups)
        candidates.ranges = [x for x in ranges if x in request.varied or candidates.allows(x)]
        if not candidates.ranges:
            raise UsageError(
                "every setting that tune would vary is given: drop some, or add --vary"
            )
        if in_groups:
            slots *= _RUNS_ON_A_GPU
        self._budget = Budget(request.budget, slots, probe.seconds / share)
        self._budget.require_enough()

        self._journal = Journal(Setup(default, candidates.ranges, probe.source), request.out)
        results = [line for line in self._journal.lines if isinstance(line, Result)]
        self._budget.spent_before = results[-1].spent if results else 0.0
        self._brackets = [
            (candidates.add(line.values), line.seeds)
            for line in self._journal.lines
            if isinstance(line, Bracket)
        ]
        for result in results:
            self._count(result.trial, result.outcome, just_now=False)

    def _probe(self, share: float, slots: int) -> Generator[Progress, None, Outcome]:
        """Train a little on every worker, so that all have compiled before the clock starts."""
        searches = Searches(self._scheduler, self._job_for)
        stop = self._default.seed + _FINALS_SEEDS
        seeds = range(stop - slots, stop)
        searches.start(halving([DEFAULTS], [Round(1, seeds, share)], lambda *_: 0))
        yield Progress("Starting")
        from pgterm.features.tune import sampler  # noqa: F401 (Optuna loads meanwhile)

        while searches.under_way:
            for news in searches.poll():
                if isinstance(news, Notice):
                    self._say_once(news.text)
                elif isinstance(news, Progress):
                    yield news
            if searches.errors:
                raise next(iter(searches.errors.values()))
        return min(searches.outcomes.values(), key=lambda each: each.seconds)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            notice("%s", text)

    def _count(self, trial: Trial, outcome: Outcome, just_now: bool) -> None:
        self._searches.outcomes[trial] = outcome
        self._budget.note(outcome.seconds, trial.share, just_now)
        if trial.seed >= self._default.seed + MOST_TEST_SEEDS:  # the test's take no part
            self._candidates.note(trial, outcome)

    def _poll(self) -> Iterator[Tuning]:
        for news in self._searches.poll():
            if isinstance(news, Trial):
                outcome = self._searches.outcomes[news]
                self._journal.add(Result(news, outcome, round(self._budget.spent, 2)))
                self._count(news, outcome, just_now=True)
                if news in self._searches.errors:
                    self._say_once(f"A trial failed, and counts as the worst: {outcome.failure}")
        if time.monotonic() - self._told_at > _NEWS_SECONDS:
            self._told_at = time.monotonic()
            yield self._standing()

    def _standing(self) -> Tuning:
        return Tuning(
            doing=self._doing,
            seconds=round(self._budget.spent, 2),
            budget=self._budget.seconds,
            runs=len(self._searches.outcomes),
            ranges=list(self._candidates.ranges),
            tried=self._candidates.tried(),
            default_config=self._default,
        )

    def _run_seconds(self, candidates: list[int]) -> float | None:
        """The mean time of these candidates' whole runs, if they have had any."""
        times = [x.seconds for each in candidates for x in self._candidates.outcomes(each)]
        return statistics.fmean(times) if times else None

    def _search(self) -> Iterator[Tuning]:
        from pgterm.features.tune.sampler import Sampler

        self._doing = "Searching"
        searches = self._searches
        sampler = Sampler(self._candidates.ranges, self._default.seed + len(self._brackets))
        for numbers, seeds in self._brackets:
            searches.start(self._bracket(numbers, seeds, sampler))
        while True:
            if searches.under_way < _BRACKETS_AT_ONCE and (bracket := self._next_bracket(sampler)):
                self._journal.add(bracket)
                numbers = self._candidates.add(bracket.values)
                self._brackets.append((numbers, bracket.seeds))
                searches.start(self._bracket(numbers, bracket.seeds, sampler))
            elif searches.under_way:
                yield from self._poll()
            else:
                return

    def _next_bracket(self, sampler: "Sampler") -> Bracket | None:
        """More candidates, if they leave time for the finals and the test."""
        budget = self._budget
        run = self._run_seconds(self._candidates.leaders()[:4])
        affordable = budget.seconds / budget.time_for(budget.slots) * budget.slots
        seeds = min(max(int(affordable / _ENOUGH_RUNS), 1), _MOST_SEEDS)
        promoted = max(math.ceil(budget.slots / seeds), 2)
        # The share of a run that each trial has, of all that would then be left to train.
        shares = [trial.share for trial in self._searches.unfinished]
        if min(shares, default=1) < 1:  # the other bracket has its whole runs to come
            shares += [1.0] * promoted * seeds
        shares += ([EARLY_SHARE] * _ONE_IN + [1.0]) * promoted * seeds
        needed = budget.time_for(len(shares), statistics.fmean(shares) * budget.usual_run)
        needed += budget.for_proposing + budget.for_finals(run) + budget.for_test(run)
        is_full = len(self._candidates.values) > _MOST_CANDIDATES
        if self._brackets and (needed > budget.left or is_full):
            return None
        with budget.proposing():
            return Bracket([self._proposed(sampler) for _ in range(promoted * _ONE_IN)], seeds)

    def _proposed(self, sampler: "Sampler") -> list[Any]:
        for _ in range(_MOST_DRAWS):
            values = sampler.propose()
            try:
                self._candidates.config_with(self._candidates.ranges, values)
            except UsageError as error:
                refusal = error
            else:
                return values
        raise UsageError(f"the ranges give no settings that go together: {refusal}")

    def _bracket(self, numbers: range, seeds: int, sampler: "Sampler") -> Search[None]:
        """All train the start of a run, and the best third a whole one, on other seeds."""
        first = self._default.seed + _SEARCH_SEEDS + 2 * _MOST_SEEDS * numbers[0]
        early = Round(len(numbers), range(first, first + seeds), EARLY_SHARE)
        whole = Round(len(numbers) // _ONE_IN, range(first + seeds, first + 2 * seeds))
        promoted = yield from halving(numbers, [early, whole], self._candidates.score)
        for each in numbers:
            score = self._candidates.score(each, 1.0 if each in promoted else EARLY_SHARE)
            sampler.learn(self._candidates.values[each], score, each not in promoted)

    def _finals(self) -> Generator[Tuning, None, Choice]:
        """The search's leaders were lucky too, so they meet the defaults on more seeds."""
        self._doing = "Choosing among the best"
        budget = self._budget
        entrants = [DEFAULTS, *self._candidates.leaders()]
        run = self._run_seconds(entrants[:6])
        rounds = budget.finals(self._default.seed + _FINALS_SEEDS, len(entrants), run)
        ranking: list[int] = []

        def finals() -> Search[None]:
            ranking.extend((yield from halving(entrants, rounds, self._candidates.score)))

        yield from self._to_the_end(finals())
        tested = {ranking[0], DEFAULTS}
        run = statistics.fmean(self._run_seconds([x]) or budget.usual_run for x in tested)
        return Choice(budget.seconds, ranking[0], budget.test_seeds(len(tested), run))

    def _to_the_end(self, search: Search[object]) -> Iterator[Tuning]:
        self._searches.start(search)
        while self._searches.under_way:
            yield from self._poll()

    def _test(self, choice: Choice) -> Iterator[Tuning]:
        self._doing = "Testing on fresh seeds"
        candidates = self._candidates
        seeds = range(self._default.seed, self._default.seed + choice.seeds)
        pair = list(dict.fromkeys([choice.winner, DEFAULTS]))
        yield from self._to_the_end(halving(pair, [Round(2, seeds)], lambda *_: 0))
        outcomes = {x: [self._searches.outcomes[Trial(x, seed)] for seed in seeds] for x in pair}
        tuning = judged(self._standing(), candidates, choice.winner, outcomes)
        file = self._journal.write_best(to_toml(candidates.config(choice.winner)))
        yield replace(tuning, doing="Finished", first_seed=seeds[0], file=str(file))
