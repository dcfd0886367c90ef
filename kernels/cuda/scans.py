"""Returns and advantages as segmented scans. The arrays are those of the CPU's `scans`.

Each is x_t = b_t + a_t x_{t+1}, with a_t = 0 where an episode ends. Two such steps make one, so a
block joins its steps in log time, and then takes in what the blocks after it come to. One long
episode is as parallel as many short ones.
"""

import math

from numba import cuda, float64

from pgterm.kernels.cuda import device
from pgterm.kernels.cuda.device import THREADS, DeviceArray, Scratch, kernel, part
from pgterm.kernels.tape import CUT

MOST_BLOCKS = 512  # each has to join those after it


@kernel
def _join_within_blocks(a: DeviceArray, b: DeviceArray, whole: DeviceArray) -> None:
    """Afterwards x_t = b_t + a_t x_n, where n is the next block's first step."""
    factors = cuda.shared.array(THREADS, float64)
    terms = cuda.shared.array(THREADS, float64)
    thread, (start, stop) = cuda.threadIdx.x, part(len(a), cuda.blockIdx.x, len(whole))
    later_factor, later_term = 1.0, 0.0
    for top in range(stop - THREADS, start - THREADS, -THREADS):
        t, factor, term, reach = top + thread, 1.0, 0.0, 1
        if t >= start:
            factor, term = a[t], b[t]
        while reach < THREADS:
            factors[thread], terms[thread] = factor, term
            cuda.syncthreads()
            if thread + reach < THREADS:
                term += factor * terms[thread + reach]
                factor *= factors[thread + reach]
            cuda.syncthreads()
            reach *= 2
        factors[thread], terms[thread] = factor * later_factor, term + factor * later_term
        if t >= start:
            a[t], b[t] = factors[thread], terms[thread]
        cuda.syncthreads()
        later_factor, later_term = factors[0], terms[0]
        cuda.syncthreads()
    if thread == 0:
        whole[cuda.blockIdx.x, 0], whole[cuda.blockIdx.x, 1] = later_factor, later_term


@kernel
def _carry_in(a: DeviceArray, b: DeviceArray, whole: DeviceArray) -> None:
    following, (start, stop) = 0.0, part(len(a), cuda.blockIdx.x, len(whole))
    for block in range(len(whole) - 1, cuda.blockIdx.x, -1):
        following = whole[block, 1] + whole[block, 0] * following
    for t in range(start + cuda.threadIdx.x, stop, THREADS):
        b[t] += a[t] * following


def solve(a: DeviceArray, b: DeviceArray, scratch: Scratch) -> DeviceArray:
    """x, in the place of b. Beyond the end it is 0."""
    whole = scratch.take(blocks := min(math.ceil(len(a) / THREADS), MOST_BLOCKS), 2)
    device.launch(_join_within_blocks, blocks, THREADS, a, b, whole)
    device.launch(_carry_in, blocks, THREADS, a, b, whole)
    return b


@kernel
def error_terms(
    rewards: DeviceArray,
    unit: float,
    values: DeviceArray,
    endings: DeviceArray,
    bootstrap_values: DeviceArray,
    trust: float,
    discount: float,
    decay: float,
    a: DeviceArray,
    b: DeviceArray,
) -> None:
    """b is the TD error of `trust` times the critic. With none, that is the reward, in `unit`s."""
    t = cuda.grid(1)
    if t < len(rewards):
        following = bootstrap_values[t] if endings[t] else trust * values[t + 1]
        a[t] = 0.0 if endings[t] else discount * decay
        b[t] = rewards[t] / unit + discount * following - trust * values[t]


@kernel
def _counting_terms(endings: DeviceArray, a: DeviceArray, b: DeviceArray) -> None:
    t = cuda.grid(1)
    if t < len(endings):
        a[t] = b[t] = 0.0 if endings[t] else 1.0


def _steps_left(endings: DeviceArray, scratch: Scratch) -> DeviceArray:
    """How many of its episode's steps come after each."""
    a, b = scratch.take(len(endings)), scratch.take(len(endings))
    device.for_each(_counting_terms, len(a), endings, a, b)
    return solve(a, b, scratch)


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
    returns: DeviceArray,
    values: DeviceArray,
    endings: DeviceArray,
    discount: float,
    n: int,
    scratch: Scratch,
) -> DeviceArray:
    """The n-step returns, from the rewards-to-go, as `kernels/scans.py` gives them."""
    out, left = scratch.take(len(returns)), _steps_left(endings, scratch)
    device.for_each(_n_step, len(out), returns, values, left, math.pow(discount, n), n, out)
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


def repeat_first(endings: DeviceArray, values: DeviceArray, scratch: Scratch) -> None:
    """Give every step its episode's first value, by way of the last step, which all can find."""
    left, lasts = _steps_left(endings, scratch), scratch.take(len(values))
    device.for_each(_first_to_last, len(values), values, left, lasts)
    device.for_each(_from_last, len(values), lasts, left, values)


@kernel
def _run_forwards(
    rewards: DeviceArray,
    endings: DeviceArray,
    discount: float,
    carried: DeviceArray,
    out: DeviceArray,
) -> None:
    t, length = cuda.grid(1), len(rewards) // len(carried)
    if t < len(rewards) and (t % length == 0 or endings[t - 1]):
        out[t] = rewards[t] + (0.0 if t % length else discount * carried[t // length])
        while not endings[t]:
            t += 1
            out[t] = discount * out[t - 1] + rewards[t]


@kernel
def _carry_over(returns: DeviceArray, endings: DeviceArray, carried: DeviceArray) -> None:
    lane = cuda.grid(1)
    if lane < len(carried):
        last = (lane + 1) * (len(returns) // len(carried)) - 1
        carried[lane] = returns[last] if endings[last] == CUT else 0.0


def return_so_far(
    rewards: DeviceArray,
    endings: DeviceArray,
    discount: float,
    carried: DeviceArray,
    out: DeviceArray,
) -> None:
    """R_t = γ R_{t−1} + r_t, as `kernels/scans.py` gives it, with a thread for each episode."""
    device.for_each(_run_forwards, len(out), rewards, endings, discount, carried, out)
    device.for_each(_carry_over, len(carried), out, endings, carried)
