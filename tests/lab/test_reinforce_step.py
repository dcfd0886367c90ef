import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

from pgterm.lab.reinforce_step import reinforce_step


@pytest.mark.parametrize(
    ("options", "delta", "new_prob"),
    [
        ("--prob 0.5 --return 2 --alpha 0.1", 0.1, 0.5498),
        ("--prob 0.25 --return 4 --alpha 0.1", 0.3, 0.3779),
        ("--prob 0.25 --return 0 --alpha 0.1", 0, 0.25),
        ("--prob 0.5 --return -1 --baseline 1 --alpha 0.1", -0.1, 0.4502),
    ],
)
def test_the_hand_sized_cases(cli, options, delta, new_prob):
    (step,) = cli(f"step {options} --json").records
    assert [step["chosen_delta"], step["other_delta"]] == pytest.approx([delta, -delta])
    assert step["new_prob"] == pytest.approx(new_prob, abs=5e-5)
    assert f"{new_prob:.4f}" in cli(f"step {options}").out


@given(st.floats(0.01, 0.99), st.floats(-10, 10), st.floats(0, 1), st.floats(-10, 10))
def test_it_is_gradient_ascent_on_the_softmaxs_log_probability(prob, earned, alpha, baseline):
    def log_probability(scores):
        return twins.Softmax(scores[np.newaxis], [2]).logs[0][0, 0]

    scores = np.log([prob, 1 - prob])
    deltas = alpha * (earned - baseline) * twins.finite_differences(log_probability, scores)
    step = reinforce_step(prob, earned, alpha, baseline)
    assert [step.chosen_delta, step.other_delta] == pytest.approx(deltas.tolist(), abs=1e-7)
    assert step.new_prob == pytest.approx(np.exp(log_probability(scores + deltas)), abs=1e-7)
