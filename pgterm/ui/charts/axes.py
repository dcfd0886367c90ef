"""Axes with round ticks."""

import math
from collections.abc import Iterator
from typing import NamedTuple

_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


class Axis(NamedTuple):
    """A range of values over some cells, with its ticks.

    `low` is at the middle of the first cell, and `high` at the middle of the last.
    """

    low: float
    high: float
    cells: int
    ticks: dict[int, str]  # by cell

    def cell_of(self, value: float) -> int:
        return round((value - self.low) / (self.high - self.low) * (self.cells - 1))

    def value_at(self, cell: int) -> float:
        """The value at the middle of a cell."""
        return self.low + (self.high - self.low) * min(max(cell / (self.cells - 1), 0), 1)


def _round_steps(least: float) -> Iterator[float]:
    """Round numbers from `least` upwards."""
    power = math.floor(math.log10(least))
    while True:
        steps = (digit * 10.0**power for digit in (1, 2, 2.5, 5))
        yield from (step for step in steps if step >= least)
        power += 1


def _label(value: float, step: float) -> str:
    value = round(value / step) * step + 0.0
    for size, suffix in _SUFFIXES:
        if step >= size / 10 and size <= abs(value) < 1000 * size and (step >= 1000 or size > 1e3):
            return f"{value / size:.6g}{suffix}"
    return f"{value:.7g}"


def _widened(low: float, high: float) -> tuple[float, float]:
    """A range with room in it, even for a flat line."""
    if high - low > max(1e-4 * max(abs(low), abs(high)), 1e-30):
        return low, high
    room = abs(low) / 10 if abs(low) > 1e-29 else 1.0
    return low - room, high + room


def vertical(low: float, high: float, cells: int) -> Axis:
    """Ticks a whole number of rows apart, on the tightest range that holds the data."""
    low, high = _widened(low, high)
    options = []
    for apart in range(2 if cells > 4 else 1, min(max(cells // 2, 2) + 1, 9)):
        for step in _round_steps((high - low) * apart / (cells - 1) * (1 - 1e-9)):
            # A row spans step/apart. The bottom row moves down onto a tick, if there is room.
            bottom = math.floor(low / step * apart + 1e-9)
            spare = cells - 1 - (math.ceil(high / step * apart - 1e-9) - bottom)
            if spare >= 0:
                if bottom % apart <= spare:
                    bottom -= bottom % apart
                penalty = 1 if 3 <= apart <= 5 else 1.15  # for crowded or sparse ticks
                options.append((step / apart * penalty, step, apart, bottom))
                break
    _, step, apart, bottom = min(options)
    row = step / apart
    ticks = {
        cell: _label((bottom + cell) * row, step)
        for cell in range(cells)
        if (bottom + cell) % apart == 0
    }
    return Axis(bottom * row, (bottom + cells - 1) * row, cells, ticks)


def horizontal(low: float, high: float, cells: int, whole: bool = False) -> Axis:
    """Ticks about ten columns apart or more, over exactly this range."""
    low, high = _widened(low, high)
    steps = _round_steps((high - low) * 9 / cells)
    step = next(each for each in steps if each.is_integer() or not whole)
    ticks = {
        round((count * step - low) / (high - low) * (cells - 1)): _label(count * step, step)
        for count in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    }
    return Axis(low, high, cells, ticks)


def as_powers(axis: Axis) -> Axis:
    """An axis of logarithms, with its ticks at round values such as 1, 3, 10 and 30."""
    powers = range(math.floor(axis.low), math.ceil(axis.high) + 1)
    for digits in ((1,), (1, 3), (1, 2, 5), range(1, 10)):
        values = [digit * 10.0**power for power in powers for digit in digits]
        values = [x for x in values if axis.low - 1e-9 <= math.log10(x) <= axis.high + 1e-9]
        if len(values) >= 3:
            break
    kept = values[:: max(math.ceil(len(values) / max(len(axis.ticks), 2)), 1)]
    return axis._replace(ticks={axis.cell_of(math.log10(each)): f"{each:g}" for each in kept})
