import numpy as np
import pytest

import float64_twins
from pgterm.kernels.rollout.buffer import TERMINATED, new_rollout
from pgterm.training.normalisers import RewardNormaliser
from running import trainer_for


@pytest.mark.parametrize("role", ["policy", "critic"])
def test_an_observation_counts_as_ten_standard_deviations_at_most(role):
    trainer = trainer_for(estimator="ppo", batch_size=256)
    trainer.learn(batch := trainer.collect())
    seen, model = batch.rollout.observations.astype(np.float64), trainer.models[role]
    deviations = np.array([[3, -9.9, 0, 9.9], [10.1, -10.1, 1e3, -1e6]])
    observations = np.float32(seen.mean(axis=0) + deviations * np.sqrt(seen.var(axis=0) + 1e-8))
    expected = float64_twins.outputs(model.shape, model.parameters(), deviations.clip(-10, 10))
    np.testing.assert_allclose(model.forward(observations, np.arange(2)), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("rewards", "scale"),
    [
        ([-3, 3], 3),  # their standard deviation
        ([50, 50], 5),  # no variance, so a tenth of the mean
        ([-99, -101], 10),  # that floor is above their standard deviation of 1
        ([0, 0], 1),  # nothing to go by
    ],
)
def test_rewards_are_divided_by_the_returns_deviation_or_a_tenth_of_their_mean(rewards, scale):
    rollout, normaliser = new_rollout(2, 1, 1, 1), RewardNormaliser(copies=1, discount=0.9)
    rollout.rewards[:], rollout.endings[:] = rewards, TERMINATED
    normaliser.absorb_batch(rollout)
    assert normaliser.scale() == pytest.approx(scale)
