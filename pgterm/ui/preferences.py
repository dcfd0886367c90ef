"""What the TUI remembers between launches: its theme, and how far each lesson has got."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs

from pgterm.errors import UsageError
from pgterm.store.files import export_to

# How a lesson's page went. "corrected" is right after a wrong try; "read" means nothing is known.
Result = Literal["right", "corrected", "revealed", "tried", "read"]


class Preferences(msgspec.Struct):
    theme: str = ""
    results: dict[str, dict[int, Result]] = {}  # by the lesson's title, and then by the page
    pages_done: dict[str, set[int]] = {}  # the same, from releases that kept no result


def _file() -> Path:
    folder = os.environ.get("PGTERM_STATE") or platformdirs.user_state_dir("pgterm")
    return Path(folder).expanduser() / "preferences.json"


def remembered() -> Preferences:
    """What was saved, or the defaults if nothing can be read."""
    try:
        return msgspec.json.decode(_file().read_bytes(), type=Preferences)
    except (OSError, ValueError):
        return Preferences()


@contextlib.contextmanager
def changing() -> Iterator[Preferences]:
    """Save what the block changes. It is read afresh, as another TUI may be open."""
    preferences = remembered()
    yield preferences
    with contextlib.suppress(UsageError):  # a read-only home is no reason to stop a lesson
        export_to(_file(), [msgspec.json.encode(preferences)])
