"""Finite MDPs as tables, and a softmax policy's exact values and gradient on one."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgterm.errors import UsageError

Numbers = NDArray[np.float64]
Outcome = tuple[float, int, float, bool]  # probability, next state, reward, whether it ends

MOST_STATES = 1000
_MOST_ENTRIES = 2_000_000
_LARGEST_REWARD = 1e12

_ASCENT_RATE = 0.05
_GATHER_COST = 50  # of one gathered row, in rows of a matrix product

# The cell that left, and right, lead to from each cell. The goal is 3.
CORRIDOR_MOVES = ((0, 1), (2, 0), (1, 3))


class Mdp(NamedTuple):
    """A finite Markov decision process, as tables.

    The first four are [state, action, outcome], padded with outcomes that never happen.
    """

    probabilities: Numbers
    following: NDArray[np.int64]
    rewards: Numbers
    going_on: Numbers  # 0 where the episode ends, and otherwise 1
    starts: Numbers
    rows: NDArray[np.int64]  # each state's row of the policy's table; states that look alike share
    noise: float = 0.0  # the standard deviation of Gaussian noise on every reward

    @property
    def table_shape(self) -> tuple[int, int]:
        """The rows and actions of a policy's table of logits."""
        return int(self.rows.max()) + 1, self.probabilities.shape[1]


def from_outcomes(
    outcomes: Mapping[int, Any] | Sequence[Any], starts: Any, rows: Any = None, noise: float = 0.0
) -> Mdp:
    """An Mdp from its lists of outcomes. Raises ValueError if they are not one.

    `outcomes[state][action]` lists each Outcome, as `P` does in Gymnasium's toy-text tasks.
    """
    states, actions = len(outcomes), len(outcomes[0])
    if states > MOST_STATES:
        raise ValueError(f"it has {states:,} states, past the limit of {MOST_STATES:,}")
    lists = [outcomes[state][action] for state in range(states) for action in range(actions)]
    most = max(map(len, lists))
    if len(lists) * most > _MOST_ENTRIES:
        raise ValueError(f"its table has over {_MOST_ENTRIES:,} entries")
    table = np.array([[*each, *[(0, 0, 0, True)] * (most - len(each))] for each in lists], float)
    table = table.reshape(states, actions, most, 4)
    probabilities, following, rewards, ends = np.moveaxis(table, -1, 0)
    starts = np.array(starts, float).reshape(states)
    for name, each in (("an action's outcomes", probabilities), ("the first states", starts)):
        if not ((each >= 0).all() and np.allclose(each.sum(axis=-1), 1, atol=1e-6)):
            raise ValueError(f"the probabilities of {name} do not add up to 1")
    if not np.isin(following, range(states)).all():
        raise ValueError("an outcome leads to a state that does not exist")
    if not (abs(rewards) <= _LARGEST_REWARD).all():
        raise ValueError(f"a reward is not a number within ±{_LARGEST_REWARD:g}")
    return Mdp(
        probabilities=probabilities / probabilities.sum(axis=-1, keepdims=True),
        following=following.astype(np.int64),
        rewards=np.ascontiguousarray(rewards),
        going_on=np.where(ends, 0.0, 1.0),
        starts=starts / starts.sum(),
        rows=np.arange(states) if rows is None else np.array(rows, np.int64),
        noise=noise,
    )


def corridor() -> Mdp:
    """The short corridor, whose three cells share one row of the policy."""
    outcomes = [
        [[(1, to % len(CORRIDOR_MOVES), -1, to == len(CORRIDOR_MOVES))] for to in moves]
        for moves in CORRIDOR_MOVES
    ]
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


def access_queue() -> Mdp:
    """Sutton and Barto's Example 10.2, which never ends: reject a customer, or serve them.

    A state is the free servers and the next customer's priority, which is what serving them pays.
    """
    servers = 10
    freeing = 0.06
    priorities = (1, 2, 4, 8)

    def outcomes(free: int, reward: float) -> list[Outcome]:
        busy = servers - free
        found: list[Outcome] = []
        for freed in range(busy + 1):
            chance = math.comb(busy, freed) * freeing**freed * (1 - freeing) ** (busy - freed)
            found += [(chance / 4, 4 * (free + freed) + who, reward, False) for who in range(4)]
        return found

    table = [
        [outcomes(free, 0), outcomes(free - 1, pay) if free else outcomes(0, 0)]
        for free in range(servers + 1)
        for pay in priorities
    ]
    return from_outcomes(table, np.repeat(np.eye(servers + 1)[-1], 4) / 4)


def softmax_rows(logits: Numbers) -> Numbers:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


class Moves:
    """[state, next state]: the sum of some weights over the outcomes that lead there and go on.

    `moves @ moment` gathers rows where each state leads to few, and otherwise multiplies matrices.
    """

    def __init__(self, mdp: Mdp, weights: Numbers) -> None:
        states = len(mdp.starts)
        places = mdp.following + states * np.arange(states).reshape(-1, 1, 1)
        sums = np.bincount(places.ravel(), (weights * mdp.going_on).ravel(), states * states)
        self.matrix = np.asarray(sums.reshape(states, states), np.float64)

    def __matmul__(self, moment: Numbers) -> Numbers:
        states = len(self.matrix)
        most = int(np.count_nonzero(self.matrix, axis=1).max())
        if states <= _GATHER_COST * max(most, 1):
            return self.matrix @ moment
        total = np.zeros_like(moment)
        for following in np.argsort(self.matrix == 0, axis=1, kind="stable")[:, :most].T:
            gathered = moment.take(following, axis=-2)
            gathered *= self.matrix[np.arange(states), following, np.newaxis]
            total += gathered
        return total


def parts_of(mdp: Mdp) -> list[NDArray[np.intp]]:
    """The states that can be reached, in sets that share no episode and no row of the policy.

    In Taxi the destination never changes, so each is a task of its own, a fifth of the size.
    """
    leads = Moves(mdp, mdp.probabilities).matrix > 0

    def spread(found: NDArray[np.bool_], links: NDArray[np.bool_]) -> NDArray[np.bool_]:
        newest = found
        while (newest := links[newest].any(axis=0) & ~found).any():
            found = found | newest
        return found

    left = spread(mdp.starts > 0, leads)
    joined = (leads | leads.T | (mdp.rows == mdp.rows[:, np.newaxis])) & left
    parts = []
    while left.any():
        parts.append(np.flatnonzero(spread(np.arange(len(left)) == left.argmax(), joined)))
        left[parts[-1]] = False
    return parts


def work_for_a_step(mdp: Mdp) -> float:
    """About how many multiplications one product of a recursion takes."""
    leads = Moves(mdp, mdp.probabilities).matrix > 0
    actions = mdp.table_shape[1]
    work = 0
    for part in parts_of(mdp):
        entries = len(set(mdp.rows[part])) * actions
        most_successors = max(leads[part].sum(axis=1).max(), 1)
        work += len(part) * entries * min(len(part), _GATHER_COST * most_successors)
    return work


class Problem:
    """A softmax policy on an Mdp, with its exact values and gradient over a finite horizon.

    The objective is J = E[Σ_{t<horizon} γᵗ r_t]. Values depend on time, and end at zero.
    """

    def __init__(self, mdp: Mdp, logits: Numbers, horizon: int, discount: float) -> None:
        self.mdp, self.horizon, self.discount = mdp, horizon, discount
        self._logits = logits
        self.table = softmax_rows(logits)
        self.policy = self.table[mdp.rows]
        # [state, action, outcome]: the probability of that action and then that outcome.
        self.probabilities = self.policy[..., np.newaxis] * mdp.probabilities
        self.moves = Moves(mdp, self.probabilities)
        # [state, action, the entries of that state's row]: ∇log π, which is zero elsewhere.
        self.log_prob_grads = np.eye(logits.shape[1]) - self.policy[:, np.newaxis]

        self.values = np.zeros((horizon + 1, len(mdp.starts)))
        self.advantages = np.empty((horizon, *self.policy.shape))
        for t in reversed(range(horizon)):
            action_values = (mdp.probabilities * self.backed_up(self.values[t + 1])).sum(axis=2)
            self.values[t] = (self.policy * action_values).sum(axis=1)
            self.advantages[t] = action_values - self.values[t, :, np.newaxis]

    @functools.cached_property
    def parts(self) -> list[tuple[NDArray[np.intp], NDArray[np.int64], "Problem"]]:
        """For each of `parts_of`: its states, its rows of the policy, and the problem on those."""
        mdp = self.mdp
        parts = []
        for states in parts_of(mdp):
            rows, own_rows = np.unique(mdp.rows[states], return_inverse=True)
            number = np.zeros(len(mdp.starts), np.int64)
            number[states] = np.arange(len(states))
            part = Mdp(
                mdp.probabilities[states],
                number[mdp.following[states]],
                mdp.rewards[states],
                mdp.going_on[states],
                mdp.starts[states],
                own_rows,
                mdp.noise,
            )
            problem = Problem(part, self._logits[rows], self.horizon, self.discount)
            parts.append((states, rows, problem))
        return parts

    def backed_up(self, next_values: Numbers) -> Numbers:
        """r + γ V(s') for each outcome."""
        mdp = self.mdp
        return mdp.rewards + self.discount * mdp.going_on * next_values[mdp.following]

    @property
    def objective(self) -> float:
        """J, the expected discounted return."""
        return float(self.mdp.starts @ self.values[0])

    @functools.cached_property
    def visits(self) -> Numbers:
        """The probability of each state at each time, as [time, state]."""
        visits = np.empty((self.horizon, len(self.mdp.starts)))
        visits[0] = self.mdp.starts
        for t in range(1, self.horizon):
            visits[t] = visits[t - 1] @ self.moves.matrix
        return visits

    @functools.cached_property
    def gradient(self) -> Numbers:
        """Differentiating the Bellman equation gives Σ_t γᵗ Σ_s P(s_t = s) π(a|s) A_t(s, a)."""
        weights = self.discount ** np.arange(self.horizon)[:, np.newaxis] * self.visits
        gradient = np.zeros_like(self.table)
        by_state = self.policy * np.einsum("ts,tsa->sa", weights, self.advantages)
        np.add.at(gradient, self.mdp.rows, by_state)
        return gradient

    def critic(self, error: float | None) -> Numbers:
        """[time, state]. Zero if `error` is None; otherwise exact, plus an offset for each state.

        The offsets are fixed draws, whose root mean square is `error` times the values'.
        """
        if error is None:
            return np.zeros_like(self.values)
        offsets = np.random.default_rng(0).standard_normal(len(self.mdp.starts))
        ratio = (self.visits * self.values[:-1] ** 2).sum() / (self.visits * offsets**2).sum()
        critic = self.values + error * np.sqrt(ratio) * offsets
        critic[-1] = 0
        return np.asarray(critic)


def trained(mdp: Mdp, updates: int, horizon: int, discount: float) -> Numbers:
    """The logits after that many steps up the true gradient, from the uniform policy.

    Each step moves the steepest logit by the same amount, whatever the rewards' scale.
    """
    logits = np.zeros(mdp.table_shape)
    for _ in range(updates):
        gradient = Problem(mdp, logits, horizon, discount).gradient
        logits += _ASCENT_RATE * gradient / (abs(gradient).max() or 1)
    return logits
