"""Testing on fresh episodes whether a policy has reached a level."""

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.kernels.rng import Purpose, stream
from pgterm.stats.claims import FEWEST_AT_THE_END, FEWEST_EPISODES, Returns, passes
from pgterm.store.records import Best, Iteration, Test
from pgterm.training.turns import Pausing, Snapshot, Trains, Wanted, longest_round

_RECENT_SHARE = 0.05  # of the iterations so far: their episodes decide whether a test is worth it
# A test that is still undecided ends after both this many episodes and this many batches.
_PATIENT_EPISODES, _PATIENT_BATCHES = 200, 50
_BRIEF_BATCHES = 10  # enough for the solved line, while later policies may pass it clearly
_FIRST_EPISODES = 2


def reached_target(config: RunConfig, last: Iteration | None) -> bool:
    """Whether this iteration's test confirms the run's --target."""
    if config.target is None or not last:
        return False
    return Returns.logged(last, "test").confirm(config.target)


class Tester:
    """Plays fresh episodes to see whether a policy has reached the target or the solved line."""

    def __init__(self, config: RunConfig, solved: float | None) -> None:
        self._config = config
        self._unsolved = solved  # the solved line, until a test confirms it
        self._logged = collections.deque[Iteration](maxlen=FEWEST_EPISODES)
        # Training's episodes are no evidence for a greedy policy.
        self._kinds = ("eval", "test") if config.eval_greedy else ("train", "eval", "test")

    def note(self, record: Iteration) -> None:
        """Take in a logged iteration, with any test that it had."""
        self._logged.append(record)
        line = self._unsolved
        if (
            record.test_episodes
            and line is not None
            and Returns.logged(record, "test").confirm(line)
        ):
            self._unsolved = None

    def _recent(self, newest_first: Iterator[Iteration], iterations: int) -> Returns:
        """The episodes of that many iterations, or of fewer if they are enough for a test."""
        found = Returns()
        for record in itertools.islice(newest_first, iterations):
            for kind in self._kinds:
                found = found.joined(Returns.logged(record, kind))
            if found.episodes >= FEWEST_EPISODES:
                break
        return found

    def _seems_solved(self, record: Iteration, line: float) -> bool:
        """Whether recent episodes, those of a failed test included, make a test worthwhile."""
        newest_first = itertools.chain([record], reversed(self._logged))
        return self._recent(newest_first, 1 + int(_RECENT_SHARE * record.iteration)).suggest(line)

    def _is_out_of_patience(self, found: Returns, steps: int) -> bool:
        batches = steps / self._config.batch_size
        return found.episodes >= _PATIENT_EPISODES and batches >= _PATIENT_BATCHES

    def with_test(self, record: Iteration, trainer: Trains) -> Pausing[Iteration]:
        """The record of the trainer's latest iteration, with any test that it calls for."""
        score = record.eval_return
        target, line = self._config.target, self._unsolved
        if score is None:
            return record
        tests_target = target is not None and score >= target
        tests_line = line is not None and score >= line and self._seems_solved(record, line)
        if not (tests_target or tests_line):
            return record

        def is_decided(found: Returns, steps: int) -> bool:
            if target is not None and tests_target and _may_yet_confirm(found, target):
                return self._is_out_of_patience(found, steps)
            if line is not None and _may_yet_confirm(found, line):
                batches = steps / self._config.batch_size
                return found.episodes >= FEWEST_EPISODES and batches >= _BRIEF_BATCHES
            return True

        key = stream(self._config.seed, Purpose.TESTING, record.iteration)
        first = Wanted(None, key, 0, round(_FIRST_EPISODES * (record.eval_length or 1)))
        found, steps = yield from self._play(trainer, first, is_decided)
        return replace(
            record,
            wall_s=trainer.wall_s,
            test_return=found.mean,
            test_return_std=found.std,
            test_episodes=found.episodes,
            test_steps=steps,
        )

    def at_the_end(
        self, trainer: Trains, best: Best | None, states: Mapping[int, Snapshot]
    ) -> Pausing[tuple[Test, ...]]:
        """Tests of the best policy and the last, for each level that no test has confirmed."""
        last = self._logged[-1] if self._logged else None
        if not (last and last.eval_episodes):
            return ()
        target = None if reached_target(self._config, last) else self._config.target
        levels = [level for level in (target, self._unsolved) if level is not None]
        updates = last.iteration + 1
        # A policy is hopeless if none of the last episodes came up to the level.
        hopes = {updates: self._recent(reversed(self._logged), FEWEST_EPISODES).highest}
        if best and not best.wrapped and best.updates in states and 0 < best.updates < updates:
            hopes[best.updates] = best.mean_return

        tests = []
        for policy, hope in sorted(hopes.items()):
            sought = [level for level in levels if level <= hope]
            if sought:
                found = yield from self._in_full(trainer, states[policy], sought, last)
                tests.append(Test(policy, found.mean, found.std, found.episodes))
                levels = [x for x in levels if not passes(found, x, is_last=policy == updates)]
        return tuple(tests)

    def _in_full(
        self, trainer: Trains, policy: Snapshot, levels: list[float], last: Iteration
    ) -> Pausing[Returns]:
        """A last test. No later one can correct it, so a few poor episodes do not end it."""

        def is_decided(found: Returns, steps: int) -> bool:
            if self._is_out_of_patience(found, steps):
                return True
            return all(found.confirm(level) or found.rule_out(level) for level in levels)

        key = stream(self._config.seed, Purpose.TESTING, last.iteration + 1)
        first = Wanted(policy, key, 0, round(FEWEST_AT_THE_END * (last.eval_length or 1)))
        found, _ = yield from self._play(trainer, first, is_decided)
        return found

    def _play(
        self, trainer: Trains, wanted: Wanted, is_decided: Callable[[Returns, int], bool]
    ) -> Pausing[tuple[Returns, int]]:
        """The episodes and their steps. Rounds double in length, so a poor policy costs little."""
        found = Returns()
        steps = 0
        while True:
            wanted = wanted._replace(steps=min(wanted.steps, longest_round(self._config)))
            (played,) = yield from trainer.fresh_episodes([wanted])
            found = found.joined(Returns.of(played.returns))
            steps += played.steps
            if is_decided(found, steps):
                return found, steps
            lacking = FEWEST_EPISODES - found.episodes
            episodes = min(found.episodes, lacking) if lacking > 0 else found.episodes // 2
            wanted = wanted._replace(part=steps, steps=round(episodes * steps / found.episodes))


def _may_yet_confirm(found: Returns, level: float) -> bool:
    return found.mean >= level and not found.confirm(level)
