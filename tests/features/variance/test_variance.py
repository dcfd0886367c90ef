from pathlib import Path

import numpy as np
import pytest

from pgterm.features.variance import tasks
from pgterm.features.variance.average_reward import CRITIC_STEP, RATE_STEP, new_learner
from pgterm.features.variance.tasks import softmax_rows
from pgterm.kernels import finite, rng
from running import train


@pytest.mark.parametrize(
    "task",
    [
        "--env chain --critic 0.3 --discount 0.9 --trained 10",
        "--env corridor --horizon 40 --critic zero",
        "--env FrozenLake-v1 --horizon 30 --episodes 50 --critic 1",
        pytest.param(
            "--env Taxi-v4 --horizon 40 --critic 0.3 --gae-lambda 0.5", marks=pytest.mark.slow
        ),
        "--env CliffWalking-v1 --gae-lambda 0,0.5 --discount 0.95",
    ],
)
def test_the_scans_measure_the_error_that_the_recursions_predict(cli, task):
    (found,) = cli(f"variance {task} --json").records
    for row in found["estimators"]:
        standard_error = (row["measured_interval"][1] - row["measured_mse"]) / 1.96
        assert row["mse"] == pytest.approx(
            row["bias_sq"] + row["variance"] / found["request"]["episodes"]
        )
        assert abs(row["measured_mse"] - row["mse"]) <= 4.5 * standard_error + 1e-12, row["name"]
        assert row["mse"] <= row["bound"]


def test_the_map_agrees_with_computing_its_cell_directly(cli):
    (found,) = cli("variance --repeats 0 --critic 0.2 --episodes 30 --show all --json").records
    by_lambda, best = found["curves"][0], found["lambda_map"]
    cell = best["best"][best["critic_errors"].index(0.2)][best["episodes"].index(30)]
    assert cell == by_lambda["x"][np.argmin(by_lambda["lines"]["error"])]
    assert best["best"][0][0] < cell < best["best"][-1][-1]
    assert cli("variance --repeats 0 --show all").out.isascii()


def test_a_users_own_table_is_read_and_checked(cli):
    Path("toy.py").write_text(
        "import gymnasium\nclass Toy(gymnasium.Env):\n"
        "    action_space = observation_space = gymnasium.spaces.Discrete(2)\n"
        "    initial_state_distrib = [1]\n"
        "    def __init__(self, p=1): self.P = {0: {0: [(p, 0, 1, True)], 1: [(1, 0, 0, True)]}}\n"
        "gymnasium.register('Toy-v0', Toy)\n"
    )
    (found,) = cli("variance --env toy:Toy-v0 --json").records
    assert (found["objective"], found["gradient_sq"], found["estimators"][0]["variance"]) == (
        0.5,
        0.125,
        0.125,
    )
    assert "do not add up to 1" in cli("variance --env toy:Toy-v0 --env-arg p=0.5").err


def test_the_continuing_kernel_is_the_books_algorithm():
    mdp, steps = tasks.access_queue(), 300
    learner = new_learner(mdp, 0.05, 0.7)
    logits, traces = np.zeros((2, *mdp.table_shape))
    values, value_traces = np.zeros((2, len(logits)))
    state, rate = learner.state[0], 0.0
    draws = np.empty(2 * steps)
    rng.fill(5, False, draws)
    for first, second in (draws.reshape(-1, 2) + 1) / 2:
        policy = softmax_rows(logits)[state]
        action = policy.cumsum().searchsorted(first)
        at = state, action, mdp.probabilities[state, action].cumsum().searchsorted(second)
        error = mdp.rewards[at] - rate + values[mdp.following[at]] - values[state]
        value_traces, traces = 0.7 * value_traces, 0.7 * traces
        value_traces[state] += 1
        traces[state] += np.eye(2)[action] - policy
        rate += RATE_STEP * error
        values += CRITIC_STEP * error * value_traces
        logits += 0.05 * error * traces
        state = mdp.following[at]
    for first in (0, steps // 2):
        finite.learn_continuing(finite.Tables(*mdp), learner, 5, first, steps // 2)
    assert learner.logits == pytest.approx(logits) and learner.values == pytest.approx(values)
    assert learner.rate[0] == pytest.approx(rate)


def test_the_queues_learner_nears_the_optimum_and_earns_its_exact_rate(cli):
    (rates,) = cli("variance --env queue --json").records
    assert (
        rates["exact"][0] < 2.5 < 0.98 * rates["optimum"] < rates["exact"][-1] <= rates["optimum"]
    )
    assert np.mean(rates["earned"][50:]) == pytest.approx(np.mean(rates["exact"][50:]), abs=0.02)


def test_on_a_real_run_the_unbiased_agree_and_an_untrained_critic_shows_as_bias(cli):
    train("run", estimator="gae", n_iter=1, batch_size=500)
    (found,) = cli("variance run --update 0 --json --no-race").records
    rows = {each["name"]: each for each in found["estimators"]}
    for name in ("reinforce", "reward-to-go", "baseline"):
        bias = rows[name]["bias_sq"]
        assert abs(bias["value"]) < 2 * (bias["high"] - bias["value"])
    assert rows["gae 0"]["bias_sq"]["low"] > 0.5 * found["gradient_sq"]["value"]
    assert rows["gae 0"]["variance"]["high"] < rows["baseline"]["variance"]["low"]
    assert rows["baseline"]["variance"]["high"] < rows["reinforce"]["variance"]["value"]
    printed = " ".join(cli("variance run --no-race").out.split())
    assert "learns best: at 125" in printed and "No recommendation without a race" in printed


def test_with_no_signal_it_says_that_the_data_cannot_tell(cli):
    train("run", env="MountainCar-v0", n_iter=1, batch_size=200)
    assert "cannot be told from zero" in " ".join(
        cli("variance run --batches 10 --no-race").out.split()
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--env CartPole-v1", "has no P"),
        ("--env Taxi-v4 --horizon 1000", "past the size limit: use a --horizon of at most"),
        ("--episodes 1e6", "--repeats 0"),
        ("--critic good", "exact, zero, or"),
        ("--discount 2", "from 0 to 1"),
        ("--env-arg size=3", "only length and noise"),
        ("--update 3", "does not apply to a finite task"),
        ("examples/lander-ppo --horizon 3", "does not apply to a session"),
    ],
)
def test_bad_input_is_explained(cli, line, words):
    outcome = cli(f"variance {line}")
    assert outcome.status == 2
    assert words in outcome.err
