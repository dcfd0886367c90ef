"""The gradient estimators. Each estimates ∇J = E[Σ_t ∇log π(a_t|s_t) Â_t], and differs in Â_t.

To add one, write its function and give it a row in `ESTIMATORS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

# One number for each step of a batch, on whichever device trains. It supports + and −.
PerStep = Any


class Trajectories(Protocol):
    """A batch on the device that trains: the critic's values, and scans over the rewards."""

    @property
    def values(self) -> PerStep: ...
    def whole_return(self) -> PerStep: ...
    def reward_to_go(self) -> PerStep: ...
    def n_step_return(self, n: int) -> PerStep: ...
    def gae(self, trace_decay: float) -> PerStep: ...


class Settings(Protocol):
    @property
    def gae_lambda(self) -> float: ...
    @property
    def n_step(self) -> int: ...


class Credit(NamedTuple):
    advantages: PerStep
    critic_targets: PerStep | None = None


def _reinforce(batch: Trajectories, _: Settings) -> Credit:
    return Credit(batch.whole_return())


def _reward_to_go(batch: Trajectories, _: Settings) -> Credit:
    return Credit(batch.reward_to_go())


def _less_baseline(returns: PerStep, batch: Trajectories) -> Credit:
    return Credit(returns - batch.values, critic_targets=returns)


def _reinforce_baseline(batch: Trajectories, _: Settings) -> Credit:
    return _less_baseline(batch.whole_return(), batch)


def _baseline(batch: Trajectories, _: Settings) -> Credit:
    return _less_baseline(batch.reward_to_go(), batch)


def _n_step(batch: Trajectories, settings: Settings) -> Credit:
    return _less_baseline(batch.n_step_return(settings.n_step), batch)


def _actor_critic(batch: Trajectories, _: Settings) -> Credit:
    return _less_baseline(batch.n_step_return(1), batch)


def _gae(batch: Trajectories, settings: Settings) -> Credit:
    return Credit(batch.gae(settings.gae_lambda), critic_targets=batch.reward_to_go())


def _lambda_return(batch: Trajectories, settings: Settings) -> Credit:
    advantages = batch.gae(settings.gae_lambda)
    return Credit(advantages, critic_targets=advantages + batch.values)


@dataclass(frozen=True)
class Estimator:
    name: str
    formula: str
    summary: str
    bias: str
    variance: str
    credit: Callable[[Trajectories, Settings], Credit]
    # The options that only some estimators use, by their names in RunConfig.
    options: tuple[str, ...] = ()
    # Whether the critic's estimate stands in for rewards not seen, as at a time limit.
    bootstraps: bool = False
    # One gradient step on whole episodes, or epochs on a surrogate over lanes.
    update: Literal["step", "clipped", "kl-penalty"] = "step"

    @property
    def has_critic(self) -> bool:
        return "baseline_learning_rate" in self.options

    @property
    def is_ppo(self) -> bool:
        return self.update != "step"


_CRITIC = ("baseline_learning_rate", "baseline_gradient_steps")
_EPOCHS = ("num_envs", "epochs", "minibatches", "value_clip", "target_kl")
_PPO = ("baseline_learning_rate", "gae_lambda", *_EPOCHS)

ESTIMATORS = {
    estimator.name: estimator
    for estimator in (
        Estimator(
            "reinforce",
            "G, the episode's whole return",
            "Each action is credited with every reward, even those that came before it.",
            "none",
            "highest",
            _reinforce,
        ),
        Estimator(
            "reward-to-go",
            "Q_t = Σ_{u≥t} γ^(u−t) r_u",
            "Drops the rewards that came before the action, and their noise.",
            "none at γ=1",
            "high",
            _reward_to_go,
        ),
        Estimator(
            "reinforce-baseline",
            "G − V(s_t)",
            "The whole return, less what the critic expected: --use_baseline without -rtg.",
            "none",
            "high",
            _reinforce_baseline,
            _CRITIC,
        ),
        Estimator(
            "baseline",
            "Q_t − V(s_t)",
            "Reward-to-go, less what the critic expected. The mean stays; the noise falls.",
            "none at γ=1",
            "moderate",
            _baseline,
            _CRITIC,
        ),
        Estimator(
            "n-step",
            "n rewards + γⁿ V(s_{t+n}) − V(s_t)",
            "Takes n real rewards, then trusts the critic for the rest.",
            "the critic's error, fading as n grows",
            "low",
            _n_step,
            (*_CRITIC, "n_step"),
            bootstraps=True,
        ),
        Estimator(
            "gae",
            "Σ_l (γλ)^l δ_{t+l}",
            "Blends every n-step estimate: λ=0 is actor-critic, and λ=1 is baseline.",
            "the critic's error, fading as λ nears 1",
            "grows with λ",
            _gae,
            (*_CRITIC, "gae_lambda"),
            bootstraps=True,
        ),
        Estimator(
            "actor-critic",
            "δ_t = r_t + γ V(s_{t+1}) − V(s_t)",
            "One reward, then the critic: the least noise and the most bias.",
            "all of the critic's error",
            "lowest",
            _actor_critic,
            _CRITIC,
            bootstraps=True,
        ),
        Estimator(
            "ppo",
            "GAE, under a clipped ratio",
            "Reuses each batch for several epochs; clipping discourages a long step.",
            "as gae, and from reusing the batch",
            "low",
            _lambda_return,
            (*_PPO, "clip"),
            bootstraps=True,
            update="clipped",
        ),
        Estimator(
            "ppo-kl",
            "GAE, under a KL penalty",
            "Reuses each batch for several epochs; an adaptive penalty shortens the step.",
            "as gae, and from reusing the batch",
            "low",
            _lambda_return,
            (*_PPO, "kl_penalty"),
            bootstraps=True,
            update="kl-penalty",
        ),
    )
}
