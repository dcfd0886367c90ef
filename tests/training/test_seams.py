"""The Model's contract, and an update rule that only this file knows."""

import dataclasses

import numpy as np
import pytest

import float64_twins
import pgterm
from pgterm.estimators import ESTIMATORS
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.losses import Loss
from pgterm.training.trainer import digest
from pgterm.training.updates import UPDATE_RULES, UpdateReport, UpdateRule
from running import parameters_of, results, train, trainer_for


def trainer_and_samples(env):
    trainer = trainer_for(env=env, batch_size=50, ep_len=25, layer_size=5)
    trainer.iterate()  # so that Adam has a state to disturb
    trajectories, samples = trainer.load(trainer.collect(), trainer.config)
    return trainer, samples._replace(targets=trajectories.reward_to_go())


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_only_apply_changes_a_model(env):
    trainer, samples = trainer_and_samples(env)
    before, policy = trainer.state(), trainer.policy
    gradient, report = policy.gradient(Loss(losses.POLICY_GRADIENT), samples)
    policy.jvp(samples, gradient)
    policy.forward(samples.observations, np.arange(3))
    np.testing.assert_equal(trainer.state(), before)
    assert report.gradient_norm == pytest.approx(np.linalg.norm(gradient), rel=1e-5)

    policy.apply(-0.01 * gradient)
    np.testing.assert_equal(
        trainer.state(), before | {"policy": before["policy"] - 0.01 * gradient}
    )


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_jacobian_vector_product_matches_finite_differences(activation):
    trainer = trainer_for(activation=activation, layer_size=7, batch_size=20)
    _, samples = trainer.load(trainer.collect(), trainer.config)
    policy, seen = trainer.policy, samples.observations
    weights = policy.parameters().astype(np.float64)
    direction = np.random.default_rng(0).standard_normal(len(weights), np.float32)
    up, down = (
        float64_twins.outputs(policy.shape, weights + nudge * np.float64(direction), seen)
        for nudge in (1e-7, -1e-7)
    )
    np.testing.assert_allclose(policy.jvp(samples, direction), (up - down) / 2e-7, atol=1e-6)


class SignStep(UpdateRule):
    def update(self, policy, critic, iteration):
        gradient, report = policy.model.gradient(Loss(losses.POLICY_GRADIENT), policy.samples)
        policy.model.apply(-policy.learning_rate * np.sign(gradient))
        return UpdateReport(report, critic=None)


def test_a_new_update_rule_trains_resumes_and_is_inspected(monkeypatch, cli):
    row = dataclasses.replace(ESTIMATORS["reward-to-go"], update_rule="sign")
    monkeypatch.setitem(UPDATE_RULES, "sign", SignStep)
    monkeypatch.setitem(ESTIMATORS, "reward-to-go", row)
    options = {"estimator": "reward-to-go", "learning_rate": 0.002, "normalize_advantages": True}

    trainer = trainer_for(**options)
    before, _ = parameters_of(trainer)["policy"], trainer.iterate()
    assert abs(parameters_of(trainer)["policy"] - before) == pytest.approx(0.002, rel=1e-4)

    whole = train(n_iter=20, **options)
    assert whole[-1].train_return > 2 * whole[0].train_return
    train("run", n_iter=7, **options)
    assert results(pgterm.resume("run", 20)) == results(whole[7:])
    assert cli("inspect run --update 9 --episode 0 --json").records[0]["matches_log"]


class HeavyBall(UpdateRule):
    """It changes its state in place, and hands out that very array."""

    def __init__(self, *given):
        super().__init__(*given)
        self.velocity = np.zeros(self.parameters, np.float32)

    def update(self, policy, critic, iteration):
        gradient, report = self.policy_gradient(policy)
        self.velocity *= 0.5
        self.velocity += gradient
        policy.model.apply(-policy.learning_rate * self.velocity)
        return UpdateReport(report, critic=None)

    def state(self):
        return {"velocity": self.velocity}

    def restore(self, saved):
        self.velocity = saved["velocity"]


def test_a_rules_saved_state_stays_as_it_was_and_shared_options_reach_it(monkeypatch):
    monkeypatch.setitem(UPDATE_RULES, "gradient-step", HeavyBall)
    trainer = trainer_for(max_grad_norm=0.001, batch_size=50)
    trainer.iterate()
    saved = trainer.state()
    assert np.linalg.norm(saved["velocity"]) == pytest.approx(0.001, rel=1e-5)
    second = trainer.iterate().policy_digest
    for _ in range(2):
        trainer.restore(saved)
        assert trainer.iterate().policy_digest == second
    with_bonus = trainer_for(max_grad_norm=0.001, batch_size=50, entropy_bonus=10.0)
    assert with_bonus.iterate().policy_digest != digest(saved["policy"])


def test_every_estimator_names_an_update_rule():
    assert {each.update_rule for each in ESTIMATORS.values()} == UPDATE_RULES.keys() - {
        "users-surrogate"
    }


def test_trying_another_config_leaves_the_trainers_own_alone():
    trainer = trainer_for(estimator="ppo-kl", batch_size=64)
    config, batch = trainer.config, trainer.collect()
    trace = trainer.learn(batch, pgterm.configure(estimator="gae", learning_rate=0.5))
    assert trace.figures["learning_rate"] == 0.5
    assert "kl_penalty" not in trace.figures
    assert trainer.config is config
    assert trainer.state()["kl_penalty"] == config.kl_penalty
