"""The lines of a session's log. docs/reference/format.md says what each field means."""

import hashlib
from typing import Annotated, Literal

import msgspec

from pgterm.config import RunConfig

FORMAT = 3

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Task(msgspec.Struct, frozen=True):
    """A user's environment as it was loaded. Modules, data and settings map to their digests."""

    modules: dict[str, str]
    data: dict[str, str]
    arguments: dict[str, str]
    wrappers: list[str]
    settings: dict[str, str]

    @property
    def digest(self) -> str:
        """A short digest of the whole task. Data counts by its content, wherever the file lies."""
        parts = self.modules, sorted(self.data.values()), self.arguments
        return hashlib.sha256(_encode([parts, self.wrappers, self.settings])).hexdigest()[:6]


class Conventions(msgspec.Struct, frozen=True, kw_only=True):
    """How an environment's numbers are read. A session keeps those that it began with."""

    scaled_actions: bool  # a continuous action's bounds are −1 and 1 to the policy
    nominal_bounds: bool = False  # wide bounds only stand for none, and so are no unit
    floors: bool  # variances have the field's floor of 1e-8, so small units learn less
    cast_observations: bool  # each part of an observation is cast to its space's type
    own_returns: bool  # returns are reported from beneath reward wrappers
    pictures: bool = False  # a picture is seen as one, and not as a row of numbers


# Gymnasium's own tasks are read as their published scores were.
BUILT_IN = Conventions(
    scaled_actions=False, floors=True, cast_observations=True, own_returns=False, pictures=True
)
USERS = Conventions(
    scaled_actions=True, floors=False, cast_observations=False, own_returns=True, pictures=True
)


class EnvironmentFacts(msgspec.Struct, frozen=True):
    stepper: str
    inputs: Count
    outputs: Count
    time_limit: Count
    solved: float | None
    source: str | None = None
    task: Task | None = None
    masked: bool | None = None  # whether it keeps to an action mask; format 1 does not say
    gaussian: bool | None = None  # whether any action is continuous; format 1 does not say
    reshaped: bool = False  # whether wrappers may do more to rewards than rescale them
    built_in: bool = False  # whether it is Gymnasium's own task, whatever has its id now
    conventions: Conventions | None = None  # a migration fills them in where a log has none
    picture: tuple[int, int, int] | None = None  # its channels, rows and columns
    layers: str | None = None  # the networks' hidden layers, whichever options chose them


class Header(msgspec.Struct, frozen=True, kw_only=True, tag="header"):
    """A log's first line: everything that the run depends on."""

    format: int = FORMAT
    config: RunConfig
    versions: dict[str, str]
    environment: EnvironmentFacts | None = None
    created: str | None = None

    @property
    def conventions(self) -> Conventions:
        if self.environment and self.environment.conventions:
            return self.environment.conventions
        return msgspec.structs.replace(BUILT_IN, pictures=False)


class Iteration(msgspec.Struct, frozen=True, kw_only=True, tag="iteration", gc=False):
    iteration: Count
    env_steps: Count
    eval_steps: Count
    wall_s: Annotated[float, msgspec.Meta(ge=0, le=1e12)]

    train_return: float | None = None
    train_return_std: float | None = None
    train_return_min: float | None = None
    train_return_max: float | None = None
    train_episodes: Count = 0
    train_length: float | None = None

    eval_return: float | None = None
    eval_return_std: float | None = None
    eval_return_min: float | None = None
    eval_return_max: float | None = None
    eval_episodes: Count = 0
    eval_length: float | None = None

    test_return: float | None = None
    test_return_std: float | None = None
    test_episodes: Count = 0
    test_steps: Count = 0

    learning_rate: float | None = None
    policy_loss: float | None = None
    entropy: float | None = None
    kl: float | None = None
    grad_norm: float | None = None
    gradient_variance: float | None = None
    gradient_signal: float | None = None
    advantage_std: float | None = None

    value_mean: float | None = None
    baseline_loss: float | None = None
    explained_variance: float | None = None

    approx_kl: float | None = None
    clip_fraction: float | None = None
    surrogate: float | None = None
    clipped_surrogate: float | None = None
    policy_steps: Count | None = None
    kl_penalty: float | None = None
    step_fraction: float | None = None

    info: dict[str, float | None] | None = None
    eval_info: dict[str, float | None] | None = None
    wrapped: dict[str, float | None] | None = None
    estimator: dict[str, float | None] | None = None
    schedule: dict[str, float] | None = None

    collect_s: float | None = None
    advantage_s: float | None = None
    update_s: float | None = None
    evaluate_s: float | None = None

    policy_digest: str


def marks_success(key: str) -> bool:
    """Whether a key of an `info` reports success. Those are kept and shown before any other."""
    return "success" in key.lower()


class Best(msgspec.Struct, frozen=True, omit_defaults=True):
    """The run's best policy, and how the last one compares with it."""

    updates: Count
    mean_return: float
    episodes: Count
    last_return: float
    last_is_much_worse: bool
    wrapped: bool = False  # whether these returns are as the task's wrappers reshaped them


class Test(msgspec.Struct, frozen=True):
    """The fresh episodes of one policy, at the end of a run."""

    updates: Count
    mean_return: float
    std: float
    episodes: Count


class End(msgspec.Struct, frozen=True, tag="end", omit_defaults=True):
    """A log's last line: how the run ended."""

    status: Literal["finished", "stopped", "failed"]
    error: str | None = None
    best: Best | None = None
    tests: tuple[Test, ...] = ()


Record = Header | Iteration | End

_encode = msgspec.json.Encoder(enc_hook=str).encode  # for a name that holds its object


def encode(record: Record) -> bytes:
    """One line of strict JSON. A number that is not finite becomes null."""
    return _encode(record) + b"\n"
