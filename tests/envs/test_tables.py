"""Toy-text tasks from their tables, and the row lookup for their one-hot observations."""

from collections import Counter

import gymnasium
import numpy as np
import pytest

from pgterm.envs.catalogue import CATALOGUE
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.losses import Loss
from pgterm.kernels.rollout.buffer import GOING, TERMINATED
from pgterm.training.models import Model
from running import trainer_for

TABLES = [(entry.id, {}) for entry in CATALOGUE.values() if entry.family == "table"]
TABLES += [
    ("FrozenLake-v1", {"desc": ["SFH", "FFG"], "success_rate": 0.7, "reward_schedule": [5, -3, 1]}),
    ("Taxi-v4", {"is_rainy": True}),
]


@pytest.mark.parametrize(("id", "arguments"), TABLES)
def test_outcomes_come_as_often_as_the_table_says(id, arguments):
    trainer = trainer_for(env=id, env_args=arguments, n_layers=0, batch_size=20_000, ep_len=50)
    assert trainer.policy.shape.one_hot
    rollout, table = trainer.collect().rollout, gymnasium.make(id, **arguments).unwrapped.P
    assert (rollout.observations.sum(axis=1) == 1).all()
    cells = rollout.observations.argmax(axis=1)
    following = np.where(
        rollout.endings == GOING, np.roll(cells, -1), rollout.final_observations.argmax(1)
    )
    choices = [*zip(cells.tolist(), rollout.actions[:, 0].astype(int).tolist(), strict=True)]
    outcomes = zip(following.tolist(), rollout.rewards, rollout.endings == TERMINATED, strict=True)
    found, expected = Counter(zip(choices, outcomes, strict=True)), Counter()
    for (cell, action), count in Counter(choices).items():
        for chance, *outcome in table[cell][action]:
            expected[(cell, action), tuple(outcome)] += chance * count
    assert found.keys() <= expected.keys()
    assert all(abs(found[key] - mean) <= 5 * mean**0.5 + 1 for key, mean in expected.items())


@pytest.mark.parametrize("arguments", [{"fickle_passenger": True}, {"render_mode": "ansi"}])
def test_what_the_table_leaves_out_goes_to_gymnasium(arguments):
    assert not trainer_for(env="Taxi-v4", env_args=arguments).policy.shape.one_hot


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("layers", [0, 1, 2])
def test_the_row_lookup_gives_the_dense_networks_outputs_and_gradient(layers, normalised):
    options = {"normalize_observations": normalised, "n_layers": layers, "layer_size": 20}
    trainer = trainer_for(env="FrozenLake8x8-v1", estimator="gae", batch_size=300, **options)
    trainer.iterate()
    _, samples = trainer.load(trainer.collect(), trainer.config)
    rows = np.arange(len(samples.observations))
    samples = samples._replace(targets=np.random.default_rng(0).standard_normal(len(rows)))
    for model, kind in (
        (trainer.policy, losses.POLICY_GRADIENT),
        (trainer.critic, losses.SQUARED_ERROR),
    ):
        dense = Model(model.shape._replace(one_hot=False), ThreadPool(1), 1e-8)
        dense.set_parameters(model.parameters())
        dense.set_scaler(model.network.scaler)
        ours, expected = (x.forward(samples.observations, rows) for x in (model, dense))
        np.testing.assert_allclose(ours, expected, atol=1e-5)
        ours, expected = (x.gradient(Loss(kind), samples)[0] for x in (model, dense))
        np.testing.assert_allclose(ours, expected, atol=1e-5 * abs(expected).max())


def test_episodes_start_only_where_gymnasiums_can():
    rollout = trainer_for(env="Taxi-v4", n_layers=0, batch_size=6000, ep_len=1).collect().rollout
    chances = gymnasium.make("Taxi-v4").unwrapped.initial_state_distrib
    np.testing.assert_array_equal(rollout.observations.any(axis=0), chances > 0)


@pytest.mark.parametrize("id", [id for id, given in TABLES if CATALOGUE[id].solved and not given])
def test_the_best_possible_policy_reaches_the_solved_line(id):
    task, entry = gymnasium.make(id).unwrapped, CATALOGUE[id]
    values = np.zeros(entry.inputs)
    for _ in range(entry.time_limit):
        values = [
            max(sum(p * (r + values[to] * (not end)) for p, to, r, end in x) for x in row.values())
            for row in task.P.values()
        ]
    assert task.initial_state_distrib @ values > entry.solved
