"""Compiling while the opening screen is up, so that a first run need not wait."""

import contextlib
from collections.abc import Iterator

from pgterm.config import configure
from pgterm.features.train.draft import WarmUp
from pgterm.runs.run import checked_environment, thread_pool_of
from pgterm.training.trainer import Trainer

# Between them, these call nearly every kernel. Another task then needs only its own rollout.
_ESTIMATORS = ("reinforce", "ppo")


def answer(_: WarmUp) -> Iterator[None]:
    """Train the default task for an iteration, and save nothing."""
    for estimator in _ESTIMATORS:
        config = configure(estimator=estimator)
        with (
            contextlib.closing(checked_environment(config)) as env,
            contextlib.closing(thread_pool_of(None)) as pool,
        ):
            Trainer(config, env, pool).iterate()
    yield from ()
