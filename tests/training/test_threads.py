from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgterm
from pgterm.kernels.compiler.thread_pool import ThreadCount
from pgterm.runs import rewind
from pgterm.store.checkpoints import saved_in
from running import results, train, trainer_for

pytestmark = pytest.mark.usefixtures("every_thread")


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
    longer = trainer_for(batch_size=4000, seed=seed).collect().rollout
    rollout = trainer_for(threads, batch_size=size, seed=seed).collect().rollout
    stops = np.flatnonzero(longer.endings) + 1
    assert np.array_equal(rollout.observations, longer.observations[: stops[stops >= size][0]])


def timed(machine, first=16, calls=400, noise=0.05):
    """The counts that are chosen where a job takes `machine(call, threads)`, and its times."""
    count, draws, chosen = ThreadCount(first, 16), np.random.default_rng(0), []
    for call in range(calls):
        chosen.append(count.next)
        count.note(machine(call, count.next) * draws.lognormal(0, noise))
    return np.array(chosen), np.array([machine(*each) for each in enumerate(chosen)])


@pytest.mark.parametrize("first", [1, 16])
@pytest.mark.parametrize(
    ("work", "waking", "best"),
    [(2e-4, 1e-4, 1), (1e-3, 1e-3, 1), (4e-3, 2.5e-4, 4), (0.01, 1e-5, 16), (2.0, 1e-4, 16)],
)
def test_the_count_of_threads_settles_on_the_fastest(first, work, waking, best, monkeypatch):
    monkeypatch.undo()

    def machine(_, threads):
        return work / threads + waking * (threads - 1)

    chosen, seconds = timed(machine, first)
    assert np.median(chosen[20:]) == best
    assert seconds[20:].mean() < 1.03 * machine(0, best)


def test_the_count_follows_a_machine_that_gets_busy_and_then_free(monkeypatch):
    monkeypatch.undo()

    def machine(call, threads):
        return 0.004 * threads**0.5 if 500 <= call < 2000 else 0.004 / threads**0.5

    chosen, _ = timed(machine, calls=4000)
    assert [np.median(chosen[stop - 200 : stop]) for stop in (500, 2000, 4000)] == [16, 1, 16]


def test_training_again_for_a_branch_or_an_extension_keeps_to_the_threads(monkeypatch):
    train("run", use_reward_to_go=True, n_iter=30)
    pool_of = mock.Mock(wraps=rewind.thread_pool_of)
    monkeypatch.setattr(rewind, "thread_pool_of", pool_of)
    unsaved = min(set(range(1, 30)) - saved_in(Path("run")).keys())
    train("branch", threads=1, start_from="run", at=unsaved, n_iter=1)
    list(pgterm.resume("run", 31, threads=1))
    assert pool_of.call_args_list == [mock.call(1), mock.call(1)]
