"""`pgterm variance`."""

import argparse
from typing import TYPE_CHECKING, Any

from pgterm.config.options import options_of
from pgterm.config.resolve import typed
from pgterm.errors import UsageError
from pgterm.features.variance import measured_view, records, view
from pgterm.features.variance.records import ContinuingRequest, ExactRequest, MeasureRequest
from pgterm.jobs.messages import Request
from pgterm.store.log import SessionLog
from pgterm.ui import output
from pgterm.ui.options import Parser, given, permit_from
from pgterm.ui.render import Printer

if TYPE_CHECKING:
    from pgterm.ui.tui.shell import Opening

QUEUE = "queue"
# Each kind of request: its heading in --help, and what a message calls it.
_KINDS: dict[type[Request], tuple[str, str]] = {
    ExactRequest: ("exact, on a finite task", "a finite task"),
    MeasureRequest: ("measured, on a saved run", "a session"),
    ContinuingRequest: (f"the continuing case: --env {QUEUE}", "the queue"),
}


def add_variance_arguments(parser: Parser) -> None:
    parser.usage = "pgterm variance [--env TASK] [options] | pgterm variance SESSION [--update K]"
    parser.add_argument("session", nargs="?", help="a session's folder, or its name")
    parser.add_permit(
        f"the task: chain (the default), corridor, {QUEUE}, or an id such as FrozenLake-v1; with a "
        "session, permits the import that its log names",
        "likewise; any other of your own is measured too",
    )
    parser.add_options(options_of(ExactRequest)[name] for name in ("gae_lambdas", "seed"))
    parser.add_plain()
    parser.add_json("it as one object")
    for kind, (heading, _) in _KINDS.items():
        parser.add_options(options_of(kind).values(), heading)


def _given_for(kind: type[Request], arguments: argparse.Namespace) -> dict[str, Any]:
    own = options_of(kind).values()
    others = {each.flag for other in _KINDS for each in options_of(other).values()}
    for flag in sorted(others - {each.flag for each in own}):
        if getattr(arguments, flag) is not None:
            raise UsageError(f"{flag} does not apply to {_KINDS[kind][1]}: drop it")
    return given(arguments, own)


def _request_from(arguments: argparse.Namespace) -> Request:
    if arguments.session:
        options = _given_for(MeasureRequest, arguments)
        log = SessionLog(arguments.session)
        permit = permit_from(arguments)
        permit.applied_to(log.header.config)
        log.require_update(options.setdefault("update", log.length - 1))
        return MeasureRequest(str(log.path), permit=permit, **options)
    if arguments.wrapper or arguments.estimator:
        raise UsageError("--wrapper and --estimator are for measuring on a run: name a session")
    if (arguments.env or "").lower() == QUEUE:
        return ContinuingRequest(**_given_for(ContinuingRequest, arguments))
    request = ExactRequest(arguments.env or "chain", **_given_for(ExactRequest, arguments))
    typed("env_args", request.env_args)  # which refuses what JSON cannot hold
    if request.repeats == 1:
        raise UsageError("--repeats must be 0, or at least 2")
    return request


def run_variance(arguments: argparse.Namespace) -> "int | Opening":
    """Each estimator's bias and variance: exact on a finite task, or measured on a saved run."""
    request = _request_from(arguments)
    printed = arguments.plain or arguments.json or not output.interactive()
    if isinstance(request, ExactRequest) and not (
        printed or request.pictures or len(request.gae_lambdas) > 1
    ):
        from pgterm.features.variance.screens import ExactScreen

        return lambda app: app.open_over("lab", ExactScreen(request))

    printer = Printer(arguments.ascii)
    output.print_answer(
        request, None if arguments.json else lambda found: _in_words(found, printer)
    )
    return 0


def _in_words(found: Any, printer: Printer) -> str:
    if isinstance(found, records.RewardRates):
        parts = [
            printer.block(view.draw_rates(found, printer.context)),
            printer.prose(view.about_rates(found)),
        ]
    elif isinstance(found, records.Measurement):
        table = printer.block(measured_view.measurement_table(found, printer.context))
        parts = [
            printer.prose(measured_view.about_measurement(found)),
            table,
            printer.prose(*measured_view.advice(found), *view.left_out(found.left_out)),
        ]
        if found.race:
            parts.append(printer.block(measured_view.race_table(found.race, printer.context)))
        parts.append(printer.prose(measured_view.recommendation(found)))
    else:
        pictures = [view.draw_curves(each, printer.context) for each in found.curves]
        if found.lambda_map:
            pictures.append(view.draw_map(found.lambda_map))
        parts = [
            printer.prose(view.about_exact(found)),
            printer.block(view.errors_table(found)),
            printer.prose(view.verdict(found), *view.left_out(found.left_out)),
        ]
        parts += map(printer.block, pictures)
    return "\n\n".join(parts)
