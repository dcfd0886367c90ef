"""A mouse that must tell crumbs from traps, wherever in the picture they lie.

Only its four neighbouring cells matter much, and they mean the same everywhere. A convolution
learns that once. A dense layer must learn it again for each cell.
"""

from typing import NamedTuple

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.arrays import Floats, Ints
from pgterm.kernels.compiler.jit import inline
from pgterm.kernels.rollout.buffer import GOING

SIDE = 10  # of the picture. The floor is inside its border
CHANNELS = 3
_RED, _GREEN, _BLUE = range(CHANNELS)
_CRUMBS = _TRAPS = 12

# A state holds its random stream, and then the cells of the mouse, the crumbs and the traps.
_KEY, _DRAWS, MOUSE, _FIRST_CRUMB = range(4)
_FIRST_TRAP = _FIRST_CRUMB + _CRUMBS
NUMBERS = _FIRST_TRAP + _TRAPS

_MOVES = np.array([-SIDE, 1, SIDE, -1])  # up, right, down, left


@inline
def is_floor(cell: int) -> bool:
    return 0 < cell // SIDE < SIDE - 1 and 0 < cell % SIDE < SIDE - 1


@inline
def _free_cell(state: Ints) -> int:
    while True:
        cell = int(rng.uniform(state[_KEY], state[_DRAWS], 0.0, SIDE * SIDE))
        state[_DRAWS] += 1
        is_free = is_floor(cell)
        for thing in range(MOUSE, NUMBERS):
            is_free &= state[thing] != cell
        if is_free:
            return cell


class Crumbs(NamedTuple):
    """Whatever the mouse steps on pays, and then turns up somewhere else."""

    for_a_crumb: float = 1.0
    for_a_trap: float = -1.0

    def reset(self, state: Ints, key: int) -> None:
        for index in range(NUMBERS):
            state[index] = 0
        state[_KEY] = key
        for thing in range(MOUSE, NUMBERS):
            state[thing] = _free_cell(state)

    def observe(self, state: Ints, observation: Floats) -> None:
        """Draw the mouse in blue, crumbs in green and traps in red, as packed bytes."""
        pixels = observation.view(np.uint8)
        for index in range(len(pixels)):
            pixels[index] = 0
        pixels[CHANNELS * state[MOUSE] + _BLUE] = 255
        for thing in range(_FIRST_CRUMB, NUMBERS):
            pixels[CHANNELS * state[thing] + (_GREEN if thing < _FIRST_TRAP else _RED)] = 255

    def step(self, state: Ints, action: Floats) -> tuple[float, int]:
        """Move one cell, unless that is off the floor."""
        cell = state[MOUSE] + _MOVES[int(action[0])]
        if is_floor(cell):
            state[MOUSE] = cell
        for thing in range(_FIRST_CRUMB, NUMBERS):
            if state[thing] == state[MOUSE]:
                state[thing] = _free_cell(state)
                return self.for_a_crumb if thing < _FIRST_TRAP else self.for_a_trap, GOING
        return 0.0, GOING
