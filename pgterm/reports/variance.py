"""The variance lab's three kinds of question, and their answers. docs/variance.md defines them."""

from typing import Any

import msgspec

PICTURES = ("lambda", "samples", "horizon", "map")
MOST_HORIZON, MOST_EPISODES, MOST_N_STEP, MOST_TRAINED = 10_000, 1_000_000, 20, 1000
FEWEST_REPEATS = 2000
MOST_QUEUE_STEPS = 10**9

Interval = tuple[float, float]


class ExactRequest(msgspec.Struct, frozen=True, tag="exact"):
    env: str = "chain"
    env_args: dict[str, Any] = {}
    horizon: int = 20
    discount: float = 1.0
    episodes: int = 10
    critic_error: float | None = 0.0  # None for a critic of zero
    gae_lambdas: tuple[float, ...] = (0.8,)
    n_step: int = 3
    trained: int = 0
    repeats: int = FEWEST_REPEATS  # 0 to sample nothing
    seed: int = 1
    pictures: tuple[str, ...] = ()
    weighted: bool = True  # whether the pictures weight step t by γᵗ


class Row(msgspec.Struct, frozen=True):
    name: str
    bias_sq: float
    variance: float
    mse: float
    bound: float
    measured_mse: float | None = None
    measured_interval: Interval | None = None


class Curves(msgspec.Struct, frozen=True):
    against: str
    x: list[float]
    lines: dict[str, list[float]]


class LambdaMap(msgspec.Struct, frozen=True):
    episodes: list[int]
    critic_errors: list[float]
    best: list[list[float]]  # by critic error, then by episodes


class Exact(msgspec.Struct, frozen=True, kw_only=True, tag="variance"):
    request: ExactRequest
    states: int
    objective: float
    gradient_sq: float
    estimators: list[Row]
    predicted: list[str]  # more than one if their errors are equal
    measured: list[str] = []  # the least first, then any that are within noise of it
    curves: list[Curves] = []
    lambda_map: LambdaMap | None = None


class MeasureRequest(msgspec.Struct, frozen=True, tag="measure"):
    session: str
    update: int
    env: str | None = None  # permits the import that the log names
    batches: int = 32
    gae_lambdas: tuple[float, ...] = (0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 1.0)
    seed: int = 1


class Measured(msgspec.Struct, frozen=True):
    value: float
    low: float
    high: float


class Sampled(msgspec.Struct, frozen=True):
    name: str
    gae_lambda: float | None
    variance: Measured
    bias_sq: Measured
    mse: Measured
    snr: Measured | None
    cosine: Measured | None


class Advice(msgspec.Struct, frozen=True):
    batch_size: int
    best: str
    tied: list[str]  # the others that the data cannot tell from it
    mse: float


class Measurement(msgspec.Struct, frozen=True, kw_only=True, tag="measurement"):
    update: int
    matches_log: bool
    batch_size: int
    batches: int
    reference: str
    reference_batches: int
    gradient_sq: Measured
    reference_noise: float  # its own mean squared error
    estimators: list[Sampled]
    advice: list[Advice]
    best_aimed: list[str]  # by cosine: the highest first, then any within noise of it


class ContinuingRequest(msgspec.Struct, frozen=True, tag="continuing"):
    steps: int = 1_000_000
    trace_decay: float = 0.5
    learning_rate: float = 0.002
    seed: int = 1


class RewardRates(msgspec.Struct, frozen=True, tag="rates"):
    request: ContinuingRequest
    steps: list[int]
    earned: list[float]  # a step, since the point before
    estimated: list[float]
    exact: list[float]
    optimum: float
