"""The numbers in a Gymnasium environment's `info`, for the log."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pgterm.store.records import marks_success

MOST_KEYS = 100
_LONGEST_KEY = 100
# RecordEpisodeStatistics puts a clock's reading here, beside figures that the log has already.
_SKIPPED = "episode"


def numbers_in(info: Any, prefix: str = "") -> dict[str, float]:
    """An info's finite numbers and flags. Those of a dict within it are named `outer.inner`."""
    if not isinstance(info, Mapping):
        return {}
    found: dict[str, float] = {}
    for key, value in info.items():
        is_array = isinstance(value, np.ndarray | np.generic)
        if is_array and value.size == 1 and value.dtype.kind in "biuf":
            value = value.item()
        if isinstance(value, Mapping) and not prefix and key != _SKIPPED:
            found |= numbers_in(value, f"{key}.")
        elif isinstance(value, numbers.Real) and -1e300 < value < 1e300:  # type: ignore[operator]
            name = f"{prefix}{key}"[:_LONGEST_KEY].encode(errors="replace").decode()
            found[name] = float(value)
    return found


def mean_info(infos: Iterable[dict[str, float]]) -> dict[str, float | None] | None:
    """Each number's mean over the infos that have it. It does not depend on their order.

    If there are too many, it keeps those that report success, and then the commonest.
    """
    by_key: dict[str, list[float]] = {}
    for info in infos:
        for key, value in info.items():
            by_key.setdefault(key, []).append(value)
    ranked = sorted(by_key, key=lambda key: (not marks_success(key), -len(by_key[key]), key))
    kept = sorted(ranked[:MOST_KEYS])
    return {key: math.fsum(by_key[key]) / len(by_key[key]) for key in kept} or None
