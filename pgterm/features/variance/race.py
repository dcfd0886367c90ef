"""Racing a run's settings under each estimator, on the cores or a GPU, with nothing saved."""

import contextlib
import math
import queue
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.envs.environment import Environment, open_environment
from pgterm.errors import Progress, RunError, UserCodeCrash
from pgterm.features.variance import knockout
from pgterm.features.variance.estimators import candidates_for
from pgterm.features.variance.records import Heat, Race, RaceRequest, Verdict
from pgterm.jobs.messages import Done, Exited
from pgterm.jobs.process import Worker
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.machine import usable_cores
from pgterm.store.log import SessionLog
from pgterm.training.devices import has_gpu
from pgterm.training.grouping import shape_of
from pgterm.training.rewind import permitted_config
from pgterm.training.run import checked_environment
from pgterm.training.saved import verified_checkpoint
from pgterm.training.trainer import Trainer
from pgterm.training.turns import Pausing, Trains, to_the_end

_POINTS = 100  # of a curve


def _first_trainer(heat: Heat, env: Environment) -> Trainer:
    trainer = Trainer(heat.config, env, ThreadPool(1))
    if heat.config.parent:
        trainer.restore_networks(verified_checkpoint(SessionLog(heat.session), 0))
    return trainer


def _racing(config: RunConfig, trainer: Trains) -> Pausing[np.ndarray]:
    """One run's training returns, at even shares of its length. One that diverges stays low."""
    returns, position = list[float](), 0
    try:
        while position < config.length:
            yield from trainer.ready()
            record = trainer.iterate()
            returns += returns[-1:] if record.train_return is None else [record.train_return]
            position = config.position(record.iteration + 1, record.env_steps)
    except RunError as error:
        if isinstance(error, UserCodeCrash) or not returns:
            raise
        returns += [min(returns)] * math.ceil(len(returns) * (config.length / position - 1))
    if not returns:
        raise RunError("no episode ended in a whole run, so there is no return to race on")
    return np.asarray(np.repeat(returns, _POINTS).reshape(_POINTS, -1).mean(axis=1))


def _curve(heat: Heat) -> np.ndarray:
    with contextlib.closing(
        checked_environment(heat.config, SessionLog(heat.session).header)
    ) as env:
        return to_the_end(_racing(heat.config, _first_trainer(heat, env)))


def _curves_in_groups(heats: dict[int, Heat]) -> Iterator[tuple[int, np.ndarray]]:
    """Each heat's index and curve, from a GPU that trains those of one shape together."""
    from pgterm.training.cuda.group import Group
    from pgterm.training.cuda.readiness import group_size

    while heats:
        first = next(iter(heats.values())).config
        alike = [i for i, heat in heats.items() if shape_of(heat.config) == shape_of(first)]
        env, configs = checked_environment(first), [heats[index].config for index in alike]
        size = group_size(configs, env)
        with contextlib.closing(Group(configs[:size], env)) as group:
            members = {i: group.admit(_first_trainer(heats[i], env)) for i in alike[:size]}
            going = {i: _racing(heats.pop(i).config, member) for i, member in members.items()}
            while going:
                for index in [*going]:
                    try:
                        next(going[index])
                    except StopIteration as ended:
                        del going[index]
                        group.dismiss(members[index])
                        yield index, ended.value


class _Workers:
    """A worker for each core. A run of a user's code gets a new process, as in a sweep."""

    def __init__(self) -> None:
        self._inbox = queue.SimpleQueue[tuple[Worker, Any]]()
        self._idle, self._busy = list[Worker](), dict[Worker, int]()

    def curves(self, heats: list[Heat]) -> Iterator[tuple[int, np.ndarray]]:
        """Each heat's index and curve, as it finishes."""
        on_gpu = {index: heat for index, heat in enumerate(heats) if heat.config.device == "cuda"}
        waiting = [(index, heat) for index, heat in enumerate(heats) if index not in on_gpu][::-1]
        if on_gpu:
            yield from _curves_in_groups(on_gpu)
        while waiting or self._busy:
            while waiting and len(self._busy) < usable_cores():
                index, heat = waiting.pop()
                worker = (
                    self._idle.pop() if self._idle else Worker(lambda *x: self._inbox.put(x), True)
                )
                self._busy[worker] = index
                worker.send(heat)
            worker, message = self._inbox.get()
            if worker not in self._busy:
                continue
            if isinstance(message, np.ndarray):
                yield self._busy[worker], message
            elif isinstance(message, Exited) or (isinstance(message, Done) and message.error):
                reason = message.reason if isinstance(message, Exited) else message.error
                raise RunError(f"a run of the race failed: {reason}")
            elif isinstance(message, Done):
                if Permit.of(heats[self._busy.pop(worker)].config).imports():
                    worker.stop()
                else:
                    self._idle.append(worker)

    def close(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.kill()


def _for_a_heat(config: RunConfig, seed: int, on_gpu: bool) -> RunConfig:
    """Evaluation changes no update, and every run goes the whole way."""
    config = replace(config, seed=seed, eval_batch_size=0, eval_greedy=False, target=None)
    return config if on_gpu and shape_of(config) else replace(config, device="cpu", tf32=False)


def race(request: RaceRequest) -> Generator[Progress | Race, None, None]:
    """Yield the race as it stands after each run. The last has its verdict."""
    config = permitted_config(SessionLog(request.session), request.permit)
    on_gpu = bool(shape_of(config)) and has_gpu() and open_environment(config).runs_on_gpu
    candidates = candidates_for(config, request.gae_lambdas, request.permit, request.estimator_args)
    curves: dict[str, dict[int, np.ndarray]] = {name: {} for name in candidates}
    total = knockout.runs_in_all(len(candidates))

    def scores() -> dict[str, list[float]]:
        return {x: [float(own[seed].mean()) for seed in sorted(own)] for x, own in curves.items()}

    def standing(verdict: Verdict | None = None) -> Race:
        means = {x: np.mean([*own.values()], axis=0).tolist() for x, own in curves.items() if own}
        return Race(scores(), means, verdict)

    with contextlib.closing(_Workers()) as workers:
        for staying, seeds in knockout.ROUNDS:
            names = knockout.leaders(scores(), staying)
            due = [(x, seed) for seed in range(len(curves[names[0]]), seeds) for x in names]
            first = (1000 * request.seed + 1) % 2**31
            configs = (_for_a_heat(candidates[name], first + at, on_gpu) for name, at in due)
            heats = [Heat(each, request.session) for each in configs]
            yield Progress("Racing", sum(map(len, curves.values())), total)
            for index, curve in workers.curves(heats):
                curves[due[index][0]][due[index][1]] = curve
                yield Progress("Racing", sum(map(len, curves.values())), total)
                yield standing()
    yield standing(knockout.verdict(scores()))


def answer(request: RaceRequest | Heat) -> Iterator[Progress | Race | np.ndarray]:
    """Run a whole race, or in one of its workers a single run."""
    yield from race(request) if isinstance(request, RaceRequest) else [_curve(request)]
