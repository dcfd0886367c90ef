"""The gradient estimators. Each estimates ∇J = E[Σ_t ∇log π(a_t|s_t) Â_t], and differs in Â_t.

To add one, write its function and give it a row in `ESTIMATORS`. The flags, the TUI's picker, the
inspector's what-if and both variance labs follow from that row.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

# One number for each step of a batch. A GPU's stand-in for it supports only + and −.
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


class HostTrajectories(Trajectories, Protocol):
    """Trajectories in NumPy arrays, for an estimator that is `on_host`."""

    @property
    def rounding(self) -> float:
        """How far apart the rounding of rewards can put returns that are really equal."""

    def group_mean(self, numbers: PerStep) -> PerStep:
        """At each step, the mean over its group's episodes of their first steps' numbers."""


class Settings(Protocol):
    """The options that an estimator may read. A RunConfig has them."""

    gae_lambda: float
    n_step: int
    group_size: int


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


def _rloo(batch: HostTrajectories, settings: Settings) -> Estimate:
    # G less the mean of the other K − 1 is K / (K − 1) times G less the mean of all K.
    returns, size = batch.whole_return(), settings.group_size
    return Estimate((returns - batch.group_mean(returns)) * size / (size - 1))


def _grpo(batch: HostTrajectories, _: Settings) -> Estimate:
    returns = batch.whole_return()
    mean = batch.group_mean(returns)
    std = batch.group_mean((returns - mean) ** 2) ** 0.5
    varied = std > batch.rounding + 1e-12 * abs(mean)
    # A group whose returns are all equal gets 0 / 1, and not 0 / 0.
    return Estimate(varied * (returns - mean) / (std + ~varied))


@dataclass(frozen=True)
class Estimator:
    """What --estimator names: a pure function from a batch to advantages, and how it is trained."""

    name: str
    # These four are shown in the TUI.
    formula: str
    summary: str
    bias: str
    variance: str
    estimate: Callable[[Any, Any], Estimate]  # of Trajectories and Settings
    # The options that only some estimators use, by their names in RunConfig. Four of them also
    # switch on what they configure: see the properties below.
    options: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()  # of the options that all others use
    # Whether the critic's estimate stands in for rewards not seen, as at a time limit.
    bootstraps: bool = False
    update_rule: str = "gradient-step"  # a row of `UPDATE_RULES`, in training/updates.py
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where they differ from RunConfig's
    on_host: bool = False  # whether it needs more of its arrays than + and −

    def uses(self, option: str) -> bool:
        """Whether one of RunConfig's options has any effect under this estimator."""
        return option in self.options if option in ESTIMATOR_OPTIONS else option not in self.ignores

    @property
    def has_critic(self) -> bool:
        """Whether a value network is trained beside the policy."""
        return "baseline_learning_rate" in self.options

    @property
    def has_fixed_batches(self) -> bool:
        """Whether a batch is --num-envs copies of equal length, and not whole episodes."""
        return "num_envs" in self.options

    @property
    def reuses_batch(self) -> bool:
        """Whether the update makes --epochs passes over each batch."""
        return "epochs" in self.options

    @property
    def plays_groups(self) -> bool:
        """Whether each --group-size episodes of a batch share a start."""
        return "group_size" in self.options


_EPOCHS_DEFAULTS = {
    "batch_size": 2048,
    "learning_rate": 3e-4,
    "max_grad_norm": 0.5,
    "init": "orthogonal",
    "normalize_observations": True,
}
PPO_DEFAULTS: dict[str, Any] = _EPOCHS_DEFAULTS | {
    "discount": 0.99,
    "baseline_learning_rate": SameAs("learning_rate"),
    "normalize_advantages": True,
    "normalize_rewards": True,
}
_CRITIC = ("baseline_learning_rate", "baseline_gradient_steps")
_EPOCHS = ("epochs", "minibatches", "target_kl")
_PPO = ("baseline_learning_rate", "gae_lambda", "num_envs", "value_clip", *_EPOCHS)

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
            summary="The whole return, less what the critic expected.",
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
        Estimator(
            name="trpo",
            formula="GAE, in a trust region",
            summary="Follows the natural gradient as far as a limit on the KL allows.",
            bias="as gae",
            variance="low",
            estimate=_lambda_return,
            options=(*_PPO, "cg_iterations", "cg_damping"),
            ignores=("learning_rate",),
            bootstraps=True,
            update_rule="trust-region",
            defaults=PPO_DEFAULTS
            | {"target_kl": 0.01, "baseline_learning_rate": 1e-3, "max_grad_norm": 0.0},
        ),
        Estimator(
            name="rloo",
            formula="G − the mean G of the group's other episodes",
            summary="Plays each start several times, and takes the others as its baseline.",
            bias="none",
            variance="moderate",
            estimate=_rloo,
            options=("group_size",),
            on_host=True,
        ),
        Estimator(
            name="grpo",
            formula="(G − the group's mean) / its standard deviation",
            summary="Standardises returns within a group, then takes PPO's steps with no critic.",
            bias="from the division, and from reusing the batch",
            variance="moderate",
            estimate=_grpo,
            options=("group_size", *_EPOCHS, "clip"),
            update_rule="clipped-epochs",
            defaults=_EPOCHS_DEFAULTS,
            on_host=True,
        ),
    )
}
ESTIMATOR_OPTIONS = {
    "estimator_args",
    *(name for each in ESTIMATORS.values() for name in each.options),
}


def missing_for(own: Estimator, other: Estimator) -> str:
    """What a run of one estimator lacks that the other needs, if anything, in words."""
    if other.has_critic and not own.has_critic:
        return "this run trained no critic"
    if other.plays_groups and not own.plays_groups:
        return "this run's episodes share no starts"
    return ""
