import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import float64_twins
from pgterm.kernels.rollout import moments, scans
from pgterm.kernels.rollout.buffer import CUT, TERMINATED, TIME_LIMIT
from pgterm.training.batches import Scans
from running import SHARED

FRACTIONS = st.sampled_from([0.0, 1.0]) | st.floats(0, 1)


def batch_of(rewards, endings, values, bootstrap_values, discount):
    rewards, values, bootstrap_values = np.array([rewards, values, bootstrap_values], np.float64)
    return Scans(rewards, np.array(endings, np.uint8), values, bootstrap_values, float(discount))


@st.composite
def batches(draw):
    lengths = draw(st.lists(st.integers(1, 12), min_size=1, max_size=5))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    rewards, values, bootstrap_values = random.standard_normal((3, sum(lengths)))
    endings = np.zeros(sum(lengths))
    endings[np.cumsum(lengths) - 1] = random.choice([TERMINATED, TIME_LIMIT, CUT], len(lengths))
    return batch_of(
        rewards, endings, values, bootstrap_values * (endings > TERMINATED), draw(FRACTIONS)
    )


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@given(batches(), st.integers(1, 15), FRACTIONS)
def test_each_scan_matches_its_definition(batch, n, trace_decay):
    rewards, endings, values, bootstrap_values, discount, _ = batch
    close(
        batch.reward_to_go(),
        float64_twins.reward_to_go(rewards, endings, bootstrap_values, discount),
    )
    close(
        batch.whole_return(),
        float64_twins.whole_return(rewards, endings, bootstrap_values, discount),
    )
    close(
        batch.n_step_return(n),
        float64_twins.n_step_return(rewards, values, endings, bootstrap_values, discount, n),
    )
    close(
        batch.gae(trace_decay),
        float64_twins.gae(rewards, values, endings, bootstrap_values, discount, trace_decay),
    )


@given(batches())
def test_gae_runs_from_the_td_error_to_the_baseline_estimator(batch):
    close(batch.gae(0.0), batch.n_step_return(1) - batch.values)
    close(batch.gae(1.0), batch.reward_to_go() - batch.values)


def test_no_advantage_crosses_a_terminal_state():
    batch = batch_of([1, 1, 1], [0, TERMINATED, CUT], [0, 0, 0], [0, 0, 0], discount=1)
    assert batch.gae(1.0).tolist() == [2, 1, 1]


def test_gae_matches_the_vectors_that_rlax_publishes():
    path = SHARED / "data" / "rlax_gae.json"
    if not path.exists():
        pytest.skip("the rlax vectors are not beside this checkout")
    data = json.loads(path.read_text())["gae"]
    assert data["cases"]
    for case in data["cases"]:
        rows = zip(data["r_t"], data["values"], data["discount_t"], case["expected"], strict=True)
        for rewards, values, discounts, expected in rows:
            endings = [0 if discount else TERMINATED for discount in discounts[:-1]] + [CUT]
            bootstrap_values = [0] * (len(rewards) - 1) + values[-1:]
            batch = batch_of(rewards, endings, values[:-1], bootstrap_values, max(discounts))
            np.testing.assert_allclose(batch.gae(case["lambda"]), expected, atol=data["atol"])


def test_the_return_so_far_carries_over_a_cut_but_not_an_ending():
    endings = np.array([TIME_LIMIT, 0, CUT, 0, 0, TERMINATED], np.uint8)
    carried, out = np.array([2.0, 0.0]), np.empty(6)
    scans.return_so_far(np.ones(6), endings, CUT, 0.5, carried, out)
    assert out.tolist() == [2, 1, 1.5, 1, 1.5, 1.75]
    assert carried.tolist() == [1.5, 0]


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=40))
def test_moments_match_numpy(values):
    values, out = np.array(values), np.empty(len(values))
    mean, deviation, least, greatest = moments.summarise(values)
    assert (least, greatest) == (values.min(), values.max())
    np.testing.assert_allclose([mean, deviation], [values.mean(), values.std()], atol=1e-8)
    moments.standardise(values, mean, moments.divisor(mean, deviation, True), out)
    np.testing.assert_allclose(out, (values - mean) / (deviation + 1e-8))


@given(st.floats(-1e9, 1e9), st.integers(1, 50), st.booleans())
def test_equal_values_standardise_to_exactly_zero(value, count, floored):
    values = np.full(count, value)
    mean, deviation, *_ = moments.summarise(values)
    moments.standardise(values, mean, moments.divisor(mean, deviation, floored), values)
    assert not values.any()


def test_rounding_error_is_not_standardised_into_a_signal():
    mean, deviation, *_ = moments.summarise(np.array([0.1 + 0.2, 0.3]))
    assert deviation > 0 and moments.divisor(mean, deviation, floored=False) == np.inf


def test_running_moments_keep_a_small_spread_far_from_zero():
    rows = np.random.default_rng(0).normal(1e6, [0.01, 5], (900, 2))
    means, squares = np.zeros((2, 2))
    for seen in range(0, 900, 300):
        moments.absorb(rows[seen : seen + 300], seen, means, squares)
    np.testing.assert_allclose([means, squares / 900], [rows.mean(0), rows.var(0)], rtol=1e-6)
