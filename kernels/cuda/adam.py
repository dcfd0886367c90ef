"""From the chunks' gradients to Adam's step, a slice of the parameters at a time.

Main memory is slow to answer, so each thread asks for many numbers before it uses any.
"""

import math
from typing import Any

import numpy as np
from numba import cuda, float32

from pgterm.kernels.arrays import ZERO, Single
from pgterm.kernels.cuda.intrinsics import (
    Array,
    at,
    block_sum_for,
    inline,
    instruction,
    part,
    unrolled,
    window,
)
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.twins import WITHOUT_POW, twin
from pgterm.kernels.nn import adam
from pgterm.kernels.nn.adam import BETA_1, BETA_2
from pgterm.kernels.nn.descent import GRADIENT_NORM
from pgterm.kernels.nn.losses import APPROX_KL, MEASURES

_AT_ONCE = 10  # parameters
_CHUNKS_AT_ONCE = 32

_KEEP_1, _KEEP_2, _TAKE_1, _TAKE_2 = np.array([BETA_1, BETA_2, 1 - BETA_1, 1 - BETA_2], np.float32)
_root = instruction("sqrt.approx.f32 $0, $1;", "=f,f", np.sqrt)
_divided = instruction("div.approx.f32 $0, $1, $2;", "=f,f,f", np.divide)
_unbiased = twin(adam.unbiased, WITHOUT_POW)


def ordered_sum_for(layout: Layout) -> Any:
    """A device function that adds up one slice of the chunks' rows, and finds its squared norm."""
    threads, parameters = layout.threads, layout.parameters
    block_sum = block_sum_for(threads)

    @unrolled(_AT_ONCE)
    def add_parameters(n: int, totals: Array, terms: Array) -> None:
        if n * threads < len(terms):
            totals[n] += terms[n * threads]

    @unrolled(_CHUNKS_AT_ONCE)
    def add_chunks(n: int, totals: Array, partials: Array, chunk: int, i: int) -> None:
        totals[0] += partials[at(chunk + n), at(i)]

    @inline
    def sum_slice(partials: Array, index: int, squares: Array) -> None:
        start, stop = part(parameters + MEASURES, index, len(squares))
        totals = cuda.local.array(_AT_ONCE, float32)
        first = start + cuda.threadIdx.x
        square = 0.0
        while first < stop:
            for n in range(_AT_ONCE):
                totals[n] = ZERO
            chunk = 0
            while stop - start <= threads and chunk + _CHUNKS_AT_ONCE <= len(partials):
                add_chunks(totals, partials, chunk, first)
                chunk += _CHUNKS_AT_ONCE
            while chunk < len(partials):
                add_parameters(totals, window(partials[at(chunk)], first, stop - first))
                chunk += 1
            summed = window(partials[0], first, stop - first)
            for n in range(_AT_ONCE):
                if n * threads < len(summed) and len(partials) > 1:
                    summed[n * threads] = totals[n]
                if n * threads < parameters - first:
                    square += np.float64(totals[n]) * totals[n]
            first += _AT_ONCE * threads
        square = block_sum(square)
        if cuda.threadIdx.x == 0:
            squares[index] = square

    return sum_slice


def adam_step_for(layout: Layout) -> Any:
    """A device function that clips one slice of the gradient, and steps along it."""
    threads, count = layout.threads, layout.parameters
    reach = _AT_ONCE * threads

    @unrolled(_AT_ONCE)
    def load(n: int, old: Array, arrays: tuple[Array, ...]) -> None:
        gradient, parameters, means, squares = arrays
        if n * threads < len(gradient):
            old[n, 0], old[n, 1] = gradient[n * threads], parameters[n * threads]
            old[n, 2], old[n, 3] = means[n * threads], squares[n * threads]

    @unrolled(_AT_ONCE)
    def step_along(
        n: int, old: Array, arrays: tuple[Array, ...], sizes: tuple[Single, ...], descent: Any
    ) -> None:
        gradient, parameters, means, squares = arrays
        scale, rate, epsilon = sizes
        if n * threads < len(gradient):
            grad = scale * old[n, 0]
            mean = _KEEP_1 * old[n, 2] + _TAKE_1 * grad
            means[n * threads] = mean
            square = _KEEP_2 * old[n, 3] + _TAKE_2 * grad * grad
            squares[n * threads] = square
            weight = old[n, 1] - rate * _divided((mean, _root((square,)) + epsilon))
            parameters[n * threads] = weight
            if not math.isfinite(weight):
                descent.overflowed = 1

    @inline
    def adam_slice(
        descent: Any,
        step: int,
        index: int,
        gradient: Array,
        squares: Array,
        parameters: Array,
        moments: Array,
        report: Array,
    ) -> bool:
        """Returns False, and takes no step, if the policy has gone far enough."""
        first, last = part(descent.samples, step % descent.minibatches, descent.minibatches)
        share = 1 / (last - first)
        norm = 0.0
        for other in range(len(squares)):
            norm += squares[other]
        norm = math.sqrt(norm)
        going_on = bool(share * gradient[count + APPROX_KL] <= descent.max_kl)
        if index == 0 and cuda.threadIdx.x == 0:
            for measure in range(MEASURES):
                report[measure] = share * gradient[count + measure]
            report[GRADIENT_NORM] = norm
            descent.steps_reported = step + 1
            descent.steps_taken = step + 1 if going_on else step
        if not going_on:
            return False

        scale = np.float32(descent.max_norm / norm if norm > descent.max_norm else 1.0)
        taken = descent.steps_before + step + 1
        rate, epsilon = _unbiased(taken, descent.learning_rate, descent.epsilon)
        start, stop = part(count, index, len(squares))
        old = cuda.local.array((_AT_ONCE, 4), float32)
        first = start + cuda.threadIdx.x
        while first < stop:
            left = stop - first
            arrays = (
                window(gradient, first, left),
                window(parameters, first, left),
                window(moments[0], first, left),
                window(moments[1], first, left),
            )
            load(old, arrays)
            step_along(old, arrays, (scale, rate, epsilon), descent)
            first += reach
        return True

    return adam_slice
