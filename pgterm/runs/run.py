"""A run: a trainer, and the session that it writes."""

import contextlib
import numbers
import time
from collections.abc import Callable, Generator, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from pgterm.config import RunConfig, check
from pgterm.config.schedules import scheduled_values
from pgterm.envs.environment import Environment
from pgterm.envs.opening import open_environment
from pgterm.errors import Progress, RunError, UsageError, notice, notices_to
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.rng import Purpose, stream
from pgterm.machine import usable_cores
from pgterm.runs.beginning import first_trainer
from pgterm.runs.evaluation import Tester, reached_target
from pgterm.stats.shortlist import RANKING_SHARE, SHORTLISTED, Candidate, Shortlist, rank
from pgterm.store.checkpoints import Arrays, room_for
from pgterm.store.records import USERS, Conventions, End, Header, Iteration, Record
from pgterm.store.writer import SessionWriter
from pgterm.training.grouping import joins_groups
from pgterm.training.hardware import require_cuda
from pgterm.training.memory import check_fits, check_size
from pgterm.training.plugins import users_function
from pgterm.training.trainer import Trainer
from pgterm.training.turns import Pause, Pausing, Snapshot, Trains, Wanted

if TYPE_CHECKING:
    from pgterm.training.cuda.group import Group

CHECKPOINT_SECONDS = 3.0  # the most that a kill can lose
RECOMPUTING_SECONDS = 3.5  # of training between lasting checkpoints, if the run can be repeated
FEW_RUNS = 32  # each run of a larger group saves less often in proportion, or its GPU would wait
_DESCRIBING_SHARE = 0.05  # of the time, at most, goes to fingerprints of a user's environment
_LONGEST_ERROR = 2000

Stop = Callable[[], bool]


class Run:
    """Holds a session open. `records` does the training, and closes it however that ends."""

    def __init__(
        self,
        header: Header,
        env: Environment,
        writer: SessionWriter,
        pool: ThreadPool,
        group: "Group | None" = None,
        parent_at: Path | None = None,
    ) -> None:
        self.header, self.config, self.folder = header, header.config, writer.folder
        self.on_progress: Callable[[Progress], object] = lambda _: None  # of work that logs nothing
        self.end: End | None = None  # of a run that failed or was abandoned
        self.env, self._writer, self._parent_at = env, writer, parent_at
        self._pool, self._group = pool, group
        self._on_exit = contextlib.ExitStack()
        self._on_exit.callback(env.close)
        self._on_exit.callback(pool.close)
        self._crowding = max(group.runs / FEW_RUNS, 1) if group else 1
        # Whether any update can be recomputed from an earlier one, with no import and no GPU.
        self._is_repeatable = self.config.device == "cpu" and not (
            env.task or env.simulator == "gymnasium" or self.config.plugin
        )
        self._keeps_few = self._is_repeatable or self._crowding > 1
        self._start_counting([])
        # Copies of the trainer's state, as a failure in an iteration would leave it half-way.
        self._states: dict[int, Snapshot] = {}  # the newest, and the shortlisted
        self._unsaved: set[int] = set()
        self._waiting: dict[int, Arrays] = {}  # checkpoints that the next save will write
        self._spare: set[int] = set()  # on the disk only while they are among `_states`
        self._described = 0  # the last update whose checkpoint holds the environment's state
        self._may_describe_at = 0.0

    def _start_counting(self, logged: Sequence[Iteration]) -> None:
        """Rebuild the tests' state and the best policy's candidates from these records."""
        self._last: Iteration | None = None
        self._learning_seconds = 0.0  # without evaluation, which recomputing leaves out
        self._tester = Tester(self.config, self.env.solved)
        weights = check_size(self.config, self.env.spaces)
        self._shortlist = Shortlist(self.header, min(SHORTLISTED, room_for(12 * weights) - 1))
        for record in logged:
            self._count(record)

    def _count(self, record: Iteration) -> None:
        self._last = record
        phases = record.collect_s, record.advantage_s, record.update_s
        self._learning_seconds += sum(seconds or 0.0 for seconds in phases)
        self._tester.note(record)
        self._shortlist.note(record)

    def records(self, should_stop: Stop = lambda: False) -> Generator[Record, None, None]:
        """Train, yielding each record once it is in the log. A failure raises after its End."""
        with contextlib.closing(self.turns(should_stop)) as turns:
            yield from (each for each in turns if not isinstance(each, Pause))

    def turns(self, should_stop: Stop) -> Generator[Record | Pause, None, None]:
        """`records`, with the pauses at which the other runs of a group may catch up."""
        try:
            trainer = yield from self._begin(should_stop)
            if trainer:
                yield from self._train(trainer, should_stop)
            end = yield from self._ending(trainer)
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
            self._on_exit.close()

    def _placed(self, trainer: Trainer) -> Trains:
        return placed(trainer, self.env, self._group, self._on_exit)

    def _ending(self, trainer: Trains | None) -> Pausing[End]:
        if not (trainer and self._done()):
            return End("stopped", best=self._shortlist.best())
        best = self._shortlist.best((yield from self._ranked(trainer)))
        tests = yield from self._tester.at_the_end(trainer, best, self._states)
        if self._keeps_few:
            self._keep_only({max(self._states), best.updates if best else 0})
        return End("finished", best=best, tests=tests)

    def _ranked(self, trainer: Trains) -> Pausing[list[Candidate]]:
        """The last policy and the shortlisted, after fresh episodes. It overwrites the weights."""
        last, newest = self._last, self._shortlist.last
        if not (last and last.eval_episodes and newest):
            return []

        def play(policies: list[int], round: int, steps: int) -> Pausing[list[Doubles]]:
            key = stream(self.config.seed, Purpose.RANKING, round)
            wanted = [Wanted(self._states[updates], key, 0, steps) for updates in policies]
            played = yield from trainer.fresh_episodes(wanted)
            return [each.wrapped if self.env.reshaped else each.returns for each in played]

        listed = self._shortlist.candidates
        contenders = [newest, *(each for each in listed if each.updates in self._states)]
        steps = int(RANKING_SHARE * (last.env_steps + last.eval_steps))
        ranked = yield from rank(contenders, play, steps)
        if not ranked:
            return []
        # Those whose checkpoints are lost stand on the log's evidence, and can be trained again.
        return ranked + [each for each in listed if each.updates not in self._states]

    @property
    def newest_state(self) -> Arrays | None:
        """The trainer's state after the last record, once training has begun."""
        return self._states[max(self._states)]() if self._states else None

    def abandon(self) -> None:
        """End the session at its last whole iteration, now, from any thread."""
        self._end_early("stopped")

    def _end_early(self, status: Literal["stopped", "failed"], error: str | None = None) -> None:
        with contextlib.suppress(RunError):  # the disk may be why
            self._save()
        self.end = End(status, error, self._shortlist.best())
        self._writer.close(self.end)

    def _fail(self, error: BaseException) -> None:
        iteration = self._last.iteration + 1 if self._last else 0
        reason = str(error) if isinstance(error, RunError | UsageError) else repr(error)
        message = f"iteration {iteration}: {reason}"[:_LONGEST_ERROR]
        self._end_early("failed", message.encode(errors="replace").decode())
        if isinstance(error, RunError):
            error.args = (message,)
        elif isinstance(error, MemoryError):
            raise RunError(f"iteration {iteration}: out of memory; lower -b or -s") from None
        raise error

    def _begin(self, should_stop: Stop) -> Generator[Record | Pause, None, Trains | None]:
        """Yield the header, and return a trainer that stands where the log ends."""
        yield self.header
        first = first_trainer(self.config, self.env, self._pool, self.folder, self._parent_at)
        trainer = self._placed(first)
        self._hold(trainer)
        if not self._keeps_few or self.config.parent:  # or else the seed gives these weights again
            self._set_aside(trainer)
            self._save()
        return trainer

    def _position(self) -> int:
        last = self._last
        return self.config.position(last.iteration + 1, last.env_steps) if last else 0

    def _done(self) -> bool:
        return self._position() >= self.config.length or reached_target(self.config, self._last)

    def _iterate(self, trainer: Trains) -> Pausing[Iteration]:
        yield from trainer.ready()
        record = trainer.iterate()
        if self.config.schedule:
            steps_before = self._last.env_steps if self._last else 0
            values = scheduled_values(self.config, record.iteration, steps_before)
            record = replace(record, schedule=values)
        if self._last and record.wall_s < self._last.wall_s:  # a GPU went on during the last test
            record = replace(record, wall_s=self._last.wall_s)
        return (yield from self._tester.with_test(record, trainer))

    def _train(self, trainer: Trains, should_stop: Stop) -> Generator[Record | Pause, None, None]:
        trainer.wall_s = self._last.wall_s if self._last else 0.0
        saved_at = time.monotonic()
        stage = self._stage()
        while not self._done() and not should_stop():
            record = yield from self._iterate(trainer)
            self._writer.append(record)
            self._count(record)
            self._hold(trainer)
            now = time.monotonic()
            stage_before, stage = stage, self._stage()
            is_due = now - saved_at > CHECKPOINT_SECONDS * self._crowding
            if stage > stage_before or (is_due and not self._is_repeatable):
                self._set_aside(trainer, describe=now > self._may_describe_at)
            if is_due:
                self._save()
                saved_at = time.monotonic()
            yield record
        if self._done():
            yield from trainer.retire()
        if not (self._keeps_few and self._done()):
            if self._described != trainer.iteration:
                self._set_aside(trainer)
            self._save()

    def _keep_only(self, kept: set[int]) -> None:
        """Write these states, and delete the spare checkpoints of all others."""
        self._write(kept)
        for updates in self._spare - kept:
            self._writer.discard_checkpoint(updates)

    def _hold(self, trainer: Trains) -> None:
        """Keep the trainer's state, and let go of those that have left the shortlist."""
        listed = self._shortlist.in_the_running
        held = {updates: self._states[updates] for updates in listed if updates in self._states}
        self._states = held | {trainer.iteration: trainer.snapshot()}
        self._unsaved &= held.keys()
        self._unsaved.add(trainer.iteration)

    def _set_aside(self, trainer: Trains, describe: bool = True) -> None:
        """Keep the newest state for the next save. Only now can its environment be described."""
        state = self._states[trainer.iteration]()
        if describe:
            started = time.monotonic()
            state |= trainer.environment_state()
            self._described = trainer.iteration
            self._may_describe_at = started + (time.monotonic() - started) / _DESCRIBING_SHARE
        self._waiting[trainer.iteration] = state

    def _save(self) -> None:
        """Write the newest state, and all that may yet be the best."""
        self._spare = (self._spare | self._unsaved) - self._waiting.keys()
        self._write(self._states.keys())
        for updates in self._spare - self._states.keys():
            self._writer.discard_checkpoint(updates)
            self._spare.remove(updates)

    def _write(self, wanted: Set[int]) -> None:
        """Write these and those set aside, oldest first.

        So whichever checkpoint is the newest after a kill, no candidate before it is missing.
        """
        keeping = [each.updates for each in self._shortlist.candidates]
        if self.config.parent:
            keeping.append(0)
        for updates in sorted(self._waiting.keys() | (self._unsaved & wanted)):
            state = self._waiting.get(updates) or self._states[updates]()
            self._writer.checkpoint(updates, state, keeping)
            self._waiting.pop(updates, None)
            self._unsaved.discard(updates)

    def _stage(self) -> int:
        """A count that rises wherever a checkpoint is to stay.

        If the run cannot be repeated, that is each tenth of it, or less often in a large group.
        """
        if self._is_repeatable:
            return int(self._learning_seconds / RECOMPUTING_SECONDS)
        return int(10 / self._crowding) * self._position() // self.config.length


def placed(
    trainer: Trainer, env: Environment, group: "Group | None", on_exit: contextlib.ExitStack
) -> Trains:
    """The trainer itself, or its place in a group if a GPU can play its run."""
    if not group:
        if not joins_groups(trainer.config, env):
            return trainer
        from pgterm.training.cuda.group import Group

        group = Group([trainer.config], env)
        on_exit.callback(group.close)
    member = group.admit(trainer)
    on_exit.callback(group.dismiss, member)
    return member


def thread_pool_of(threads: int | None) -> ThreadPool:
    """A pool of at most `threads`, and no more than there are cores."""
    if threads is not None and not (isinstance(threads, numbers.Integral) and threads >= 1):
        raise UsageError(f"--threads must be a whole number from 1 up, not {threads!r}")
    return ThreadPool(usable_cores(threads))


def check_noise(config: RunConfig, env: Environment) -> None:
    if config.action_noise_std and not env.spaces.means:
        raise UsageError(f"{config.env}'s actions are discrete, so drop --action-noise-std")


def checked_environment(
    config: RunConfig,
    saved: Header | None = None,
    parents: Conventions | None = None,
    cores: int = 1,
) -> Environment:
    """Open a run's environment, once its config is known to be valid and to fit.

    A branch reads bounds and pictures as its `parents` conventions do, which its weights suit.
    """
    check(config)
    if config.device == "cuda":
        if config.plugin and config.plugin.kind == "surrogate":
            raise UsageError("your own surrogate is compiled for the CPU, so drop --device cuda")
        require_cuda()
    if config.plugin:
        users_function(config)
    conventions = USERS
    if parents:
        conventions = replace(
            USERS, nominal_bounds=parents.nominal_bounds, pictures=parents.pictures
        )
    env = open_environment(config, saved, conventions)
    if env.spaces.has_wide_bounds and not (saved or parents):
        env = _after_trial_of_bounds(config, env)
    check_noise(config, env)
    check_fits(config, env)
    if config.device == "cuda":
        from pgterm.training.cuda import readiness

        readiness.check_networks(config, env)
        readiness.check_fits(config, env)
        readiness.check_kernels(config, env, cores)
    return env


def _after_trial_of_bounds(config: RunConfig, env: Environment) -> Environment:
    from pgterm.runs.bounds import bounds_are_nominal

    if not bounds_are_nominal(config):
        return env
    notice(
        "In a short trial, %s learnt more from actions of about size 1 than from its wide bounds, "
        "so those are taken to stand for none.",
        config.env,
    )
    env.close()
    with notices_to(lambda _: None):  # they have been given once
        return open_environment(config, None, replace(USERS, nominal_bounds=True))
