"""One whole update against a float64 twin that gets its gradients by finite differences."""

from types import SimpleNamespace

import numpy as np
import pytest

import float64_twins
from pgterm.estimators import ESTIMATORS
from pgterm.kernels import rng
from pgterm.kernels.rollout.buffer import CUT, GOING, TIME_LIMIT
from pgterm.runs.run import checked_environment
from pgterm.training.shapes import shapes
from running import parameters_of, trainer_for
from small_envs import Picky

TASKS = {
    "softmax": {"env": "CartPole-v1", "ep_len": 15},
    "gaussian": {"env": "Pendulum-v1", "ep_len": 15, "log_std_init": -0.3},
    "several softmaxes": {"env": "small_envs:Spaced-v0", "env_args": {"actions": "multidiscrete"}},
    "masked": {"env": "small_envs:Picky-v0"},
    "memory": {"env": "CartPoleNoVel-v1", "ep_len": 15, "layers": "gru2"},
    "masked, with memory": {"env": "small_envs:Picky-v0", "layers": "2-gru1"},
    "a picture, and mixed actions": {"env": "small_envs:Console", "layers": "conv1k5s2-2"},
}
SMALL = {"layer_size": 5, "discount": 0.9, "eval_batch_size": 0}
RAW = {"normalize_observations": False, "normalize_rewards": False}


def with_flat_pictures(rollout, spaces):
    """Its observations unpacked, with each pixel from 0 to 1."""
    scale = np.ones(spaces.inputs)
    scale[spaces.picture.places()] = 1 / 255
    final = np.where(rollout.endings[:, np.newaxis], rollout.final_observations, np.float32(0))
    now, final = (scale * spaces.unpacked(each) for each in (rollout.observations, final))
    return rollout._replace(observations=now, final_observations=final)


def small(options):
    """The options over those of a small network."""
    dense = ("layer_size", "n_layers") if "layers" in options else ()
    return {name: value for name, value in (SMALL | options).items() if name not in dense}


class Twin:
    """The algorithm from its definition, on a batch that the trainer collected."""

    def __init__(self, config, parameters, rollout):
        spaces = checked_environment(config).spaces
        if spaces.picture:
            rollout = with_flat_pictures(rollout, spaces)
        self.config, self.rollout, self.choices = config, rollout, spaces.choices
        self.shapes = shapes(config, spaces)
        self.start = {role: values.astype(np.float64) for role, values in parameters.items()}
        self.follows = np.append(False, rollout.endings[:-1] == GOING)
        self.unrolled = {
            role: float64_twins.unrolled(
                self.shapes[role], start, rollout.observations, self.follows
            )
            for role, start in self.start.items()
        }
        self.old = self.policy(self.start["policy"], slice(None))
        self.advantages, self.targets = self.estimate()
        self.advantage_std = self.advantages.std()
        if config.normalize_advantages:
            self.advantages = (self.advantages - self.advantages.mean()) / self.advantage_std

    def memory(self, role, rows):
        """A row that does not come after its own step before has the state that it first had."""
        rows = np.arange(len(self.follows))[rows]
        follows = self.follows[rows] & (np.diff(rows, prepend=rows[0]) == 1)
        return SimpleNamespace(states=self.unrolled[role][0].states[rows], follows=follows)

    def policy(self, parameters, rows):
        inputs, memory = self.rollout.observations[rows], self.memory("policy", rows)
        legal = Picky.legal_in(inputs) if "Picky" in self.config.env else None
        return float64_twins.policy(
            self.shapes["policy"], parameters, inputs, self.choices, legal, memory
        )

    def value(self, parameters, rows):
        inputs, memory = self.rollout.observations[rows], self.memory("critic", rows)
        return float64_twins.outputs(self.shapes["critic"], parameters, inputs, memory)[:, 0]

    def next_value(self, ends):
        _, after = self.unrolled["critic"]
        memory = SimpleNamespace(states=after[ends], follows=np.zeros(ends.sum()))
        inputs = self.rollout.final_observations[ends]
        return float64_twins.outputs(self.shapes["critic"], self.start["critic"], inputs, memory)[
            :, 0
        ]

    def estimate(self):
        config, rollout, name = self.config, self.rollout, self.config.estimator
        self.values, bootstrap_values = np.zeros((2, len(rollout.rewards)))
        if "critic" in self.start:
            self.values = self.value(self.start["critic"], slice(None))
        if name in ("n-step", "gae", "actor-critic", "ppo", "ppo-kl", "trpo"):
            going_on = np.isin(rollout.endings, (TIME_LIMIT, CUT))
            bootstrap_values[going_on] = self.next_value(going_on) if going_on.any() else 0
        plain = rollout.rewards, rollout.endings, bootstrap_values, config.discount
        valued = rollout.rewards, self.values, rollout.endings, bootstrap_values, config.discount
        if name in ("gae", "ppo", "ppo-kl", "trpo"):
            advantages = float64_twins.gae(*valued, config.gae_lambda)
            targets = (
                float64_twins.reward_to_go(*plain) if name == "gae" else advantages + self.values
            )
            return advantages, targets
        if name in ("rloo", "grpo"):
            return float64_twins.group_advantages(
                name, float64_twins.whole_return(*plain), rollout.endings, config.group_size
            ), None
        if name in ("n-step", "actor-critic"):
            targets = float64_twins.n_step_return(*valued, config.n_step if name == "n-step" else 1)
        else:
            whole = name.startswith("reinforce")
            targets = (float64_twins.whole_return if whole else float64_twins.reward_to_go)(*plain)
        return targets - self.values, targets

    def policy_terms(self, parameters, rows):
        config, advantages, actions = self.config, self.advantages[rows], self.rollout.actions[rows]
        new, old = self.policy(parameters, rows), self.policy(self.start["policy"], rows)
        ratio = np.exp(new.log_probability(actions) - old.log_probability(actions))
        bounded = ratio.clip(1 - config.clip, 1 + config.clip)
        terms = {"entropy": new.entropy()}
        gain = new.log_probability(actions) * advantages
        if config.method.reuses_batch:
            terms["approx_kl"], terms["clip_fraction"] = ratio - 1 - np.log(ratio), ratio != bounded
            terms["surrogate"] = ratio * advantages
            gain = terms["clipped_surrogate"] = np.minimum(ratio * advantages, bounded * advantages)
        if config.estimator == "ppo-kl":
            gain = terms["surrogate"] - config.kl_penalty * old.divergence_to(new)
        terms["policy_loss"] = -gain - config.entropy_bonus * new.entropy()
        return {name: values.mean() for name, values in terms.items()}

    def critic_terms(self, parameters, rows):
        values, limit = self.value(parameters, rows), self.config.value_clip
        held = (
            values.clip(self.values[rows] - limit, self.values[rows] + limit) if limit else values
        )
        squares = (np.array([values, held]) - self.targets[rows]) ** 2
        return {"baseline_loss": squares.max(axis=0).mean()}

    def descend(self, terms, loss, parameters, rate, minibatches, adam=None):
        """The weights, Adam, and each step's figures."""
        adam, steps = (
            adam or float64_twins.Adam(1e-5 if self.config.method.reuses_batch else 1e-8),
            [],
        )
        for rows in minibatches:
            gradient = float64_twins.finite_differences(
                lambda p, r=rows: terms(p, r)[loss], parameters
            )
            norm = np.linalg.norm(gradient)
            steps.append(terms(parameters, rows) | {"grad_norm": norm})
            if 0 < self.config.max_grad_norm < norm:
                gradient *= self.config.max_grad_norm / norm
            parameters = adam.step(parameters, gradient, rate)
        return parameters, adam, steps


def minibatches_of(config, rollout, iteration=0):
    size, count = len(rollout.rewards), config.minibatches
    if not config.method.reuses_batch:
        return [np.arange(size)], [np.arange(size)] * config.baseline_gradient_steps
    cuts = np.flatnonzero(rollout.endings[:-1]) + 1 if config.has_layer("gru") else size
    sequences = np.split(np.arange(size), cuts)
    shuffles = np.empty((config.epochs, len(sequences)), np.int64)
    key = rng.stream(config.seed, rng.Purpose.SHUFFLING, iteration)
    for epoch, shuffle in enumerate(shuffles):
        rng.fill_permutation(rng.substream(key, epoch), shuffle)
    orders = [np.concatenate([sequences[index] for index in each]) for each in shuffles]
    bounds = [size * part // count for part in range(1, count)]
    return [[rows for order in orders for rows in np.split(order, bounds)]] * 2


def check_against_twin(**options):
    trainer = trainer_for(**small(options))
    config, before, batch = trainer.config, parameters_of(trainer), trainer.collect()
    record, rollout = SimpleNamespace(**trainer.learn(batch).figures), batch.rollout
    unit = trainer.reward_scale  # 1, but for a user's task under -na
    twin, state = (
        Twin(config, before, rollout._replace(rewards=rollout.rewards / unit)),
        trainer.state(),
    )
    np.testing.assert_allclose(
        rollout.log_probabilities, twin.old.log_probability(rollout.actions), atol=1e-5
    )

    def check_network(role, terms, loss, rate, minibatches):
        weights, adam, steps = twin.descend(terms, loss, twin.start[role], rate, minibatches)
        gradients = state[f"{role}_adam"][0]  # after one step, a tenth of the gradient
        np.testing.assert_allclose(gradients, adam.mean, atol=1e-4 * np.abs(adam.mean).max())
        np.testing.assert_allclose(state[role], weights, atol=2e-3 * rate)
        return weights, steps

    for_policy, for_critic = minibatches_of(config, rollout)
    weights, steps = check_network(
        "policy", twin.policy_terms, "policy_loss", config.learning_rate, for_policy
    )
    expected = {name: np.mean([step[name] for step in steps]) for name in steps[0]}
    expected["advantage_std"] = unit * twin.advantage_std
    expected["kl"] = twin.old.divergence_to(twin.policy(weights, slice(None))).mean()
    if config.method.has_critic:
        rate, last_epoch = config.baseline_learning_rate, options.get("minibatches", 1)
        _, steps = check_network("critic", twin.critic_terms, "baseline_loss", rate, for_critic)
        losses = [step["baseline_loss"] for step in steps[-last_epoch:]]
        expected["baseline_loss"] = unit**2 * np.mean(losses)
        expected["value_mean"] = unit * twin.values.mean()
        expected["explained_variance"] = 1 - (twin.targets - twin.values).var() / twin.targets.var()
    logged = {name: getattr(record, name) for name in expected}
    assert logged == pytest.approx(expected, rel=1e-3, abs=2e-6)
    return record


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "estimator", [name for name, row in ESTIMATORS.items() if row.update_rule == "gradient-step"]
)
def test_one_step_estimators(estimator, task):
    check_against_twin(estimator=estimator, batch_size=100, **TASKS[task])


@pytest.mark.parametrize("task", TASKS)
def test_normalised_advantages_entropy_bonus_and_clipping(task):
    options = {"normalize_advantages": True, "entropy_bonus": 0.3, "max_grad_norm": 0.01}
    check_against_twin(estimator="gae", batch_size=100, activation="relu", **options, **TASKS[task])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "ppo", "clip": 0.03},
        {"estimator": "ppo", "clip": 0.03, "value_clip": 0.02, "entropy_bonus": 0.1},
        {"estimator": "ppo-kl", "kl_penalty": 3},
    ],
    ids=["clipped", "value-clipped", "penalised"],
)
def test_ppo(options, task):
    shape = {"batch_size": 100, "num_envs": 2, "epochs": 2, "minibatches": 3}
    record = check_against_twin(learning_rate=0.02, **shape, **options, **RAW, **TASKS[task])
    assert record.policy_steps == 6
    assert record.clip_fraction > 0 or "clip" not in options, "the clip must have been exercised"


@pytest.mark.parametrize("task", TASKS)
def test_grpo(task):
    shape = {"batch_size": 100, "group_size": 3, "epochs": 2, "minibatches": 3, "clip": 0.03}
    record = check_against_twin(estimator="grpo", learning_rate=0.02, **shape, **RAW, **TASKS[task])
    assert record.clip_fraction > 0


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("limit", [0.01, 3.0], ids=["quadratic", "past it"])
def test_trpo(task, limit):
    """The twin forms the Fisher matrix, and solves for the natural gradient outright."""
    shape = {"batch_size": 100, "num_envs": 2, "epochs": 2, "minibatches": 3, "init": "uniform"}
    options = {"target_kl": limit, "cg_iterations": 200, "entropy_bonus": 0.05, "n_layers": 1}
    trainer = trainer_for(estimator="trpo", **small(shape | options | RAW | TASKS[task]))
    config, before, batch = trainer.config, parameters_of(trainer), trainer.collect()
    trace, everything = trainer.learn(batch), slice(None)
    twin = Twin(
        config, before, batch.rollout._replace(rewards=batch.rollout.rewards / trace.reward_scale)
    )
    start = twin.start["policy"]

    def objective(parameters):
        terms = twin.policy_terms(parameters, everything)
        return terms["surrogate"] + config.entropy_bonus * terms["entropy"]

    def kl(parameters):
        return twin.old.divergence_to(twin.policy(parameters, everything)).mean()

    damped = float64_twins.fisher(lambda p: twin.policy(p, everything), start) + 0.1 * np.eye(
        len(start)
    )
    natural = np.linalg.solve(damped, float64_twins.finite_differences(objective, start))
    step = np.sqrt(2 * limit / (natural @ damped @ natural)) * natural
    fraction = next(
        x
        for x in 0.8 ** np.arange(10)
        if kl(start + x * step) <= limit and objective(start + x * step) > objective(start)
    )
    moved = parameters_of(trainer)["policy"] - start
    np.testing.assert_allclose(moved, fraction * step, atol=1e-3 * abs(step).max())
    assert trace.figures["step_fraction"] == pytest.approx(fraction)
    assert trace.figures["kl"] == pytest.approx(kl(start + fraction * step), rel=2e-3)
    assert [each.accepted for each in trace.report.line_search].index(True) == len(
        trace.report.line_search
    ) - 1

    rate, (_, minibatches) = config.baseline_learning_rate, minibatches_of(config, batch.rollout)
    critic, *_ = twin.descend(
        twin.critic_terms, "baseline_loss", twin.start["critic"], rate, minibatches
    )
    np.testing.assert_allclose(parameters_of(trainer)["critic"], critic, atol=2e-3 * rate)


def test_a_line_search_that_finds_no_step_leaves_the_policy_as_it_was():
    trainer = trainer_for(estimator="trpo", env="Pendulum-v1", target_kl=1e6, batch_size=64)
    before, trace = parameters_of(trainer)["policy"], trainer.learn(trainer.collect())
    assert [each.accepted for each in trace.report.line_search] == [False] * 10
    assert (trace.figures["step_fraction"], trace.figures["kl"]) == (0, 0)
    np.testing.assert_array_equal(parameters_of(trainer)["policy"], before)


class TwinNormalisers:
    """Both normalisers from their definitions, keeping every row that they have seen."""

    def __init__(self, config):
        self.discount, self.carried = config.discount, np.zeros(config.copies)
        self.observations, self.returns = [], []

    def normalised(self, rollout):
        """Observations by the batches before this one, and rewards by this one too."""
        copies = len(self.carried)
        columns = rollout.rewards.reshape(copies, -1).T, rollout.endings.reshape(copies, -1).T
        for rewards, endings in zip(*columns, strict=True):
            self.returns.append(self.discount * self.carried + rewards)
            self.carried = np.where(np.isin(endings, (GOING, CUT)), self.returns[-1], 0)
        unit = max(np.std(self.returns), abs(np.mean(self.returns)) / 10)
        seen = np.concatenate(self.observations, dtype=np.float64) if self.observations else None
        mean, variance = (0, 1) if seen is None else (seen.mean(axis=0), seen.var(axis=0))
        self.observations.append(rollout.observations)
        final = np.where(rollout.endings[:, np.newaxis], rollout.final_observations, 0)
        now, final = (
            ((each - mean) / np.sqrt(variance + 1e-8)).clip(-10, 10)
            for each in (rollout.observations, final)
        )
        return rollout._replace(
            observations=now, final_observations=final, rewards=rollout.rewards / unit
        )


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_default_ppo_with_both_normalisers_over_three_updates(env):
    """Only the sizes differ from the defaults. The twin never takes up the trainer's weights."""
    sizes = {"layer_size": 3, "batch_size": 96, "epochs": 2, "minibatches": 2, "ep_len": 20}
    trainer = trainer_for(env=env, estimator="ppo", **sizes)
    config, weights = trainer.config, parameters_of(trainer)
    assert config.normalize_observations and config.normalize_rewards
    normalisers, adams = (
        TwinNormalisers(config),
        {role: float64_twins.Adam(1e-5) for role in weights},
    )
    for iteration in range(3):
        batch = trainer.collect()
        trace, twin = (
            trainer.learn(batch),
            Twin(config, weights, normalisers.normalised(batch.rollout)),
        )
        np.testing.assert_allclose(trace.samples.targets, twin.advantages, atol=1e-4)
        np.testing.assert_allclose(trace.estimate.value_targets, twin.targets, atol=1e-4)
        minibatches, _ = minibatches_of(config, batch.rollout, iteration)
        for role, terms, loss in (
            ("policy", twin.policy_terms, "policy_loss"),
            ("critic", twin.critic_terms, "baseline_loss"),
        ):
            rate = config.learning_rate
            weights[role], *_ = twin.descend(
                terms, loss, twin.start[role], rate, minibatches, adams[role]
            )
            np.testing.assert_allclose(
                parameters_of(trainer)[role], weights[role], atol=2e-3 * rate
            )


def test_a_batch_of_several_chunks_adds_up():
    trainer = trainer_for(batch_size=1500, eval_batch_size=0)
    before = parameters_of(trainer)
    trainer.learn(batch := trainer.collect())
    rollout = batch.rollout
    twin = Twin(trainer.config, before, rollout)
    taken = np.eye(2)[rollout.actions[:, 0].astype(int)]
    delta = (np.exp(twin.old.logs[0]) - taken) * twin.advantages[:, np.newaxis] / len(taken)
    expected = float64_twins.backpropagate(
        twin.shapes["policy"], twin.start["policy"], rollout.observations, delta
    )
    gradient = 10 * trainer.state()["policy_adam"][0]
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * np.abs(expected).max())
