"""Faults that other trainers have shipped, each ruled out on every stepper that it could touch."""

import numpy as np
import pytest

import float64_twins
import pgterm
import small_envs
from pgterm.kernels.rollout.buffer import TERMINATED, TIME_LIMIT
from pgterm.runs.run import checked_environment
from pgterm.training.shapes import shapes
from running import iterate_and_keep_rollout, train, trainer_for

# A pole to balance, paid 1 a step, on each stepper. Arguments send an id through Gymnasium.
POLES = {
    "compiled": {"env": "CartPole-v1"},
    "mujoco": {"env": "InvertedPendulum-v4", "stepper": "mujoco"},
    "gymnasium": {"env": "CartPole-v1", "env_args": {"sutton_barto_reward": False}},
}
BOUNDED = {
    "compiled": {"env": "MountainCarContinuous-v0"},
    "mujoco": {"env": "HalfCheetah-v5", "stepper": "mujoco"},
    "gymnasium": {"env": "small_envs:Recorder-v0", "env_args": {"continuous": True}},
}
on_every_stepper = pytest.mark.parametrize("stepper", POLES)


def set_weights(trainer, role, change):
    state = trainer.state()
    change(state[role])
    trainer.restore(state)


@on_every_stepper
@pytest.mark.parametrize(
    ("ending", "expected"), [(TIME_LIMIT, [9.5, 9.5]), (TERMINATED, [1.4, 0.5])]
)
def test_a_time_limit_bootstraps_and_a_terminal_state_does_not(stepper, ending, expected):
    """r = [1, 1], V = [0.5, 0.5], V(final) = 10, γ = 0.9, λ = 1."""
    options = {"estimator": "gae", "gae_lambda": 1, "discount": 0.9, "n_layers": 0}
    trainer = trainer_for(ep_len=2, batch_size=2, **options, **POLES[stepper])
    set_weights(trainer, "critic", lambda weights: np.copyto(weights, [1, 0, 0, 0, 0]))
    batch = trainer.collect()
    batch.rollout.observations[:, 0], batch.rollout.final_observations[1, 0] = 0.5, 10
    batch.rollout.endings[1] = ending
    assert trainer.learn(batch).estimate.advantages.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "env",
    [{"env": "small_envs:Constant-v0", "ep_len": 8}, {"env": "small_envs:Truncating-v0"}],
    ids=["our limit", "its own limit"],
)
@pytest.mark.parametrize("estimator", ["n-step", "gae", "actor-critic", "ppo"])
def test_the_critic_learns_the_value_of_going_on_for_ever(env, estimator):
    options = {"discount": 0.98, "batch_size": 16, "eval_batch_size": 0, "n_layers": 0}
    options |= {"estimator": estimator, "baseline_learning_rate": 0.2, "n_iter": 500, **env}
    assert train(**options)[-1].value_mean == pytest.approx(1 / (1 - 0.98), abs=1)
    assert train(**options, time_limit="terminal")[-1].value_mean < 10


@on_every_stepper
@pytest.mark.parametrize("estimator", ["reinforce", "ppo"])
def test_no_reset_step_is_trained_on(stepper, estimator):
    trainer = trainer_for(ep_len=2, batch_size=64, estimator=estimator, **POLES[stepper])
    record, rollout = iterate_and_keep_rollout(trainer)
    assert rollout.rewards.tolist() == [1] * 64
    assert (record.train_return, record.train_episodes) == (2, 32)


@on_every_stepper
@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "ppo", "batch_size": 8, "minibatches": 8},
        {"estimator": "ppo", "batch_size": 1, "minibatches": 1, "num_envs": 1},
        {"normalize_advantages": True, "normalize_rewards": True, "batch_size": 20},
    ],
    ids=["minibatches of one", "a batch of one", "equal returns"],
)
def test_degenerate_batches_leave_finite_weights(stepper, options):
    trainer = trainer_for(ep_len=2, **options, **POLES[stepper])
    for _ in range(3):
        trainer.iterate()
    assert all(np.isfinite(array).all() for array in trainer.state().values())


def gaussian_trainer(stepper, mean, log_std, **options):
    trainer = trainer_for(n_layers=0, ep_len=1, eval_batch_size=0, **options, **BOUNDED[stepper])
    size = checked_environment(trainer.config).spaces.outputs

    def fix(weights):
        weights[:], weights[-2 * size : -size], weights[-size:] = 0, mean, log_std

    set_weights(trainer, "policy", fix)
    return trainer


@on_every_stepper
@pytest.mark.parametrize("raw", [False, True])
def test_the_action_is_clipped_but_its_log_probability_is_the_samples(stepper, raw):
    small_envs.Recorder.received.clear()
    trainer = gaussian_trainer(stepper, 0, 0, batch_size=300, raw_actions=raw)
    rollout = trainer.collect().rollout
    standard = float64_twins.Gaussian(np.zeros(rollout.actions.shape), np.zeros(1))
    assert float64_twins.Gaussian(np.zeros((1, 1)), np.zeros(1)).log_probability(
        2.5
    ) == pytest.approx(-4.0439, abs=1e-4)
    np.testing.assert_allclose(
        rollout.log_probabilities, standard.log_probability(rollout.actions), rtol=1e-5
    )
    assert rollout.actions.max() > 2
    applied = rollout.actions if raw else rollout.actions.clip(-1, 1)
    if stepper == "gymnasium":
        assert np.array_equal(small_envs.Recorder.received, applied)
    elif stepper == "compiled":
        np.testing.assert_allclose(rollout.rewards, -0.1 * applied[:, 0] ** 2, rtol=1e-6)
    else:
        assert np.array_equal(trainer._collectors.training._slots[0, 1].actions[0], applied[-1])


@on_every_stepper
@pytest.mark.parametrize("log_std", [-104, 104])
def test_an_extreme_log_std_gives_finite_log_probabilities(stepper, log_std):
    trainer = gaussian_trainer(stepper, 0.3, log_std, batch_size=10)
    record, rollout = iterate_and_keep_rollout(trainer)
    assert np.isfinite([*rollout.log_probabilities, record.entropy, record.grad_norm]).all()


@on_every_stepper
def test_every_ratio_is_one_in_the_first_minibatch(stepper):
    """Exactly, and in later iterations too, when the observations' scale has moved."""
    trainer = trainer_for(
        estimator="ppo", epochs=1, minibatches=1, batch_size=400, **POLES[stepper]
    )
    for _ in range(3):
        record = trainer.iterate()
        assert (record.approx_kl, record.clip_fraction) == (0, 0)


def test_a_saved_policy_acts_as_the_trained_one_on_normalised_observations():
    options = {"env": "small_envs:Delayed-v0", "env_args": {"offset": 1000.0}, "estimator": "ppo"}
    options |= {"batch_size": 64, "eval_batch_size": 64}
    train("run", n_iter=3, **options)
    trainer = trainer_for(**options)
    for _ in range(3):
        trainer.iterate()
    rollout = trainer.collect().rollout
    policy = pgterm.load("run").policy("small_envs:Delayed-v0")
    observations = rollout.observations + trainer.state()["observation_origin"]
    for _ in range(2):
        np.testing.assert_allclose(
            policy.distribution(observations), np.exp(rollout.outputs), rtol=1e-6
        )
    assert np.ptp(rollout.outputs[:, 0]) > 0.01, "the observations must matter to it"


@on_every_stepper
def test_evaluation_moves_no_statistics_and_shifts_no_draw(stepper):
    options = {"estimator": "ppo", "batch_size": 64, "n_iter": 3, **POLES[stepper]}
    quiet, evaluated = train(eval_batch_size=0, **options), train(eval_batch_size=99, **options)
    assert [r.policy_digest for r in quiet] == [r.policy_digest for r in evaluated]


@pytest.mark.parametrize(("env", "inputs"), [("Blackjack-v1", 45), ("FrozenLake-v1", 16)])
def test_discrete_observations_become_one_hot(env, inputs):
    trainer = trainer_for(env=env, batch_size=20, eval_batch_size=0)
    rollout = trainer.collect().rollout
    assert (
        shapes(trainer.config, checked_environment(trainer.config).spaces)["policy"].inputs
        == inputs
    )
    assert set(rollout.observations.ravel()) == {0, 1}


def test_episodes_with_no_time_limit_end_at_a_stated_cap(cli):
    outcome = cli("train --env small_envs:Constant-v0 -n 1 -b 1 -eb 0 -l 0 --json")
    assert outcome.records[1]["train_length"] == 100_000
    assert "was cut at 100,000 steps" in outcome.err


def test_weights_that_overflow_end_the_run_unsaved():
    with pytest.raises(pgterm.RunError, match=r"iteration \d+: .*lower -lr"):
        train("run", env="Pendulum-v1", activation="relu", n_layers=8, learning_rate=1e6)
    for path in pgterm.load("run").folder.glob("checkpoints/*"):
        assert np.isfinite(np.load(path)["policy"]).all()
