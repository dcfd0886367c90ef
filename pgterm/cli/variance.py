"""Each estimator's bias and variance: exact on a finite task, or measured on a saved run."""

import argparse
from typing import Any

from pgterm.cli import output, variance_options
from pgterm.cli.printer import Printer
from pgterm.reports import variance as reports
from pgterm.reports.variance import ExactRequest
from pgterm.views import measurement
from pgterm.views import variance as views

_CHART_HEIGHT = 18

add_arguments = variance_options.add_arguments


def run(arguments: argparse.Namespace) -> int:
    request = variance_options.request_from(arguments)
    printed = arguments.plain or arguments.json or arguments.show or not output.interactive()
    if isinstance(request, ExactRequest) and not printed and len(request.gae_lambdas) == 1:
        from pgterm.cli.opening import open_tui

        return open_tui(arguments, lambda app: app.weigh(request))

    from pgterm.cli.answering import print_answer

    printer = Printer(arguments.ascii)
    print_answer(request, None if arguments.json else lambda found: _in_words(found, printer))
    return 0


def _in_words(found: Any, printer: Printer) -> str:
    size = printer.width, _CHART_HEIGHT, printer.ascii_only
    if isinstance(found, reports.RewardRates):
        parts = [
            printer.block(views.draw_rates(found, *size)),
            printer.prose(views.about_rates(found)),
        ]
    elif isinstance(found, reports.Measurement):
        table = printer.block(measurement.table(found, printer.ascii_only))
        parts = [
            printer.prose(measurement.about(found)),
            table,
            printer.prose(*measurement.advice(found)),
        ]
    else:
        pictures = [views.draw_curves(each, *size) for each in found.curves]
        pictures += [views.draw_map(found.lambda_map)] if found.lambda_map else []
        parts = [
            printer.prose(views.about(found)),
            printer.block(views.errors_table(found)),
            printer.prose(views.verdict(found)),
        ]
        parts += map(printer.block, pictures)
    return "\n\n".join(parts)
