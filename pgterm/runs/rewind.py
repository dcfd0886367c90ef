"""A saved run, checked against its log and brought back to the moment before any update."""

import contextlib
import functools
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from pgterm.config import RunConfig, check
from pgterm.config.permits import Permit
from pgterm.envs.environment import Spaces
from pgterm.errors import Progress, UsageError, notice
from pgterm.runs.beginning import first_trainer
from pgterm.runs.run import checked_environment, thread_pool_of
from pgterm.runs.saved import newest_usable, verified_checkpoint
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint, saved_in
from pgterm.store.log import SessionLog
from pgterm.training.devices import Device
from pgterm.training.grouping import joins_groups
from pgterm.training.hardware import has_gpu
from pgterm.training.trainer import StateLost, Trainer

T = TypeVar("T")

_MOST_KEPT_BYTES = 2**28
_NEIGHBOURS = 200  # updates before the one that is wanted, whose states are kept


def permitted_config(log: SessionLog, permit: Permit, training: bool = True) -> RunConfig:
    """The log's config, if it can run and the user has permitted the imports that it names."""
    config = log.header.config
    try:
        check(config)
    except UsageError as error:
        raise UsageError(f"{log.path}, line 1, holds a config that cannot run: {error}") from error
    return permit.applied_to(config, training)


def require_same_spaces(
    log: SessionLog, spaces: Spaces, mend: str = "undo that change, or train a new run"
) -> None:
    facts = log.header.environment
    if facts and (facts.inputs, facts.outputs) != (spaces.inputs, spaces.outputs):
        raise UsageError(
            f"the environment now needs a network of {spaces.inputs} inputs and {spaces.outputs} "
            f"outputs, and this session's has {facts.inputs} and {facts.outputs}: {mend}"
        )
    if facts and facts.picture != (spaces.picture.sides if spaces.picture else None):
        raise UsageError(f"the environment's picture has another shape than this session's: {mend}")


class RewoundState(NamedTuple):
    """A trainer's state after some update, and how it was recomputed."""

    state: Arrays
    recomputed_from: int
    first_difference: int | None  # the first update on the way that did not match the log

    @property
    def updates(self) -> int:
        return int(self.state["counts"][0])


def _recomputing(first: int, now: int, last: int) -> Progress:
    return Progress(f"Recomputing from iteration {first}", now - first, last - first)


class Rewinder:
    """Brings a saved run's trainer to any update, from the nearest checkpoint.

    It keeps the last states that it passes, so that neighbouring updates open at once. The trainer
    is the CPU's, but a run that a GPU played is brought forward by one, if there is one.
    """

    def __init__(
        self,
        log: SessionLog,
        permit: Permit,
        threads: int | None = None,
        known: RewoundState | None = None,
    ) -> None:
        self.log, self.header = log, log.header
        self.config = replace(permitted_config(log, permit), device="cpu", tf32=False)
        self.pool = thread_pool_of(threads)
        self.env = checked_environment(self.config, log.header)
        require_same_spaces(log, self.env.spaces)
        self._kept = {known.updates: known} if known else {}
        self._repeats = True  # until training it again from the start has come out differently
        self.trainer = self._first_trainer()
        self._fresh = True  # until the trainer is first moved

    def _first_trainer(self) -> Trainer:
        device = Device(self.pool, follows_gpu=self.header.config.device == "cuda")
        return first_trainer(self.config, self.env, self.pool, self.log.folder, device=device)

    def _from_the_start(self) -> RewoundState:
        if not self._fresh:
            self.trainer = self._first_trainer()
        self._fresh = False
        return RewoundState(self.trainer.state(), 0, None)

    def close(self) -> None:
        """End its threads, and undo what playing did to the environment's modules."""
        self.pool.close()
        self.env.start_afresh()
        self.env.close()

    def go_to(self, update: int) -> Generator[Progress, None, RewoundState]:
        """Leave the trainer as it was after that many updates."""
        try:
            return (yield from self._forward(self._nearest(update), update))
        except StateLost:
            rewound = yield from self._forward(
                self._from_the_start(), update, stop_at_difference=True
            )
        if rewound.first_difference is None:
            return rewound
        self._repeats = False
        self._kept.clear()
        return (yield from self.go_to(update))

    def _forward(
        self, rewound: RewoundState, update: int, stop_at_difference: bool = False
    ) -> Generator[Progress, None, RewoundState]:
        trainer = self.trainer
        first = trainer.iteration
        if first < update and self._on_gpu:
            return (yield from self._forward_on_gpu(rewound, update))
        while trainer.iteration < update:
            yield _recomputing(first, trainer.iteration, update)
            # Evaluation is skipped: it has its own random streams, and changes nothing.
            digest = trainer.learn(trainer.collect()).figures["policy_digest"]
            if update - trainer.iteration < _NEIGHBOURS or not self._matches_log(digest):
                rewound = self.after(rewound, digest)
            if stop_at_difference and rewound.first_difference is not None:
                break
        return rewound

    @functools.cached_property
    def _on_gpu(self) -> bool:
        return joins_groups(self.header.config, self.env) and has_gpu()

    def _forward_on_gpu(
        self, rewound: RewoundState, update: int
    ) -> Generator[Progress, None, RewoundState]:
        from pgterm.training.cuda.group import Group

        config = replace(self.header.config, eval_batch_size=0)
        first = self.trainer.iteration
        differs = rewound.first_difference
        trainer = Trainer(config, self.env, self.pool)
        trainer.restore(self.trainer.state())
        with contextlib.closing(Group([config], self.env)) as group:
            member = group.admit(trainer)
            member.most_iterations = update
            for logged in self.log.iterations[first:update]:
                yield _recomputing(first, logged.iteration, update)
                if member.iterate().policy_digest != logged.policy_digest and differs is None:
                    differs = logged.iteration
            self.trainer.restore(member.snapshot()())
        return self._keep(RewoundState(self.trainer.state(), rewound.recomputed_from, differs))

    def _matches_log(self, digest: str) -> bool:
        return digest == self.log.iterations[self.trainer.iteration - 1].policy_digest

    def after(self, before: RewoundState, digest: str) -> RewoundState:
        """Note the state that the trainer has just reached by an update as the run made it."""
        differs = before.first_difference
        if differs is None and not self._matches_log(digest):
            differs = self.trainer.iteration - 1
        state = self.trainer.state() | self.trainer.environment_state()
        rewound = RewoundState(state, before.recomputed_from, differs)
        # The CPU only comes near a GPU's update, so its result is not kept if a GPU is at hand.
        return rewound if differs is not None and self._on_gpu else self._keep(rewound)

    def _keep(self, rewound: RewoundState) -> RewoundState:
        self._kept[self.trainer.iteration] = rewound
        size = sum(array.nbytes for array in rewound.state.values())
        while len(self._kept) * size > _MOST_KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        return rewound

    def _nearest(self, update: int) -> RewoundState:
        kept = max((each for each in self._kept if each <= update), default=0)
        saved = max((each for each in saved_in(self.log.folder) if each <= update), default=0)
        kept_differs = kept and self._kept[kept].first_difference is not None
        if saved > kept or (saved == kept and kept_differs):
            found = newest_usable(self.log, self._restored, update)
            if found and found.recomputed_from >= kept:
                return found
        if not kept:
            return self._from_the_start()
        self.trainer.restore(self._kept[kept].state, exactly=self._repeats)
        return self._kept[kept]

    def _restored(self, saved: Arrays) -> RewoundState | None:
        if self.env.may_hide_state and self._repeats and "copy_keys" not in saved:
            return None
        self._fresh = False
        self.trainer.restore(saved, exactly=self._repeats)
        return RewoundState(saved, self.trainer.iteration, None)


class NotRepeatable(UsageError):
    """A policy is not saved, and cannot be trained again here."""


# The state that `state_at` last trained again, by its log. The next is often the same, or later.
_latest: dict[str, RewoundState] = {}


def state_at(
    log: SessionLog,
    permit: Permit,
    updates: int,
    use: Callable[[Arrays], T],
    exactly: bool = False,
    threads: int | None = None,
) -> Generator[Progress, None, T]:
    """What `use` makes of the state after exactly that many updates.

    One that no checkpoint holds is trained again from the one before, and checked against the log.
    Unless it is wanted `exactly`, another machine's or release's re-run of a built-in task will do.
    """
    with contextlib.suppress(DamagedCheckpoint):
        return use(verified_checkpoint(log, updates))
    saved = sorted(saved_in(log.folder).keys() - {updates}, key=lambda each: abs(each - updates))
    nearest = f"try --at {' or '.join(map(str, sorted(saved[:2])))}"
    missing = f"the policy after {updates} updates is not saved, and "
    try:
        permitted_config(log, permit)
    except UsageError as error:
        advice = f"; or else {nearest}" if saved else ""
        raise NotRepeatable(f"{missing}{error}{advice}") from error
    identity = repr((log.path, log.header, log.last))
    with contextlib.closing(Rewinder(log, permit, threads, _latest.get(identity))) as run:
        rewound = yield from run.go_to(updates)
    is_built_in = not (run.env.task or run.config.plugin)
    _latest.clear()
    if is_built_in:
        _latest[identity] = rewound
    if rewound.first_difference is None:
        return use(rewound.state)
    if is_built_in and not exactly:
        notice(
            "This is a re-run from update %d, and not the recorded policy, which is not saved. "
            "The session was trained by another CPU, GPU or release, which rounds otherwise.",
            rewound.recomputed_from,
        )
        return use(rewound.state)
    advice = f": {nearest}" if saved else ""
    raise NotRepeatable(
        f"{missing}training again from a checkpoint gives another, as it may on another CPU or "
        "GPU, after an edit, or where earlier runs in this process have changed the environment's "
        f"variables{advice}"
    )
