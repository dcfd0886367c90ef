"""The variance lab's requests and their answers, as docs/reference/variance.md defines them."""

from typing import Annotated, Any

import msgspec

from pgterm.config import OPTIONS
from pgterm.config.options import SEED_LIMITS, Option
from pgterm.config.permits import NO_IMPORTS, Permit
from pgterm.config.spelling import number
from pgterm.errors import UsageError
from pgterm.jobs.messages import Request

PICTURES = ("lambda", "samples", "horizon", "map")
_MOST_LAMBDAS = 20

Interval = tuple[float, float]


def _lambdas(text: str) -> tuple[float, ...]:
    values = tuple(dict.fromkeys(map(number, text.split(","))))
    if len(values) > _MOST_LAMBDAS or not all(0 <= each <= 1 for each in values):
        raise UsageError(f"needs up to {_MOST_LAMBDAS} numbers from 0 to 1")
    return values


def _critic_error(text: str) -> float | None:
    try:
        error = {"exact": 0.0, "zero": None}[text.lower()] if text.isalpha() else float(text)
    except (KeyError, ValueError):
        error = -1
    if error is not None and not 0 <= error <= 1000:
        raise UsageError(f"must be exact, zero, or an error from 0 to 1000, not {text!r}")
    return error


def _pictures(text: str) -> tuple[str, ...]:
    asked = set(text.split(","))
    if unknown := asked - {*PICTURES, "all"}:
        raise UsageError(f"must be one of {', '.join(PICTURES)}, all, not {min(unknown)!r}")
    return tuple(each for each in PICTURES if {each, "all"} & asked)


_SEED = Option("for the sampling", SEED_LIMITS, step=1)
_LAMBDAS = Option(
    "GAE's lambdas (default 0.8; on a session, seven)",
    flag="--gae-lambda",
    metavar="X[,X]",
    read=_lambdas,
)
_ENV_ARGS = Option("as in map_name=8x8; the chain takes length and noise", flag="--env-arg")
_CRITIC = Option(
    "X makes it wrong by that share of the values (default exact)",
    flag="--critic",
    metavar="exact|zero|X",
    read=_critic_error,
)
_TRAINED = Option("steps up the true gradient first", (0, 1000), step=10)
_REPEATS = Option("estimates to measure the error over; 0 for none", (0, 10**7))
_SHOW = Option(
    "a picture of the error; repeatable",
    flag="--show",
    metavar="|".join([*PICTURES, "all"]),
    read=_pictures,
)
_UNWEIGHTED = Option(
    "in the pictures, leave out step t's weight of gamma^t, as trainers do",
    flag="--unweighted",
    read=lambda _: False,
)


class ExactRequest(Request, frozen=True, tag="exact"):
    """Compute each estimator's bias and variance on a finite task."""

    ANSWERED_BY = "pgterm.features.variance.exact"
    env: str = "chain"
    env_args: Annotated[dict[str, Any], _ENV_ARGS] = msgspec.field(default_factory=dict)
    horizon: Annotated[int, Option("steps in the objective", (1, 10_000))] = 20
    discount: Annotated[float, OPTIONS["discount"]] = 1.0
    episodes: Annotated[int, Option("averaged in one estimate", (1, 1_000_000))] = 10
    critic_error: Annotated[float | None, _CRITIC] = 0.0  # None for a critic of zero
    gae_lambdas: Annotated[tuple[float, ...], _LAMBDAS] = (0.8,)
    n_step: Annotated[int, Option("for n-step", (1, 20), label="n", step=1)] = 3
    trained: Annotated[int, _TRAINED] = 0
    repeats: Annotated[int, _REPEATS] = 2000
    seed: Annotated[int, _SEED] = 1
    pictures: Annotated[tuple[str, ...], _SHOW] = ()
    weighted: Annotated[bool, _UNWEIGHTED] = True


class Row(msgspec.Struct, frozen=True):
    """One estimator's exact errors, and its measured one."""

    name: str
    bias_sq: float
    variance: float
    mse: float
    bound: float
    measured_mse: float | None = None
    measured_interval: Interval | None = None


class Curves(msgspec.Struct, frozen=True):
    """One picture: some lines of error against λ, episodes or horizon."""

    against: str
    x: list[float]
    lines: dict[str, list[float]]


class LambdaMap(msgspec.Struct, frozen=True):
    """The λ with the least error, for each number of episodes and error in the critic."""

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
    left_out: dict[str, str] = {}  # why, for each estimator that has no row


_UPDATE = Option("freeze the networks before this one (default: the last)", (0, 10**9), metavar="K")

LONGEST_UNASKED_RACE = 60  # seconds
_RACE = Option(
    f"race the estimators, to recommend one (default: if that takes under {LONGEST_UNASKED_RACE} s)"
)


class MeasureRequest(Request, frozen=True):
    """Measure each estimator's gradient on fresh batches, at one update of a session."""

    ANSWERED_BY = "pgterm.features.variance.measured"
    session: str
    update: Annotated[int, _UPDATE]
    permit: Permit = NO_IMPORTS  # each of the user's estimators in it gets a row
    batches: Annotated[int, Option("the reference gets four times as many", (10, 10_000))] = 32
    gae_lambdas: Annotated[tuple[float, ...], _LAMBDAS] = (0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 1.0)
    seed: Annotated[int, _SEED] = 1
    estimator_args: Annotated[dict[str, Any], OPTIONS["estimator_args"]] = msgspec.field(
        default_factory=dict
    )
    race: Annotated[bool | None, _RACE] = None

    def as_race(self) -> "RaceRequest":
        return RaceRequest(
            self.session, self.permit, self.gae_lambdas, self.seed, self.estimator_args
        )


class RaceRequest(Request, frozen=True):
    """Train a session's settings under each candidate, and find which learns best."""

    ANSWERED_BY = "pgterm.features.variance.race"
    session: str
    permit: Permit
    gae_lambdas: tuple[float, ...]
    seed: int
    estimator_args: dict[str, Any]


class Verdict(msgspec.Struct, frozen=True):
    winner: str
    runner_up: str
    lead: float  # over the runner-up, in mean return
    margin: float  # of that lead, at 95%
    tied: list[str]  # the others that may be as good
    decisive: bool  # whether the winner is clearly ahead of at least one other


class Race(msgspec.Struct, frozen=True, omit_defaults=True):
    """A race so far. Both tables are by the candidate's name."""

    scores: dict[str, list[float]]  # each seed's mean training return
    curves: dict[str, list[float]] = {}  # the mean over those seeds, at even shares of the run
    verdict: Verdict | None = None


class Measured(msgspec.Struct, frozen=True):
    """A measured figure and its 95% interval."""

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
    """The estimator with the least error at one batch size."""

    batch_size: int
    best: str
    tied: list[str]  # the others that the data cannot tell from it
    mse: float


class Measurement(msgspec.Struct, frozen=True, kw_only=True, tag="measurement"):
    """The answer to a MeasureRequest."""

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
    left_out: dict[str, str]  # why, for each estimator that has no row
    recommended: str | None  # none if there was no race, or it could not tell
    race: Race | None
    race_seconds: float  # about how long one takes; 0 if there is nothing to race


_TRACE_DECAY = Option("of the traces", (0, 1), flag="--gae-lambda", label="λ", step=0.1)
_ACTOR_STEP = Option("the actor's step size", (0, 1e6), aliases=("-lr",), label="actor's step")


class ContinuingRequest(Request, frozen=True, tag="continuing"):
    """Train the average-reward actor-critic on the queue that never ends."""

    ANSWERED_BY = "pgterm.features.variance.average_reward"
    steps: Annotated[int, Option("to learn for", (100, 10**9), flag="--total-steps")] = 1_000_000
    trace_decay: Annotated[float, _TRACE_DECAY] = 0.5
    learning_rate: Annotated[float, _ACTOR_STEP] = 0.002
    seed: Annotated[int, _SEED] = 1


class RewardRates(msgspec.Struct, frozen=True, tag="rates"):
    """The answer to a ContinuingRequest: three curves of reward a step."""

    request: ContinuingRequest
    steps: list[int]
    earned: list[float]  # a step, since the point before
    estimated: list[float]
    exact: list[float]
    optimum: float
