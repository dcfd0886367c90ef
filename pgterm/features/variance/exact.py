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


@functools.lru_cache(8)
def _task(env: str, encoded_arguments: bytes) -> Mdp:
    arguments = msgspec.json.decode(encoded_arguments)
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
    states, actions = mdp.probabilities.shape[:2]
    by_work = MOST_WORK / tasks.work_for_a_step(mdp)
    by_outcomes = MOST_OUTCOME_STEPS / (mdp.probabilities.size * actions)
    longest = int(min(by_work, by_outcomes))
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


@functools.lru_cache(32)
def _problem(
    env: str, arguments: bytes, updates: int, horizon: int, discount: float, played_for: int
) -> Problem:
    mdp = _task(env, arguments)
    return Problem(mdp, trained(mdp, updates, horizon, discount), played_for, discount)


def problem_for(request: ExactRequest, horizon: int | None = None) -> Problem:
    """The request's problem. It is the same object each time, so that its errors can be cached."""
    arguments = msgspec.json.encode(request.env_args, order="sorted")
    _check_size(_task(request.env, arguments), request)
    played_for = horizon or request.horizon
    return _problem(
        request.env, arguments, request.trained, request.horizon, request.discount, played_for
    )


@functools.lru_cache(4096)
def _error(problem: Problem, recipe: Recipe, critic_error: float | None) -> Error:
    return exact_error(problem, recipe, problem.critic(critic_error))


def error_of(problem: Problem, recipe: Recipe, critic_error: float | None) -> Error:
    """A recipe's exact bias and variance, kept for the next time that it is asked for."""
    return _error(problem, recipe._replace(name=""), critic_error if recipe.uses_critic else None)


def answer(request: ExactRequest) -> Iterator[Progress | Exact]:
    """Yield the exact errors, with any pictures and measured errors that were asked for."""
    problem = problem_for(request)
    rows = []
    critic = problem.critic(request.critic_error)
    all_recipes, left_out = recipes(request.gae_lambdas, request.n_step, request.discount)
    for done, recipe in enumerate(all_recipes):
        yield Progress("Computing the exact errors", done, len(all_recipes))
        error = error_of(problem, recipe, request.critic_error)
        mse = error.mse(request.episodes)
        bound = error_bound(problem, recipe, critic).mse(request.episodes)
        rows.append(Row(recipe.name, error.bias_sq, error.variance, mse, bound))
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
    drawn = [each for each in all_recipes[:-1] if _is_drawn(each, request)]
    found = yield from _with_pictures(found, problem, drawn)
    if request.repeats:
        from pgterm.features.variance.monte_carlo import squared_errors  # only this needs Numba

        errors = yield from squared_errors(problem, all_recipes, critic, request)
        found = _with_measurements(found, errors)
    yield found


def _with_measurements(found: Exact, errors: Numbers) -> Exact:
    def margin(samples: Numbers) -> float:
        return Z_95 * float(samples.std(ddof=1)) / math.sqrt(len(samples))

    means = errors.mean(axis=1).tolist()
    rows = found.estimators
    order = sorted(range(len(rows) - 1), key=means.__getitem__)
    best = order[0]
    tied = []
    for at in order:
        if means[at] - means[best] <= margin(errors[at] - errors[best]) + _EQUAL * means[best]:
            tied.append(rows[at].name)
    measured = []
    for row, mean, samples in zip(rows, means, errors, strict=True):
        interval = max(mean - margin(samples), 0), mean + margin(samples)
        measured.append(replace(row, measured_mse=mean, measured_interval=interval))
    return replace(found, estimators=measured, measured=tied)


def _is_drawn(recipe: Recipe, request: ExactRequest) -> bool:
    weighted = request.weighted and request.discount < 1
    return recipe.formula.kind == "whole return" or recipe.weighted == weighted


def _with_pictures(
    found: Exact, problem: Problem, drawn: list[Recipe]
) -> Generator[Progress, None, Exact]:
    request = found.request
    curves = []
    wrong = request.critic_error
    episodes = request.episodes
    family = [Recipe("", "gae", each, weighted=drawn[-1].weighted) for each in _LAMBDAS]
    if "lambda" in request.pictures:
        errors = [error_of(problem, each, wrong) for each in family]
        whole = "error, weighted" if family[0].weighted else "error"
        lines = {
            "bias²": [each.bias_sq for each in errors],
            "variance / episodes": [each.variance / episodes for each in errors],
            whole: [each.mse(episodes) for each in errors],  # last, so that it is drawn on top
        }
        curves.append(Curves("lambda", list(_LAMBDAS), lines))
    if "samples" in request.pictures:
        counts = [2.0**power for power in range(17)]
        lines = {each.name: list(map(error_of(problem, each, wrong).mse, counts)) for each in drawn}
        curves.append(Curves("samples", counts, lines))
    if "horizon" in request.pictures:
        spaced = np.geomspace(1, request.horizon, _HORIZONS_DRAWN)
        horizons = np.unique(spaced.round()).astype(int).tolist()
        lines = {each.name: [] for each in drawn}
        for done, horizon in enumerate(horizons):
            yield Progress("Computing each horizon", done, len(horizons))
            shorter = problem_for(request, horizon)
            for each in drawn:
                lines[each.name].append(error_of(shorter, each, wrong).mse(episodes))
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
        slope, curvature = (above - below) / 2, (above + below) / 2 - at
        bias_sq, variance = (at + wrong * slope + wrong**2 * curvature).T
        errors.append(bias_sq[:, np.newaxis] + variance[:, np.newaxis] / _EPISODES)
    best = np.array(_LAMBDAS)[np.argmin(errors, axis=0)]
    return LambdaMap(_EPISODES, _CRITIC_ERRORS, best.tolist())
