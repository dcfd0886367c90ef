"""Returns and advantages, scanned over episodes that lie end to end.

Every array has one entry for each step. `endings[t]` is non-zero where an episode, or the part of
it that was collected, ends. There, `bootstrap_values[t]` is the value of what would have followed:
zero after a terminal state, the critic's estimate where the scan should bootstrap.
"""

import math

from pgterm.kernels.arrays import Bytes, Doubles
from pgterm.kernels.compiler.jit import kernel


@kernel
def reward_to_go(
    rewards: Doubles, endings: Bytes, bootstrap_values: Doubles, discount: float, out: Doubles
) -> None:
    """Q_t = r_t + γ Q_{t+1}."""
    onward = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        onward = rewards[t] + discount * (bootstrap_values[t] if endings[t] else onward)
        out[t] = onward


@kernel
def repeat_first(endings: Bytes, values: Doubles) -> None:
    """Give every step its episode's first value: reward-to-go becomes the whole return."""
    for t in range(1, len(values)):
        if not endings[t - 1]:
            values[t] = values[t - 1]


@kernel
def n_step(
    returns: Doubles, values: Doubles, endings: Bytes, discount: float, n: int, out: Doubles
) -> None:
    """r_t + ... + γⁿ⁻¹ r_{t+n−1} + γⁿ V_{t+n}, from the rewards-to-go in `returns`.

    It is Q_t with its part from t+n on swapped for the critic's estimate, so the cost does not
    grow with n. Within n steps of the end it is Q_t itself.
    """
    fade = math.pow(discount, float(n))
    last = 0
    for t in range(len(returns) - 1, -1, -1):
        if endings[t]:
            last = t
        out[t] = returns[t] + (fade * (values[t + n] - returns[t + n]) if t + n <= last else 0.0)


@kernel
def gae(
    rewards: Doubles,
    values: Doubles,
    endings: Bytes,
    bootstrap_values: Doubles,
    discount: float,
    trace_decay: float,
    out: Doubles,
) -> None:
    """A_t = δ_t + γλ A_{t+1}, with δ_t = r_t + γ V_{t+1} − V_t (Schulman et al., 2016)."""
    advantage = next_value = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        if endings[t]:
            advantage, next_value = 0.0, bootstrap_values[t]
        error = rewards[t] + discount * next_value - values[t]
        advantage = error + discount * trace_decay * advantage
        out[t] = advantage
        next_value = values[t]


@kernel
def return_so_far(
    rewards: Doubles, endings: Bytes, cut: int, discount: float, carried: Doubles, out: Doubles
) -> None:
    """R_t = γ R_{t−1} + r_t, forwards: the quantity whose deviation scales the rewards.

    The steps are `len(carried)` copies of equal length. An ending equal to `cut` only interrupts
    its episode, whose sum is carried over to the copy's next batch.
    """
    length = len(rewards) // len(carried)
    for copy in range(len(carried)):
        total = carried[copy]
        for t in range(copy * length, (copy + 1) * length):
            total = discount * total + rewards[t]
            out[t] = total
            if endings[t] and endings[t] != cut:
                total = 0.0
        carried[copy] = total
