"""`pgterm variance`'s options, and the request that they make."""

import argparse
from typing import Any

from pgterm.cli.parser import Parser, for_argparse, number, within
from pgterm.config.resolve import typed
from pgterm.config.spelling import key_value
from pgterm.errors import UsageError
from pgterm.reports import variance as reports
from pgterm.reports.variance import ContinuingRequest, ExactRequest, MeasureRequest
from pgterm.store.log import SessionLog

QUEUE = "queue"
_MOST_LAMBDAS = 20

# Which options each kind of question takes, beside --seed.
_EXACT = (
    "env",
    "env_arg",
    "horizon",
    "discount",
    "episodes",
    "critic",
    "gae_lambda",
    "n_step",
    "trained",
    "repeats",
    "show",
    "unweighted",
)
_MEASURED = ("env", "update", "batches", "gae_lambda")
_CONTINUING = ("env", "total_steps", "gae_lambda", "learning_rate")


def add_arguments(parser: Parser) -> None:
    parser.usage = "pgterm variance [--env TASK] [options] | pgterm variance SESSION [--update K]"
    usual = ExactRequest()
    parser.add_argument(
        "--env",
        metavar="TASK",
        help=f"chain (the default), corridor, {QUEUE}, or an id such as FrozenLake-v1; with a "
        "session, permits the import that its log names",
    )
    parser.add_argument(
        "--gae-lambda",
        type=_lambdas,
        metavar="X[,X]",
        help=f"(default {usual.gae_lambdas[0]}; on a session, seven)",
    )
    parser.add_argument(
        "--seed",
        type=within(0, 2**63 - 1),
        default=1,
        metavar="N",
        help="for the sampling (default 1)",
    )
    parser.add_plain()
    parser.add_json("it as one object")

    group = parser.add_argument_group("exact, on a finite task")
    group.add_argument(
        "--env-arg",
        type=for_argparse(key_value),
        action="append",
        metavar="KEY=VALUE",
        help="as in map_name=8x8; the chain takes length and noise",
    )
    for flag, kind, about in (
        ("--horizon", within(1, reports.MOST_HORIZON), "steps in the objective"),
        ("--discount", number, "gamma"),
        ("--episodes", within(1, reports.MOST_EPISODES), "averaged in one estimate"),
        ("--n-step", within(1, reports.MOST_N_STEP), "for n-step"),
        ("--trained", within(0, reports.MOST_TRAINED), "steps up the true gradient first"),
        ("--repeats", within(0, 10**7), "estimates to measure the error over; 0 for none"),
    ):
        default = getattr(usual, flag[2:].replace("-", "_"))
        group.add_argument(
            flag,
            type=kind,
            metavar="X" if kind is number else "N",
            help=f"{about} (default {default:g})",
        )
    group.add_argument(
        "--critic",
        metavar="exact|zero|X",
        help="X makes it wrong by that share of the values (default exact)",
    )
    group.add_argument(
        "--show",
        action="append",
        choices=(*reports.PICTURES, "all"),
        help="a picture of the error; repeatable",
    )
    group.add_argument(
        "--unweighted",
        action="store_true",
        default=None,
        help="in the pictures, leave out step t's weight of gamma^t, as trainers do",
    )

    group = parser.add_argument_group("measured, on a saved run")
    group.add_argument("session", nargs="?", help="a session's folder, or its name")
    group.add_argument(
        "--update",
        type=within(0),
        metavar="K",
        help="freeze the networks before this one (default: the last)",
    )
    group.add_argument(
        "--batches",
        type=within(10, 10_000),
        metavar="N",
        help="default 32; the reference gets four times as many",
    )

    group = parser.add_argument_group(f"the continuing case: --env {QUEUE}")
    group.add_argument(
        "--total-steps", type=within(100, reports.MOST_QUEUE_STEPS), metavar="N", help="default 1e6"
    )
    group.add_argument(
        "-lr", "--learning-rate", type=number, metavar="X", help="the actor's (default 0.002)"
    )


def _lambdas(text: str) -> tuple[float, ...]:
    values = tuple(dict.fromkeys(map(number, text.split(","))))
    if len(values) > _MOST_LAMBDAS or not all(0 <= each <= 1 for each in values):
        raise argparse.ArgumentTypeError(f"needs up to {_MOST_LAMBDAS} numbers from 0 to 1")
    return values


def _critic_error(text: str) -> float | None:
    try:
        error = {"exact": 0.0, "zero": None}[text.lower()] if text.isalpha() else float(text)
    except (KeyError, ValueError):
        error = -1
    if error is not None and not 0 <= error <= 1000:
        raise UsageError(f"--critic must be exact, zero, or an error from 0 to 1000, not {text!r}")
    return error


def _given(arguments: argparse.Namespace, allowed: tuple[str, ...], kind: str) -> dict[str, Any]:
    given = {
        name: value
        for name in {*_EXACT, *_MEASURED, *_CONTINUING}
        if (value := getattr(arguments, name)) is not None
    }
    if stray := sorted(given.keys() - allowed):
        raise UsageError(f"--{stray[0].replace('_', '-')} does not apply to {kind}: drop it")
    if "gae_lambda" in given:
        given["gae_lambdas"] = given.pop("gae_lambda")
    return given | {"seed": arguments.seed}


def _exact_request(arguments: argparse.Namespace) -> ExactRequest:
    given = _given(arguments, _EXACT, "a finite task")
    shown = given.pop("show", ())
    if given.get("repeats") == 1:
        raise UsageError("--repeats must be 0, or at least 2")
    return ExactRequest(
        env_args=typed("env_args", dict(given.pop("env_arg", ()))),
        discount=typed("discount", given.pop("discount", 1.0)),
        critic_error=_critic_error(given.pop("critic", "exact")),
        weighted=not given.pop("unweighted", False),
        pictures=tuple(each for each in reports.PICTURES if {each, "all"} & {*shown}),
        **given,
    )


def request_from(
    arguments: argparse.Namespace,
) -> ExactRequest | MeasureRequest | ContinuingRequest:
    if arguments.session:
        given, log = _given(arguments, _MEASURED, "a session"), SessionLog(arguments.session)
        log.permit(arguments.env)
        log.require_update(given.setdefault("update", log.length - 1))
        return MeasureRequest(str(log.path), **given)
    if (arguments.env or "").lower() != QUEUE:
        return _exact_request(arguments)
    given, usual = _given(arguments, _CONTINUING, "the queue"), ContinuingRequest()
    decay, *more = given.get("gae_lambdas", [usual.trace_decay])
    if more:
        raise UsageError("the queue takes one --gae-lambda")
    rate = typed("learning_rate", given.get("learning_rate", usual.learning_rate))
    return ContinuingRequest(given.get("total_steps", usual.steps), decay, rate, arguments.seed)
