"""Whole runs on the device follow the CPU's, under each estimator and on each kind of task."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import pgterm
from pgterm.envs.catalogue import CATALOGUE
from pgterm.envs.opening import open_environment
from pgterm.estimators import ESTIMATORS
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.cuda.driver import SIMULATED, gpu
from pgterm.training.cuda import readiness
from pgterm.training.cuda.group import Group
from pgterm.training.cuda.plans import share_measured_on_gpu
from pgterm.training.devices import Device
from pgterm.training.grouping import joins_groups
from pgterm.training.noise import independent_stops
from pgterm.training.trainer import Trainer
from running import gradients_of_parts, results

# A GPU gets the usual networks, whose kernels its other tests share.
NETWORK = {"n_layers": 1, "layer_size": 4} if SIMULATED else {}
TINY = {"n_iter": 2, "batch_size": 12, "eval_batch_size": 4, "ep_len": 5} | NETWORK
CLASSIC = [name for name, entry in CATALOGUE.items() if entry.family == "classic"]


def tiny(estimator, **more):
    small = {"num_envs": 2, "epochs": 2, "minibatches": 2, "baseline_gradient_steps": 2}
    small |= {"group_size": 2, "cg_iterations": 2}
    own = {name: value for name, value in small.items() if ESTIMATORS[estimator].uses(name)}
    return TINY | own | {"estimator": estimator, "discount": 0.9} | more


def numbers(record):
    """Each device finds the gradient's noise from parts of its own choosing."""
    return {
        name: value
        for name, value in record.items()
        if isinstance(value, int | float) and not name.startswith("gradient_")
    }


@pytest.mark.parametrize(
    "options",
    [
        *(  # CartPole's episodes, when so short, are all alike, and would leave rloo no gradient
            tiny(name, env="Pendulum-v1" if i % 2 or name == "rloo" else "CartPole-v1")
            for i, name in enumerate(ESTIMATORS)
        ),
        *(tiny("ppo", env=name, epochs=1) for name in CLASSIC[2:-1]),
        tiny("ppo", env="Pendulum-v1", action_noise_std=0.5, anneal_lr=True, eval_greedy=True),
        tiny("ppo", num_envs=17, batch_size=34, epochs=1, value_clip=0.01, entropy_bonus=0.1),
        tiny("baseline", n_iter=None, total_steps=24, anneal_lr=True, normalize_rewards=True),
        tiny("ppo", schedule="lr=0.02..0.01 ent-coef=1..0 clip=0.001..0 gae-lambda=0.2..1"),
        tiny("gae", n_iter=None, total_steps=24, anneal_horizon=9, schedule="gae-lambda=1..0"),
        tiny("ppo", env="InvertedPendulum-v4", target_kl=1e-9),
        tiny("ppo", env="Hopper-v5", epochs=1),
        tiny("ppo", env="Taxi-v4", n_iter=1, batch_size=4, epochs=1, minibatches=1, ep_len=2),
        tiny("gae", env="FrozenLake-v1", normalize_advantages=True, activation="relu", n_layers=2),
        tiny("gae", env="small_envs:Picky-v0", n_iter=1) | {"estimator": "users_estimators:gae"},
        tiny(
            "gae", env="untidy_envs:Signpost-v0", env_args={"wage": 1e-9}, normalize_advantages=True
        ),
    ],
    ids=lambda options: f"{options['estimator']}-{options.get('env', 'CartPole-v1')}",
)
def test_a_run_follows_the_cpus(options):
    config, pool, found = pgterm.configure(device="cuda", **options), ThreadPool(1), []
    for device in (None, Device(pool, follows_gpu=True)):
        with contextlib.closing(open_environment(config)) as env:
            trainer = Trainer(config, env, pool, device)
            if not device and joins_groups(config, env):
                trainer = Group([config], env).admit(trainer)
            records = [trainer.iterate() for _ in range(config.n_iter or 2)]
            found.append((results(records), trainer.snapshot()()))

    (records, state), (expected_records, expected_state) = found
    for ours, theirs in zip(records, expected_records, strict=True):
        assert numbers(ours) == pytest.approx(numbers(theirs), rel=2e-3, abs=2e-5)
    assert [(x, y.dtype, y.shape) for x, y in state.items()] == [
        (x, y.dtype, y.shape) for x, y in expected_state.items()
    ]
    errors = {
        name: abs(state[name] - right).max() / (abs(right).max() or 1)
        for name, right in expected_state.items()
        if right.size
    }
    print(f"{config.estimator} on {config.env}: {max(errors.values()):.1e}")
    assert max(errors.values()) < 2e-3, errors


@pytest.mark.parametrize(
    "options",
    [
        tiny("gae", env="Pendulum-v1", batch_size=40),
        tiny("rloo", env="Pendulum-v1", batch_size=20),
        tiny("ppo", env="Pendulum-v1", num_envs=3, epochs=1),
        tiny("reinforce", batch_size=1),
    ],
    ids=lambda options: options["estimator"],
)
def test_the_gradients_noise_is_that_of_two_parts_of_the_batch(options):
    config, pool = pgterm.configure(device="cuda", **options), ThreadPool(1)
    env = open_environment(config)
    record = Group([config], env).admit(Trainer(config, env, pool)).iterate()
    if record.train_episodes == 1:
        assert record.gradient_variance is None and record.gradient_signal is None
        return

    def two_parts(batch):
        stops = independent_stops(batch, config)
        each = max(int(share_measured_on_gpu(config) * len(stops) / 2 + 0.5), 1)
        return stops[[each - 1, 2 * each - 1]]

    on_cpu = Trainer(config, env, pool, Device(pool, follows_gpu=True))
    _, (first, second), sizes, steps = gradients_of_parts(on_cpu, two_parts)
    variance = ((first - second) ** 2).sum() * sizes.prod() / sizes.sum() / steps
    assert record.gradient_variance == pytest.approx(variance, rel=5e-3)
    if config.method.reuses_batch:
        assert record.gradient_signal == pytest.approx(first @ second, abs=variance / 100)
    else:
        assert record.gradient_signal == pytest.approx(record.grad_norm**2 - variance, rel=0.02)


def test_a_fault_on_the_device_is_named():
    for estimator in ("ppo", "reinforce"):
        config = pgterm.configure(device="cuda", **tiny(estimator, n_iter=1))
        trainer = Trainer(config, env := open_environment(config), ThreadPool(1))
        trainer.policy.set_parameters(np.full_like(trainer.policy.parameters(), np.nan))
        message = "step 1 of training episode 1, the policy's output"
        with pytest.raises(pgterm.RunError, match=message):
            Group([config], env).admit(trainer).iterate()


def test_the_command_checks_the_kernels_first_and_refuses_wrong_ones(cli, monkeypatch):
    line = "train --device cuda --estimator gae -n 1 -b 10 --ep-len 5 -eb 0 -bgs 1 --json"
    line += " -l 0" if SIMULATED else ""
    outcome = cli(line)
    assert outcome.records[0]["versions"]["gpu"] == gpu().facts.name
    assert outcome.records[-1]["status"] == "finished"

    monkeypatch.setattr(readiness, "_passed", set())
    monkeypatch.setattr("pgterm.training.cuda.plans._Formulas.gae", lambda own, _: own.values)
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert "disagrees with the CPU's" in outcome.err


@pytest.mark.parametrize(
    ("name", "version", "words"),
    [("compute_capability", (7, 0), "needs 7.5 or more"), ("cuda_version", (12, 8), "CUDA 12.8")],
)
def test_an_old_gpu_or_driver_gets_one_message(cli, monkeypatch, name, version, words):
    monkeypatch.setattr(gpu(), "facts", gpu().facts._replace(**{name: version}))
    outcome = cli("train --device cuda")
    assert outcome.status == 2 and words in outcome.err and len(outcome.err.splitlines()) == 1


def test_a_gpu_that_others_fill_gets_one_message(cli, monkeypatch):
    monkeypatch.setattr(readiness, "gpu", mock.Mock(side_effect=MemoryError))
    outcome = cli("train --device cuda")
    assert outcome.status == 2 and "no room for another process" in outcome.err


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ("--estimator ppo -b 2048000", "-b/--batch-size"),
        ("--estimator trpo -b 4096000", "-b/--batch-size"),
        ("--estimator ppo -s 2000", "-s/--layer-size"),
        ("--env CliffWalking-v1 --estimator rloo", "--ep-len"),
    ],
)
def test_too_little_memory_is_told_with_the_option_to_lower(cli, monkeypatch, options, flag):
    monkeypatch.setattr(gpu(), "free_bytes", lambda: 2e8)
    outcome = cli(f"train --device cuda {options}")
    assert outcome.status == 2
    assert f"0.2 GB is free: lower {flag}," in outcome.err


@pytest.mark.skipif(gpu().facts.name == "stand-in", reason="a thousand runs would take it hours")
def test_bench_measures_a_group(unchecked, cli):
    (found,) = cli("bench --device cuda --json").records
    assert " runs" in found["rates"][-1]["name"]
    assert all(rate["per_second"] > 0 and rate["ratio"] > 0 for rate in found["rates"])
