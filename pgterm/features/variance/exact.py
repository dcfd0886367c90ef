"""The answer for a finite task: the exact errors, their pictures, and then the measured errors."""

import functools
import math
from collections.abc import Generator, Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from pgterm.config import configure
from pgterm.errors import Progress, UsageError
from pgterm.features.variance import tasks
from pgterm.features.variance.estimators import Recipe, recipes
from pgterm.features.variance.moments import Error, error_bound, exact_error
from pgterm.features.variance.records import Curves, Exact, ExactRequest, LambdaMap, Row
from pgterm.features.variance.tasks import Mdp, Numbers, Problem, trained
from pgterm.stats.seeds import Z_95

MOST_WORK = 1e10  # multiplications, for one of a recursion's products over the whole horizon
MOST_OUTCOME_STEPS = 2e7
MOST_SAMPLED_STEPS = 5e9

_LAMBDAS = (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 1)
_EPISODES = [1, 3, 10, 30, 100, 300, 1000, 3000, 10_000]
_CRITIC_ERRORS = [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2]
_HORIZONS_DRAWN = 8
_EQUAL = 1e-9


def _task(env: str, arguments: dict[str, object]) -> Mdp:
    if env.lower() in ("chain", "corridor"):
        known = {"chain": {"length", "noise"}, "corridor": set()}[env.lower()]
        if unknown := arguments.keys() - known:
            raise UsageError(
                f"the {env} takes no --env-arg {min(unknown)}"
                + (", only length and noise" if known else "")
            )
        return getattr(tasks, env.lower())(**arguments)  # type: ignore[no-any-return]

    from pgterm.envs.gym.registry import make

    with make(configure(env=env, env_args=arguments)) as made:
        bare = made.unwrapped
    if not (hasattr(bare, "P") and hasattr(bare, "initial_state_distrib")):
        raise UsageError(
            f"{env} has no P and initial_state_distrib, so nothing exact can be said of it. Try "
            "chain, corridor or FrozenLake-v1; or train on it, and give `pgterm variance` the "
            "session"
        )
    try:
        return tasks.from_outcomes(bare.P, bare.initial_state_distrib)
    except (ValueError, TypeError, LookupError) as error:
        raise UsageError(f"{env}'s P is not usable: {error}") from error


def _check_size(mdp: Mdp, request: ExactRequest) -> None:
    states, (_, actions) = len(mdp.starts), mdp.table_shape
    longest = int(
        min(
            MOST_WORK / tasks.work_for_a_step(mdp),
            MOST_OUTCOME_STEPS / (mdp.probabilities.size * actions),
        )
    )
    if request.horizon > longest:
        mend = f"use a --horizon of at most {longest:,}" if longest else "use a smaller task"
        raise UsageError(
            f"with {states:,} states and {actions} actions, that is past the size limit: {mend}"
        )
    if request.repeats * request.episodes * request.horizon > MOST_SAMPLED_STEPS:
        raise UsageError(
            f"measuring that could take over {MOST_SAMPLED_STEPS:.0e} steps: lower --episodes, "
            "or give --repeats 0 for the exact figures alone"
        )


@functools.lru_cache(8)
def _mdp(env: str, arguments: bytes) -> Mdp:
    return _task(env, msgspec.json.decode(arguments))


@functools.lru_cache(32)
def _problem(
    env: str, arguments: bytes, updates: int, horizon: int, discount: float, played_for: int
) -> Problem:
    mdp = _mdp(env, arguments)
    return Problem(mdp, trained(mdp, updates, horizon, discount), played_for, discount)


def problem_for(request: ExactRequest, horizon: int | None = None) -> Problem:
    """The same object for the same problem, so that what is computed from it can be kept."""
    task = request.env, msgspec.json.encode(request.env_args, order="sorted")
    _check_size(_mdp(*task), request)
    return _problem(
        *task, request.trained, request.horizon, request.discount, horizon or request.horizon
    )


@functools.lru_cache(4096)
def _error(problem: Problem, recipe: Recipe, critic_error: float | None) -> Error:
    return exact_error(problem, recipe, problem.critic(critic_error))


def error_of(problem: Problem, recipe: Recipe, critic_error: float | None) -> Error:
    """A recipe's exact bias and variance, kept for the next time that it is asked for."""
    return _error(problem, recipe._replace(name=""), critic_error if recipe.uses_critic else None)


def answer(request: ExactRequest) -> Iterator[Progress | Exact]:
    """Yield the exact errors, with any pictures and measured errors that were asked for."""
    problem, rows = problem_for(request), []
    critic = problem.critic(request.critic_error)
    all_recipes, left_out = recipes(request.gae_lambdas, request.n_step, request.discount)
    for done, recipe in enumerate(all_recipes):
        yield Progress("Computing the exact errors", done, len(all_recipes))
        error = error_of(problem, recipe, request.critic_error)
        bound = error_bound(problem, recipe, critic)
        rows.append(
            Row(
                name=recipe.name,
                bias_sq=error.bias_sq,
                variance=error.variance,
                mse=error.mse(request.episodes),
                bound=bound.mse(request.episodes),
            )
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
        left_out=left_out,
    )
    found = yield from _with_pictures(
        found, problem, [each for each in all_recipes[:-1] if _is_drawn(each, request)]
    )
    if request.repeats:
        from pgterm.features.variance.monte_carlo import squared_errors  # only this needs Numba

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
    return recipe.formula.kind == "whole return" or recipe.weighted == (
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
