"""A picture of each built-in task at its start, to show without loading any simulator.

A test holds them to the environments, and with PGTERM_SNAPSHOTS=write draws them anew.
"""

import functools
from pathlib import Path

import msgspec

from pgterm.features.play.records import Scene

FILE = Path(__file__).with_name("stills.json")


@functools.cache
def stills() -> dict[str, Scene]:
    """By the environment's id."""
    return msgspec.json.decode(FILE.read_bytes(), type=dict[str, Scene])
