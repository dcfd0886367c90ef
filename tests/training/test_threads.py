import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running import results, trainer_for

from pgterm.kernels.compiler import thread_pool


@pytest.fixture(autouse=True)
def threads_always_pay(monkeypatch):
    monkeypatch.setattr(thread_pool, "_LEAST_SHARE_SECONDS", 1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "gae", "batch_size": 5000, "discount": 0.99, "normalize_observations": True},
        {"estimator": "ppo", "batch_size": 4096, "minibatches": 3, "epochs": 3},
        {"estimator": "ppo", "env": "Pendulum-v1", "minibatches": 2, "target_kl": 1e-3},
        {"estimator": "baseline", "env": "Hopper-v5", "batch_size": 600},
        {"estimator": "ppo-kl", "env": "HalfCheetah-v5", "batch_size": 512, "ep_len": 50},
        {"estimator": "n-step", "env": "FrozenLake-v1", "batch_size": 600},
    ],
    ids=lambda options: f"{options['estimator']} {options.get('env', '')}",
)
def test_results_are_the_same_bits_on_any_number_of_threads(options):
    def run(threads):
        trainer = trainer_for(threads, **options)
        return results([trainer.iterate() for _ in range(4)])

    assert run(1) == run(2) == run(5)


@settings(max_examples=25)
@given(st.integers(1, 3000), st.integers(1, 6), st.integers(0, 100))
def test_a_batch_is_the_shortest_run_of_episodes_that_is_long_enough(size, threads, seed):
    longer = trainer_for(batch_size=4000, seed=seed).collect().tape
    tape = trainer_for(threads, batch_size=size, seed=seed).collect().tape
    stops = np.flatnonzero(longer.endings) + 1
    assert np.array_equal(tape.observations, longer.observations[: stops[stops >= size][0]])
