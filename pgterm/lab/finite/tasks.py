"""A finite MDP as tables, and the ones that are built in."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgterm.errors import UsageError
from pgterm.lab.corridor import MOVES

Numbers = NDArray[np.float64]
Outcome = tuple[float, int, float, bool]  # its chance, the next state, the reward, and if it ends

MOST_STATES = 1000
_MOST_ENTRIES = 2_000_000
_LARGEST_REWARD = 1e12


class Mdp(NamedTuple):
    """The first four are [state, action, outcome], padded with outcomes that never happen."""

    chances: Numbers
    following: NDArray[np.int64]
    rewards: Numbers
    going_on: Numbers  # 0 where the episode ends, and otherwise 1
    starts: Numbers
    rows: NDArray[np.int64]  # each state's row of the policy's table; states that look alike share
    noise: float = 0.0  # the standard deviation of Gaussian noise on every reward

    @property
    def table_shape(self) -> tuple[int, int]:
        return int(self.rows.max()) + 1, self.chances.shape[1]


def from_outcomes(
    outcomes: Mapping[int, Any] | Sequence[Any], starts: Any, rows: Any = None, noise: float = 0.0
) -> Mdp:
    """`outcomes[state][action]` lists each Outcome, as `P` does in Gymnasium's toy-text tasks."""
    states, actions = len(outcomes), len(outcomes[0])
    if states > MOST_STATES:
        raise ValueError(f"it has {states:,} states, past the limit of {MOST_STATES:,}")
    lists = [outcomes[state][action] for state in range(states) for action in range(actions)]
    if len(lists) * (most := max(map(len, lists))) > _MOST_ENTRIES:
        raise ValueError(f"its table has over {_MOST_ENTRIES:,} entries")
    table = np.array([[*each, *[(0, 0, 0, True)] * (most - len(each))] for each in lists], float)
    chances, following, rewards, ends = np.moveaxis(table.reshape(states, actions, most, 4), -1, 0)
    starts = np.array(starts, float).reshape(states)
    for name, each in (("an action's outcomes", chances), ("the first states", starts)):
        if not ((each >= 0).all() and np.allclose(each.sum(axis=-1), 1, atol=1e-6)):
            raise ValueError(f"the chances of {name} do not add up to 1")
    if not np.isin(following, range(states)).all():
        raise ValueError("an outcome leads to a state that does not exist")
    if not (abs(rewards) <= _LARGEST_REWARD).all():
        raise ValueError(f"a reward is not a number within ±{_LARGEST_REWARD:g}")
    return Mdp(
        chances / chances.sum(axis=-1, keepdims=True),
        following.astype(np.int64),
        np.ascontiguousarray(rewards),
        np.where(ends, 0.0, 1.0),
        starts / starts.sum(),
        np.arange(states) if rows is None else np.array(rows, np.int64),
        noise,
    )


def corridor() -> Mdp:
    """The short corridor, whose three cells share one row of the policy."""
    outcomes = [[[(1, to % len(MOVES), -1, to == len(MOVES))] for to in moves] for moves in MOVES]
    return from_outcomes(outcomes, [1, 0, 0], rows=[0, 0, 0])


def chain(length: int = 5, noise: float = 0.5) -> Mdp:
    """Step back or on along a line. Leaving its far end pays `length`, and ends the episode."""
    if not (isinstance(length, int) and 1 <= length <= MOST_STATES):
        raise UsageError(f"the chain's length must be a whole number from 1 to {MOST_STATES:,}")
    if not (isinstance(noise, int | float) and 0 <= noise <= _LARGEST_REWARD):
        raise UsageError(f"the chain's noise must be from 0 to {_LARGEST_REWARD:g}")

    def onward(state: int) -> Outcome:
        return (1, 0, length, True) if state + 1 == length else (1, state + 1, 0, False)

    outcomes = [[[(1, max(state - 1, 0), 0, False)], [onward(state)]] for state in range(length)]
    return from_outcomes(outcomes, np.eye(length)[0], noise=float(noise))


def access_queue(servers: int = 10, freeing: float = 0.06) -> Mdp:
    """Sutton and Barto's Example 10.2, which never ends: reject a customer, or serve them.

    A state is the free servers and the next customer's priority, which is what serving them pays.
    """
    priorities = (1, 2, 4, 8)

    def outcomes(free: int, reward: float) -> list[Outcome]:
        busy = servers - free
        return [
            (
                math.comb(busy, k) * freeing**k * (1 - freeing) ** (busy - k) / 4,
                4 * (free + k) + who,
                reward,
                False,
            )
            for k in range(busy + 1)
            for who in range(4)
        ]

    table = [
        [outcomes(free, 0), outcomes(free - 1, pay) if free else outcomes(0, 0)]
        for free in range(servers + 1)
        for pay in priorities
    ]
    return from_outcomes(table, np.repeat(np.eye(servers + 1)[-1], 4) / 4)
