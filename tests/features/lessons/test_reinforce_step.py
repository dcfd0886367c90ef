import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import float64_twins
from pgterm.features.lessons.reinforce_step import logits_for, reinforce_step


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


@given(
    st.floats(0.01, 0.99),
    st.integers(2, 6),
    st.floats(-10, 10),
    st.floats(0, 1),
    st.floats(-10, 10),
)
def test_it_is_gradient_ascent_on_the_log_probability(prob, actions, earned, alpha, baseline):
    def log_probability(logits):
        return float64_twins.Softmax(logits[np.newaxis], [actions]).logs[0][0, 1]

    logits = np.array(logits_for(prob, actions, action=1))
    deltas = alpha * (earned - baseline) * float64_twins.finite_differences(log_probability, logits)
    step = reinforce_step(logits, 1, earned, alpha, baseline)
    assert step.probabilities[1] == pytest.approx(prob)
    assert step.deltas == pytest.approx(deltas.tolist(), abs=1e-7)
    assert step.figures()["new_prob"] == pytest.approx(
        np.exp(log_probability(logits + deltas)), abs=1e-7
    )


def test_chained_updates_start_from_each_other(cli):
    first, second = cli("step --prob 1/4 --actions 3 --updates 2 --json").records
    assert (first["prob"], second["prob"]) == (0.25, first["new_prob"])
    assert first["other_delta"] == pytest.approx(-0.15)
