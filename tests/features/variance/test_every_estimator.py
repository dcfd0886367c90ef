"""Every registered estimator reaches both labs, or is refused by name."""

import dataclasses

import numpy as np
import pytest

from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATORS, Estimate
from pgterm.features.variance import tasks
from pgterm.features.variance.estimators import Recipe
from pgterm.features.variance.moments import exact_error
from running import train


def register(monkeypatch, name, advantages):
    def estimate(batch, _):
        return Estimate(advantages(batch), batch.reward_to_go())

    row = dataclasses.replace(ESTIMATORS["baseline"], name=name, estimate=estimate)
    monkeypatch.setitem(ESTIMATORS, name, row)


@pytest.fixture
def newcomers(monkeypatch):
    """One that the exact lab has a recursion for, and one that only numbers can describe."""
    register(monkeypatch, "four-step", lambda batch: batch.n_step_return(4) - batch.values)
    register(monkeypatch, "squashed", lambda batch: np.tanh(batch.gae(0.7)))


def rows_and_refusals(cli, line):
    (found,) = cli(f"variance {line} --json").records
    rows = {each["name"].split()[0]: each for each in found["estimators"]}
    assert rows.keys() - {"action-baseline"} == ESTIMATORS.keys() - found["left_out"].keys()
    printed = " ".join(cli(f"variance {line}").out.split())
    assert all(name in printed and why in printed for name, why in found["left_out"].items())
    return rows, found["left_out"]


def test_the_exact_lab(cli, newcomers):
    rows, left_out = rows_and_refusals(cli, "--n-step 4 --critic 0.3")
    assert left_out.keys() == {
        "reinforce-baseline",
        "ppo",
        "ppo-kl",
        "trpo",
        "rloo",
        "grpo",
        "squashed",
    }
    assert "gae's" in left_out["ppo"]
    assert rows["four-step"] | {"name": "n-step"} == rows["n-step"]


def test_the_measured_lab(cli, newcomers):
    train("run", estimator="baseline", n_iter=2, batch_size=100)
    rows, left_out = rows_and_refusals(cli, "run --batches 10 --gae-lambda 0")
    assert left_out.keys() == {"ppo", "ppo-kl", "trpo", "rloo", "grpo"}
    assert rows["actor-critic"]["variance"] == pytest.approx(rows["gae"]["variance"], rel=1e-4)
    assert rows["squashed"]["variance"]["value"] > 0


def test_a_run_without_a_critic_says_so_for_each_that_needs_one(cli):
    train("run", n_iter=2, batch_size=100)
    rows, left_out = rows_and_refusals(cli, "run --batches 10")
    assert [*rows] == ["reinforce", "reward-to-go"]
    assert left_out["gae"] == "this run trained no critic"


@pytest.mark.parametrize("name", ["no-such", "reinforce-baseline", "squashed"])
def test_an_exact_error_is_never_another_estimators(newcomers, name):
    problem = tasks.Problem(tasks.chain(), np.zeros((5, 2)), 5, 1)
    with pytest.raises(UsageError, match=name):
        exact_error(problem, Recipe("", name), problem.critic(0.1))
