from pathlib import Path

import numpy as np
import pytest
from running import train

import pgterm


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
