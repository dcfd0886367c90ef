"""A batch in NumPy arrays, as a user's estimator gets it. See docs/guide/extending.md."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgterm.envs.environment import Environment
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.rollout import scans
from pgterm.kernels.rollout.buffer import TERMINATED, RolloutBuffer
from pgterm.training.batches import Scans


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


class HostBatch:
    """A row for each step, with episodes lying end to end. Rewards and values share one unit.

    The trainer's own arrays are read-only here, and a scan gives a new one.
    """

    def __init__(
        self, scanned: Scans, rollout: RolloutBuffer, env: Environment, group: int, iteration: int
    ) -> None:
        self._scanned, self._rollout, self._env, self._group = scanned, rollout, env, group
        self.iteration = iteration
        self.memory: dict[str, Any] = {}  # whatever the estimator keeps from batch to batch
        self.log: dict[str, Any] = {}  # its own figures, for this iteration's record
        self.latest_n: int | None = None  # the n that `n_step_return` was last given
        self.whole_return, self.reward_to_go = scanned.whole_return, scanned.reward_to_go

    @property
    def discount(self) -> float:
        return self._scanned.discount

    @property
    def rounding(self) -> float:
        return self._scanned.rounding

    @property
    def rewards(self) -> Doubles:
        return _read_only(self._scanned.rewards)

    @property
    def values(self) -> Doubles:
        return _read_only(self._scanned.values)

    @functools.cached_property
    def next_values(self) -> Doubles:
        """V(s_{t+1}). It is 0 after a terminal state, and at any end that is not bootstrapped."""
        return np.where(self.ends, self._scanned.bootstrap_values, np.roll(self.values, -1))

    @functools.cached_property
    def ends(self) -> NDArray[np.bool_]:
        """True where an episode, or a copy's part of one, stops."""
        return self._rollout.endings.astype(bool)

    @functools.cached_property
    def terminated(self) -> NDArray[Any]:
        """True where an episode stops at a terminal state."""
        return np.equal(self._rollout.endings, TERMINATED)

    @functools.cached_property
    def observations(self) -> Doubles:
        """s_t, flattened, and before any normalising."""
        origin = self._env.origin
        flat = self._env.spaces.unpacked(self._rollout.observations)
        return flat.astype(np.float64) + (0 if origin is None else origin)

    @functools.cached_property
    def actions(self) -> NDArray[Any]:
        """a_t as sampled: an index, a row of indices, or a row of numbers in the policy's units."""
        actions = self._rollout.actions
        if self._env.spaces.means:
            return actions.astype(np.float64)
        return (actions[:, 0] if actions.shape[1] == 1 else actions).astype(np.int64)

    @functools.cached_property
    def log_probs(self) -> Doubles:
        """log π(a_t|s_t), under the policy that played."""
        return self._rollout.log_probabilities.astype(np.float64)

    def n_step_return(self, n: int) -> Doubles:
        if n < 1 or n != int(n):  # the kernel indexes by it
            raise ValueError(f"n_step_return needs a whole number from 1 up, not {n}")
        self.latest_n = min(int(n), len(self.rewards))
        return self._scanned.n_step_return(self.latest_n)

    def gae(self, decay: float) -> Doubles:
        return self._scanned.gae(float(decay))

    def discounted_sum(self, numbers: Any, factor: float) -> Doubles:
        """y_t = x_t + factor × y_{t+1}, starting again at each end."""
        given, out = np.zeros((2, len(self.rewards)))
        given[:] = numbers
        scans.reward_to_go(given, self._rollout.endings, np.zeros_like(out), float(factor), out)
        return out

    def group_mean(self, numbers: Doubles) -> Doubles:
        if self._group == 1:
            raise ValueError('there are groups only under @pgterm.estimator(like="rloo") or "grpo"')
        stops = np.flatnonzero(self._rollout.endings) + 1
        firsts = np.asarray(numbers)[np.append(0, stops[:-1])].reshape(-1, self._group)
        means = firsts[:, 0] + (firsts - firsts[:, :1]).mean(axis=1)  # exact, if they are equal
        return np.repeat(means, np.diff(stops[self._group - 1 :: self._group], prepend=0))
