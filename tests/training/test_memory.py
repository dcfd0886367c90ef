"""Networks that remember: what their state is at each step, and that everything carries it."""

import gymnasium
import numpy as np
import pytest

import float64_twins
import pgterm
import small_envs
from pgterm.envs.gym.own_tasks import CartPoleNoVel
from pgterm.kernels.nn.sequences import LONGEST
from pgterm.kernels.rollout.buffer import CUT, GOING, TERMINATED, TIME_LIMIT, joined, section
from pgterm.training.gym import workers
from running import parameters_of, results, train, trainer_for

BLIND = {"env": "CartPoleNoVel-v1", "layers": "gru5-4", "eval_batch_size": 30}
COPIES = {"estimator": "ppo", "batch_size": 60, "num_envs": 3, "minibatches": 2, "epochs": 2}
STILL = {"learning_rate": 0, "normalize_observations": False, "normalize_rewards": False}


def from_the_start(trainer, role, rollout):
    """A network's outputs on a rollout whose episodes go on past a cut, and at its endings."""
    shape, weights = trainer.models[role].shape, np.float64(parameters_of(trainer)[role])
    follows = np.append(False, np.isin(rollout.endings[:-1], (GOING, CUT)))
    memory, after = float64_twins.unrolled(shape, weights, rollout.observations, follows)
    outputs = float64_twins.outputs(shape, weights, rollout.observations, memory)
    memory.states, memory.follows = after, np.zeros_like(follows)
    final = np.where(rollout.endings[:, np.newaxis], rollout.final_observations, 0)
    return outputs, float64_twins.outputs(shape, weights, final, memory)


@pytest.mark.parametrize("stepper", ["compiled", "gymnasium"])
def test_an_end_resets_the_state_a_cut_carries_it_and_a_limit_bootstraps_from_it(stepper):
    trainer = trainer_for(**BLIND | COPIES | STILL, init="uniform", ep_len=17, stepper=stepper)
    batches = [(batch := trainer.collect(), trainer.learn(batch)) for _ in range(6)]
    for copy in range(3):
        own = slice(20 * copy, 20 * (copy + 1))
        rollout = joined([section(batch.rollout, own.start, own.stop) for batch, _ in batches])
        assert {*rollout.endings} == {GOING, CUT, TERMINATED, TIME_LIMIT}
        logits, _ = from_the_start(trainer, "policy", rollout)
        np.testing.assert_allclose(
            rollout.outputs, float64_twins.Softmax(logits, [2]).logs[0], atol=1e-5
        )

        values, next_values = from_the_start(trainer, "critic", rollout)
        scans = [trace.trajectories for _, trace in batches]
        found = np.concatenate([[x.values[own], x.bootstrap_values[own]] for x in scans], axis=1)
        bootstrap_values = next_values[:, 0] * np.isin(rollout.endings, (CUT, TIME_LIMIT))
        np.testing.assert_allclose(found, [values[:, 0], bootstrap_values], atol=1e-5)


def test_the_state_goes_on_past_the_longest_sequence():
    options = {"env": "Pendulum-v1", "layers": "gru3", "ep_len": 2 * LONGEST + 7}
    trainer = trainer_for(estimator="gae", batch_size=1, **options)
    batch = trainer.collect()
    scans, samples = trainer.load(batch, trainer.config)
    assert np.flatnonzero(samples.memory.follows == 0).tolist() == [0, LONGEST, 2 * LONGEST]
    values, _ = from_the_start(trainer, "critic", batch.rollout)
    np.testing.assert_allclose(scans.values, values[:, 0], atol=1e-4)
    rows = np.arange(len(values))
    again = trainer.policy.forward(samples.observations, rows, samples.memory)
    assert np.array_equal(again, batch.rollout.outputs)


@pytest.mark.parametrize("options", [COPIES, {"estimator": "gae", "batch_size": 60}], ids=str)
@pytest.mark.parametrize("env", ["CartPoleNoVel-v1", "small_envs:Picky-v0", "Crumbs-v0"])
def test_a_resume_and_a_branch_go_on_exactly(cli, env, options):
    options = BLIND | options | {"env": env}
    if env == "Crumbs-v0":
        options["layers"] = "conv3k3s2-gru4"
    whole = train(n_iter=5, **options)
    train("run", n_iter=3, **options)
    branch = cli(f"train --from run --env {env} -n 2 --json").records[1:-1]
    assert [x["policy_digest"] for x in branch] == [x.policy_digest for x in whole[3:]]
    assert results(pgterm.resume("run", 5, env=env)) == results(whole[3:])


@pytest.mark.parametrize("estimator", ["reward-to-go", "ppo", "trpo"])
def test_threads_change_nothing(estimator):
    options = BLIND | {"layers": "gru64", "estimator": estimator, "batch_size": 2400, "n_iter": 2}
    assert results(train(threads=2, **options)) == results(train(threads=1, **options))


def test_workers_carry_the_memory_and_a_pictures_bytes(monkeypatch):
    small_envs.Recorder.received.clear()  # or the workers' module would differ from this one
    options = COPIES | {"env": "small_envs:Console", "layers": "conv2k3-gru3", "batch_size": 36}
    alone, batches, accept = train(n_iter=3, **options), [], workers._accepted
    monkeypatch.setattr(workers, "_worth", lambda *_: 2)
    monkeypatch.setattr(workers, "_accepted", lambda x: batches.append(x) or accept(x))
    assert results(train(threads=2, n_iter=3, **options)) == results(alone)
    assert len(batches) >= 6, "each training and evaluation batch"


def test_memory_balances_a_pole_that_a_perceptron_cannot():
    options = {"env": "CartPoleNoVel-v1", "tuned": True}
    assert train(**options)[-1].eval_return > 400
    assert train(**options, layers="64-64")[-1].eval_return < 100


def test_a_policy_remembers_until_it_is_reset():
    train("run", n_iter=2, **BLIND | COPIES)
    policy, seen = pgterm.load("run").policy(), np.float32([[0.1, 0.05], [-0.3, 0.1]])
    fresh = policy.distribution(seen)
    policy(seen)
    later = policy.distribution(seen)
    assert (later != fresh).all()
    assert np.array_equal(policy.distribution(seen), later), "looking moves no memory"

    policy.reset([True, False])
    assert np.array_equal(policy.distribution(seen), [fresh[0], later[1]])
    with pytest.raises(pgterm.UsageError, match=r"remembers 2 episodes.*reset"):
        policy(seen[0])
    policy.reset()
    assert np.array_equal(policy.distribution(seen[0]), fresh[:1])


def test_play_and_python_take_the_same_actions(cli):
    train("run", env="CartPoleNoVel-v1", tuned=True, total_steps=10_000)
    played = cli("play run --greedy --episodes 3 --json").records[1:-1]
    policy, env = pgterm.load("run").policy(), gymnasium.wrappers.TimeLimit(CartPoleNoVel(), 500)
    for index, episode in enumerate(played):
        seed = np.random.default_rng([0, index]).integers(2**63) % 2**31
        (observation, _), steps, over = env.reset(seed=int(seed)), 0, False
        policy.reset()
        while not over:
            observation, _, terminated, truncated, _ = env.step(policy(observation, greedy=True))
            steps, over = steps + 1, terminated or truncated
        assert steps == episode["length"]


@pytest.mark.parametrize(
    "options",
    [BLIND | COPIES, {"env": "small_envs:Console", "layers": "conv2k3-gru3", "batch_size": 30}],
    ids=["memory", "all at once"],
)
def test_the_inspector_and_the_variance_lab_follow_the_memory(cli, options):
    from pgterm.config.permits import Permit
    from pgterm.features.inspector import answer, one_step
    from pgterm.features.inspector.records import StepRequest

    train("run", n_iter=3, **options)
    env = f"--env {options['env']}"
    (seen,) = cli(f"inspect run --update 2 --episode 1 {env} --json").records
    assert seen["matches_log"]
    assert sum(each["push"] for each in seen["episodes"]) == pytest.approx(1, abs=1e-4)
    assert sum(each["name"].startswith("gru") for each in seen["layers"]) == 2

    # One step's score, by a backward pass through its past, agrees with its share of the gradient.
    step = seen["steps"][3]
    request = StepRequest("run", 2, Permit(options["env"]), 1, step["t"])
    *_, opened = answer.answer(request)
    along = step["weight"] * (opened.own_effect + opened.others_effect) / seen["batch_steps"]
    assert along / seen["outcome"]["grad_norm"] ** 2 == pytest.approx(step["push"], rel=1e-3)
    assert "its memory of the episode" in str(one_step.worksheet(opened))
    assert cli(f"variance run --update 2 --batches 10 --no-race {env}").status == 0


def test_a_tuned_branch_keeps_its_parents_layers(cli):
    train("run", env="CartPoleNoVel-v1", estimator="ppo", n_iter=1, layer_size=5)
    header = cli("train --from run --tuned -n 1 --json").records[0]
    assert header["environment"]["layers"] == "5-5"
