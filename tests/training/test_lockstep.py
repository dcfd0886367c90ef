"""An episode's bits depend on its key, and not on who plays beside it."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgterm
from pgterm.envs.opening import open_environment
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.training.batches import BatchRequest
from pgterm.training.models import new_models
from pgterm.training.opening import open_collectors
from running import results, train, trainer_for

ENVS = [
    {"env": "CartPole-v1"},
    {"env": "Hopper-v5"},
    {"env": "HalfCheetah-v5"},
    {"env": "LunarLanderContinuous-v3"},
    {"env": "FrozenLake-v1"},
    {"env": "CartPole-v1", "stepper": "gymnasium"},
]


def batches(config, slots, threads, steps):
    env, pool = dataclasses.replace(open_environment(config), slots=slots), ThreadPool(threads)
    policy = new_models(config, env.spaces, pool)["policy"]
    collector = open_collectors(env, config, pool).training
    requests = [BatchRequest("training", stream, steps) for stream in range(4)]
    played = [collector.collect(policy, *requests[i : i + 2]) for i in range(3)]
    pool.close()
    # The last three columns are written only where there is an ending.
    return [[*x.rollout[:-3], *(column[x.ends] for column in x.rollout[-3:])] for x in played]


@pytest.mark.parametrize("options", ENVS, ids=lambda each: "-".join(each.values()))
@settings(max_examples=8)
@given(
    slots=st.integers(2, 16),
    threads=st.integers(1, 3),
    copies=st.integers(0, 19),
    steps=st.integers(1, 60),
    limit=st.integers(1, 120),
)
def test_any_slots_and_threads_play_the_same_batches(
    every_thread, options, slots, threads, copies, steps, limit
):
    steps *= copies or 9
    method = {"estimator": "ppo", "num_envs": copies, "minibatches": 1} if copies else {}
    config = pgterm.configure(ep_len=limit, batch_size=steps, n_iter=1, **options, **method)
    np.testing.assert_equal(batches(config, slots, threads, steps), batches(config, 1, 1, steps))


def test_a_rollout_grows_for_episodes_far_longer_than_expected():
    config = pgterm.configure(env="Pendulum-v1", ep_len=9000, n_layers=0)
    together, alone = (batches(config, slots, 1, 10) for slots in (16, 1))
    assert len(alone[0][0]) == 9000
    np.testing.assert_equal(together, alone)


def test_a_batch_that_was_played_ahead_is_dropped_if_the_weights_change():
    trainer, plain = (trainer_for(eval_batch_size=size, batch_size=50) for size in (50, 0))
    for each in (trainer, plain):
        each.iterate()
        each.policy.apply(np.ones_like(each.policy.parameters()))
    np.testing.assert_equal(trainer.collect().rollout.outputs, plain.collect().rollout.outputs)


@pytest.mark.parametrize("stepper", [None, "compiled", "mujoco", "gymnasium"])
def test_a_session_goes_on_with_its_own_stepper(stepper):
    options = {"env": "Hopper-v5", "estimator": "ppo", "batch_size": 64, "stepper": stepper}
    whole = train(n_iter=4, **options)
    train("run", n_iter=2, **options)
    assert pgterm.load("run").header.environment.stepper == (stepper or "compiled")
    assert results(pgterm.resume("run", 4)) == results(whole[2:])


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("--env Ant-v5 --stepper compiled", "use mujoco or gymnasium"),
        ("--env CartPole-v1 --stepper mujoco", "use compiled or gymnasium"),
        ("--env Blackjack-v1 --stepper compiled", "use gymnasium"),
        ("--env Pendulum-v1 --env-arg g=3 --stepper compiled", "with its --env-arg"),
    ],
)
def test_a_stepper_that_cannot_run_it_is_refused(cli, line, mend):
    outcome = cli(f"train {line}")
    assert (outcome.status, mend in outcome.err) == (2, True)
