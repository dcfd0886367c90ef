"""Each estimator's error on a finite task, measured from episodes through the training scans."""

from collections.abc import Generator, Sequence

import numpy as np

from pgterm.errors import Progress
from pgterm.estimators import ESTIMATORS
from pgterm.features.variance.estimators import Recipe
from pgterm.features.variance.records import ExactRequest
from pgterm.features.variance.tasks import Numbers, Problem
from pgterm.kernels import finite, rng
from pgterm.kernels.finite import Tables, Walk
from pgterm.training.batches import Scans

_STEPS_AT_ONCE = 2**18


def _play(problem: Problem, stream: int, first: int, count: int) -> Walk:
    room = count * problem.horizon
    episodes, times, states, actions = np.empty((4, room), np.int64)
    walk = Walk(episodes, times, states, actions, np.empty(room), np.empty(room, np.uint8))
    steps = finite.sample_episodes(
        Tables(*problem.mdp), problem.policy, problem.horizon, stream, first, count, walk
    )
    return Walk(*(column[:steps] for column in walk))  # type: ignore[arg-type]


def _advantages(problem: Problem, recipe: Recipe, walk: Walk, scans: Scans) -> Numbers:
    advantages: Numbers = ESTIMATORS[recipe.estimator].estimate(scans, recipe).advantages
    if recipe.peeks:
        advantages = advantages - problem.advantages[walk.times, walk.states, walk.actions]
    if recipe.weighted:
        advantages = advantages * (problem.discount ** np.arange(problem.horizon))[walk.times]
    return advantages


def squared_errors(
    problem: Problem, recipes: Sequence[Recipe], critic: Numbers, request: ExactRequest
) -> Generator[Progress, None, Numbers]:
    """Sampled estimates' squared errors, as [recipe, repeat]. All see the same episodes."""
    episodes, repeats = request.episodes, request.repeats
    stream = rng.stream(request.seed, rng.Purpose.TRAINING)
    table = problem.table
    at_once = max(_STEPS_AT_ONCE // problem.horizon, 1)
    together = max(min(at_once // episodes, _STEPS_AT_ONCE // table.size), 1)  # repeats
    errors = np.empty((len(recipes), repeats))
    for first in range(0, repeats, together):
        yield Progress("Measuring", first, repeats)
        count = min(together, repeats - first)
        sums = np.zeros((len(recipes), count, *table.shape))
        for done in range(0, count * episodes, at_once):
            playing = min(at_once, count * episodes - done)
            walk = _play(problem, stream, first * episodes + done, playing)
            values = critic[walk.times, walk.states]
            zeros = np.zeros_like(values)
            scans = Scans(walk.rewards, walk.endings, values, zeros, problem.discount)
            repeat = (walk.episodes + done) // episodes
            rows = repeat * len(table) + problem.mdp.rows[walk.states]
            places = rows * table.shape[1] + walk.actions
            for total, recipe in zip(sums, recipes, strict=True):
                advantages = _advantages(problem, recipe, walk, scans)
                total += np.bincount(places, advantages, total.size).reshape(total.shape)
        estimates = (sums - table * sums.sum(axis=-1, keepdims=True)) / episodes
        errors[:, first : first + count] = ((estimates - problem.gradient) ** 2).sum(axis=(2, 3))
    return errors
