"""Continuing a session, to the bits that an unbroken run would have reached."""

from collections.abc import Generator
from pathlib import Path

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.config.resolve import say_rate_past_horizon, typed
from pgterm.envs.environment import Environment
from pgterm.envs.source import source_digest
from pgterm.errors import UsageError, notice
from pgterm.kernels.team import Team
from pgterm.learn.run import Run, Stop, checked_environment, reached_target, team_of
from pgterm.learn.saved import newest_usable, permitted_config, require_same_spaces
from pgterm.learn.trainer import Trainer
from pgterm.store import folders
from pgterm.store.checkpoints import Arrays
from pgterm.store.housekeeping import own_copy
from pgterm.store.log import SessionLog
from pgterm.store.records import Header, Record
from pgterm.store.writer import SessionWriter


class ResumedRun(Run):
    def __init__(
        self,
        header: Header,
        env: Environment,
        writer: SessionWriter,
        team: Team,
        log: SessionLog,
    ) -> None:
        super().__init__(header, env, writer, team)
        self._log = log

    def _restored(self, saved: Arrays | None) -> Trainer:
        trainer = Trainer(self.config, self._env, self._team)
        if saved is not None:
            trainer.restore(saved)
        return trainer

    def _begin(self, should_stop: Stop) -> Generator[Record, None, Trainer | None]:
        """The log may be ahead of its checkpoints. Nothing is changed until that is made up."""
        logged = self._log.iterations
        trainer = newest_usable(self._log, self._restored) or self._restored(None)
        kept = logged[: trainer.iteration]
        self._last = kept[-1] if kept else None
        trainer.set_clock(kept[-1].wall_s if kept else 0.0)
        if len(kept) < len(logged):
            notice("Recomputing from iteration %d, where the last checkpoint is.", len(kept))

        for old in logged[len(kept) :]:
            if should_stop():
                return None
            new = trainer.iterate()
            if (new.policy_digest, new.env_steps) != (old.policy_digest, old.env_steps):
                notice(
                    "Iteration %d came out differently: the environment was edited or ignores "
                    "its seed, or the device or a library changed. The run goes on from there; "
                    "the old log is in %s.",
                    new.iteration,
                    self._writer.keep_copy_of_log(),
                )
                kept.append(replace(new, wall_s=old.wall_s))
                break
            kept.append(old)

        self._last = kept[-1] if kept else None
        if aside := self._writer.reopen(self.header, kept):
            notice("The checkpoints from past the log's end are kept in %s.", aside)
        self._writer.checkpoint(trainer.iteration, trainer.state())
        if self._done():
            notice("This run is complete; a larger -n or --total-steps extends it.")
        yield self.header
        return trainer


def resume(
    session: str | Path,
    n_iter: int | None = None,
    total_steps: int | None = None,
    env: str | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Run:
    path, team = folders.find_log(session), team_of(threads)
    if path.name != folders.LOG:
        raise UsageError(f"only a folder's {folders.LOG} can be resumed, not {path}")
    if folders.is_example(path.parent):
        path = own_copy(path.parent, SessionLog(path).header.config) / folders.LOG
        notice("The example stays as it is, and a copy goes on.")
    writer = SessionWriter(path.parent)
    try:
        log = SessionLog(path)
        config = _extended(permitted_config(log, env), log, n_iter, total_steps)
        config = replace(config, device=typed("device", device or config.device))
        environment = checked_environment(config)
        require_same_spaces(log, environment.spaces)
        header = _noting_edits(replace(log.header, config=config))
        return ResumedRun(header, environment, writer, team, log)
    except BaseException:
        writer.close()
        raise


def _noting_edits(header: Header) -> Header:
    """So that a run on two versions of an environment is never pooled with runs on one."""
    facts, now = header.environment, source_digest(header.config.env)
    if not (facts and facts.source and now) or facts.source.endswith(now):
        return header
    notice("%s has been edited since this run began, and goes on as it is now.", header.config.env)
    return replace(header, environment=replace(facts, source=f"{facts.source[:6]}+{now}"))


def _extended(
    config: RunConfig, log: SessionLog, n_iter: int | None, total_steps: int | None
) -> RunConfig:
    if n_iter is None and total_steps is None:
        return config
    length = {"n_iter": n_iter, "total_steps": total_steps}
    longer = replace(config, **{k: v if v is None else typed(k, v) for k, v in length.items()})
    unit = config.length_flag
    if config.anneal_horizon and bool(total_steps) != bool(config.total_steps):
        raise UsageError(f"this run's learning rate follows its {unit}, so extend it with that")

    last = log.iterations[-1] if log.iterations else None
    reached = longer.position(len(log.iterations), last.env_steps if last else 0)
    if longer.length < reached and longer != config:
        raise UsageError(
            f"{longer.length_flag} is the run's whole length, and it is already at {reached:,}: "
            "give more than that"
        )
    say_rate_past_horizon(longer)
    if reached_target(config, last) and longer.length > reached:
        notice(
            "This run stopped at its --target of %g, and now goes on without one.", config.target
        )
        return replace(longer, target=None)
    return longer
