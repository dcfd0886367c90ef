"""A user's task learns the same whatever units its numbers are in."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import pgterm
from pgterm.config import RunConfig
from pgterm.envs.gym.spaces import Translator
from pgterm.store.records import USERS
from running import train, trainer_for

QUICK = {"estimator": "ppo", "batch_size": 192, "eval_batch_size": 60, "learning_rate": 3e-3}


def curve(env, out=None, n_iter=8, options=QUICK, **arguments):
    records = train(out, env=f"untidy_envs:{env}-v0", env_args=arguments, n_iter=n_iter, **options)
    return np.array([record.train_return for record in records])


@pytest.mark.parametrize(
    ("low", "high"), [([5, 0], [35, 1000]), ([-1e-3, 1e6], [1e-3, 1e6 + 1]), ([-9, -1e20], [-8, 0])]
)
def test_any_action_bounds_learn_as_plus_and_minus_one_do(low, high):
    usual = curve("Valves")
    assert usual[-1] > usual[0] + 0.5
    np.testing.assert_allclose(curve("Valves", "run", low=low, high=high), usual, atol=0.01)

    policy, span = pgterm.load("run").policy("untidy_envs:Valves-v0"), np.subtract(high, low)
    action, (means,) = policy([0.0], greedy=True), policy.distribution([[0.0]])
    np.testing.assert_allclose((action - low) / span, 0.25, atol=0.15)
    np.testing.assert_allclose((means - action) / span, 0, atol=1e-6)
    assert (policy.std / span > 0.1).all() and (policy.std / span < 0.5).all()


def test_play_and_the_inspector_show_actions_and_observations_in_the_tasks_units(cli):
    curve("Valves", "run", 1, low=[5, 5], high=[35, 35])
    first = cli("play run --env untidy_envs:Valves-v0 --episodes 1 --json").records[0]
    assert first["bounds"] == [[5, 35], [5, 35]]
    assert first["std"] == pytest.approx([15, 15], rel=0.3)
    (report,) = cli("inspect run --env untidy_envs:Valves-v0 --json").records
    assert report["matches_log"] and report["std_before"] == [15, 15]
    assert np.mean([step["action"] for step in report["steps"]]) == pytest.approx(20, abs=8)
    assert {step["observation"][0] for step in report["steps"]} == {0, 1}


@given(
    st.floats(-1e20, 1e20),
    st.floats(1e-20, 1e20),
    st.sampled_from([np.float32, np.float64]),
    st.floats(-1, 1, width=32),
)
def test_every_scaled_action_lies_in_its_space(low, span, dtype, action):
    space = spaces.Box(np.array([low], dtype), np.array([low + span], dtype), dtype=dtype)
    translator = Translator(RunConfig(), space, space, USERS)
    assert space.contains(translator.unflatten(np.array([action], np.float32)))


def test_an_action_without_two_bounds_keeps_its_unit_and_starts_inside():
    largest = np.finfo(np.float32).max
    low, high = np.float32([[-np.inf, 1000, -np.inf, -largest], [np.inf, np.inf, -7, largest]])
    translator = Translator(RunConfig(), spaces.Discrete(1), spaces.Box(low, high), USERS)
    assert translator.unflatten(np.float32([2, 2, -2, 2])).tolist() == [2, 1002, -9, 2]


def test_raw_actions_and_gymnasiums_own_tasks_keep_the_environments_units():
    box = spaces.Box(5, 35, (1,))
    assert Translator(RunConfig(raw_actions=True), box, box, USERS).unflatten(np.float32([2])) == [
        2
    ]
    train("run", env="Pendulum-v1", env_args={"g": 9.0}, n_iter=1, learning_rate=0, batch_size=1)
    assert pgterm.load("run").policy().std.tolist() == [1]


@pytest.mark.parametrize(("zero", "unit"), [(0, 2**-30), (1.7e9, 16), (-1e15, 1), (0, 2.0**100)])
def test_normalised_observations_learn_the_same_in_any_units(zero, unit):
    usual = curve("Signpost")
    assert usual[-1] > 5.5
    np.testing.assert_allclose(curve("Signpost", "run", zero=zero, unit=unit), usual, atol=0.1)
    policy = pgterm.load("run").policy("untidy_envs:Signpost-v0")
    assert [policy([zero + unit * way], greedy=True) for way in (0, 1)] == [0, 1]


@pytest.mark.parametrize("estimator", ["reward-to-go", "baseline", "gae", "ppo"])
@pytest.mark.parametrize("wage", [2.0**-27, 2.0**-60, 2.0**40])
def test_normalised_advantages_learn_the_same_in_any_units(estimator, wage):
    options = {"estimator": estimator, "batch_size": 192, "eval_batch_size": 0, "discount": 0.5}
    options |= {"normalize_advantages": True, "normalize_rewards": False, "learning_rate": 0.01}
    usual = curve("Signpost", options=options)
    assert usual[-1] > 4.5
    np.testing.assert_allclose(curve("Signpost", options=options, wage=wage) / wage, usual)


def test_equal_returns_still_teach_nothing():
    options = {"env_args": {"forks": 3}, "batch_size": 9, "normalize_advantages": True}
    assert train(env="untidy_envs:Voyage-v0", n_iter=1, **options)[0].grad_norm == 0


def test_a_box_of_the_wrong_type_is_not_cut_to_it(caplog):
    assert curve("Miscast")[-1] > 5.5
    assert caplog.text.count("Gymnasium's checker says") == 1


@pytest.mark.parametrize("arguments", [{}, {"g": 10.0}], ids=["compiled", "gymnasium"])
def test_action_noise_reaches_the_environment_but_not_the_gradient(arguments):
    """From Pendulum's reward: it charges 0.001 for the square of the torque that it gets."""
    options = {
        "env": "Pendulum-v1",
        "env_args": arguments,
        "init": "orthogonal",
        "log_std_init": -9,
    }
    rollout = trainer_for(action_noise_std=0.5, batch_size=2000, **options).collect().rollout
    cos, sin, speed = rollout.observations.T.astype(np.float64)
    squares = 1000 * (-rollout.rewards - np.arctan2(sin, cos) ** 2 - 0.1 * speed**2)
    assert squares.mean() == pytest.approx(0.25, rel=0.1)
    assert abs(rollout.actions).max() < 0.1


def test_the_courseworks_action_noise_is_taken_and_played(cli):
    line = "train --env_name Pendulum-v1 -n 1 -b 10 -lr 0"
    for name, noise in (("still", 0), ("shaken", 1)):
        assert cli(f"{line} --action_noise_std {noise} --out {name}").status == 0
    still, shaken = (cli(f"play {x} --greedy --episodes 1").out for x in ("still", "shaken"))
    assert still != shaken
    assert cli("train -n 1 --action_noise_std 0").status == 0
    assert "are discrete" in cli("train --action_noise_std 0.1").err


class Aim(gymnasium.Env):
    """Match a goal of some `size`, within bounds that may be far wider."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, bound, size, offset=0.0):
        self.action_space = spaces.Box(-bound, bound, (2,))
        self.size, self.offset = size, offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.goal, {}

    def step(self, action):
        miss = float(((action / self.size - self.goal - self.offset) ** 2).sum())
        return self.goal, -miss, False, False, {}


@pytest.mark.parametrize(
    ("bound", "size", "offset", "nominal"),
    [
        *((bound, 1, 0, True) for bound in (30, 1e3, 1e10)),
        *((1000, size, offset, False) for size, offset in ((900, 0), (300, 0), (100, 5))),
        (20, 20, 0, False),
    ],
)
def test_wide_bounds_learn_whether_or_not_they_are_meant(bound, size, offset, nominal):
    arguments = {"bound": bound, "size": size, "offset": offset}
    first, *_ = train("run", env=Aim, env_args=arguments, ep_len=5, n_iter=1, **QUICK)
    assert pgterm.load("run").header.conventions.nominal_bounds == nominal
    std = pgterm.load("run").policy(Aim).std
    assert std == pytest.approx([1 if nominal else bound] * 2, rel=0.3)
    (branch,) = pgterm.train(pgterm.configure(start_from="run", env=Aim), None, 1)
    assert branch.train_return == pytest.approx(first.train_return, rel=0.6)
