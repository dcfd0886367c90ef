"""A user's class with `reset`, `observe` and `step`, on the compiled stepper."""

import re
from pathlib import Path

import pytest
from running import TESTS, finish, launch, results, train

import pgterm


def test_it_plays_as_its_own_python_does():
    options = {"env": "compiled:Counter", "n_iter": 3, "batch_size": 100}
    assert results(train("run", **options)) == results(train(stepper="gymnasium", **options))
    assert pgterm.load("run").header.environment.stepper == "compiled"


@pytest.mark.slow
def test_it_learns_in_any_units_resumes_and_is_played_and_inspected(cli):
    options = {"env": "compiled:Dock", "env_args": {"reach": 50.0}, "estimator": "ppo"}
    whole = train(n_iter=20, learning_rate=2e-3, threads=2, **options)
    assert whole[0].train_return < -25 < -10 < whole[-1].train_return
    train("run", n_iter=12, learning_rate=2e-3, **options)
    assert results(pgterm.resume("run", 20, env="compiled:Dock")) == results(whole[12:])
    played = cli("play run --env compiled:Dock --episodes 200 --json").records[-1]
    assert played["mean_return"] == pytest.approx(whole[-1].train_return, abs=1.5)
    assert cli("inspect run --env compiled:Dock --update 9 --json").records[0]["matches_log"]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("Forgetful", 2, ["cannot compile", "self.last = action", "must live in `state`"]),
        ("Undecorated", 2, ["'plain'", "compiled.py, line", "@numba.njit", "--stepper gymnasium"]),
        ("Scribbler", 2, ["self.visits[0] += 1", "must live in `state`"]),
        ("Tabled", 2, ["cannot use .pay", "a number, a tuple or an array"]),
        ("Sized", 2, ["size=1", "one number at a time"]),
        ("Muddled", 2, ["observation[:] = state", "must return `reward, terminated`"]),
        ("Countre", 2, ["has no Countre; there are Dock, Counter"]),
        ("Unseeded", 2, ["reset draws from a global generator"]),
        (
            "Partial",
            2,
            ["def reset(self, state, random)", "def step(", "state_size", "set actions"],
        ),
        ("Counter --env-arg size=3", 2, ["check --env-arg", "size"]),
        ("Overrun", 1, ["at step 52 of training episode 1", "index out of range"]),
    ],
)
def test_a_mistake_is_named_in_a_few_lines(cli, line, status, words):
    outcome = cli(f"train -n 1 --env compiled:{line}")
    assert outcome.status == status
    assert all(word in outcome.err for word in words), outcome.err
    assert "\\n" not in outcome.err
    assert len(outcome.err.splitlines()) <= 6
    assert Path("sessions").exists() == (status == 1)


def test_the_manuals_example_learns():
    manual = (TESTS.parent / "docs" / "compiled.md").read_text(encoding="utf-8")
    code, name = re.search(r"```python\n(# (\S+)\n.*?)```", manual, re.DOTALL).groups()
    Path(name).write_text(code, encoding="utf-8")
    line = re.search(r"pgterm (train .*)", manual)[1]
    header, first, *_, last, _ = finish(launch(f"{line} --json")).records
    assert header["environment"]["stepper"] == "compiled"
    assert first["train_return"] < header["environment"]["solved"] < last["train_return"]
