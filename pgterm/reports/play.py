"""Playing a saved policy: each episode's result, and optionally a picture of every step."""

from typing import Literal

import msgspec

MOST_EPISODES = 100_000
MOST_FRAMES = 5000  # of one episode; it is still played to its end

Point = tuple[float, float]


class PlayRequest(msgspec.Struct, frozen=True, tag="play"):
    session: str
    env: str | None = None  # permits the import that the log names
    at: int | Literal["best"] | None = None  # a number of updates; by default, the newest saved
    greedy: bool = False
    seed: int = 0
    first_episode: int = 0
    episodes: int = 1
    filmed: bool = False


class Player(msgspec.Struct, frozen=True, tag="policy"):
    updates: int
    greedy: bool
    outputs: list[str]  # a name for each probability, or for each of a Gaussian's means
    bounds: list[Point] | None  # of a continuous action
    std: list[float] | None
    best: bool = False


class Stroke(msgspec.Struct, frozen=True, array_like=True):
    points: list[Point]
    role: Literal["ground", "goal", "body", "limb", "force"]
    radius: float = 0.0


class Scene(msgspec.Struct, frozen=True, array_like=True):
    """The view holds at least `width` by `height` around (x, y)."""

    x: float
    y: float
    width: float
    height: float
    strokes: list[Stroke]


class Frame(msgspec.Struct, frozen=True, gc=False):
    """One step: what the policy saw, what it made of it, and what came of that."""

    observation: list[float]
    scene: Scene | None
    outputs: list[float]
    chosen: list[float]  # the indices into `outputs`, or a continuous action
    value: float | None
    reward: float


class Film(msgspec.Struct, frozen=True, tag="frames"):
    frames: list[Frame]
    per_second: float


class Episode(msgspec.Struct, frozen=True, tag="episode"):
    episode: int
    episode_return: float = msgspec.field(name="return")
    length: int
    ending: Literal["terminated", "time limit"]


class Evaluation(msgspec.Struct, frozen=True, tag="evaluation"):
    episodes: int
    greedy: bool
    mean_return: float
    std_return: float
    standard_error: float | None
    min_return: float
    max_return: float
    mean_length: float


PlayRecord = Player | Film | Episode | Evaluation
