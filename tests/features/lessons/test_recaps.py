"""Each sentence of each lesson's recap, against an exact calculation or a run."""

import itertools
import math
import random
import re
from pathlib import Path

import numpy as np
import pytest

import float64_twins
from pgterm.features.lessons import advantages, corridor, gaussian, loops, proof, theorem
from pgterm.features.lessons.lesson import EXHIBITS, lesson_files, read_lesson
from pgterm.features.lessons.reinforce_step import logits_for, reinforce_step, softmax
from pgterm.features.variance.records import ExactRequest
from running import train, trainer_for

CHECKED = []
PROBS = (0.1, 0.5, 0.8)


def recap(*openings):
    """The test is of the sentences that start so."""
    CHECKED.extend(openings)
    return lambda test: test


def facts(name, **dials):
    return EXHIBITS[name](**dials).facts()


def slope(function, at):
    return (function(at + 1e-6) - function(at - 1e-6)) / 2e-6


def sigmoid(theta):
    return 1 / (1 + math.exp(-theta))


def logit(prob):
    return math.log(prob / (1 - prob))


def exact(**request):
    *_, found = ExactRequest(repeats=0, **request).answer()
    return {row.name: row for row in found.estimators}


@recap("A policy π gives", "After an episode with", "For a softmax,", "So a positive return makes")
def test_one_update():
    logits = [0.3, -1.0, 2.0]
    update = reinforce_step(logits, 1, 4, 0.1)
    log_probability = lambda x: math.log(softmax(x)[1])  # noqa: E731
    assert sum(update.probabilities) == pytest.approx(1)
    gradient = float64_twins.finite_differences(log_probability, np.array(logits))
    assert update.deltas == pytest.approx(0.1 * 4 * gradient)
    assert gradient == pytest.approx(np.eye(3)[1] - update.probabilities)
    updates = [reinforce_step(logits_for(p), 0, 4, 0.1) for p in PROBS]
    assert all(x.new_probabilities[0] > x.probabilities[0] for x in updates)
    assert updates[0].deltas[0] > updates[1].deltas[0] > updates[2].deltas[0]


@recap("The objective J", "Gradient ascent takes", "Where states look alike", "Where one action is")
def test_the_dial():
    dice, theta = random.Random(0), logit(0.1)
    played = [-len(corridor.play(0.3, dice)) for _ in range(5000)]
    assert np.mean(played) == pytest.approx(corridor.true_return(0.3), rel=0.05)
    for _ in range(2000):
        theta += 0.01 * slope(lambda x: corridor.true_return(sigmoid(x)), theta)
    assert sigmoid(theta) == pytest.approx(corridor.BEST_PROB)
    # An ε-greedy policy with ε up to a half, which is far more than anyone uses.
    greedy = [corridor.true_return(p) for e in (0.01, 0.1, 0.5) for p in (e / 2, 1 - e / 2)]
    assert max(greedy) < corridor.true_return(corridor.BEST_PROB) - 1
    certainty = facts("certainty")
    assert certainty["last_worse"] < certainty["greedy_worse"] / 10


@recap("By the log-derivative", "The estimate's variance", "Reward-to-go drops", "With a discount,")
def test_why_it_works():
    assert facts("fork")["mean_update"] == pytest.approx(facts("fork")["true_slope"])
    errors = [exact(episodes=n)["reinforce"].mse ** 0.5 for n in (100, 400)]
    assert errors[0] == pytest.approx(2 * errors[1])
    for env in ("chain", "corridor", "CliffWalking-v1"):
        rows = exact(env=env, discount=1.0)
        assert rows["reward-to-go"].bias_sq == pytest.approx(0, abs=1e-9)
        assert rows["reward-to-go"].variance < rows["reinforce"].variance
    assert exact(discount=0.8)["reward-to-go"].bias_sq > 1e-6


@recap("Subtracting a baseline", "A good baseline", "What is left of")
def test_baselines():
    at_value = facts("baseline", prob=0.9, baseline=9.8)
    assert (at_value["value"], at_value["best_baseline"]) == pytest.approx((9.8, 8.2))
    assert at_value["mean"] == pytest.approx(at_value["true_slope"])
    spreads = [facts("baseline", prob=0.9, baseline=b)["spread"] for b in (8.2, 9.8, 0, 24)]
    assert spreads == sorted(spreads) and spreads[0] < spreads[1] - 0.1
    task = proof.Task(0.3)
    gains = np.subtract(task.action_values("middle"), task.value("middle"))
    assert gains @ [0.3, 0.7] == pytest.approx(0) and gains[0] > 0


@recap("Normalising centres", "GRPO standardises")
def test_equal_returns_teach_nothing_only_under_the_whole_return():
    def gradient_norm(estimator, **more):  # no pole falls within five steps
        return train(estimator=estimator, ep_len=5, batch_size=200, n_iter=1, **more)[0].grad_norm

    assert gradient_norm("reinforce", normalize_advantages=True) == 0 == gradient_norm("grpo")
    assert gradient_norm("reward-to-go", normalize_advantages=True) > 0.01


@recap("A critic learns V", "Bootstrapping from", "GAE sums")
def test_critics():
    right, wrong = exact(discount=1.0), exact(discount=1.0, critic_error=0.2)
    assert right["actor-critic"].bias_sq == pytest.approx(0, abs=1e-12)
    assert wrong["actor-critic"].bias_sq > 1e-6
    for rows in (right, wrong):
        assert rows["actor-critic"].variance < rows["baseline"].variance
    assert facts("gae", trace_decay=0)["advantage_1"] == facts("gae")["error_1"]
    assert facts("gae", trace_decay=1)["advantage_1"] == facts("gae")["monte_carlo_1"]


@recap("Write gae(")
def test_the_command_that_lesson_5_gives(cli):
    Path("mine.py").write_text("from student_answers import gae")
    command = re.search("pgterm (.*)", read_lesson(lesson_files()[4]).recap[-1])[1]
    assert "agrees" in cli(command).out


@recap("PPO reuses", "Clipping removes", "Clipping discourages")
def test_ppo():
    for ratio, advantage, gain in (
        (1.5, 1, 0),
        (0.5, -1, 0),
        (0.5, 1, 1),
        (1.5, -1, -1),
        (1, 2, 2),
    ):
        found = slope(lambda r: advantages.clipped_objective(r, advantage, 0.2), ratio)  # noqa: B023
        assert found == pytest.approx(gain)
    assert slope(lambda r: advantages.penalised_objective(r, 1, 3, 0.5), 1.8) < 0

    def largest_ratio(clip):
        trainer = trainer_for(estimator="ppo", clip=clip, learning_rate=0.01, batch_size=512)
        samples = trainer.learn(trainer.collect()).samples
        new = float64_twins.Softmax(
            trainer.policy.forward(samples.observations, np.arange(512)), [2]
        )
        return np.exp(new.log_probability(samples.actions) - samples.log_probabilities).max()

    assert 1.25 < largest_ratio(0.2) < largest_ratio(10)


@recap("A step of one size", "TRPO follows", "RLOO's baseline")
def test_trust_regions_and_groups():
    assert facts("trust-region", step=1)["kl"] > 5 * facts("trust-region", prob=0.95, step=1)["kl"]
    for record in train(estimator="trpo", target_kl=0.01, n_iter=5):
        assert 0.005 < record.kl <= 0.01 and record.surrogate > 0
    mean = 0
    for group in itertools.product(theorem.FORK, repeat=3):
        first, *others = (sum(path.rewards) for path in group)
        chance = math.prod(path.probability(0.3) for path in group)
        mean += chance * (first - np.mean(others)) * sum(group[0].grads(0.3))
    assert mean == pytest.approx(theorem.true_gradient(theorem.FORK, 0.3))


@recap("The product rule", "Unrolled to the end", "So ∇J is the mean", "As ∇π = π")
@pytest.mark.parametrize("prob", PROBS)
def test_the_proof(prob):
    task, truth = proof.Task(prob), (4 + 12 * prob**2) * prob * (1 - prob)  # as J = 4p + 4p³
    assert task.value_gradient("start") == pytest.approx(truth)
    for steps in range(4):
        unrolled = sum(task.weighted_terms(task.chances(step)) for step in range(steps))
        assert unrolled + task.still_rolled(steps) == pytest.approx(truth)
    assert task.still_rolled(3) == 0

    def episodes(state):
        if state == proof.END:
            return [theorem.Trajectory("", ())]
        return [
            theorem.Trajectory(action + rest.actions, (reward, *rest.rewards))
            for action, (reward, following) in zip("AB", proof.MOVES[state], strict=True)
            for rest in episodes(following)
        ]

    def mean(of):
        return theorem.moments(episodes("start"), prob, of).mean

    found = facts("proof", prob=prob)
    assert found["length"] == pytest.approx(mean(lambda path: len(path.actions)))
    assert found["length"] * found["per_step"] == pytest.approx(truth)
    assert mean(lambda path: path.estimate(prob, path.to_go())) == pytest.approx(truth)


@recap("For a continuous action", "With z =", "Along ln σ")
@pytest.mark.parametrize("action", [-2, 0.7, 1.2, 3])
def test_a_gaussian_update(action):
    found = facts("gaussian", mean=1, std=0.5, action=action, episode_return=2)

    def log_density(theta):
        return math.log(gaussian.density(action, theta[0], math.exp(theta[1])))

    gradient = float64_twins.finite_differences(log_density, np.array([1, math.log(0.5)]))
    assert [found["mean_delta"], found["std_delta"]] == pytest.approx(0.1 * 2 * gradient)
    assert (found["new_mean"] > 1) == (action > 1)
    assert (found["new_std"] > 0.5) == (abs(action - 1) > 0.5)


@recap("So σ is learnt", "Gradient ascent climbs", "A random policy sees", "An entropy bonus keeps")
def test_the_hills():
    lone = facts("hills", std=1, near_height=0)
    assert lone["widest"] > 1.5 and lone["last_std"] < 0.2 and lone["on_high_hill"] == 100
    assert facts("hills")["on_low_hill"] > 90 < facts("hills", std=2.5)["on_high_hill"]
    assert slope(lambda x: gaussian.expected_reward(x, 0.1, 1), 0) == pytest.approx(0, abs=1e-5)

    draws = 1 + 2.5 * np.random.default_rng(0).standard_normal(200_000)
    sampled = gaussian.expected_reward(draws, 0, 1).mean()
    assert gaussian.expected_reward(1, 2.5, 1) == pytest.approx(sampled, rel=0.02)
    for std, hills in ((0.75, 2), (2.5, 1)):
        rising = np.diff(gaussian.expected_reward(np.linspace(-9, 12, 500), std, 1)) > 0
        assert (rising[:-1] & ~rising[1:]).sum() == hills
    helped = facts("hills", entropy_bonus=0.3)
    assert helped["on_high_hill"] > 90 and helped["last_std"] > 0.2 and helped["last_return"] < 2.9


@recap("A continuing task", "A discount makes", "Subtracting the average", "With those,")
@pytest.mark.parametrize("prob", PROBS)
def test_average_reward(prob):
    trips = random.Random(0).choices([*loops.LOOPS.values()], [prob, 1 - prob], k=50_000)
    assert np.concatenate(trips).mean() == pytest.approx(loops.average_reward(prob), rel=0.01)
    found = facts("loops", prob=prob)
    assert found["discounted_a"] > found["discounted_b"] and found["rate_a"] < found["rate_b"]
    each_trip = prob * found["differential_a"] + (1 - prob) * found["differential_b"]
    assert each_trip == pytest.approx(0, abs=1e-12)
    truth = slope(lambda theta: loops.average_reward(sigmoid(theta)), logit(prob))
    assert [found["by_theorem"], found["true_slope"]] == pytest.approx([truth] * 2)


def test_no_sentence_is_unchecked():
    sentences = [each for file in lesson_files() for each in read_lesson(file).recap]
    assert [each for each in sentences if not each.startswith(tuple(CHECKED))] == []
    assert len(sentences) == len(CHECKED)
