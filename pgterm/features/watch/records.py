"""What the Watch tab asks of a worker: maps of a run's policies, and a figure in a file."""

from typing import Any, NamedTuple

import msgspec

from pgterm.config.permits import Permit
from pgterm.jobs.messages import Request
from pgterm.ui.curves import Picture


class MapRequest(Request, frozen=True):
    """Map a session's policies over one of its planes of observations."""

    ANSWERED_BY = "pgterm.features.watch.atlas"
    session: str
    permit: Permit
    plane: int  # counted round the planes that the task has
    saved: tuple[int, ...]  # the checkpoints, so that a new one makes a new request
    growing: bool


class Side(NamedTuple):
    name: str
    low: float
    high: float


class Map(NamedTuple):
    """One policy over the part of a plane that it visits, in arrays whose first row is the top."""

    updates: int
    across: Side
    up: Side
    visited: Any  # a row for each step played: how far down the map it lies, and how far across
    choice: Any  # the likeliest action; for a continuous one, whether its mean is above the middle
    certainty: Any  # from 0, for no preference, to 1
    value: Any | None


class Atlas(msgspec.Struct, frozen=True):
    """A run's maps, oldest first."""

    session: str
    is_grid: bool  # each entry is then a state of its own
    choices: list[str]
    maps: list[Map]


class FigureRequest(Request, frozen=True):
    """Draw a picture into a new PNG file in the current folder."""

    ANSWERED_BY = "pgterm.features.watch.figure"
    picture: Picture
