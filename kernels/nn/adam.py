"""Adam (Kingma and Ba, 2015), with PyTorch's placement of ε."""

import math
from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import ZERO, Doubles, Floats, Ints, Single, aligned_zeros
from pgterm.kernels.compiler.jit import helper

BETA_1, BETA_2 = 0.9, 0.999

# A moment that decays below this is dropped: on some CPUs, denormals are a hundred times slower.
_TINY = np.float32(1e-34)


class Adam(NamedTuple):
    """Adam's running means of the gradient and of its square, and its count of steps."""

    mean: Floats
    square: Floats
    steps: Ints  # one count, in an array so that kernels can advance it
    epsilon: float


def new_adam(weights: Floats, epsilon: float) -> Adam:
    size = len(weights)
    return Adam(aligned_zeros(size), aligned_zeros(size), np.zeros(1, np.int64), epsilon)


@helper
def norm(gradient: Floats, columns: Doubles) -> float:
    """The Euclidean norm. Summing down `columns` first vectorises without reordering."""
    for j in range(len(columns)):
        columns[j] = 0.0
    for start in range(0, len(gradient), len(columns)):
        row = gradient[start : start + len(columns)]
        for j in range(len(row)):
            columns[j] += np.float64(row[j]) * row[j]
    total = 0.0
    for j in range(len(columns)):
        total += columns[j]
    return math.sqrt(total)


@helper
def unbiased(steps: int, rate: float, epsilon: float) -> tuple[Single, Single]:
    """The step size and ε that make up for both moments having started at zero."""
    unbias = math.sqrt(1 - math.pow(BETA_2, float(steps)))
    size = rate * unbias / (1 - math.pow(BETA_1, float(steps)))
    return np.float32(size), np.float32(epsilon * unbias)


@helper
def step(adam: Adam, weights: Floats, gradient: Floats, scale: float, rate: float) -> None:
    """Move the weights against `scale * gradient`."""
    adam.steps[0] += 1
    size, epsilon = unbiased(adam.steps[0], rate, adam.epsilon)
    means, squares = adam.mean, adam.square
    for i in range(len(weights)):
        grad = np.float32(scale) * gradient[i]
        mean = np.float32(BETA_1) * means[i] + np.float32(1 - BETA_1) * grad
        square = np.float32(BETA_2) * squares[i] + np.float32(1 - BETA_2) * grad * grad
        means[i] = ZERO if abs(mean) < _TINY else mean
        squares[i] = ZERO if square < _TINY else square
        weights[i] -= size * mean / (np.sqrt(square) + epsilon)
