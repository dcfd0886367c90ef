"""A trial: a run that saves nothing and evaluates nothing, of which a search keeps the returns."""

import contextlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING

from pgterm.config import RunConfig, plugins
from pgterm.errors import Progress, RunError, UserCodeCrash
from pgterm.runs.beginning import branch_trainer
from pgterm.runs.run import Stop, placed
from pgterm.runs.start import prepared
from pgterm.stats.outcomes import Outcome, outcome_of
from pgterm.store.records import Iteration, Record
from pgterm.training.trainer import Trainer
from pgterm.training.turns import Pause
from pgterm.usercode.variables import UserCode

if TYPE_CHECKING:
    from pgterm.training.cuda.group import Group


class TrialRun:
    """Driven like a `Run`. It makes the same updates as a session of its config would."""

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
        config, env, pool = self.config, self._env, self._pool
        modules = env.task.modules if env.task else ()
        code = UserCode(modules, [plugins.function_of(config.estimator)] if config.plugin else [])
        before = code.fingerprints()
        records: list[Iteration] = []
        position = 0
        failure = ""
        with contextlib.ExitStack() as on_exit:
            on_exit.callback(env.close)
            on_exit.callback(pool.close)
            if self._inherited:
                first = branch_trainer(config, env, pool, self._inherited, self._parent_at)
            else:
                first = Trainer(config, env, pool)
            trainer = placed(first, env, self._group, on_exit)
            try:
                while position < config.length:
                    if should_stop():
                        return
                    yield from trainer.ready()
                    record = trainer.iterate()
                    records.append(record)
                    position = config.position(len(records), record.env_steps)
                    yield record
            except RunError as error:
                if isinstance(error, UserCodeCrash) or not records:
                    raise
                failure = str(error)
        self.outcome = outcome_of(self._header, records, failure)
        self.left_no_trace = code.fingerprints() == before and not code.has_singletons
