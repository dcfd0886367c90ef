"""Every kind of request, and every line of an answer, as the worker process exchanges them."""

import msgspec

from pgterm.reports.inspection import Inspection, InspectRequest
from pgterm.reports.play import PlayRecord, PlayRequest
from pgterm.reports.variance import (
    ContinuingRequest,
    Exact,
    ExactRequest,
    Measurement,
    MeasureRequest,
    RewardRates,
)


class Progress(msgspec.Struct, frozen=True, tag="progress"):
    """For a person who is waiting. The command line shows it on stderr."""

    doing: str
    done: int = 0
    of: int = 0


class Notice(msgspec.Struct, frozen=True, tag="notice"):
    text: str


class Done(msgspec.Struct, frozen=True, tag="done"):
    error: str | None = None


Request = PlayRequest | InspectRequest | ExactRequest | MeasureRequest | ContinuingRequest
Answer = PlayRecord | Inspection | Exact | Measurement | RewardRates | Progress | Notice | Done
