"""The compiled lander, beside Box2D's."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from scipy.stats import ks_2samp

from pgterm.kernels.envs import lander
from pgterm.kernels.rollout.acting import step_alone


@pytest.mark.parametrize("continuous", [False, True])
def test_one_step_in_flight_landings_and_crashes(continuous):
    pytest.importorskip("Box2D")
    from lander_reference import one_step_errors

    errors = one_step_errors(continuous, 15_000)
    assert np.percentile(errors.observation, 99) < 1e-5
    assert errors.observation.max() < 1e-3
    assert errors.wrong_flags.sum() <= 1
    assert not errors.wrong_ending.any()
    assert errors.reward[errors.wrong_flags == 0].max() < 0.01
    assert errors.grounded.mean() > 0.2
    assert min((errors.their_reward == 100).sum(), (errors.their_reward == -100).sum()) > 10


def test_its_hills_are_distributed_as_gymnasiums():
    pytest.importorskip("Box2D")
    theirs, states, ours, expected = gymnasium.make("LunarLander-v3"), lander.new_states(1), [], []
    for seed in range(500):
        theirs.reset(seed=seed)
        expected.append([part[:2] for part in theirs.unwrapped.sky_polys])
        step_alone(lander.Lander(), states, seed, np.zeros(1, "f"), np.zeros(8, "f"))
        edges = states[0]["world"]["edges"][1:]
        ours.append([[(end.real, end.imag) for end in (x["left"], x["right"])] for x in edges])
    ours, expected = (np.reshape(each, (500, -1)).round(9) for each in (ours, expected))
    assert ks_2samp(ours, expected).pvalue.min() > 1e-4
    ends = (
        np.corrcoef(ours[:, 1], ours[:, -1])[0, 1],
        np.corrcoef(expected[:, 1], expected[:, -1])[0, 1],
    )
    assert ends[0] == pytest.approx(ends[1], abs=0.15)


def test_it_trains_plays_and_is_drawn_without_box2d():
    program = """
import subprocess
import sys, numpy, pgterm
sys.modules["Box2D"] = None
from pgterm.features.play.episodes import answer
from pgterm.features.play.records import Evaluation, Film, PlayRequest
list(pgterm.train(pgterm.configure(env="LunarLander-v3", n_iter=2), "run"))
assert pgterm.load("run").policy()(numpy.zeros(8)) in range(4)
found = list(answer(PlayRequest(session="run", episodes=20, filmed=True)))
film = next(each for each in found if isinstance(each, Film))
print(len(film.frames[0].scene.strokes), found[-1].mean_return)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    strokes, mean = map(float, done.stdout.split())
    assert strokes >= 6
    assert -400 < mean < -80
