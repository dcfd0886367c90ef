"""A trial: a run that saves nothing and evaluates nothing, of which a search keeps the returns."""

import contextlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING

from pgterm.config import RunConfig, plugins
from pgterm.errors import Progress, RunError, UserCodeCrash
from pgterm.runs.beginning import branch_trainer
from pgterm.runs.run import Stop
from pgterm.runs.start import prepared
from pgterm.stats.outcomes import Outcome, outcome_of
from pgterm.store.records import Iteration, Record
from pgterm.training.grouping import joins_groups
from pgterm.training.trainer import Trainer
from pgterm.training.turns import Pause, Trains
from pgterm.usercode.variables import UserCode

if TYPE_CHECKING:
    from pgterm.training.cuda.group import Group


class TrialRun:
    """To whoever drives it, a `Run`. Its updates are those that a session of its config has."""

    def __init__(
        self, config: RunConfig, threads: int, parent_at: Path | None, group: "Group | None"
    ) -> None:
        self._header, self._env, self._pool, self._inherited = prepared(
            config, threads, parent_at, group
        )
        self.config, self._parent_at, self._group = self._header.config, parent_at, group
        self.on_progress: Callable[[Progress], object] = lambda _: None
        self.outcome: Outcome | None = None  # once it has ended
        self.left_no_trace = False  # in the user's code, so that its process may train another

    def abandon(self) -> None:
        """There is nothing to save."""

    def turns(self, should_stop: Stop) -> Generator[Record | Pause, None, None]:
        """Train, yielding each record. A run that diverges ends there, and is no error."""
        config, env, records = self.config, self._env, list[Iteration]()
        modules = env.task.modules if env.task else ()
        code = UserCode(modules, [plugins.function_of(config.estimator)] if config.plugin else [])
        before, position, failure = code.fingerprints(), 0, ""
        with contextlib.ExitStack() as after:
            after.callback(env.close)
            after.callback(self._pool.close)
            trainer = self._trainer(after)
            try:
                while position < config.length:
                    if should_stop():
                        return
                    yield from trainer.ready()
                    records.append(record := trainer.iterate())
                    position = config.position(len(records), record.env_steps)
                    yield record
            except RunError as error:
                if isinstance(error, UserCodeCrash) or not records:
                    raise
                failure = str(error)
        self.outcome = outcome_of(self._header, records, failure)
        self.left_no_trace = code.fingerprints() == before and not code.has_singletons

    def _trainer(self, after: contextlib.ExitStack) -> Trains:
        config, env = self.config, self._env
        if self._inherited:
            trainer = branch_trainer(config, env, self._pool, self._inherited, self._parent_at)
        else:
            trainer = Trainer(config, env, self._pool)
        if not (group := self._group) and joins_groups(config, env):
            from pgterm.training.cuda.group import Group

            group = after.enter_context(contextlib.closing(Group([config], env)))
        if not group:
            return trainer
        member = group.admit(trainer)
        after.callback(group.dismiss, member)
        return member
