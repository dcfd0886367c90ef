"""Returns and advantages as segmented scans. The arrays are those of the CPU's `scans`.

Each is x_t = b_t + a_t x_{t+1}, with a_t = 0 where an episode ends. Two such steps make one, so a
block joins its steps in log time, and the blocks' own steps are scanned in the same way. One long
episode is as parallel as many short ones.
"""

import math

import numpy as np
from numba import cuda, float64

from pgterm.kernels.cuda import device
from pgterm.kernels.cuda.device import THREADS, DeviceArray, kernel


@kernel
def _join_within_blocks(
    a: DeviceArray, b: DeviceArray, block_a: DeviceArray, block_b: DeviceArray
) -> None:
    """Afterwards x_t = b_t + a_t x_n, where n is the next block's first step."""
    factors = cuda.shared.array(THREADS, float64)
    terms = cuda.shared.array(THREADS, float64)
    t, thread = cuda.grid(1), cuda.threadIdx.x
    factor, term, reach = 0.0, 0.0, 1
    if t < len(a):
        factor, term = a[t], b[t]
    while reach < cuda.blockDim.x:
        factors[thread], terms[thread] = factor, term
        cuda.syncthreads()
        if thread + reach < cuda.blockDim.x:
            term += factor * terms[thread + reach]
            factor *= factors[thread + reach]
        cuda.syncthreads()
        reach *= 2
    if t < len(a):
        a[t], b[t] = factor, term
    if thread == 0:
        block_a[cuda.blockIdx.x], block_b[cuda.blockIdx.x] = factor, term


@kernel
def _carry_in(a: DeviceArray, b: DeviceArray, firsts: DeviceArray) -> None:
    t, following = cuda.grid(1), cuda.blockIdx.x + 1
    if following < len(firsts):
        b[t] += a[t] * firsts[following]


def _doubles(count: int) -> DeviceArray:
    return device.empty(count, dtype=np.float64)


def solve(a: DeviceArray, b: DeviceArray, threads: int = THREADS) -> DeviceArray:
    """x, in the place of b. Beyond the end it is 0."""
    blocks = math.ceil(len(a) / threads)
    block_a, block_b = _doubles(blocks), _doubles(blocks)
    device.for_each(_join_within_blocks, len(a), a, b, block_a, block_b, threads=threads)
    if blocks > 1:
        device.for_each(_carry_in, len(a), a, b, solve(block_a, block_b, threads), threads=threads)
    return b


@kernel
def _error_terms(
    rewards: DeviceArray,
    values: DeviceArray,
    endings: DeviceArray,
    bootstrap_values: DeviceArray,
    trust: float,
    discount: float,
    decay: float,
    a: DeviceArray,
    b: DeviceArray,
) -> None:
    """b is the TD error of `trust` times the critic. With none, that is the reward."""
    t = cuda.grid(1)
    if t < len(rewards):
        following = bootstrap_values[t] if endings[t] else trust * values[t + 1]
        a[t] = 0.0 if endings[t] else discount * decay
        b[t] = rewards[t] + discount * following - trust * values[t]


def gae(
    rewards: DeviceArray,
    values: DeviceArray,
    endings: DeviceArray,
    bootstrap_values: DeviceArray,
    discount: float,
    trace_decay: float,
    trust: float = 1.0,
) -> DeviceArray:
    """A_t = δ_t + γλ A_{t+1}, as `kernels/scans.py` gives it."""
    a, b = _doubles(len(rewards)), _doubles(len(rewards))
    device.for_each(
        _error_terms,
        len(a),
        rewards,
        values,
        endings,
        bootstrap_values,
        trust,
        float(discount),
        float(trace_decay),
        a,
        b,
    )
    return solve(a, b)


def reward_to_go(
    rewards: DeviceArray, endings: DeviceArray, bootstrap_values: DeviceArray, discount: float
) -> DeviceArray:
    """Q_t = r_t + γ Q_{t+1}, as `kernels/scans.py` gives it."""
    return gae(rewards, rewards, endings, bootstrap_values, discount, 1.0, trust=0.0)


@kernel
def _counting_terms(endings: DeviceArray, a: DeviceArray, b: DeviceArray) -> None:
    t = cuda.grid(1)
    if t < len(endings):
        a[t] = b[t] = 0.0 if endings[t] else 1.0


def steps_left(endings: DeviceArray) -> DeviceArray:
    """How many of its episode's steps come after each."""
    a, b = _doubles(len(endings)), _doubles(len(endings))
    device.for_each(_counting_terms, len(a), endings, a, b)
    return solve(a, b)


@kernel
def _n_step(
    returns: DeviceArray,
    values: DeviceArray,
    left: DeviceArray,
    fade: float,
    n: int,
    out: DeviceArray,
) -> None:
    t = cuda.grid(1)
    if t < len(returns):
        out[t] = returns[t] + (fade * (values[t + n] - returns[t + n]) if n <= left[t] else 0.0)


def n_step(
    returns: DeviceArray, values: DeviceArray, endings: DeviceArray, discount: float, n: int
) -> DeviceArray:
    """The n-step returns, from the rewards-to-go, as `kernels/scans.py` gives them."""
    out = _doubles(len(returns))
    device.for_each(
        _n_step, len(out), returns, values, steps_left(endings), math.pow(discount, n), n, out
    )
    return out


@kernel
def _first_to_last(values: DeviceArray, left: DeviceArray, lasts: DeviceArray) -> None:
    t = cuda.grid(1)
    if t < len(values) and (t == 0 or left[t - 1] == 0):
        lasts[t + int(left[t])] = values[t]


@kernel
def _from_last(lasts: DeviceArray, left: DeviceArray, values: DeviceArray) -> None:
    t = cuda.grid(1)
    if t < len(values):
        values[t] = lasts[t + int(left[t])]


def repeat_first(endings: DeviceArray, values: DeviceArray) -> None:
    """Give every step its episode's first value, by way of the last step, which all can find."""
    left, lasts = steps_left(endings), _doubles(len(values))
    device.for_each(_first_to_last, len(values), values, left, lasts)
    device.for_each(_from_last, len(values), lasts, left, values)
