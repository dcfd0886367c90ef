"""One update, recomputed and taken apart. docs/inspector.md says what each figure means."""

from typing import Literal

import msgspec


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """What to do differently with the same batch. The names are RunConfig's."""

    estimator: str | None = None
    gae_lambda: float | None = None
    n_step: int | None = None
    learning_rate: float | None = None
    normalize_advantages: bool | None = None


class InspectRequest(msgspec.Struct, frozen=True, tag="inspect"):
    session: str
    update: int
    env: str | None = None  # permits the import that the log names
    # Whose steps to give: one episode's, the hardest pusher's, or everyone's.
    steps_of: int | Literal["hardest", "all"] = "hardest"
    what_if: Change | None = None


class Step(msgspec.Struct, frozen=True, gc=False):
    episode: int
    t: int
    observation: list[float]
    action: list[float]
    probability: float  # a density, for a continuous action
    probability_after: float
    reward: float
    reward_to_go: float
    value: float | None
    td_error: float | None
    advantage: float  # as the estimator gave it, in units of return
    weight: float  # as the update used it
    push: float


class Episode(msgspec.Struct, frozen=True, gc=False):
    episode: int
    length: int  # of the part that lies in this batch
    episode_return: float = msgspec.field(name="return")
    ending: Literal["terminated", "time limit", "cut"]
    mean_weight: float
    push: float


class Layer(msgspec.Struct, frozen=True):
    name: str
    gradient_norm: float
    step_norm: float


class Epoch(msgspec.Struct, frozen=True):
    """How the whole batch stood after it."""

    steps: int
    ratios: list[float]  # the least, the 5th, 50th and 95th percentile, and the greatest
    outside_clip: float
    silenced: float  # outside on the side where clipping leaves no gradient
    kl: float


class Outcome(msgspec.Struct, frozen=True):
    estimator: str
    learning_rate: float
    grad_norm: float
    step_norm: float
    step_angle: float | None  # in degrees, between the step and the gradient
    kl: float
    return_after: float


class WhatIf(msgspec.Struct, frozen=True):
    change: Change
    angle: float | None  # in degrees, between this gradient and the update's own
    outcome: Outcome


class Inspection(msgspec.Struct, frozen=True, kw_only=True, tag="inspection"):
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
    episodes: list[Episode]
    hardest_steps: list[Step]
    steps: list[Step]
    what_if: WhatIf | None = None
