"""A finite task by its name, and refusing one that is too large."""

import functools

import msgspec

from pgterm.config import configure
from pgterm.errors import UsageError
from pgterm.lab.finite import tasks
from pgterm.lab.finite.tasks import Mdp
from pgterm.lab.finite.truth import Problem, trained
from pgterm.reports.variance import ExactRequest

MOST_WORK = 2e9  # states² × the policy's entries × horizon, which is what a recursion multiplies
MOST_OUTCOME_STEPS = 2e7
MOST_SAMPLED_STEPS = 5e9


def _task(env: str, arguments: dict[str, object]) -> Mdp:
    if env.lower() in ("chain", "corridor"):
        known = {"chain": {"length", "noise"}, "corridor": set()}[env.lower()]
        if unknown := arguments.keys() - known:
            raise UsageError(
                f"the {env} takes no --env-arg {min(unknown)}"
                + (", only length and noise" if known else "")
            )
        return getattr(tasks, env.lower())(**arguments)  # type: ignore[no-any-return]

    from pgterm.envs.gym_making import make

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
    states, (rows, actions) = len(mdp.starts), mdp.table_shape
    longest = int(
        min(
            MOST_WORK / (states**2 * rows * actions),
            MOST_OUTCOME_STEPS / (mdp.chances.size * actions),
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
