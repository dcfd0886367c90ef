"""Whole runs on the device follow the CPU's."""

import numpy as np
import pytest
from running import results, train, trainer_for

import pgterm
from pgterm.envs.catalogue import CATALOGUE
from pgterm.estimators import ESTIMATORS
from pgterm.kernels.cuda import device, fused, scans
from pgterm.training.cuda import readiness as readiness

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")

TINY = {
    "n_iter": 2,
    "batch_size": 12,
    "eval_batch_size": 4,
    "ep_len": 5,
    "n_layers": 1,
    "layer_size": 4,
}
LANES = {"num_envs": 2, "epochs": 2, "minibatches": 2}
COMPILED = [name for name, entry in CATALOGUE.items() if entry.family == "classic"] + ["Hopper-v5"]


@pytest.fixture
def unchecked(monkeypatch):
    """The check before each run has tests of its own, and is slow to simulate."""
    monkeypatch.setattr(readiness, "check_kernels", lambda *_: None)


def tiny(estimator, **more):
    small = LANES | {"baseline_gradient_steps": 2, "group_size": 2, "cg_iterations": 2}
    own = {name: value for name, value in small.items() if ESTIMATORS[estimator].uses(name)}
    return TINY | own | {"estimator": estimator, "discount": 0.9} | more


def assert_close(records, others):
    for ours, theirs in zip(results(records), results(others), strict=True):
        numbers = {name: value for name, value in theirs.items() if isinstance(value, int | float)}
        assert {name: ours[name] for name in numbers} == pytest.approx(numbers, rel=2e-3, abs=2e-5)


@pytest.mark.parametrize(
    "options",
    [
        *(
            tiny(name, env=("CartPole-v1", "Pendulum-v1")[i % 2])
            for i, name in enumerate(ESTIMATORS)
        ),
        tiny("ppo", env="Pendulum-v1", action_noise_std=0.5),
        tiny("gae", env="probes:Picky-v0", n_iter=1) | {"estimator": "ideas:gae"},
        tiny("gae", env="habits:Signpost-v0", env_args={"wage": 1e-9}, normalize_advantages=True),
        tiny("ppo", env="InvertedPendulum-v4", target_kl=1e-9),
        tiny("ppo", env="Taxi-v4", n_iter=1, batch_size=4, minibatches=1, layer_size=1),
        tiny("gae", env="FrozenLake-v1", normalize_advantages=True, activation="relu", n_layers=2),
    ],
    ids=lambda options: f"{options['estimator']}-{options['env']}",
)
def test_a_run_follows_the_cpus(unchecked, options):
    assert_close(train(device="cuda", **options), train(**options))


def test_a_large_network_follows_the_cpu_too(unchecked, monkeypatch):
    monkeypatch.setattr(fused, "SHARED_FLOATS", 0)
    options = tiny("ppo", env="Pendulum-v1", layer_size=5, n_layers=2, epochs=1)
    assert_close(train(device="cuda", **options), train(**options))


@pytest.mark.parametrize(
    ("env", "estimator"), [*((env, "ppo") for env in COMPILED), ("CartPole-v1", "reinforce")]
)
def test_the_device_plays_the_cpus_episodes(unchecked, env, estimator):
    options = tiny(estimator, env=env, batch_size=40, ep_len=16)
    gpu, cpu = (trainer_for(device=where, **options) for where in ("cuda", "cpu"))
    for _ in range(2):
        found, expected = gpu.collect(), cpu.collect()
        assert found.episodes() == pytest.approx(expected.episodes(), abs=1e-3)
        found = found.on_host()
        assert found.tape.endings.tolist() == expected.tape.endings.tolist()
        for name in ("observations", "outputs", "actions", "log_probabilities", "rewards"):
            np.testing.assert_allclose(
                getattr(found.tape, name), getattr(expected.tape, name), atol=2e-4
            )
        assert found.returns == pytest.approx(expected.returns, abs=1e-3)
        gpu.restore(gpu.state())


def test_a_run_repeats_and_resumes_on_either_device(unchecked, cli):
    options = tiny("ppo", env="Pendulum-v1", epochs=1, minibatches=1, eval_batch_size=0)
    whole = train(device="cuda", **options | {"n_iter": 3})
    train("run", device="cuda", **options | {"n_iter": 1})
    assert results(pgterm.resume("run", 2)) == results(whole[1:2])
    assert cli("resume run -n 3 --device cpu").status == cli("replay run").status == 0
    assert_close(pgterm.load("run").iterations, whole)

    train("other", **options)
    assert_close(list(pgterm.resume("other", 3, device="cuda")), whole[2:])


def test_the_command_checks_the_kernels_first_and_refuses_wrong_ones(cli, monkeypatch):
    line = "train --device cuda --estimator gae -n 1 -b 10 -eb 0 -s 4 -bgs 1 --json"
    outcome = cli(line)
    assert outcome.records[0]["versions"]["gpu"] == device.name()
    assert outcome.records[-1]["status"] == "finished"

    monkeypatch.setattr(scans, "solve", lambda a, b, _: b)
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert "disagrees with the CPU's" in outcome.err


def test_a_state_that_is_set_aside_stays_as_it_was(unchecked):
    gpu = trainer_for(device="cuda", **tiny("ppo", epochs=1, minibatches=1, eval_batch_size=0))
    gpu.iterate()
    expected, held = gpu.state(), gpu.snapshot()
    gpu.iterate(), gpu.snapshot()
    np.testing.assert_equal(held(), expected)


def test_a_fault_on_the_device_is_named(unchecked):
    gpu = trainer_for(device="cuda", **tiny("ppo"))
    gpu.policy.set_parameters(np.full_like(gpu.policy.host.parameters(), np.nan))
    with pytest.raises(pgterm.RunError, match="step 1 of training episode 1, the policy's output"):
        gpu.collect()


@pytest.mark.parametrize(
    ("name", "version", "words"),
    [("compute_capability", (7, 0), "needs 7.5 or more"), ("driver_version", (12, 8), "CUDA 12.8")],
)
def test_an_old_gpu_or_driver_gets_one_message(cli, monkeypatch, name, version, words):
    monkeypatch.setattr(device, name, lambda: version)
    outcome = cli("train --device cuda")
    assert outcome.status == 2 and words in outcome.err and len(outcome.err.splitlines()) == 1


def test_too_little_memory_is_told_with_the_option_to_lower(cli, monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: 1e9)
    outcome = cli("train --device cuda --estimator ppo -b 2048000")
    assert outcome.status == 2
    assert "1.0 GB is free: lower -b/--batch-size" in outcome.err


def test_bench_measures_it(unchecked, cli):
    (found,) = cli("bench --device cuda --json").records
    assert len(found["rates"]) >= 3
    assert all(rate["per_second"] > 0 and rate["ratio"] > 0 for rate in found["rates"])
