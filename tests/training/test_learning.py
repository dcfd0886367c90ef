"""Probe tasks whose best policy and value are known."""

import numpy as np
import pytest

import pgterm
from pgterm.estimators import ESTIMATORS
from pgterm.kernels.nn.shape import Head, affines, by_affine
from pgterm.training.shapes import first_parameters
from running import shape_of, train, trainer_for

CUES = np.array([[-1, 0], [1, 0]], np.float32)


@pytest.mark.parametrize("continuous", [False, True], ids=["discrete", "continuous"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_estimator_finds_the_best_policy_and_its_value(estimator, continuous):
    """The best action earns 1 a step later, so the two states are worth γ and 1."""
    method = ESTIMATORS[estimator]
    options = {
        "env": "small_envs:Delayed-v0",
        "env_args": {"continuous": continuous},
        "discount": 0.5,
    }
    options |= {"batch_size": 128, "eval_batch_size": 0, "layer_size": 16, "anneal_lr": True}
    options |= (
        {"n_iter": 40, "learning_rate": 0.01} if method.reuses_batch else {"learning_rate": 0.03}
    )
    options |= {} if method.reuses_batch else {"normalize_advantages": True}
    if not method.uses("learning_rate"):
        options["baseline_learning_rate"] = options.pop("learning_rate")
    records = train("run", estimator=estimator, **options)
    policy = pgterm.load("run").policy("small_envs:Delayed-v0")
    greedy = np.ravel([policy(cue, greedy=True) for cue in CUES])
    assert greedy.tolist() == pytest.approx([-0.5, 0.5] if continuous else [0, 1], abs=0.1)
    assert records[-1].train_return > 0.9
    if method.has_critic:
        best = 0.5 if estimator == "reinforce-baseline" else (0.5 + 1) / 2
        assert records[-1].value_mean == pytest.approx(best, abs=0.07)


def test_nothing_is_learnt_when_the_discount_hides_the_reward():
    """The negative control: the same task, with the credit cut off."""
    options = {
        "env": "small_envs:Delayed-v0",
        "batch_size": 128,
        "eval_batch_size": 0,
        "n_iter": 50,
    }
    records = train(estimator="reinforce", discount=0, learning_rate=0.03, **options)
    assert len({record.policy_digest for record in records}) == 1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_ppo_solves_cartpole_with_no_other_flag(seed):
    assert train(estimator="ppo", seed=seed, n_iter=40, target=475)[-1].eval_return >= 475


def test_a_target_kl_cuts_the_epochs_short():
    options = {"estimator": "ppo", "learning_rate": 0.01, "n_iter": 1, "batch_size": 512}
    (free,), (held,) = train(**options), train(**options, target_kl=1e-4)
    assert 1 <= held.policy_steps < free.policy_steps == 80
    assert held.kl < free.kl


@pytest.mark.parametrize(("target", "factor"), [(1e-9, 2), (100, 0.5)])
def test_the_kl_penalty_adapts_towards_its_target(target, factor):
    records = train(estimator="ppo-kl", target_kl=target, n_iter=3, batch_size=64)
    assert [record.kl_penalty for record in records] == [1, factor, factor**2]


def test_annealing_falls_in_a_line():
    records = train(anneal_lr=True, n_iter=4, learning_rate=0.004, batch_size=10)
    assert [r.learning_rate for r in records] == pytest.approx([0.004, 0.003, 0.002, 0.001])


def test_a_run_ends_on_its_steps_or_its_target():
    records = train(total_steps=2500)
    assert records[-2].env_steps < 2500 <= records[-1].env_steps
    *_, last = records = train(target=50, estimator="reward-to-go")
    assert len(records) < 200 and min(last.eval_return, last.test_return) >= 50


def test_first_weights_are_orthogonal_or_within_pytorchs_bounds():
    shape = shape_of("20-20", 3, head=Head(means=2))
    config = pgterm.configure(init="orthogonal", log_std_init=-1)

    def first(config):
        *parts, log_stds = by_affine(shape, first_parameters(config, "policy", shape))
        return [x.split(part) for x, part in zip(affines(shape), parts, strict=True)], log_stds

    layers, log_stds = first(config)
    for (weights, biases), gain in zip(layers, [2**0.5, 2**0.5, 0.01], strict=True):
        np.testing.assert_allclose(np.linalg.svd(weights, compute_uv=False), gain, rtol=1e-5)
        assert not biases.any()
    assert log_stds.tolist() == [-1, -1]
    for weights, _ in first(pgterm.configure())[0]:
        assert 0.8 < np.abs(weights).max() * weights.shape[1] ** 0.5 <= 1


def test_sampled_actions_follow_the_policy():
    rollout = trainer_for(env="Acrobot-v1", batch_size=40_000).collect().rollout
    surprise = np.eye(3)[rollout.actions[:, 0].astype(int)] - np.exp(rollout.outputs)
    assert np.abs(surprise.mean(axis=0)).max() < 4 * 0.5 / np.sqrt(len(surprise))
    rollout = trainer_for(env="Pendulum-v1", batch_size=40_000, log_std_init=-1).collect().rollout
    noise = (rollout.actions - rollout.outputs) * np.e
    assert [noise.mean(), noise.std()] == pytest.approx([0, 1], abs=4 / np.sqrt(len(noise)))
