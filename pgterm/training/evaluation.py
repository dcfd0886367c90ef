"""Testing on fresh episodes whether a policy has reached a level."""

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.kernels.rng import Purpose, stream
from pgterm.stats.claims import FEWEST_EPISODES, Returns
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration
from pgterm.training.turns import Pausing, Trains, Wanted, longest_round

_SOLVED_SHARE = 0.02  # a test of the solved line waits while such tests exceed this share of steps
# A test that is still undecided gives up after both this many episodes and this many batches.
_PATIENT_EPISODES, _PATIENT_BATCHES = 200, 50


def tested(record: Iteration) -> Returns:
    """The fresh episodes of an iteration's test, if it had one."""
    return Returns(record.test_episodes, record.test_return or 0.0, record.test_return_std or 0.0)


def reached_target(config: RunConfig, last: Iteration | None) -> bool:
    """Whether this iteration's test confirms the run's --target."""
    return bool(config.target is not None and last and tested(last).confirm(config.target))


def stopped_at_target(log: SessionLog) -> bool:
    """Whether a saved run ended because it reached its --target.

    A log of format 1 has no tests, so a run that finished early counts too.
    """
    last = log.last
    return reached_target(log.header.config, last) or log.finished_early


class Tester:
    """Plays fresh episodes when an evaluation reaches the target or the solved line."""

    def __init__(self, config: RunConfig, solved: float | None) -> None:
        self._config, self._unsolved = config, solved
        self._steps = 0

    def note(self, record: Iteration) -> None:
        """Take in a logged iteration, with any test that it had."""
        if record.test_episodes:
            self._steps += record.test_steps
            if self._unsolved is not None and tested(record).confirm(self._unsolved):
                self._unsolved = None

    def with_test(self, record: Iteration, trainer: Trains) -> Pausing[Iteration]:
        """The record of the trainer's latest iteration, with any test that it calls for."""
        config, score = self._config, record.eval_return
        affordable = self._steps <= _SOLVED_SHARE * (record.env_steps + record.eval_steps)
        sought = config.target, self._unsolved if affordable else None
        levels = [x for x in sought if x is not None and score is not None and score >= x]
        if not levels:
            return record

        key = stream(config.seed, Purpose.TESTING, record.iteration)
        found, steps = Returns(), 0
        for level in sorted(levels):
            while not self._is_decided(found, steps, level):
                # Each round is about as long as all before it, so a poor policy costs little.
                wanted = max(min(found.episodes, FEWEST_EPISODES - found.episodes), 0)
                length = steps / found.episodes if steps else record.eval_length or 1
                wanted_steps = round((wanted if wanted else max(found.episodes // 2, 2)) * length)
                more = Wanted(None, key, steps, min(wanted_steps, longest_round(config)))
                (played,) = yield from trainer.fresh_episodes([more])
                found, steps = found.joined(Returns.of(played.returns)), steps + played.steps
        return replace(
            record,
            wall_s=trainer.wall_s,
            test_return=found.mean,
            test_return_std=found.std,
            test_episodes=found.episodes,
            test_steps=steps,
        )

    def _is_decided(self, found: Returns, steps: int, level: float) -> bool:
        patient = _PATIENT_BATCHES * self._config.batch_size
        hopeless = found.mean < level or (found.episodes >= _PATIENT_EPISODES and steps >= patient)
        return bool(found.episodes) and (hopeless or found.confirm(level))
