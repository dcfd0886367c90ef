"""Interfaces, wrappers and time limits: what is refused before training, and what trains right."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import pgterm
import untidy_envs
from running import iterate_and_keep_rollout, train, trainer_for

QUICK = "--estimator ppo -b 192 -eb 60 -lr 0.003 --out run"


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ("Dated-v0 --env-arg 'faults=[\"four\"]'", ["four values"]),
        ("Dated-v0 --env-arg 'faults=[\"bare\"]'", ["reset() returned only one value"]),
        ("Dated-v0 --env-arg 'faults=[\"seedless\"]'", ["seed=None"]),
        ("Dated-v0 --env-arg 'faults=[\"vector\"]'", ["the reward [", "one number"]),
        ("Dated-v0 --env-arg 'faults=[\"long\"]'", ["3 numbers, not 1"]),
        (
            'Dated-v0 --env-arg \'faults=["spaceless","bare","four","vector"]\'',
            ["no observation_space", "only one value", "four values", "one number"],
        ),
        ("Wrapped-v0 --env-arg how=dated", ["four values"]),
        ("Wrapped-v0 --env-arg how=standardised", ["NormalizeObservation", "--normalize-obs"]),
        ("Wrapped-v0 --env-arg how=centred", ["Centred", "--normalize-observations"]),
        ("Wrapped-v0 --env-arg 'how=centred promotion'", ["Centred"]),
        ("Wrapped-v0 --env-arg how=limited --ep-len 5", ["limit of 4 steps inside"]),
        ("Signpost-v0 --env-arg max_episode_steps=3", ["--ep-len"]),
    ],
)
def test_one_message_names_all_that_is_wrong(cli, options, phrases):
    outcome = cli(f"train --env untidy_envs:{options}")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert [each for each in phrases if each not in outcome.err] == []
    assert not Path("sessions").exists()


def test_a_class_that_is_no_gymnasium_env_is_named(cli, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Plain-v0", type("Plain", (), {}))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    outcome = cli("train --env Plain-v0")
    assert outcome.status == 2 and "must inherit from the gymnasium.Env" in outcome.err


def test_an_observation_wrapper_that_only_counts_is_no_normaliser():
    assert train(env="untidy_envs:Wrapped-v0", env_args={"how": "remembered"}, n_iter=1)


def test_a_tidy_environment_trains_without_a_word(caplog):
    train(env="untidy_envs:Wrapped-v0", env_args={"how": "stacked"}, estimator="ppo", n_iter=1)
    assert caplog.text == ""


@pytest.mark.parametrize("last", ["none", "nan", "empty"])
def test_a_last_observation_matters_only_to_bootstrap_from(last):
    options = {
        "env": "untidy_envs:Blindfold-v0",
        "batch_size": 48,
        "eval_batch_size": 3,
        "n_iter": 2,
    }
    cut = {"last": last, "ending": "truncated"}
    assert train(estimator="ppo", env_args={"last": last}, **options)[-1].train_return == 1
    assert train(env_args=cut, **options)[-1].train_return == 1
    with pytest.raises(pgterm.RunError, match="observation"):
        train(estimator="ppo", env_args=cut, **options)


@pytest.mark.parametrize(
    ("how", "most"), [("normalised", 6), ("recorded", 6), ("repeated", 9), ("weighted", 12)]
)
def test_returns_are_the_tasks_own_under_reward_wrappers(cli, how, most):
    """Of the two steps that `repeated` takes, the second is a guess."""
    *_, last, _ = cli(
        f"train --env untidy_envs:Wrapped-v0 --env-arg how={how} {QUICK} -n 12 --json"
    ).records
    played = cli("play run --env untidy_envs:Wrapped-v0 --episodes 50 --json").records[-1]
    for score in (last["train_return"], last["eval_return"], played["mean_return"]):
        assert score == pytest.approx(most, rel=0.15)


@pytest.mark.parametrize("estimator", ["reward-to-go", "ppo"])
def test_training_follows_the_wrapped_reward(estimator):
    options = {"env_args": {"how": "inverted"}, "estimator": estimator, "batch_size": 48}
    record, rollout = iterate_and_keep_rollout(trainer_for(env="untidy_envs:Wrapped-v0", **options))
    assert record.train_return == -rollout.rewards.sum() / 8 > 0


@pytest.mark.parametrize("estimator", ["reinforce", "ppo"])
def test_an_episode_ends_when_its_environment_ends_it(estimator, caplog):
    copies = {"num_envs": 1} if estimator == "ppo" else {}
    options = {"estimator": estimator, "batch_size": 1200, "n_iter": 2, "eval_batch_size": 1}
    last = train("run", env="untidy_envs:Voyage-v0", **options, **copies)[-1]
    assert (last.train_length, last.train_return, last.eval_length) == (2304, 1, 2304)
    assert pgterm.load("run").header.environment.time_limit == 100_000
    assert caplog.text == ""


def test_a_rollout_that_grows_keeps_every_step():
    rollout = trainer_for(env="untidy_envs:Voyage-v0", batch_size=2).collect().rollout
    assert (
        np.flatnonzero(rollout.endings).tolist()
        == np.flatnonzero(rollout.rewards).tolist()
        == [2303]
    )
    assert set(rollout.observations[:, 0]) == {0, 1}


def test_the_header_has_the_limit_that_episodes_meet():
    (record,) = train("run", env="untidy_envs:Wrapped-v0", env_args={"how": "limited"}, n_iter=1)
    assert record.train_length == pgterm.load("run").header.environment.time_limit == 4


def test_an_ep_len_that_the_environment_undercuts_is_told_once(caplog):
    arguments = {"forks": 5, "ending": "truncated"}
    train(env="untidy_envs:Voyage-v0", env_args=arguments, ep_len=9, batch_size=20, n_iter=2)
    assert caplog.text.count("after 5 steps, short of --ep-len 9") == 1


@pytest.mark.parametrize("arguments", [{}, {"goal_velocity": 0}], ids=["compiled", "gymnasium"])
@pytest.mark.parametrize(("ep_len", "solved"), [(100, None), (400, None), (200, -110)])
def test_the_solved_line_holds_only_at_the_usual_length(arguments, ep_len, solved):
    train("run", env="MountainCar-v0", env_args=arguments, ep_len=ep_len, n_iter=1, batch_size=1)
    assert pgterm.load("run").header.environment.solved == solved


def test_a_constructor_may_have_a_max_episode_steps_of_its_own(monkeypatch):
    def make(max_episode_steps):
        return untidy_envs.Voyage(max_episode_steps)

    spec = gymnasium.envs.registration.EnvSpec("Own-v0", make)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert train(env="Own-v0", env_args={"max_episode_steps": 7}, n_iter=1)[0].train_length == 7


class SeedOnly(gymnasium.Wrapper):
    def reset(self, seed=None):
        return self.env.reset(seed=seed)


class Touchy:
    def __getattribute__(self, name):
        raise RuntimeError(name)

    __eq__ = __repr__ = __reduce_ex__ = __getattribute__


TOUCHY = [Touchy(), type("Kind", (type,), {})("Odd", (), {})]


class Guarded(untidy_envs.Signpost):
    def __init__(self):
        super().__init__()
        self.held, self.own = TOUCHY, np.random.default_rng(1)
        self.dice = gymnasium.spaces.Discrete(2, seed=self.own)

    def earned(self, action):
        assert self.held is TOUCHY and self.dice.np_random is self.own
        return super().earned(action)


@pytest.mark.parametrize(
    "options",
    [
        {"wrappers": [SeedOnly, "gymnasium.wrappers:RecordEpisodeStatistics"]},
        {"env": "Blackjack-v1", "wrappers": ["gymnasium.wrappers:FilterObservation([0,1])"]},
        {"env": Guarded, "ep_len": 6},
    ],
)
def test_what_runs_under_a_plain_loop_trains(options):
    assert len(train(n_iter=2, batch_size=30, **options)) == 2
