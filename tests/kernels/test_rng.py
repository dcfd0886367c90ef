import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import integers

from pgterm.kernels import rng


def draws(key, gaussian, count=200_000):
    out = np.empty(count)
    rng.fill(key, gaussian, out)
    return out


def splitmix(state):
    """Steele, Lea and Flood's generator, as a plain sequence."""
    while True:
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def test_a_stream_is_splitmix64():
    bits = splitmix(1234567)
    expected = [2 * (next(bits) >> 11) / 2**53 - 1 for _ in range(50)]
    assert draws(1234567, False, 50).tolist() == expected


def test_both_distributions_pass_kolmogorov_smirnov():
    erf = np.vectorize(math.erf)
    for fractions in ((draws(1, False) + 1) / 2, (1 + erf(draws(2, True) / math.sqrt(2))) / 2):
        gap = np.abs(np.sort(fractions) - np.linspace(0, 1, len(fractions))).max()
        assert gap < 1.95 / math.sqrt(len(fractions))  # the 0.1% critical value


def test_neighbouring_seeds_purposes_and_indices_share_nothing():
    keys = [
        rng.stream(s, purpose, i) for s in range(4) for purpose in rng.Purpose for i in range(4)
    ]
    table = np.array([draws(key, False, 4000) for key in keys])
    assert min(keys) >= 0
    assert len(np.unique(table)) == table.size
    assert np.abs(np.corrcoef(table) - np.eye(len(keys))).max() < 5 / math.sqrt(4000)


def orders_by(fill, key, rows, count):
    orders = np.empty((rows, count), np.int64)
    for row, order in enumerate(orders):
        fill(rng.substream(key, row), order)
    return orders


def test_every_ordering_is_equally_likely():
    orders = orders_by(rng.fill_permutation, 3, 24_000, 4)
    assert (np.sort(orders) == np.arange(4)).all()
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24
    assert ((counts - 1000) ** 2 / 1000).sum() < 49.7  # chi-squared's 0.1% critical value


@given(key=integers(0, 2**63 - 1), count=integers(1, 3000))
def test_a_keyed_shuffle_is_a_permutation(key, count):
    orders = orders_by(rng.fill_shuffled, key, 2, count)
    assert (np.sort(orders) == np.arange(count)).all()


@pytest.mark.parametrize("count", [6, 16, 64, 100, 2048])
def test_a_keyed_shuffle_favours_no_minibatch_and_no_pair(count):
    orders = orders_by(rng.fill_shuffled, 1, min(50_000, 10**7 // count), count)
    in_first_half = orders.argsort() < count // 2
    error = 0.5 / math.sqrt(len(orders))
    assert abs(in_first_half.mean(axis=0) - 0.5).max() < 5 * error
    for apart in (1, 2, count // 2):
        together = (in_first_half[:, apart:] == in_first_half[:, :-apart]).mean(axis=0)
        assert abs(together - (count / 2 - 1) / (count - 1)).max() < 5 * error
