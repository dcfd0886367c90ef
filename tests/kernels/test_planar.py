"""The planar engine, beside MuJoCo."""

import mujoco
import numpy as np
import pytest

import pgterm
from pgterm.envs import robots
from pgterm.envs.opening import open_environment
from pgterm.envs.planar_model import NotPlanar, read_planar
from planar_reference import PLANAR, one_step_errors
from running import train


def check(errors):
    assert errors.qvel.max() < 1e-4
    assert errors.observation.max() < 1e-4
    assert errors.reward.max() < 1e-5
    assert not errors.wrong_ending.any()


@pytest.mark.parametrize("falling", [False, True], ids=["play", "falls"])
@pytest.mark.parametrize("id", PLANAR)
def test_one_step_in_random_play_and_in_falls(id, falling):
    errors = one_step_errors(id, 1000, falling=falling)
    check(errors)
    assert errors.terminated.any() or "Cheetah" in id


@pytest.mark.parametrize("id", [each for each in PLANAR if each.endswith("v5")])
def test_one_step_in_a_trained_gait(id):
    records = train("run", env=id, estimator="ppo", n_iter=25, learning_rate=1e-3)
    assert records[-1].eval_return > records[0].eval_return + 100
    check(one_step_errors(id, 1000, pgterm.load("run").policy(seed=0)))


@pytest.mark.parametrize("file", ["ant.xml", "humanoid.xml", "swimmer.xml", "reacher.xml"])
def test_a_model_that_it_cannot_represent_is_refused(file):
    with pytest.raises(NotPlanar):
        read_planar(robots.load_model(file))


def test_such_a_model_goes_to_mujoco(monkeypatch):
    model = robots.load_model("hopper.xml")
    model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    monkeypatch.setattr(robots, "load_model", lambda _: model)
    assert open_environment(pgterm.configure(env="Hopper-v5")).simulator == "mujoco"
    with pytest.raises(pgterm.UsageError, match="pyramidal friction"):
        open_environment(pgterm.configure(env="Hopper-v5", stepper="compiled"))


def test_its_constants_come_from_the_model_file(monkeypatch):
    def first_return(**options):
        return train(env="HalfCheetah-v5", n_iter=1, batch_size=10, ep_len=10, **options)[
            0
        ].train_return

    usual, model = first_return(), robots.load_model("half_cheetah.xml")
    model.opt.gravity[2], model.dof_damping[3:] = -3.7, np.arange(6)
    monkeypatch.setattr(robots, "load_model", lambda _: model)
    assert first_return() == pytest.approx(first_return(stepper="mujoco"), abs=1e-4)
    assert abs(first_return() - usual) > 0.01
