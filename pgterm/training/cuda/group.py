"""A group of runs that one GPU trains together. One run alone is a group of one.

Each run has a `Member` in place of its trainer. The first to ask for an iteration gets it for all
of them, and by then the GPU is at work on the next.
"""

import collections
import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.errors import RunError
from pgterm.kernels.compiler.jit import clock
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.cuda.driver import GpuError, gpu
from pgterm.stats.claims import FEWEST_EPISODES
from pgterm.store.checkpoints import Arrays
from pgterm.store.records import Header, Iteration
from pgterm.store.writer import SessionGroup
from pgterm.training.cuda.buffers import QUEUED, Buffers
from pgterm.training.cuda.fresh import FreshPlayer, Supply
from pgterm.training.cuda.iterations import InFlight
from pgterm.training.cuda.plans import new_plans, write_plans
from pgterm.training.cuda.states import HeldState
from pgterm.training.grouping import shape_of
from pgterm.training.trainer import Trainer
from pgterm.training.turns import PAUSE, FreshEpisodes, Pausing, Snapshot, Trains, Wanted

# A host that is behind takes several iterations at once, as each run's objects are then in cache.
_MOST_AT_ONCE = QUEUED - 2


@contextlib.contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except GpuError as error:
        raise RunError(f"the GPU failed: {error}") from error


class Group:
    """The device's arrays for runs of these configs, and the queue of their iterations."""

    def __init__(self, configs: Sequence[RunConfig], env: Environment) -> None:
        self.runs = len(configs)
        self.env = env
        self._shape = shape_of(configs[0])
        self.sessions = SessionGroup(self.runs)
        self.stream = gpu().new_stream(self)
        buffers = Buffers(configs, env)
        phases = buffers.prepare(self.stream)
        evaluates = configs[0].eval_batch_size > 0
        self.states = buffers.states
        self.fresh = FreshPlayer(buffers)
        self._spare = [InFlight(buffers, phases, room, evaluates) for room in buffers.evaluations]
        self._under_way = collections.deque[InFlight]()
        self._plans = new_plans(self.runs, lambda *shape, dtype: np.zeros(shape, dtype))
        self._members: dict[int, Member] = {}
        self._admitted = 0
        self._began = math.inf
        self._eval_steps = np.zeros(self.runs, np.int64)
        self.seconds_before = np.zeros(self.runs)  # of each run's training, when the group began

    def suits(self, config: RunConfig, saved: Header) -> bool:
        """Whether a session of this config can go on here."""
        facts = saved.environment
        return (
            facts is not None
            and facts.stepper == self.env.simulator
            and bool(facts.masked) == self.env.spaces.masked
            and shape_of(config) == self._shape
        )

    def admit(self, trainer: Trainer) -> "Member":
        """Take over a run from where its trainer stands."""
        run = self._admitted
        parent = trainer.config.parent
        self._admitted += 1
        write_plans(self._plans, run, trainer)
        self._plans.settings[run].index = parent.iterations if parent else 0
        self._eval_steps[run] = trainer.eval_steps
        self._members[run] = Member(self, run, trainer)
        return self._members[run]

    def dismiss(self, member: Trains | None) -> None:
        """Leave a run out of every later iteration."""
        if isinstance(member, Member):
            self._members.pop(member.run, None)

    def trains_any_for(self, iterations: int) -> bool:
        """Whether a run of at most this many iterations is still training."""
        return any(each.most_iterations <= iterations for each in self._members.values())

    def close(self) -> None:
        """Give up the sessions' lock, and all the GPU's memory but what snapshots need."""
        self.sessions.close()
        self._members.clear()
        self._spare.clear()
        self._under_way.clear()
        del self.fresh

    @property
    def seconds(self) -> float:
        return max(clock() - self._began, 0.0)

    def advance(self) -> None:
        """Hand out the next iteration's outcomes, and those of any more that are ready."""
        self._began = min(self._began, clock())
        for _ in range(_MOST_AT_ONCE):
            self._keep_busy()
            self._hand_out(self._under_way.popleft())
            if not (self._under_way and gpu().has_happened(self._under_way[0].evaluated)):
                break

    def _keep_busy(self) -> None:
        """Fill the GPU's queue, and go on filling it while the oldest evaluation lasts."""
        under_way = self._under_way
        while self._spare:
            if len(under_way) >= QUEUED:
                if gpu().has_happened(under_way[0].evaluated):
                    return
                gpu().wait_for(under_way[-QUEUED].trained)
            if not self._launch():
                return

    def _hand_out(self, flight: InFlight) -> None:
        self._spare.append(flight)
        gpu().wait_for(flight.evaluated)
        outcomes = flight.outcomes(self._eval_steps, self.seconds_before + self.seconds)
        for run, outcome, state in zip(flight.runs, outcomes, flight.states, strict=True):
            if member := self._members.get(run):
                member.arrived.append((outcome, state))
        flight.states = []

    def _launch(self) -> bool:
        """Launch an iteration, if any member may need another and has a spare row for its state."""
        free = self.states.free_snapshot_rows
        due = [x for x in self._members.values() if x.launched < x.most_iterations and free[x.run]]
        if not due:
            return False
        runs = [each.run for each in due]
        iterations = [each.launched for each in due]
        states = [HeldState(self.states, each.run, each.names) for each in due]
        for member in due:
            member.launched += 1
        flight = self._spare.pop()
        flight.launch(self._plans, runs, iterations, states, self.stream)
        self._under_way.append(flight)
        return True


class Member:
    """One run's place in a group. To the run, it is a trainer."""

    def __init__(self, group: Group, run: int, trainer: Trainer) -> None:
        self._group = group
        self.run = run
        self._config = config = trainer.config
        state = trainer.state()
        self.names = list(state)  # of a checkpoint's arrays
        self.iteration = self.launched = trainer.iteration
        steps_left = (config.total_steps or 0) - trainer.env_steps
        iterations_left = math.ceil(steps_left / config.batch_size)
        self.most_iterations = config.n_iter or self.iteration + iterations_left
        self.arrived = collections.deque[tuple[Iteration | RunError, HeldState]]()
        group.states.write(run, state, trainer.policy.network.scaler, group.stream)
        self._newest: Snapshot = state.copy
        self._supplies: dict[tuple[Snapshot, int], Supply] = {}
        self._episode_length = 1.0

    @property
    def wall_s(self) -> float:
        return round(float(self._group.seconds_before[self.run]) + self._group.seconds, 6)

    @wall_s.setter
    def wall_s(self, seconds: float) -> None:
        self._group.seconds_before[self.run] = seconds - self._group.seconds

    def ready(self) -> Pausing[None]:
        """Let the other runs take their turns, unless this one's next iteration is here already."""
        if not self.arrived:
            yield PAUSE

    def iterate(self) -> Iteration:
        while not self.arrived:
            with _as_failure():
                self._group.advance()
        record, state = self.arrived.popleft()
        if isinstance(record, RunError):
            raise record
        self.iteration += 1
        state.counts = self.iteration, record.env_steps, record.eval_steps
        self._newest = state
        self._episode_length = record.eval_length or 1.0
        self._supplies.clear()
        return record

    def retire(self) -> Pausing[None]:
        """Leave the group, and let runs that lag finish first, as ending many takes seconds."""
        self._group.dismiss(self)
        self.arrived.clear()
        while self._group.trains_any_for(self.iteration):
            yield PAUSE

    def snapshot(self) -> Snapshot:
        """The state after the last record."""
        return self._newest

    def environment_state(self) -> Arrays:
        """Nothing, as a snapshot holds it all."""
        return {}

    def fresh_episodes(self, wanted: Sequence[Wanted]) -> Pausing[list[FreshEpisodes]]:
        """The episodes that are wanted. A later `part` of a stream goes on from the last."""
        fresh = self._group.fresh
        needs = [(self._supply(each), each.steps) for each in wanted]
        while True:
            lacking = [(x, x.lacks(steps, self._episode_length)) for x, steps in needs]
            if not any(episodes for _, episodes in lacking):
                return [supply.take(steps) for supply, steps in needs]
            rounds = [fresh.order(supply, episodes) for supply, episodes in lacking]
            # In the first pause the other runs add their orders. In the second they train on.
            for step in (fresh.launch, fresh.deliver):
                yield PAUSE
                with _as_failure():
                    step(rounds[0])

    def _supply(self, wanted: Wanted) -> Supply:
        policy = wanted.policy or self._newest
        if (policy, wanted.key) not in self._supplies:
            # A test of the newest policy asks in small steps, for about this many episodes in all.
            fewest = 1 if wanted.policy else FEWEST_EPISODES
            supply = Supply(self._config, self._on_device(policy), wanted.key, fewest)
            self._supplies[policy, wanted.key] = supply
        return self._supplies[policy, wanted.key]

    def _on_device(self, policy: Snapshot) -> HeldState:
        """A snapshot from before the run was resumed is on the host, and is copied over once."""
        if isinstance(policy, HeldState):
            return policy
        for (known, _), supply in self._supplies.items():
            if known is policy:
                return supply.policy
        group = self._group
        trainer = Trainer(self._config, group.env, ThreadPool(1))
        trainer.restore_networks(policy())
        held = HeldState(group.states, self.run, self.names)
        scaler = trainer.policy.network.scaler
        group.states.write(held.snapshot_row, trainer.state(), scaler, group.stream)
        gpu().finish(group.stream)
        return held
