"""The lessons' arithmetic is the arithmetic that trains."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgterm.features.lessons import advantages
from pgterm.features.lessons.reinforce_step import reinforce_step, softmax
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.descent import Schedule
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.kernels.nn.sequences import NO_MEMORY
from pgterm.kernels.nn.shape import Head, Shape
from pgterm.kernels.rollout.moments import divisor, standardise, summarise
from pgterm.training.batches import Scans
from pgterm.training.models import Model

small = st.floats(-5, 5, width=32)


def one_sample(logits, old_probabilities, advantage):
    """A network whose biases are the logits, and a batch in which action 0 was taken."""
    model = Model(Shape(1, (), len(logits), head=Head(logits=len(logits))), ThreadPool(1))
    model.set_parameters(np.float32([*np.zeros(len(logits)), *logits]))
    logs, zero = np.log([old_probabilities], dtype=np.float32), np.zeros((1, 1), np.float32)
    choices = np.array([len(logits)])
    return model, Samples(
        zero,
        zero,
        logs,
        logs[:, 0].copy(),
        model.network.stds.copy(),
        choices,
        np.array([advantage], float),
        NO_MEMORY,
    )


@given(st.lists(small, min_size=2, max_size=6), small, small)
def test_the_steppers_changes_are_the_kernels_gradient(logits, earned, baseline):
    model, samples = one_sample(logits, softmax(logits), earned - baseline)
    ascent = -model.gradient(Loss(losses.POLICY_GRADIENT), samples)[0][len(logits) :]
    assert reinforce_step(logits, 0, earned, 0.1, baseline).deltas == pytest.approx(
        0.1 * ascent, abs=1e-6
    )


@given(st.floats(0.2, 1.8), small, st.floats(0.05, 0.7), st.floats(0, 20))
def test_ppos_objectives_are_the_kernels_losses(ratio, advantage, clip, penalty):
    model, samples = one_sample(np.log([ratio / 2, 1 - ratio / 2]), [0.5, 0.5], advantage)
    for loss, objective in (
        (Loss(losses.CLIPPED, clip), advantages.clipped_objective(ratio, advantage, clip)),
        (
            Loss(losses.KL_PENALTY, clip, penalty),
            advantages.penalised_objective(ratio, advantage, penalty, 0.5),
        ),
    ):
        (report,) = model.descend(loss, samples, Schedule(np.zeros((1, 1), np.int64), 1, 1, 0.0))
        assert -report[losses.LOSS] == pytest.approx(objective, abs=2e-5)


@given(st.lists(st.tuples(small, small), min_size=1, max_size=8), st.floats(0, 1), st.floats(0, 1))
def test_gae_and_reward_to_go_are_the_scans(steps, discount, decay):
    rewards, values = np.array(steps).T.copy()
    endings = np.uint8(np.arange(len(steps)) == len(steps) - 1)
    scans = Scans(rewards, endings, values, np.zeros(len(steps)), discount)
    errors = advantages.td_errors(rewards, values, discount)
    assert advantages.weighted_sums(errors, discount * decay) == pytest.approx(
        scans.gae(decay), abs=1e-9
    )
    assert advantages.weighted_sums(rewards, discount) == pytest.approx(
        scans.reward_to_go(), abs=1e-9
    )


@given(st.lists(st.integers(0, 200), min_size=1, max_size=5))
def test_normalising_is_the_kernels(returns):
    values, out = np.float64(returns), np.empty(len(returns))
    mean, deviation, *_ = summarise(values)
    standardise(values, mean, divisor(mean, deviation, floored=True), out)
    assert advantages.normalised(returns) == pytest.approx(out, abs=1e-6)
