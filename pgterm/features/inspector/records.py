"""One update, recomputed and taken apart. docs/guide/collapse.md explains the figures."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from pgterm.config import OPTIONS
from pgterm.config.permits import NO_IMPORTS, Permit
from pgterm.config.plugins import check_arguments
from pgterm.config.resolve import typed, users_of, with_estimator
from pgterm.config.run import RunConfig
from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATORS, Estimator, missing_for
from pgterm.jobs.messages import Request


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """What to do differently with the same batch. The names are RunConfig's."""

    estimator: Annotated[str | None, OPTIONS["estimator"]] = None
    learning_rate: Annotated[float | None, OPTIONS["learning_rate"]] = None
    gae_lambda: Annotated[float | None, OPTIONS["gae_lambda"]] = None
    n_step: Annotated[int | None, OPTIONS["n_step"]] = None
    normalize_advantages: Annotated[bool | None, OPTIONS["normalize_advantages"]] = None
    target_kl: Annotated[float | None, OPTIONS["target_kl"]] = None
    estimator_args: Annotated[dict[str, Any] | None, OPTIONS["estimator_args"]] = None


class InspectRequest(Request, frozen=True):
    """Recompute one update of a session, and take it apart."""

    ANSWERED_BY = "pgterm.features.inspector.answer"
    session: str
    update: int
    permit: Permit = NO_IMPORTS
    # Whose steps to give: one episode's, those of the one with the largest share, or everyone's.
    steps_of: int | Literal["largest", "all"] = "largest"
    what_if: Change | None = None


class StepRequest(Request, frozen=True):
    """Open one step of an update: the step `t` of one of its batch's episodes."""

    ANSWERED_BY = "pgterm.features.inspector.answer"
    session: str
    update: int
    permit: Permit
    episode: int
    t: int


class Step(msgspec.Struct, frozen=True, gc=False):
    episode: int
    t: int
    observation: list[float]  # without any picture
    action: list[float]
    probability: float  # a density, for a continuous action
    probability_after: float
    reward: float
    reward_to_go: float
    value: float | None
    td_error: float | None
    advantage: float  # as the estimator gave it, in units of return
    # As the update used it: the same, in the critic's unit, unless the run has -na.
    normalised_advantage: float = msgspec.field(name="weight")
    gradient_share: float = msgspec.field(name="push")
    bootstrapped: bool = False  # whether the reward-to-go ends in the critic's value


class OpenedStep(msgspec.Struct, frozen=True):
    """One step from its observation to its gradient. Each list has an entry for each output."""

    step: Step
    inputs: list[str]  # the names of its observation's numbers
    names: list[str]
    outputs: list[float]  # logits, or a Gaussian's means in the policy's units
    distribution: list[float]  # probabilities, or a Gaussian's standard deviations
    action: list[float]  # 1 for each alternative taken, or a Gaussian's draw
    means: int  # how many of the outputs, from the first, are a Gaussian's
    log_probability: float
    gradient: list[float]  # of that, along each output
    after: list[float]  # the probabilities or the means, once updated
    # What following the batch's gradient does to ln π(a|s): this step's part, and the others'.
    own_effect: float
    others_effect: float
    batch_steps: int
    weights: int
    picture: str = ""  # its shape, if the observation has one
    remembers: bool = False


class Episode(msgspec.Struct, frozen=True, gc=False):
    episode: int
    length: int  # of the part that lies in this batch
    episode_return: float = msgspec.field(name="return")
    ending: Literal["terminated", "time limit", "cut"]
    mean_advantage: float = msgspec.field(name="mean_weight")  # after any normalising
    gradient_share: float = msgspec.field(name="push")


class Layer(msgspec.Struct, frozen=True):
    name: str
    gradient_norm: float
    step_norm: float


class Epoch(msgspec.Struct, frozen=True):
    """The probability ratios over the whole batch, after one epoch."""

    steps: int
    ratios: list[float]  # the least, the 5th, 50th and 95th percentile, and the greatest
    outside_clip: float
    # Outside on the side where clipping leaves no gradient.
    clipped: float = msgspec.field(name="silenced")
    kl: float


class Trial(msgspec.Struct, frozen=True):
    """One step that a trust region's line search tried."""

    fraction: float  # of the full step
    gain: float  # in the surrogate
    kl: float
    accepted: bool


class Outcome(msgspec.Struct, frozen=True):
    """What an update did to the policy as a whole."""

    estimator: str
    learning_rate: float | None  # a trust region has none
    grad_norm: float
    step_norm: float
    step_angle: float | None  # in degrees, between the step and the gradient
    kl: float
    return_after: float


class WhatIf(msgspec.Struct, frozen=True):
    """The outcome of the same batch under other settings."""

    change: Change
    angle: float | None  # in degrees, between this gradient and the update's own
    outcome: Outcome


class Inspection(msgspec.Struct, frozen=True, kw_only=True, tag="inspection"):
    """One update, taken apart, as --json prints it."""

    update: int
    policy_digest: str
    logged_digest: str
    matches_log: bool
    first_difference: int | None
    recomputed_from: int
    continuous: bool
    batch_steps: int
    return_before: float
    outcome: Outcome
    std_before: list[float] | None
    std_after: list[float] | None
    mean_shift: float | None  # of a Gaussian's means: the root mean square, in old σ
    layers: list[Layer]
    epochs: list[Epoch]
    line_search: list[Trial]
    group_size: int  # this many episodes in a row share a start
    episodes: list[Episode]
    largest_steps: list[Step] = msgspec.field(name="hardest_steps")  # by share of the gradient
    steps: list[Step]
    what_if: WhatIf | None = None


def why_not(own: Estimator, other: Estimator) -> str:
    """Why the other estimator cannot be tried on this one's batches, if it cannot."""
    if own.has_fixed_batches and not other.bootstraps:
        return "this run's batches hold parts of episodes"
    return missing_for(own, other)


def alternatives(config: RunConfig) -> list[str]:
    """The built-in estimators that can be tried on this run's batches, and its own."""
    usable = [name for name, other in ESTIMATORS.items() if not why_not(config.method, other)]
    return list(dict.fromkeys([*usable, config.estimator]))


def varied(config: RunConfig, changes: dict[str, Any]) -> RunConfig:
    """The config with these changes. Raises UsageError if they cannot be tried on its batches."""
    changes = {name: typed(name, value) for name, value in changes.items()}
    other = with_estimator(config, changes.pop("estimator", config.estimator))
    if lack := why_not(config.method, other.method):
        raise UsageError(
            f"{other.estimator} cannot be tried, as {lack}: use {', '.join(alternatives(config))}"
        )
    for name in changes:
        if not other.method.uses(name):
            raise UsageError(
                f"{other.estimator} would ignore {OPTIONS[name].named}: "
                f"add --estimator {[*users_of(name), 'module:name'][0]}"
            )
    changes["estimator_args"] = other.estimator_args | changes.get("estimator_args", {})
    other = replace(other, minibatches=min(other.minibatches, other.batch_size), **changes)
    if other.plugin:
        check_arguments(other.estimator, other.plugin, other.estimator_args)
    unset = {name: x for name, x in other.method.defaults.items() if getattr(other, name) is None}
    return replace(other, **unset)
