"""Answering for a finite task: the exact errors, their pictures, and then the measured errors."""

import functools
import math
from collections.abc import Generator, Iterator

import numpy as np
from msgspec.structs import replace

from pgterm.lab.finite.bounds import error_bound
from pgterm.lab.finite.moments import Error, exact_error
from pgterm.lab.finite.recipes import Recipe, recipes
from pgterm.lab.finite.tasks import Numbers
from pgterm.lab.finite.truth import Problem
from pgterm.reports.messages import Progress
from pgterm.reports.variance import Curves, Exact, ExactRequest, LambdaMap, Row
from pgterm.stats.seeds import Z_95
from pgterm.studies.variance.loading import problem_for

_LAMBDAS = (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 1)
_EPISODES = [1, 3, 10, 30, 100, 300, 1000, 3000, 10_000]
_CRITIC_ERRORS = [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2]
_HORIZONS_DRAWN = 8
_EQUAL = 1e-9


@functools.lru_cache(4096)
def _error(problem: Problem, recipe: Recipe, critic_error: float | None) -> Error:
    return exact_error(problem, recipe, problem.critic(critic_error))


def error_of(problem: Problem, recipe: Recipe, critic_error: float | None) -> Error:
    return _error(problem, recipe._replace(name=""), critic_error if recipe.uses_critic else None)


def answer(request: ExactRequest) -> Iterator[Progress | Exact]:
    problem, rows = problem_for(request), []
    critic = problem.critic(request.critic_error)
    all_recipes = recipes(request.gae_lambdas, request.n_step, request.discount)
    for done, recipe in enumerate(all_recipes):
        yield Progress("Computing the exact errors", done, len(all_recipes))
        error = error_of(problem, recipe, request.critic_error)
        bound = error_bound(problem, recipe, critic)
        rows.append(
            Row(recipe.name, *error, error.mse(request.episodes), bound.mse(request.episodes))
        )
    # The last is there to be wrong. It would often win, as an estimate of zero has no variance.
    least = min(row.mse for row in rows[:-1])
    found = Exact(
        request=request,
        states=len(problem.policy),
        objective=problem.objective,
        gradient_sq=float((problem.gradient**2).sum()),
        estimators=rows,
        predicted=[row.name for row in rows[:-1] if row.mse <= least * (1 + _EQUAL)],
    )
    found = yield from _with_pictures(
        found, problem, [each for each in all_recipes[:-1] if _is_drawn(each, request)]
    )
    if request.repeats:
        from pgterm.studies.variance.sampling import squared_errors  # only this needs Numba

        sizes = request.episodes, request.repeats, request.seed
        found = _with_measurements(
            found, (yield from squared_errors(problem, all_recipes, critic, *sizes))
        )
    yield found


def _with_measurements(found: Exact, errors: Numbers) -> Exact:
    def margin(samples: Numbers) -> float:
        return Z_95 * float(samples.std(ddof=1)) / math.sqrt(len(samples))

    means, rows = errors.mean(axis=1).tolist(), found.estimators
    order = sorted(range(len(rows) - 1), key=means.__getitem__)
    best = order[0]
    tied = [
        i
        for i in order
        if means[i] - means[best] <= margin(errors[i] - errors[best]) + _EQUAL * means[best]
    ]
    measured = [
        replace(
            row,
            measured_mse=mean,
            measured_interval=(max(mean - margin(each), 0), mean + margin(each)),
        )
        for row, mean, each in zip(rows, means, errors, strict=True)
    ]
    return replace(found, estimators=measured, measured=[rows[i].name for i in tied])


def _is_drawn(recipe: Recipe, request: ExactRequest) -> bool:
    return recipe.estimator == "reinforce" or recipe.weighted == (
        request.weighted and request.discount < 1
    )


def _with_pictures(
    found: Exact, problem: Problem, drawn: list[Recipe]
) -> Generator[Progress, None, Exact]:
    request, curves = found.request, []
    wrong, episodes = request.critic_error, request.episodes
    family = [Recipe("", "gae", each, weighted=drawn[-1].weighted) for each in _LAMBDAS]
    if "lambda" in request.pictures:
        errors = [error_of(problem, each, wrong) for each in family]
        whole = "error, weighted" if family[0].weighted else "error"
        lines = {
            "bias²": [each.bias_sq for each in errors],
            "variance / episodes": [each.variance / episodes for each in errors],
            whole: [each.mse(episodes) for each in errors],  # last, so that it is drawn on top
        }
        curves.append(Curves("lambda", [*_LAMBDAS], lines))
    if "samples" in request.pictures:
        counts = [2.0**power for power in range(17)]
        lines = {each.name: [*map(error_of(problem, each, wrong).mse, counts)] for each in drawn}
        curves.append(Curves("samples", counts, lines))
    if "horizon" in request.pictures:
        horizons = (
            np.unique(np.geomspace(1, request.horizon, _HORIZONS_DRAWN).round())
            .astype(int)
            .tolist()
        )
        lines = {each.name: [] for each in drawn}
        for done, horizon in enumerate(horizons):
            yield Progress("Computing each horizon", done, len(horizons))
            for each in drawn:
                lines[each.name].append(
                    error_of(problem_for(request, horizon), each, wrong).mse(episodes)
                )
        curves.append(Curves("horizon", horizons, lines))
    if "map" in request.pictures:
        found = replace(found, lambda_map=(yield from _lambda_map(problem, family)))
    return replace(found, curves=curves)


def _lambda_map(problem: Problem, family: list[Recipe]) -> Generator[Progress, None, LambdaMap]:
    """An estimate is linear in the critic, so three critics give its error under all of them."""
    errors = []
    for done, recipe in enumerate(family):
        yield Progress("Computing each λ", done, len(family))
        below, at, above = (np.array(error_of(problem, recipe, size)) for size in (-1.0, 0.0, 1.0))
        wrong = np.array(_CRITIC_ERRORS)[:, np.newaxis]
        bias_sq, variance = (
            at + wrong * (above - below) / 2 + wrong**2 * ((above + below) / 2 - at)
        ).T
        errors.append(bias_sq[:, np.newaxis] + variance[:, np.newaxis] / _EPISODES)
    return LambdaMap(
        _EPISODES, _CRITIC_ERRORS, np.array(_LAMBDAS)[np.argmin(errors, axis=0)].tolist()
    )
