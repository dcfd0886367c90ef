"""Batches of episodes that share their starts, and greedy evaluation."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgterm
from pgterm.config import RunConfig
from pgterm.estimators import ESTIMATORS
from pgterm.kernels.rollout.buffer import TERMINATED, new_rollout
from pgterm.training.batches import Scans
from pgterm.training.host_batch import HostBatch
from running import results, train, trainer_for


def advantages(estimator, returns, size):
    rollout = new_rollout(len(returns), 1, 1, 1)
    rollout.endings[:], zeros = TERMINATED, np.zeros(len(returns))
    scanned = Scans(np.float64(returns), rollout.endings, zeros, zeros, 1.0)
    batch = HostBatch(scanned, rollout, None, size, 0)
    return ESTIMATORS[estimator].estimate(batch, RunConfig(group_size=size)).advantages.tolist()


def test_hand_sized_groups():
    assert advantages("rloo", [0, 1, 0, 1], 4) == pytest.approx([-2 / 3, 2 / 3, -2 / 3, 2 / 3])
    assert advantages("grpo", [0, 1, 5, 9], 2) == [-1, 1, -1, 1]
    assert advantages("rloo", [0.1] * 3, 3) == [0] * 3
    assert advantages("grpo", [0.1 + 0.2, 0.3, 0.3], 3) == [0] * 3
    assert advantages("grpo", [1e-30, 3e-30], 2) == pytest.approx([-1, 1])


@settings(max_examples=25)
@given(st.integers(2, 20), st.integers(1, 700), st.sampled_from(["compiled", "gymnasium"]))
def test_a_batch_is_the_fewest_whole_groups_each_from_one_start(size, steps, stepper):
    trainer = trainer_for(estimator="rloo", group_size=size, batch_size=steps, stepper=stepper)
    for _ in range(2):  # the first guesses at the episodes' length, and the second knows it
        batch = trainer.collect()
        starts = batch.rollout.observations[np.append(0, batch.ends[:-1] + 1)].reshape(-1, size, 4)
        assert (starts == starts[:, :1]).all()
        assert len(np.unique(starts[:, 0], axis=0)) == len(starts)
        assert batch.lengths[:-size].sum() < steps <= batch.lengths.sum()


@pytest.mark.parametrize("estimator", ["rloo", "grpo", "trpo"])
def test_threads_change_no_bit(estimator, every_thread):
    options = {"estimator": estimator, "batch_size": 600, "eval_greedy": True}
    runs = [trainer_for(threads, **options) for threads in (1, 3)]
    one, three = ([each.iterate() for _ in range(6)] for each in runs)
    assert results(one) == results(three)


@pytest.mark.parametrize("stepper", ["compiled", "gymnasium"])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_greedy_evaluation_takes_the_likeliest_actions_and_leaves_training_alone(env, stepper):
    options = {
        "env": env,
        "stepper": stepper,
        "ep_len": 20,
        "batch_size": 60,
        "eval_batch_size": 40,
    }
    rollout = trainer_for(eval_greedy=True, **options).play(1, 50).rollout
    likeliest = (
        rollout.outputs if env == "Pendulum-v1" else rollout.outputs.argmax(axis=1, keepdims=True)
    )
    np.testing.assert_array_equal(rollout.actions, likeliest)
    greedy, sampled = (train(n_iter=4, eval_greedy=x, **options) for x in (True, False))
    assert [x.policy_digest for x in greedy] == [x.policy_digest for x in sampled]
    assert [x.eval_return for x in greedy] != [x.eval_return for x in sampled]


def test_the_inspector_and_the_variance_lab_show_the_new_methods(cli):
    train("groups", estimator="rloo", group_size=4, n_iter=2, batch_size=100)
    assert "groups of 4, each from one start" in " ".join(cli("inspect groups").out.split())
    (found,) = cli("variance groups --batches 30 --json --no-race").records
    rows = {each["name"]: each for each in found["estimators"]}
    assert rows["rloo"]["variance"]["high"] < rows["reinforce"]["variance"]["low"]

    train("region", estimator="trpo", n_iter=2, batch_size=64)
    (seen,) = cli("inspect region --target-kl 1e-4 --json").records
    assert seen["line_search"][-1]["kl"] == pgterm.load("region").iterations[-1].kl
    assert seen["what_if"]["outcome"]["kl"] <= 1e-4 < seen["outcome"]["kl"] <= 0.01
    assert "The line search" in cli("inspect region").out
    assert "parts of episodes" in cli("inspect region --estimator rloo").err
    assert "trpo would ignore -lr" in cli("train --estimator trpo -lr 0.1").err


class Shaped(gymnasium.Env):
    """Ten steps whose rewards cancel, but for rounding and a `prize` for each action 1."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, kind, prize=0.0, wage=0.0):
        self.number, self.prize, self.wage = np.dtype(kind).type, prize, wage

    def reset(self, *, seed=None, options=None):
        self.age, self.height = 0, self.number(0)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        before, self.age = self.height, self.age + 1
        self.height = self.number(0 if self.age == 10 else before + (0.1 if action else -0.37))
        reward = self.number(self.height - before + self.prize * int(action) + self.wage)
        return np.float32([self.age / 10]), reward, self.age == 10, False, {}


@pytest.mark.parametrize("estimator", ["grpo", "reinforce"])
@pytest.mark.parametrize("wage", [0.0, 0.3])
@pytest.mark.parametrize(("kind", "prize"), [("float64", 1e-10), ("float32", 1e-4)])
def test_rounding_teaches_nothing_and_a_small_real_difference_does(estimator, wage, kind, prize):
    options = {"env": Shaped, "estimator": estimator, "normalize_advantages": True, "n_iter": 1}
    arguments = {"kind": kind, "wage": wage}
    assert train(**options, env_args=arguments)[0].grad_norm == 0
    assert train(**options, env_args=arguments | {"prize": prize})[0].grad_norm > 0.01
