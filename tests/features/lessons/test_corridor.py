import random

import numpy as np
import pytest

from pgterm.features.lessons import corridor
from pgterm.features.lessons.reinforce_step import reinforce_step
from pgterm.features.variance.tasks import CORRIDOR_MOVES


@pytest.mark.parametrize(
    ("prob", "expected"), [(corridor.BEST_PROB, -11.657), (0.05, -82.105), (0.95, -44.211)]
)
def test_the_true_curve_solves_the_corridors_own_equations(prob, expected):
    moves = np.zeros((3, 4))
    for cell, (left, right) in enumerate(CORRIDOR_MOVES):
        moves[cell, [left, right]] = 1 - prob, prob
    solved = np.linalg.solve(np.eye(3) - moves[:, :3], -np.ones(3))[0]
    assert [solved, corridor.true_return(prob)] == pytest.approx([expected] * 2, abs=1e-3)


def test_the_best_setting_is_the_peak():
    probs = np.linspace(0.01, 0.99, 9801)
    assert probs[corridor.true_return(probs).argmax()] == pytest.approx(
        corridor.BEST_PROB, abs=1e-4
    )


def test_the_walker_takes_the_steppers_update_at_each_step():
    walker, actions = corridor.Walker(0.01), corridor.play(0.5, random.Random(0))
    logits = [0, walker.gap]
    walker.learn_from(actions)
    for t, action in enumerate(actions):
        logits = reinforce_step(logits, action, t - len(actions), 0.01).new_logits
    assert walker.gap == pytest.approx(logits[1] - logits[0])


def test_the_books_learning_curves_over_100_runs():
    plain = np.array([corridor.learning_curve(run, False) for run in range(100)])
    assert plain[:, 0].mean() == pytest.approx(-82.1, abs=25)
    assert plain[:, -20:].mean() == pytest.approx(-12.2, abs=1)

    # The larger step traps 6 of runs 0 to 1999 at -1000, and one such run moves this mean by 10.
    helped = [corridor.learning_curve(run, True, 110) for run in range(100)]
    free = np.array([curve for curve in helped if not corridor.is_trapped(curve)])
    assert len(free) >= 98
    assert free[:, 90:].mean() == pytest.approx(-13, abs=1.5)
