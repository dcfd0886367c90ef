"""The bias and noise of sampled gradients, against a reference that is itself sampled.

‖mean‖² of noisy vectors is too large by their variance over their number. Products of *different*
samples have no such excess, so every figure here is built from those.
Intervals are the jackknife's.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgterm.stats.seeds import Z_95, Numbers


class Jackknifed(NamedTuple):
    """A figure from all the samples, then without each batch, and without each reference batch."""

    values: Numbers
    batches: int

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def margin(self) -> float:
        parts = np.split(self.values[1:], [self.batches])
        return Z_95 * math.sqrt(sum((len(part) - 1) * part.var() for part in parts))

    def combined(
        self, other: "Jackknifed", how: Callable[[Numbers, Numbers], Numbers]
    ) -> "Jackknifed":
        return Jackknifed(how(self.values, other.values), self.batches)


def _own_products(samples: Numbers) -> tuple[Numbers, Numbers]:
    """E‖g‖² and ‖E g‖²: from all the samples, and then without each."""
    count = len(samples)
    squares = np.einsum("ij,ij->i", samples, samples)
    total = samples.sum(axis=0)
    with_others, all_pairs = samples @ total - squares, total @ total - squares.sum()
    mean_square = np.append(squares.mean(), (squares.sum() - squares) / (count - 1))
    pairs = np.append(all_pairs / count, (all_pairs - 2 * with_others) / (count - 2)) / (count - 1)
    return mean_square, pairs


class Reference:
    def __init__(self, samples: Numbers) -> None:
        self.samples = samples
        squares, self.signal = _own_products(samples)
        self.noise = float(squares[0] - self.signal[0]) / len(samples)

    def gradient_sq(self, batches: int) -> Jackknifed:
        return Jackknifed(
            np.concatenate([np.full(batches + 1, self.signal[0]), self.signal[1:]]), batches
        )


class Figures:
    """Of one batch's gradient g, where r is the true gradient."""

    def __init__(self, samples: Numbers, reference: Reference) -> None:
        self._batches, theirs = len(samples), reference.samples
        self._square, self._signal = (
            np.append(each, np.full(len(theirs), each[0])) for each in _own_products(samples)
        )
        self._truth = reference.gradient_sq(len(samples)).values
        dots = samples @ theirs.mean(axis=0), theirs @ samples.mean(axis=0)
        without = ((each.sum() - each) / (len(each) - 1) for each in dots)
        self._along = np.concatenate([[dots[0].mean()], *without])  # E g · r

    def _figure(self, values: Numbers) -> Jackknifed:
        return Jackknifed(values, self._batches)

    @property
    def variance(self) -> Jackknifed:
        return self._figure(self._square - self._signal)

    @property
    def bias_sq(self) -> Jackknifed:
        return self._figure(self._signal - 2 * self._along + self._truth)

    def mse(self, times_the_batch: float = 1) -> Jackknifed:
        return self._figure(self.bias_sq.values + self.variance.values / times_the_batch)

    @property
    def snr(self) -> Jackknifed:
        with np.errstate(all="ignore"):
            return self._figure(self._signal / self.variance.values)

    @property
    def cosine(self) -> Jackknifed:
        with np.errstate(all="ignore"):
            return self._figure(self._along / np.sqrt(self._square * self._truth))
