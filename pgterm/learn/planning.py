"""From a config to each iteration's plan, with the two schedules that change it."""

import math

from pgterm.config.run import RATE_PAST_HORIZON, RunConfig
from pgterm.kernels import losses, rng
from pgterm.kernels.losses import Loss
from pgterm.learn.learner import Plan

_LOSSES = {
    "step": losses.POLICY_GRADIENT,
    "clipped": losses.CLIPPED,
    "kl-penalty": losses.KL_PENALTY,
}


def rate_factor(config: RunConfig, position: int) -> float:
    """The share of the first learning rates that applies at this position in the run."""
    if config.anneal_horizon is None:
        return 1.0
    left = 1 - position / config.anneal_horizon
    return left if left > 0 else RATE_PAST_HORIZON


def adapted_penalty(penalty: float, kl: float, target: float) -> float:
    """Double or halve the KL penalty when the step missed its target (Schulman et al., 2017)."""
    factor = 2.0 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1.0
    return min(max(penalty * factor, 1e-6), 1e6)


def plan_for(
    config: RunConfig, iteration: int, env_steps: int, kl_penalty: float, unit_free: bool
) -> Plan:
    update, ppo = config.method.update, config.method.is_ppo
    factor = rate_factor(config, config.position(iteration, env_steps))
    penalty = kl_penalty if update == "kl-penalty" else 0.0
    return Plan(
        policy_loss=Loss(_LOSSES[update], config.clip, penalty, config.entropy_bonus),
        critic_loss=Loss(losses.SQUARED_ERROR, config.value_clip),
        normalize_advantages=config.normalize_advantages,
        policy_epochs=config.epochs if ppo else 1,
        critic_epochs=config.epochs if ppo else config.baseline_gradient_steps,
        minibatches=config.minibatches if ppo else 1,
        shuffle_key=rng.stream(config.seed, rng.Purpose.SHUFFLING, iteration),
        policy_rate=factor * config.learning_rate,
        critic_rate=factor * config.baseline_learning_rate,
        max_norm=config.max_grad_norm or math.inf,
        max_kl=(config.target_kl if update == "clipped" else None) or math.inf,
        unit_free=unit_free,
    )
