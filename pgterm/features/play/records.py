"""Playing a saved policy: each episode's result, and optionally a picture of every step."""

from typing import Annotated, Any, Literal

import msgspec

from pgterm.config.options import SEED_LIMITS, Option
from pgterm.config.permits import NO_IMPORTS, Permit
from pgterm.config.spelling import updates_or_best
from pgterm.jobs.messages import Request

MOST_EPISODES = 100_000
MOST_FRAMES = 5000  # of one episode; it is still played to its end

Point = tuple[float, float]
Role = Literal["ground", "goal", "body", "limb", "force"]
Ending = Literal["terminated", "time limit"]


_AT = Option(
    "the policy after exactly K updates, or the run's best (default: its newest)",
    metavar="K|best",
    read=updates_or_best,
)
_SEED = Option("decides the sampled actions, and the seeds given to reset", SEED_LIMITS)
_ENV_ARGS = Option("play another version of the task; repeatable", flag="--env-arg")
_EPISODES = Option("score this many and draw nothing, as when piped", (1, MOST_EPISODES))


class PlayRequest(Request, frozen=True):
    """Play some episodes with one of a session's policies."""

    ANSWERED_BY = "pgterm.features.play.episodes"
    session: str
    permit: Permit = NO_IMPORTS
    at: Annotated[int | Literal["best"] | None, _AT] = None
    greedy: Annotated[bool, Option("take the likeliest action")] = False
    seed: Annotated[int, _SEED] = 0
    first_episode: int = 0
    episodes: Annotated[int, _EPISODES] = 10
    filmed: bool = False
    env_args: Annotated[dict[str, Any], _ENV_ARGS] = msgspec.field(default_factory=dict)


class Player(msgspec.Struct, frozen=True, tag="policy"):
    """Which policy is playing, and what its outputs are called."""

    updates: int
    greedy: bool
    outputs: list[str]  # a name for each of any Gaussian's means, and then for each probability
    bounds: list[Point] | None  # of each continuous part of an action
    std: list[float] | None
    best: bool = False


class Stroke(msgspec.Struct, frozen=True, array_like=True):
    """A line through some points, as thick as `radius`. Its role picks its colour."""

    points: list[Point]
    role: Role
    radius: float = 0.0
    label: str = ""  # written around its first point


class Scene(msgspec.Struct, frozen=True, array_like=True):
    """A picture of the environment. The view holds at least `width` by `height` around (x, y)."""

    x: float
    y: float
    width: float
    height: float
    strokes: list[Stroke]
    stretched: bool = False  # a grid of words, which need not be to scale


class Bitmap(msgspec.Struct, frozen=True, array_like=True):
    """An observation that is a picture."""

    rows: int
    rgb: bytes  # three for each pixel, row by row, compressed by zlib


class Frame(msgspec.Struct, frozen=True, gc=False):
    """One step: what the policy saw, what it made of it, and what came of that."""

    observation: list[float]
    scene: Scene | None
    outputs: list[float]
    chosen: list[float]  # any continuous parts of the action, and then indices into `outputs`
    value: float | None
    reward: float
    picture: Bitmap | None = None


class Film(msgspec.Struct, frozen=True, tag="frames"):
    """The next frames of an episode."""

    frames: list[Frame]
    per_second: float


class Episode(msgspec.Struct, frozen=True, tag="episode"):
    episode: int
    episode_return: float = msgspec.field(name="return")
    length: int
    ending: Ending
    info: dict[str, float] = {}  # the numbers in its last info
    seed: int = 0  # which the environment's `reset` was given


class Evaluation(msgspec.Struct, frozen=True, tag="evaluation"):
    episodes: int
    greedy: bool
    mean_return: float
    std_return: float
    standard_error: float | None
    min_return: float
    max_return: float
    mean_length: float
    info: dict[str, float | None] = {}  # their means


PlayRecord = Player | Film | Episode | Evaluation
