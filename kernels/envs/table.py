"""A task with finitely many states, from its table of transitions. It is observed one-hot."""

from typing import Any, NamedTuple

from pgterm.kernels import rng
from pgterm.kernels.arrays import Bytes, Doubles, Floats, Ints, copy_row
from pgterm.kernels.compiler.jit import inline

NUMBERS = range(3)  # of a state
CELL, _KEY, _DRAWS = NUMBERS


@inline
def _draw(cumulative: Doubles, state: Ints) -> int:
    """An index, given the running total of the probabilities."""
    draw = rng.uniform(state[_KEY], state[_DRAWS], 0.0, cumulative[-1])
    index = 0
    state[_DRAWS] += 1
    for i in range(len(cumulative) - 1):
        index += cumulative[i] <= draw
    return index


class Table(NamedTuple):
    """All but `starts` and `legal` are [states, actions, outcomes]."""

    starts: Doubles  # cumulative probabilities
    outcomes: Doubles  # the same
    successors: Ints
    rewards: Doubles
    endings: Ints
    legal: Bytes  # [states, actions]

    def reset(self, state: Ints, key: int) -> None:
        state[_KEY], state[_DRAWS] = key, 0
        state[CELL] = _draw(self.starts, state)

    def observe(self, state: Ints, observation: Floats) -> None:
        for i in range(len(observation)):
            observation[i] = 0
        observation[state[CELL]] = 1

    def mask_slots(self, states: Ints, slots: Any, count: int) -> None:
        for slot in range(count):
            copy_row(self.legal, states[slots.copies[slot], CELL], slots.legal, slot)

    def step(self, state: Ints, action: Floats) -> tuple[float, int]:
        cell, taken = state[CELL], int(action[0])
        outcome = cell, taken, _draw(self.outcomes[cell, taken], state)
        state[CELL] = self.successors[outcome]
        return self.rewards[outcome], self.endings[outcome]
