"""A short trial of whether an environment's wide action bounds are meant, or stand for none."""

import contextlib
import math
from typing import NamedTuple

from msgspec.structs import replace

from pgterm.config import RunConfig, configure
from pgterm.envs.gym.environment import open_gymnasium
from pgterm.errors import RunError, notices_to
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.store.records import USERS
from pgterm.training.trainer import Trainer

_ITERATIONS, _STEPS = 6, 512
_LEAST_GAIN = 0.05  # of the return: with less, actions of size 1 hardly matter to the task


class _Outcome(NamedTuple):
    untrained: float  # the return with sampled actions
    trained: float  # with the mean action, which a wide policy's noise does not hide


def _tried(config: RunConfig, nominal: bool) -> _Outcome:
    """It takes only the task from the config, so that every run of a task decides alike."""
    task = {name: getattr(config, name) for name in ("env", "env_args", "wrappers", "ep_len")}
    trial = configure(estimator="ppo", batch_size=_STEPS, num_envs=1, learning_rate=3e-3)
    trial = replace(trial, **task, eval_greedy=True)
    env = open_gymnasium(trial, conventions=replace(USERS, nominal_bounds=nominal))
    with contextlib.closing(env), contextlib.closing(ThreadPool(1)) as pool:
        try:
            trainer = Trainer(trial, env, pool)
            untrained = trainer.play(0, _STEPS, as_in_training=True)
            for _ in range(_ITERATIONS):
                trainer.learn(trainer.collect())
            trained = trainer.play(0, _STEPS)
            if env.reshaped:
                return _Outcome(untrained.wrapped.mean(), trained.wrapped.mean())
            return _Outcome(untrained.returns.mean(), trained.returns.mean())
        except RunError:  # as when huge actions blow a simulation up
            return _Outcome(-math.inf, -math.inf)
        finally:
            env.start_afresh()


def bounds_are_nominal(config: RunConfig) -> bool:
    """Whether actions of about size 1 matter, and learn more than actions of the bounds' size."""
    with notices_to(lambda _: None):
        small, wide = _tried(config, nominal=True), _tried(config, nominal=False)
    if small.trained <= wide.trained:
        return False
    size = max(abs(small.trained), abs(small.untrained))
    return wide.trained == -math.inf or abs(small.trained - small.untrained) >= _LEAST_GAIN * size
