"""The gradient estimators. Each estimates ∇J = E[Σ_t ∇log π(a_t|s_t) Â_t], and differs in Â_t.

To add one, write its function and give it a row in `ESTIMATORS`. The flags, the TUI's picker, the
inspector's what-if and both variance labs follow from that row.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

# One number for each step of a batch, on whichever device trains. It supports + and −.
PerStep = Any


class Trajectories(Protocol):
    """A batch as an estimator sees it: the critic's values, and scans over the rewards."""

    @property
    def values(self) -> PerStep:
        """V(s_t), or zeros if there is no critic."""

    def whole_return(self) -> PerStep:
        """The episode's discounted return G, at each of its steps."""

    def reward_to_go(self) -> PerStep:
        """Q_t = Σ_{u≥t} γ^(u−t) r_u."""

    def n_step_return(self, n: int) -> PerStep:
        """n discounted rewards, and then γⁿ V(s_{t+n})."""

    def gae(self, trace_decay: float) -> PerStep:
        """Σ_l (γλ)^l δ_{t+l}, with `trace_decay` for λ."""


class Settings(Protocol):
    """The options that an estimator may read. A RunConfig has them."""

    @property
    def gae_lambda(self) -> float:
        """GAE's λ."""

    @property
    def n_step(self) -> int:
        """How many rewards come before the critic's value."""


class Estimate(NamedTuple):
    """What an estimator makes of a batch: Â_t, and what the critic should have said, if any."""

    advantages: PerStep
    value_targets: PerStep | None = None


class SameAs(NamedTuple):
    """A default that is another option's value."""

    option: str

    def __str__(self) -> str:
        return f"as --{self.option.replace('_', '-')}"


def _reinforce(batch: Trajectories, _: Settings) -> Estimate:
    return Estimate(batch.whole_return())


def _reward_to_go(batch: Trajectories, _: Settings) -> Estimate:
    return Estimate(batch.reward_to_go())


def _less_baseline(returns: PerStep, batch: Trajectories) -> Estimate:
    return Estimate(returns - batch.values, value_targets=returns)


def _reinforce_baseline(batch: Trajectories, _: Settings) -> Estimate:
    return _less_baseline(batch.whole_return(), batch)


def _baseline(batch: Trajectories, _: Settings) -> Estimate:
    return _less_baseline(batch.reward_to_go(), batch)


def _n_step(batch: Trajectories, settings: Settings) -> Estimate:
    return _less_baseline(batch.n_step_return(settings.n_step), batch)


def _actor_critic(batch: Trajectories, _: Settings) -> Estimate:
    return _less_baseline(batch.n_step_return(1), batch)


def _gae(batch: Trajectories, settings: Settings) -> Estimate:
    return Estimate(batch.gae(settings.gae_lambda), value_targets=batch.reward_to_go())


def _lambda_return(batch: Trajectories, settings: Settings) -> Estimate:
    advantages = batch.gae(settings.gae_lambda)
    return Estimate(advantages, value_targets=advantages + batch.values)


@dataclass(frozen=True)
class Estimator:
    """What --estimator names: a pure function from a batch to advantages, and how it is trained."""

    name: str
    # These four are shown in the TUI.
    formula: str
    summary: str
    bias: str
    variance: str
    estimate: Callable[[Trajectories, Settings], Estimate]
    # The options that only some estimators use, by their names in RunConfig. Three of them
    # also switch on what they configure: see `has_critic`, `uses_lanes` and `reuses_batch`.
    options: tuple[str, ...] = ()
    # Whether the critic's estimate stands in for rewards not seen, as at a time limit.
    bootstraps: bool = False
    update_rule: str = "gradient-step"  # a row of `UPDATE_RULES`, in training/updates.py
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where they differ from RunConfig's

    @property
    def has_critic(self) -> bool:
        """Whether a value network is trained beside the policy."""
        return "baseline_learning_rate" in self.options

    @property
    def uses_lanes(self) -> bool:
        """Whether a batch is --num-envs lanes of equal length, and not whole episodes."""
        return "num_envs" in self.options

    @property
    def reuses_batch(self) -> bool:
        """Whether the update makes --epochs passes over each batch."""
        return "epochs" in self.options


PPO_DEFAULTS: dict[str, Any] = {
    "batch_size": 2048,
    "discount": 0.99,
    "learning_rate": 3e-4,
    "baseline_learning_rate": SameAs("learning_rate"),
    "max_grad_norm": 0.5,
    "init": "orthogonal",
    "normalize_advantages": True,
    "normalize_observations": True,
    "normalize_rewards": True,
}
_CRITIC = ("baseline_learning_rate", "baseline_gradient_steps")
_EPOCHS = ("num_envs", "epochs", "minibatches", "value_clip", "target_kl")
_PPO = ("baseline_learning_rate", "gae_lambda", *_EPOCHS)

ESTIMATORS = {
    estimator.name: estimator
    for estimator in (
        Estimator(
            name="reinforce",
            formula="G, the episode's whole return",
            summary="Each action's advantage holds every reward, even those that came before it.",
            bias="none",
            variance="highest",
            estimate=_reinforce,
        ),
        Estimator(
            name="reward-to-go",
            formula="Q_t = Σ_{u≥t} γ^(u−t) r_u",
            summary="Drops the rewards that came before the action, and their variance.",
            bias="none at γ=1",
            variance="high",
            estimate=_reward_to_go,
        ),
        Estimator(
            name="reinforce-baseline",
            formula="G − V(s_t)",
            summary="The whole return, less what the critic expected: --use_baseline without -rtg.",
            bias="none",
            variance="high",
            estimate=_reinforce_baseline,
            options=_CRITIC,
        ),
        Estimator(
            name="baseline",
            formula="Q_t − V(s_t)",
            summary="Reward-to-go, less what the critic expected. Same mean, less variance.",
            bias="none at γ=1",
            variance="moderate",
            estimate=_baseline,
            options=_CRITIC,
        ),
        Estimator(
            name="n-step",
            formula="n rewards + γⁿ V(s_{t+n}) − V(s_t)",
            summary="Takes n real rewards, then trusts the critic for the rest.",
            bias="the critic's error, fading as n grows",
            variance="low",
            estimate=_n_step,
            options=(*_CRITIC, "n_step"),
            bootstraps=True,
        ),
        Estimator(
            name="gae",
            formula="Σ_l (γλ)^l δ_{t+l}",
            summary="Blends every n-step estimate: λ=0 is actor-critic, and λ=1 is baseline.",
            bias="the critic's error, fading as λ nears 1",
            variance="grows with λ",
            estimate=_gae,
            options=(*_CRITIC, "gae_lambda"),
            bootstraps=True,
        ),
        Estimator(
            name="actor-critic",
            formula="δ_t = r_t + γ V(s_{t+1}) − V(s_t)",
            summary="One reward, then the critic: the least variance and the most bias.",
            bias="all of the critic's error",
            variance="lowest",
            estimate=_actor_critic,
            options=_CRITIC,
            bootstraps=True,
        ),
        Estimator(
            name="ppo",
            formula="GAE, under a clipped ratio",
            summary="Reuses each batch for several epochs; clipping discourages a long step.",
            bias="as gae, and from reusing the batch",
            variance="low",
            estimate=_lambda_return,
            options=(*_PPO, "clip"),
            bootstraps=True,
            update_rule="clipped-epochs",
            defaults=PPO_DEFAULTS,
        ),
        Estimator(
            name="ppo-kl",
            formula="GAE, under a KL penalty",
            summary="Reuses each batch for several epochs; an adaptive penalty shortens the step.",
            bias="as gae, and from reusing the batch",
            variance="low",
            estimate=_lambda_return,
            options=(*_PPO, "kl_penalty"),
            bootstraps=True,
            update_rule="penalised-epochs",
            defaults=PPO_DEFAULTS | {"target_kl": 0.01},
        ),
    )
}
