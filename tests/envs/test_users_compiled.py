"""A user's class with `reset`, `observe` and `step`, on the compiled simulator."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import compiled_envs
import pgterm
from pgterm.kernels.envs.called import HEADER, Random
from running import TESTS, finish, launch, results, train


def test_it_plays_as_its_own_python_does():
    options = {"env": "compiled_envs:Counter", "n_iter": 3, "batch_size": 100}
    assert results(train("run", **options)) == results(train(stepper="gymnasium", **options))
    assert pgterm.load("run").header.environment.stepper == "compiled"


@pytest.mark.slow
def test_it_learns_in_any_units_resumes_and_is_played_and_inspected(cli):
    options = {"env": "compiled_envs:Dock", "env_args": {"reach": 50.0}, "estimator": "ppo"}
    whole = train(n_iter=20, learning_rate=2e-3, threads=2, **options)
    assert whole[0].train_return < -25 < -10 < whole[-1].train_return
    train("run", n_iter=12, learning_rate=2e-3, **options)
    assert results(pgterm.resume("run", 20, env="compiled_envs:Dock")) == results(whole[12:])
    played = cli("play run --env compiled_envs:Dock --episodes 200 --json").records[-1]
    assert played["mean_return"] == pytest.approx(whole[-1].train_return, abs=1.5)
    assert cli("inspect run --env compiled_envs:Dock --update 9 --json").records[0]["matches_log"]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("Forgetful", 2, ["cannot compile", "self.last = action", "must live in `state`"]),
        (
            "Undecorated",
            2,
            ["'plain'", "compiled_envs.py, line", "@numba.njit", "--stepper gymnasium"],
        ),
        ("Scribbler", 2, ["self.visits[0] += 1", "must live in `state`"]),
        ("Tabled", 2, ["cannot use .pay", "a number, a tuple or an array"]),
        ("Sized", 2, ["size=1", "one number at a time"]),
        ("Muddled", 2, ["observation[:] = state", "must return `reward, terminated`"]),
        ("Overflowing", 2, ["observation from observe, at step 2 of episode 1, is [1.]"]),
        ("Countre", 2, ["does not register Countre; there are Dock, Counter"]),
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
    outcome = cli(f"train -n 1 --env compiled_envs:{line}")
    assert outcome.status == status
    assert all(word in outcome.err for word in words), outcome.err
    assert "\\n" not in outcome.err
    assert len(outcome.err.splitlines()) <= 6
    assert Path("sessions").exists() == (status == 1)


def test_the_manuals_example_learns():
    manual = (TESTS.parent / "docs/guide/compiled.md").read_text(encoding="utf-8")
    code, name = re.search(r"```python\n(# (\S+)\n.*?)```", manual, re.DOTALL).groups()
    Path(name).write_text(code, encoding="utf-8")
    line = re.search(r"pgterm (train .*)", manual)[1]
    header, first, *_, last, _ = finish(launch(f"{line} --json")).records
    assert header["environment"]["stepper"] == "compiled"
    assert first["train_return"] < header["environment"]["solved"] < last["train_return"]


@pytest.mark.parametrize("estimator", ["reward-to-go", "ppo"])
def test_masks_several_actions_and_infos_agree_with_its_python(estimator):
    options = {
        "env": "compiled_envs:Depot",
        "estimator": estimator,
        "n_iter": 1,
        "batch_size": 14_000,
    }
    (ours,), (theirs,) = train("run", **options), train(stepper="gymnasium", **options)
    assert pgterm.load("run").header.environment.masked
    assert ours.train_return == pytest.approx(theirs.train_return, rel=0.03)
    assert ours.info == pytest.approx(theirs.info, rel=0.1) and ours.eval_info
    assert ours.train_return + ours.info["lost"] == pytest.approx(7 * 2 * 1.5, rel=0.02)
    assert results(train(threads=2, **options)) == results([ours])


def test_a_helper_reads_a_global_as_the_script_has_set_it(monkeypatch):
    assert compiled_envs.wage() == 1
    for wage in (2.0, 3.0):
        monkeypatch.setattr(compiled_envs, "WAGE", wage)
        assert train(env=compiled_envs.Salaried, n_iter=1, batch_size=5)[0].train_return == 5 * wage


@pytest.mark.parametrize(
    ("name", "given", "reference"),
    [
        ("exponential", (2.0,), stats.expon(scale=2)),
        ("lognormal", (1.0, 0.5), stats.lognorm(0.5, scale=np.e)),
        ("gamma", (0.3, 2.0), stats.gamma(0.3, scale=2)),
        ("gamma", (7.0,), stats.gamma(7)),
        ("beta", (0.5, 3.0), stats.beta(0.5, 3)),
        ("geometric", (0.2,), stats.geom(0.2)),
        ("binomial", (9, 0.3), stats.binom(9, 0.3)),
        ("binomial", (10_000, 0.9), stats.binom(10_000, 0.9)),
        ("poisson", (0.7,), stats.poisson(0.7)),
        ("poisson", (20.0,), stats.poisson(20)),
        ("poisson", (1e6,), stats.poisson(1e6)),
        ("choice", (3, (0.2, 0.0, 0.8)), stats.rv_discrete(values=([0, 2], [0.2, 0.8]))),
    ],
)
def test_each_distribution_is_scipys(name, given, reference):
    draw = getattr(Random(np.zeros(HEADER, np.int64)), name)
    with np.errstate(over="ignore"):
        drawn = np.sort([draw(*given) for _ in range(2000)])
    gaps = drawn.searchsorted(drawn, "right") / len(drawn) - reference.cdf(drawn)
    assert abs(gaps).max() < 1.95 / len(drawn) ** 0.5  # Kolmogorov's bound at p = 0.001
