"""A run: a trainer, and the session that it writes."""

import contextlib
import numbers
import platform
import sys
import time
from collections.abc import Callable, Generator
from datetime import UTC, datetime
from pathlib import Path

import pgterm
from pgterm.config import RunConfig, check
from pgterm.envs.environment import Environment
from pgterm.envs.opening import open_environment
from pgterm.envs.source import source_digest
from pgterm.errors import RunError, UsageError
from pgterm.kernels.team import Team
from pgterm.learn.devices import describe, require_cuda
from pgterm.learn.memory import check_fits
from pgterm.learn.trainer import Trainer
from pgterm.machine import usable_cores
from pgterm.store import folders
from pgterm.store.checkpoints import Arrays
from pgterm.store.records import End, EnvironmentFacts, Header, Iteration, Record
from pgterm.store.writer import SessionWriter

CHECKPOINT_SECONDS = 3.0
_LONGEST_ERROR = 2000

Stop = Callable[[], bool]


def _never() -> bool:
    return False


class Run:
    """Holds a session open. `records` does the training, and closes it however that ends."""

    def __init__(self, header: Header, env: Environment, writer: SessionWriter, team: Team) -> None:
        self.header, self.config, self.folder = header, header.config, writer.folder
        self._env, self._writer = env, writer
        self._team = team
        self._last: Iteration | None = None
        self._unsaved: tuple[int, Arrays] | None = None

    def records(self, should_stop: Stop = _never) -> Generator[Record, None, None]:
        """Train, yielding each record once it is in the log. A failure raises after its End."""
        try:
            trainer = yield from self._begin(should_stop)
            end = End("stopped")
            if trainer:
                yield from self._train(trainer, should_stop)
                end = End("finished") if self._done() else end
            self._writer.append(end)
            self._writer.close()
        except (KeyboardInterrupt, GeneratorExit):
            self.abandon()
            raise
        except BaseException as error:
            self._fail(error)
        else:
            yield end
        finally:
            self._team.close()
            self._env.close()

    def abandon(self) -> None:
        """End the session at its last whole iteration, now, from any thread."""
        self._end_early(End("stopped"))

    def _end_early(self, end: End) -> None:
        with contextlib.suppress(RunError):  # the disk may be why
            self._save()
        self._writer.close(end)

    def _fail(self, error: BaseException) -> None:
        iteration = self._last.iteration + 1 if self._last else 0
        reason = str(error) if isinstance(error, RunError | UsageError) else repr(error)
        message = f"iteration {iteration}: {reason}"[:_LONGEST_ERROR]
        self._end_early(End("failed", message.encode(errors="replace").decode()))
        if isinstance(error, RunError):
            error.args = (message,)
        elif isinstance(error, MemoryError) or "CUDA_ERROR_OUT_OF_MEMORY" in str(error):
            raise RunError(f"iteration {iteration}: out of memory; lower -b or -s") from None
        raise error

    def _begin(self, should_stop: Stop) -> Generator[Record, None, Trainer | None]:
        """Yield the header, and return a trainer that stands where the log ends."""
        yield self.header
        trainer = Trainer(self.config, self._env, self._team)
        self._writer.checkpoint(0, trainer.state())
        return trainer

    def _position(self) -> int:
        last = self._last
        return self.config.position(last.iteration + 1, last.env_steps) if last else 0

    def _done(self) -> bool:
        return self._position() >= self.config.length or reached_target(self.config, self._last)

    def _train(self, trainer: Trainer, should_stop: Stop) -> Generator[Record, None, None]:
        trainer.set_clock(self._last.wall_s if self._last else 0.0)
        saved_at, saved_tenth = time.monotonic(), self._tenth()
        while not self._done() and not should_stop():
            record = trainer.iterate()
            self._writer.append(record)
            self._last = record
            # A copy, as a failure in the next iteration would leave the trainer half-way.
            self._unsaved = trainer.iteration, trainer.state()
            if self._tenth() > saved_tenth or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                self._save()
                saved_at, saved_tenth = time.monotonic(), self._tenth()
            yield record
        self._save()

    def _save(self) -> None:
        if unsaved := self._unsaved:
            self._writer.checkpoint(*unsaved)
            self._unsaved = None

    def _tenth(self) -> int:
        return 10 * self._position() // self.config.length


def reached_target(config: RunConfig, last: Iteration | None) -> bool:
    score = last.eval_return if last else None
    return config.target is not None and score is not None and score >= config.target


def team_of(threads: int | None) -> Team:
    """More threads than cores would only take turns."""
    if threads is not None and not (isinstance(threads, numbers.Integral) and threads >= 1):
        raise UsageError(f"--threads must be a whole number from 1 up, not {threads!r}")
    return Team(min(threads or sys.maxsize, usable_cores()))


def checked_environment(config: RunConfig) -> Environment:
    check(config)
    if config.device == "cuda":
        require_cuda()
    env = open_environment(config)
    check_fits(config, env)
    if config.device == "cuda":
        from pgterm.learn.cuda import readiness

        readiness.check_fits(config, env)
        readiness.check_kernels(config, env)
    return env


def start(config: RunConfig, out: Path | None = None, threads: int | None = None) -> Run:
    """Check everything, and only then make the session's folder."""
    # Made absolute first, as an environment may change the current folder.
    out, root = out and out.expanduser().absolute(), folders.root().absolute()
    team, env = team_of(threads), checked_environment(config)
    spaces, source = env.spaces, source_digest(config.env)
    libraries = ("numpy", "numba", "gymnasium", "mujoco")
    header = Header(
        config=config,
        versions={
            "pgterm": pgterm.__version__,
            "python": platform.python_version(),
            **{name: sys.modules[name].__version__ for name in libraries if name in sys.modules},
            **describe(config),
        },
        environment=EnvironmentFacts(
            env.stepper, spaces.inputs, spaces.outputs, env.time_limit, env.solved, source
        ),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    writer = SessionWriter.create(out or folders.new_folder(config, root), header)
    return Run(header, env, writer, team)
