"""Continuing a session, to the bits that an unbroken run would have reached."""

import contextlib
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pgterm.config import RunConfig, plugins
from pgterm.config.permits import NO_IMPORTS, Permit
from pgterm.config.resolve import say_past_horizon, typed
from pgterm.envs.environment import Environment
from pgterm.errors import Progress, UsageError, notice
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.runs.beginning import first_trainer
from pgterm.runs.evaluation import reached_target
from pgterm.runs.rewind import Rewinder, permitted_config, require_same_spaces
from pgterm.runs.run import Run, Stop, checked_environment, thread_pool_of
from pgterm.runs.saved import newest_usable, verified_checkpoint
from pgterm.stats.shortlist import Candidate
from pgterm.store import folders
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint, saved_in
from pgterm.store.housekeeping import own_copy
from pgterm.store.log import SessionLog
from pgterm.store.records import End, Header, Iteration, Record
from pgterm.store.writer import SessionWriter
from pgterm.training.trainer import StateLost, Trainer, require_state_like
from pgterm.training.turns import Pause, Pausing, Trains, to_the_end
from pgterm.usercode.source import DIGITS, package_digest

if TYPE_CHECKING:
    from pgterm.training.cuda.group import Group

_COMPLETE = "This run is complete; a larger -n or --total-steps extends it."


class ResumedRun(Run):
    def __init__(
        self,
        header: Header,
        env: Environment,
        writer: SessionWriter,
        pool: ThreadPool,
        log: SessionLog,
        group: "Group | None",
    ) -> None:
        super().__init__(header, env, writer, pool, group)
        self._log = log
        self._edited_source = _source_now(header, env)
        self._edited_plugin = _plugin_now(header.config)
        self._complete = self._was_complete()
        self._reopened = False

    def _restored(self, saved: Arrays | None, exactly: bool = False) -> Trains:
        if saved is None:
            return self._placed(first_trainer(self.config, self.env, self._pool, self.folder))
        trainer = Trainer(self.config, self.env, self._pool)
        trainer.restore(saved, exactly)
        return self._placed(trainer)

    def _begin(self, should_stop: Stop) -> Generator[Record | Pause, None, Trains | None]:
        """Restore a trainer, and train it up to the log's end before anything is written."""
        log = self._log
        self._start_counting(log.iterations)
        if self._complete:
            notice(_COMPLETE)
            yield self.header
            return None

        trainer = None
        if self.env.may_hide_state and not (self._edited_source or self._edited_plugin):
            trainer = yield from self._exactly(should_stop)
        kept = log.iterations
        if not trainer and not should_stop():
            trainer = newest_usable(log, self._restored) or self._restored(None)
            kept = yield from self._recomputed(trainer, should_stop)
        if not trainer or should_stop():
            return None

        if kept != log.iterations or not self._done():
            self._note_edits()
        if aside := self._writer.reopen(self.header, kept):
            notice("The checkpoints from past the log's end are kept in %s.", aside)
        for updates in set(self._shortlist.in_the_running) - self._states.keys():
            with contextlib.suppress(DamagedCheckpoint):
                saved = verified_checkpoint(log, updates)
                require_state_like(saved, trainer.snapshot()())
                self._states[updates] = saved.copy
        self._hold(trainer)
        self._reopened = True
        self._set_aside(trainer)
        self._save()
        if self._done():
            notice(_COMPLETE)
        yield self.header
        return trainer

    def _was_complete(self) -> bool:
        """Whether there is nothing to train, and nothing to mend."""
        log = self._log
        finished = log.finished and self.config == log.header.config
        with contextlib.suppress(DamagedCheckpoint):
            return bool(finished and verified_checkpoint(log, log.length))
        return False

    def _ending(self, trainer: Trains | None) -> Pausing[End]:
        if self._log.end and self._complete:
            return self._log.end
        return (yield from super()._ending(trainer))

    def _ranked(self, trainer: Trains) -> Pausing[list[Candidate]]:
        """A run that had finished kept only its best candidate, so others are trained again."""
        lost = {each.updates for each in self._shortlist.candidates} - self._states.keys()
        if lost and self._is_repeatable:
            rewinder = Rewinder(SessionLog(self.folder), NO_IMPORTS, self._pool.size)
            with contextlib.closing(rewinder):
                for updates in sorted(lost):
                    rewound = to_the_end(rewinder.go_to(updates))
                    if rewound.first_difference is None:
                        self._states[updates] = rewound.state.copy
                        self._unsaved.add(updates)
        return (yield from super()._ranked(trainer))

    def _save(self) -> None:
        if self._reopened:
            super()._save()

    def _exactly(self, should_stop: Stop) -> Pausing[Trains | None]:
        """A trainer whose environments too stand where the log ends, if they can be brought there.

        A run is a function of its seed, so state that no checkpoint holds can be trained anew.
        """

        def restored(saved: Arrays) -> Trains | None:
            return self._restored(saved, exactly=True) if "copy_keys" in saved else None

        try:
            trainer = newest_usable(self._log, restored) or self._restored(None)
        except StateLost:
            notice(
                "%s has state that outlives reset, which a checkpoint holds only if it has "
                "get_state and set_state. Training again from the start, and checking against the "
                "log.",
                self.config.env,
            )
            trainer = self._restored(None)
        difference = yield from self._catch_up(trainer, should_stop)
        if difference:
            if difference.iteration < max(saved_in(self.folder), default=0):
                notice(
                    "Iteration %d came out differently, so the run goes on from its last "
                    "checkpoint and will differ from an unbroken one: the environment depends on "
                    "more than its seed, or the device or a library changed.",
                    difference.iteration,
                )
            return None
        return trainer

    def _recomputed(self, trainer: Trains, should_stop: Stop) -> Pausing[list[Iteration]]:
        """The records to go on from: the log's, up to the first that now comes out differently."""
        logged = self._log.iterations
        if trainer.iteration < len(logged):
            notice(
                "Recomputing from iteration %d, where the last checkpoint is.", trainer.iteration
            )
        new = yield from self._catch_up(trainer, should_stop)
        if not new:
            return logged
        notice(
            "Iteration %d came out differently: the environment was edited or ignores its seed, "
            "or the device or a library changed. The run goes on from there; the old log is in %s.",
            new.iteration,
            self._writer.keep_copy_of_log(),
        )
        self._count(new)
        return [*logged[: new.iteration], replace(new, wall_s=logged[new.iteration].wall_s)]

    def _catch_up(self, trainer: Trains, should_stop: Stop) -> Pausing[Iteration | None]:
        """Train to the log's end. It stops at a record that differs, and returns that."""
        logged = self._log.iterations
        first = trainer.iteration
        self._start_counting(logged[:first])
        self._states = {first: trainer.snapshot()}
        self._unsaved = set()
        for old in logged[first:]:
            if should_stop():
                break
            self.on_progress(Progress("Recomputing", old.iteration - first, len(logged) - first))
            new = yield from self._iterate(trainer)
            if (new.policy_digest, new.env_steps) != (old.policy_digest, old.env_steps):
                return new
            self._count(old)
            self._hold(trainer)
        self._unsaved -= saved_in(self.folder).keys()
        return None

    def _note_edits(self) -> None:
        """Record any edit to the user's code in the header, so that the run is not pooled."""
        facts, config = self.header.environment, self.config
        said = "%s has been edited since this run began, and goes on as it is now."
        if self._edited_source and facts and facts.source:
            notice(said, config.env)
            facts = replace(facts, source=f"{facts.source[:DIGITS]}+{self._edited_source}")
        if (now := self._edited_plugin) and config.plugin:
            notice(said, config.estimator)
            source = f"{config.plugin.source[:DIGITS]}+{now.source}"
            plugin = replace(now, source=source, targets=config.plugin.targets)
            config = replace(config, plugin=plugin)
        self.header = replace(self.header, environment=facts, config=config)


def _plugin_now(config: RunConfig) -> plugins.Plugin | None:
    """The user's estimator, if it is not the version that the run last trained with."""
    if not config.plugin:
        return None
    now = plugins.as_it_is_now(config.estimator, config.plugin)
    return None if config.plugin.source.endswith(now.source) else now


def _source_now(header: Header, env: Environment) -> str | None:
    """The task's digest, if it is not the one that the run last trained on."""
    before = header.environment and header.environment.source
    now = env.task.digest if env.task else package_digest(header.config.env.rpartition(":")[0])
    return now if before and now and not before.endswith(now) else None


def resume(
    session: str | Path,
    n_iter: int | None = None,
    total_steps: int | None = None,
    permit: Permit = NO_IMPORTS,
    threads: int | None = None,
    device: str | None = None,
    past_target: bool = True,
    group: "Group | None" = None,
) -> Run:
    """Open a session to continue it, at its own length or a new one.

    With `past_target`, a longer run that has stopped at its target goes on without one.
    """
    path = folders.find_log(session)
    pool = thread_pool_of(threads)
    folders.require_resumable(path)
    if folders.is_example(path.parent):
        path = own_copy(path.parent, SessionLog(path).header.config) / folders.LOG
        notice("The example stays as it is, and a copy goes on.")
    writer = SessionWriter(path.parent, group.sessions if group else None)
    try:
        log = SessionLog(path)
        config = _extended(permitted_config(log, permit), log, n_iter, total_steps, past_target)
        device = typed("device", device or config.device)
        config = replace(config, device=device, tf32=config.tf32 and device == "cuda")
        if group and not group.suits(config, log.header):
            group = None
        environment = group.env if group else checked_environment(config, log.header)
        require_same_spaces(log, environment.spaces)
        header = replace(log.header, config=config)
        return ResumedRun(header, environment, writer, pool, log, group)
    except BaseException:
        writer.close()
        raise


def _extended(
    config: RunConfig,
    log: SessionLog,
    n_iter: int | None,
    total_steps: int | None,
    past_target: bool,
) -> RunConfig:
    if n_iter is None and total_steps is None:
        return config
    longer = replace(
        config,
        n_iter=None if n_iter is None else typed("n_iter", n_iter),
        total_steps=None if total_steps is None else typed("total_steps", total_steps),
    )
    if config.anneal_horizon and bool(total_steps) != bool(config.total_steps):
        raise UsageError(
            f"this run's schedule follows its {config.length_flag}, so extend it with that"
        )

    last = log.last
    reached = longer.position(len(log.iterations), last.env_steps if last else 0)
    if longer.length < reached and longer != config:
        raise UsageError(
            f"{longer.length_flag} is the run's whole length, and it is already at {reached:,}: "
            "give more than that"
        )
    say_past_horizon(longer)
    # A log of format 1 has no tests, so a run that finished early counts too.
    stopped_at_target = reached_target(config, last) or log.finished_early
    if past_target and stopped_at_target and longer.length > reached:
        notice(
            "This run stopped at its --target of %g, and now goes on without one.", config.target
        )
        return replace(longer, target=None)
    return longer
