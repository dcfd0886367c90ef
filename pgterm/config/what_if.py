"""Which other settings can be tried on a batch that a run has already played."""

from typing import Any

from msgspec.structs import replace

from pgterm.config.checks import named
from pgterm.config.resolve import DEFAULT_TARGET_KL, typed, users_of
from pgterm.config.run import RunConfig
from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATORS


def alternatives(config: RunConfig) -> list[str]:
    """A run without a critic has none to lend, and PPO's lanes hold no whole episodes."""
    own = config.method
    return [
        name
        for name, other in ESTIMATORS.items()
        if (own.has_critic or not other.has_critic) and (other.bootstraps or not own.is_ppo)
    ]


def varied(config: RunConfig, changes: dict[str, Any]) -> RunConfig:
    other = replace(config, **{name: typed(name, value) for name, value in changes.items()})
    if other.estimator not in alternatives(config):
        lack = (
            "its batches hold parts of episodes" if config.method.is_ppo else "it trained no critic"
        )
        raise UsageError(
            f"this run cannot try {other.estimator}, as {lack}: "
            f"use {', '.join(alternatives(config))}"
        )
    for name in changes:
        if other.estimator not in users_of(name):
            raise UsageError(
                f"{other.estimator} would ignore {named(name)}: add --estimator {users_of(name)[0]}"
            )
    if other.method.update == "kl-penalty":
        other = replace(other, target_kl=other.target_kl or DEFAULT_TARGET_KL)
    return replace(other, minibatches=min(other.minibatches, other.batch_size))
