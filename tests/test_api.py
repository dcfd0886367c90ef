import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import pgterm
import small_envs
from running import results, train


def test_records_are_what_the_log_holds():
    assert train("run", n_iter=3) == pgterm.load("run").iterations


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learning_rat": 1}, "did you mean 'learning_rate'"),
        ({"n_iter": 2.5}, "--n-iter must be of type int"),
        ({"seed": True}, "--seed must be of type int"),
        ({"env_args": {"f": print}}, "what JSON can hold"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(pgterm.UsageError, match=words):
        pgterm.configure(**options)


def test_numpy_numbers_are_options_too():
    config = pgterm.configure(seed=np.int64(3), discount=np.float32(0.5))
    assert config == pgterm.configure(seed=3, discount=0.5)


def test_a_new_length_is_typed_as_any_option_is():
    train("run", n_iter=1, batch_size=10)
    for length in ({"n_iter": np.int64(2)}, {"total_steps": 5e2}):
        assert list(pgterm.resume("run", **length))
    assert pgterm.load("run").header.config.total_steps == 500
    for bad in ({"n_iter": 99.5}, {"threads": -2}):
        with pytest.raises(pgterm.UsageError):
            pgterm.resume("run", **bad)


def test_a_run_that_is_never_iterated_gives_its_folder_back():
    pgterm.train(pgterm.configure(n_iter=2), Path("run"))
    assert len(list(pgterm.resume("run"))) == 2


def test_a_policy_refuses_observations_of_the_wrong_kind():
    train("run", n_iter=1)
    policy = pgterm.load("run").policy()
    for observation in ([0, 0, 0], [0, 0, 0, np.nan]):
        with pytest.raises(pgterm.UsageError, match="4 finite numbers"):
            policy(observation)


def corridor(rewards):
    """A factory whose data no log could hold."""

    class Corridor(gymnasium.Env):
        observation_space = gymnasium.spaces.Dict(cell=gymnasium.spaces.Discrete(len(rewards)))
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.cell = 0
            return {"cell": 0}, {}

        def step(self, action):
            self.cell += action
            last = self.cell == len(rewards) - 1
            return {"cell": self.cell}, rewards[self.cell], last, False, {"is_success": last}

    return lambda: gymnasium.wrappers.TimeLimit(Corridor(), 6)


TINY = {"batch_size": 40, "eval_batch_size": 0}


def test_an_environment_may_be_a_closure_which_is_asked_for_again(cli):
    make = corridor(np.array([-1.0, -1, 5]))
    whole = train(env=make, n_iter=4, **TINY)
    train("run", env=make, n_iter=2, **TINY)
    for call in (
        pgterm.resume,
        pgterm.evaluate,
        pgterm.configure,
        lambda x: pgterm.load(x).policy(),
    ):
        with pytest.raises(pgterm.UsageError, match="pass it again as env="):
            call("run")
    assert "open this from Python" in cli("play run").err
    assert results(pgterm.resume("run", 4, env=make)) == results(whole[2:])
    assert pgterm.evaluate("run", 3, env=make).info.keys() == {"is_success"}
    policy = pgterm.load("run").policy(make)
    one_by_one = [policy({"cell": cell}, greedy=True) for cell in range(3)]
    assert policy({"cell": np.arange(3)}, greedy=True).tolist() == one_by_one
    assert policy([{"cell": cell} for cell in range(3)], greedy=True).tolist() == one_by_one

    train("other", env=corridor(np.array([-1.0, -1, 6])), n_iter=1, **TINY)
    assert len(pgterm.compare("run", "other").variants) == 2


def test_a_class_trains_from_python_and_opens_from_the_command_line(cli):
    train("run", env=small_envs.Picky, env_args={"by": "method"}, n_iter=1, **TINY)
    outcome = cli("resume run -n 2 --env small_envs:Picky")
    assert outcome.status == 0 and "edited" not in outcome.err
    with pytest.raises(pgterm.UsageError, match="pass a function that makes it"):
        pgterm.configure(env=small_envs.Picky())


SCRIPT = """
import gymnasium, numpy as np, pgterm

FACTOR, seen = 2, []

class Corridor(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, rewards):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.rewards[action], True, False, {"is_success": action}

@pgterm.estimator
def shifted(batch, shift=0.0):
    seen.append(1)
    return FACTOR * batch.reward_to_go() - shift

def maker(rewards):
    return lambda: Corridor(rewards)

config = pgterm.configure(env=maker(np.array([0.0, 1])), estimator=shifted, n_iter=2, batch_size=9)
list(pgterm.train(pgterm.configure(config, estimator_args={"shift": 1}), "alone"))
for _ in range(2):
    sessions = pgterm.sweep(config, vary={"shift": [0, 1]}, out="sweep")
print(sessions[1].folder)
"""


def test_a_sweep_takes_a_scripts_objects_to_its_workers():
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert "Already finished: 2 of 2" in done.stderr
    alone, swept = pgterm.load("alone"), pgterm.load(done.stdout.strip())
    assert results(swept.iterations) == results(alone.iterations)
    assert swept.header.config == alone.header.config
    assert swept.header.environment == alone.header.environment
    assert [x.seeds for x in pgterm.compare("sweep", metric="is_success").variants] == [1, 1]


def test_what_cannot_be_pickled_is_named():
    make = corridor([0, 1])
    lock = threading.Lock()
    with pytest.raises(pgterm.UsageError, match="cannot go to a worker process"):
        pgterm.sweep(env=lambda: lock and make())


def test_the_current_policy_is_the_records_and_using_it_changes_nothing():
    options, seen = {"env": "Pendulum-v1", "estimator": "ppo", "n_iter": 3, **TINY}, np.eye(3)
    run, actions = pgterm.train(pgterm.configure(**options), "run"), []
    for _ in run:
        actions.append(run.policy()(seen, greedy=True))
    session = pgterm.load(run)
    assert results(session.iterations) == results(train(**options))
    for updates, taken in enumerate(actions, 1):
        np.testing.assert_array_equal(session.policy(at=updates)(seen, greedy=True), taken)
    assert actions[0].shape == (3, 1)


def test_evaluate_scores_as_play_does_and_on_other_versions_of_the_task(cli):
    train("run", env="Pendulum-v1", n_iter=1, ep_len=20, **TINY)
    usual, light = (pgterm.evaluate("run", 3, env_args=x).mean_return for x in ({}, {"g": 1.0}))
    assert cli("play run --episodes 3 --json").records[-1]["mean_return"] == usual != light
    assert cli("play run --episodes 3 --env-arg g=1.0 --json").records[-1]["mean_return"] == light


def test_columns_are_the_records_figures():
    records = train("run", n_iter=3, **TINY)
    columns = pgterm.load("run").columns()
    assert columns["train_return"].tolist() == [each.train_return for each in records]
    assert columns["env_steps"].dtype == int and {len(each) for each in columns.values()} == {3}


def test_settings_come_from_a_file_or_a_session_and_options_change_them(cli):
    Path("mine.toml").write_text(
        '\ufeffEstimator = "gae"\nlr = 0.1\ngae-lambda = 0.5\ntotal_steps = 1e2\n', "utf-8"
    )
    first = cli("train --config mine.toml -b 50 --out run --json").records[0]["config"]
    assert (first["learning_rate"], first["gae_lambda"], first["total_steps"]) == (0.1, 0.5, 100)
    assert cli("export run --out again.toml").status == 0
    assert (
        pgterm.configure("again.toml")
        == pgterm.configure("run")
        == pgterm.load("run").header.config
    )
    changed = pgterm.configure("run", estimator="reinforce", n_iter=2)
    assert changed == pgterm.configure(learning_rate=0.1, batch_size=50, n_iter=2)
    for text, words in (
        ("lr = ", "line 1"),
        ("learning_rat = 1", "did you mean"),
        ("seed = -1", "--seed"),
    ):
        Path("mine.toml").write_text(text + "\n")
        outcome = cli("train --config mine.toml")
        assert outcome.status == 2 and words in outcome.err


TASK = """import gymnasium, numpy as np, pgterm
PAY, SHIFT = 1.0, 0.0

class Pay(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, times=1.0):
        self.times = times

    def reset(self, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), PAY * self.times, True, False, {}

@pgterm.estimator
def shifted(batch):
    return batch.rewards + SHIFT
"""
CHANGING = """import functools, gymnasium, pgterm, task
def sweep(**more):
    sessions = pgterm.sweep(n_iter=1, batch_size=8, eval_batch_size=0, out="sweep", **more)
    print(*(each.iterations[0].train_return for each in sessions), end=" ")
    return sessions[0].iterations[0]

sweep(vary={"env": [functools.partial(task.Pay, times) for times in (1.0, 2.0)]})
task.PAY, task.SHIFT = 10.0, 3.0
sweep(env=functools.partial(task.Pay, 1.0))
gymnasium.register("Mine-v0", lambda: task.Pay(5.0))
swept = sweep(env="Mine-v0", estimator="task:shifted")
config = pgterm.configure(env="Mine-v0", estimator=task.shifted, n_iter=1, batch_size=8)
print(swept.policy_loss == [*pgterm.train(config)][0].policy_loss)
"""


def test_a_sweep_trains_on_what_the_script_holds_now():
    Path("task.py").write_text(TASK)
    Path("script.py").write_text(CHANGING)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["1.0", "2.0", "10.0", "50.0", "True"], done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [("clip = 0.1", "would ignore --clip"), ("lr = 0.1\nlearning_rate = 0.2", "twice")],
)
def test_no_line_of_a_settings_file_is_silently_lost(text, words):
    Path("mine.toml").write_text(text)
    with pytest.raises(pgterm.UsageError, match=words):
        pgterm.configure("mine.toml")


@pytest.mark.parametrize("call", [pgterm.train, pgterm.configure, pgterm.estimator])
def test_a_dict_in_the_wrong_place_is_explained(call):
    with pytest.raises(pgterm.UsageError, match=r"name|options"):
        call({"env": "CartPole-v1"})
