"""Worker processes that play a slow Python environment, as the run's own process sees them.

Each gets the policy and plays whole copies or episodes in instances of its own, so it is heard from
once a batch and not once a step. Meanwhile this process's instances stay untouched.

Workers only ever save time. On anything that could make their episodes differ from this
process's, a crash included, they give up (see `worker.py`). This process then plays that batch
and all later ones itself, and meets the crash where it would have anyway.
"""

import contextlib
import itertools
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.envs.gym.environment import GymEnvironment
from pgterm.envs.gym.registry import is_built_in
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.rollout.acting import Actor, Copies
from pgterm.kernels.rollout.buffer import RolloutBuffer, joined
from pgterm.machine import memory_bytes
from pgterm.pipes import received, send, wait_for_worker
from pgterm.store.records import Conventions, Header
from pgterm.training.batches import BatchRequest, EpisodeInfo, RolloutWithInfos
from pgterm.usercode.imports import lives_in_memory

# What must be spent in the environment to pay for a worker: on its start, and on its messages.
LEAST_RUN_SECONDS, LEAST_SHARE_SECONDS = 3.0, 0.01
_BYTES_FOR_EACH = 2**30


class Setup(NamedTuple):
    """A worker's first message: how to open the environment, and what it must turn out to be."""

    config: RunConfig
    saved: Header | None
    conventions: Conventions
    identity: object  # as `identity_of` gives it
    is_users: bool
    path: list[str]


def identity_of(env: GymEnvironment) -> object:
    """What the environment is made of and how it behaved, which a worker's must match."""
    return env.task, env.spaces.masked, env.conduct


class CopyProgress(NamedTuple):
    """Where some copies stand."""

    streams: Ints
    episodes: Ints
    returns: Doubles
    memories: Floats
    actions: list[Floats]  # of each one's episode so far

    @classmethod
    def of(cls, copies: Copies) -> "CopyProgress":
        actions = [each[:age] for each, age in zip(copies.actions, copies.ages, strict=True)]
        return cls(copies.streams, copies.episodes, copies.returns, copies.memories, actions)

    def put(self, copies: Copies) -> None:
        copies.streams[:], copies.episodes[:] = self.streams, self.episodes
        copies.returns[:], copies.memories[:] = self.returns, self.memories
        for copy, taken in enumerate(self.actions):
            copies.ages[copy] = len(taken)
            copies.actions[copy, : len(taken)] = taken


class PlayCopies(NamedTuple):
    """An order to play some copies on. With `replay`, it must first bring them to `progress`."""

    progress: CopyProgress
    steps: int
    replay: bool


class PlayEpisodes(NamedTuple):
    """An order for some of a request's episodes. It ends sooner if they fill that alone."""

    request: BatchRequest
    first: int
    episodes: int


class Order(NamedTuple):
    """What a worker is sent. It answers with a list of `Played`, or else ends."""

    job: PlayCopies | PlayEpisodes
    actor: Actor | None  # unless it is the same as in the last order
    shared_state: dict[str, str]  # the fingerprints that its modules' variables must have


class Played(NamedTuple):
    """An episode or some copies, and what the environment printed meanwhile."""

    rollout: RolloutBuffer
    infos: list[EpisodeInfo]
    stdout: str
    stderr: str
    progress: CopyProgress | None = None


class _GaveUp(Exception):
    pass


def _launch() -> subprocess.Popen[bytes]:
    """Start a worker with Ctrl-C blocked, in this process's group so that both end together."""
    command = [sys.executable, "-P", "-m", "pgterm.training.gym.worker"]
    options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        return subprocess.Popen(command, creationflags=flags, **options)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(command, **options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _worth(env: GymEnvironment, threads: int) -> int:
    """How many workers pay for themselves."""
    dynamics = env.dynamics
    config = dynamics.config
    if threads < 2 or dynamics.keeps_state or (dynamics.code and dynamics.code.has_singletons):
        return 0
    is_importable = ":" in config.env or is_built_in(dynamics.spec)
    if not is_importable or any(map(lives_in_memory, [config.env, *config.wrappers])):
        return 0
    if not (config.method.has_fixed_batches or env.episodes_stand_alone):
        return 0
    batch_seconds = config.batch_size * env.seconds_for_a_step()
    batches = config.length / (config.batch_size if config.total_steps else 1)
    run_seconds = batches * batch_seconds * (1 + config.eval_batch_size / config.batch_size)
    if run_seconds < LEAST_RUN_SECONDS:
        return 0
    count = min(threads, batch_seconds / LEAST_SHARE_SECONDS, memory_bytes() / _BYTES_FOR_EACH)
    if config.method.has_fixed_batches:
        count = min(count, config.copies)
    return int(count) if count >= 2 else 0


class Workers:
    """A run's workers. They start when first asked to play. With none, playing returns None."""

    def __init__(self, env: GymEnvironment, pool: ThreadPool) -> None:
        self._env, self._pool = env, pool
        self._count = _worth(env, pool.size)
        self._processes: list[subprocess.Popen[bytes]] = []
        env.dynamics.on_close.append(self.close)

    def close(self) -> None:
        """End them, for good."""
        self._count = 0
        for process in self._processes:
            process.kill()
        while self._processes:
            with contextlib.suppress(OSError), self._processes.pop():
                pass  # which closes its pipes, and reaps it

    def _are_usable(self) -> bool:
        """Once a user's instances here have played, they may hold state that the workers' lack."""
        dynamics = self._env.dynamics
        if dynamics.code and any(x.key >= 0 for x in dynamics.training + dynamics.evaluating):
            self.close()
        return bool(self._count)

    @property
    def take_episodes(self) -> bool:
        """Whether they play whole episodes too."""
        return self._env.episodes_stand_alone and self._are_usable()

    def shared_state(self) -> dict[str, str]:
        """The fingerprints of the modules' variables, while there are workers to match them."""
        dynamics = self._env.dynamics
        if not (dynamics.code and self._count):
            return {}
        return dynamics.without_clocks(dynamics.code.fingerprints())

    def _start(self) -> None:
        env = self._env
        # A worker needs only the estimator's name, and not an object that the name may carry.
        config = replace(env.dynamics.config, estimator=str(env.dynamics.config.estimator))
        setup = Setup(
            config, env.saved, env.conventions, identity_of(env), bool(env.task), sys.path
        )
        while len(self._processes) < self._count:
            self._processes.append(_launch())
        for process in self._processes:
            assert process.stdin and process.stdout
            wait_for_worker(process.stdout)
            send(process.stdin, setup)

    def _run(
        self, actor: Actor, work: Callable[[int, Callable[[Any], list[Played]]], None]
    ) -> bool:
        """Call `work(rank, ask)` for every worker at once. Returns whether none gave up."""
        shared_state = self.shared_state()
        unclaimed = iter(range(self._count))

        def drive(rank: int) -> None:
            process = self._processes[rank]
            actors = iter([actor])  # only the first order carries it

            def ask(job: PlayCopies | PlayEpisodes) -> list[Played]:
                assert process.stdin and process.stdout
                send(process.stdin, Order(job, next(actors, None), shared_state))
                for answer in received(process.stdout):
                    return answer  # type: ignore[no-any-return]
                raise _GaveUp

            try:
                work(rank, ask)
            except BaseException:
                for each in self._processes:
                    each.kill()
                raise

        try:
            if not self._processes:
                self._start()
            self._pool.run(self._count, lambda _: list(map(drive, unclaimed)))
        except (_GaveUp, OSError):
            self.close()
        return bool(self._count)

    def copies(
        self, actor: Actor, copies: Copies, steps: int, replay: bool
    ) -> RolloutBuffer | None:
        """Play every copy's share of the steps, and move the copies on."""
        if not self._are_usable():
            return None
        total = len(copies.ages)
        answers: dict[int, Played] = {}
        bounds = itertools.pairwise(total * rank // self._count for rank in range(self._count + 1))
        shares = [Copies._make(each[start:stop] for each in copies) for start, stop in bounds]

        def work(rank: int, ask: Callable[[Any], list[Played]]) -> None:
            share = shares[rank]
            job = PlayCopies(CopyProgress.of(share), steps // total * len(share.ages), replay)
            (answers[rank],) = ask(job)

        if not self._run(actor, work):
            return None
        for rank, share in enumerate(shares):
            progress = answers[rank].progress
            assert progress
            progress.put(share)
        return _accepted([answers[rank] for rank in range(len(shares))])

    def episodes(
        self, actor: Actor, requests: list[BatchRequest], typical: int
    ) -> list[RolloutBuffer] | None:
        """Each request's batch. An episode in progress is expected to take `typical` steps."""
        if not self.take_episodes:
            return None
        batches = [_Batch(request, typical, self._count) for request in requests]

        def work(_: int, ask: Callable[[Any], list[Played]]) -> None:
            for batch in batches:
                while job := batch.claim():
                    batch.add(job, ask(job))

        return [_accepted(each.in_order()) for each in batches] if self._run(actor, work) else None


class _Batch:
    """Shares out a request's episodes, a few at a time and then one by one."""

    def __init__(self, request: BatchRequest, typical: int, workers: int) -> None:
        self._request, self._typical, self._workers = request, typical, workers
        self._lock = threading.Lock()
        self._played: dict[int, Played] = {}
        self._claimed = 0  # episodes
        self._expected = 0  # steps in those

    def claim(self) -> PlayEpisodes | None:
        with self._lock:
            if self._request.is_met_by(self._expected, self._claimed):
                return None
            left = self._request.steps - self._expected
            count = max(left // (2 * self._workers * self._typical), 1)
            self._claimed += count
            self._expected += count * self._typical
            return PlayEpisodes(self._request, self._claimed - count, count)

    def add(self, job: PlayEpisodes, played: list[Played]) -> None:
        with self._lock:
            self._played.update(enumerate(played, job.first))
            steps = sum(len(each.rollout.rewards) for each in played)
            self._expected += steps - job.episodes * self._typical

    def in_order(self) -> list[Played]:
        needed: list[Played] = []
        steps = 0
        while not self._request.is_met_by(steps, len(needed)):
            needed.append(self._played[len(needed)])
            steps += len(needed[-1].rollout.rewards)
        return needed


def _accepted(parts: list[Played]) -> RolloutBuffer:
    for part in parts:
        print(part.stdout, end="")
        print(part.stderr, end="", file=sys.stderr)
    infos = [info for part in parts for info in part.infos]
    return RolloutWithInfos.of(joined([part.rollout for part in parts]), infos)
