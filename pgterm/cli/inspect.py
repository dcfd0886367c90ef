"""Recompute one update of a session, check it against the log, and take it apart."""

import argparse
import textwrap
from typing import Literal

from pgterm.cli import output
from pgterm.cli.parser import Parser, number, whole_number, within
from pgterm.config import check
from pgterm.reports.inspection import Change, Inspection, InspectRequest
from pgterm.store.columns import ColumnLog
from pgterm.views import inspection, inspection_tables
from pgterm.views.ascii import spelt_out
from pgterm.views.notes import worst_collapse

_WIDTH, _MOST_LISTED = 79, 8


def add_arguments(parser: Parser) -> None:
    parser.add_session()
    parser.add_argument(
        "--update",
        type=within(0),
        metavar="K",
        help="its iteration in the log (default: the worst collapse, or the last)",
    )
    parser.add_argument("--episode", type=within(0), metavar="N", help="give this episode's steps")
    parser.add_plain()
    parser.add_permitted_env()
    parser.add_json("it as one object, with every step unless --episode is given")
    what_if = parser.add_argument_group("what if: the same batch, with other settings")
    what_if.add_argument("--estimator", metavar="NAME")
    what_if.add_argument("--gae-lambda", type=number, metavar="X")
    what_if.add_argument("--n-step", type=whole_number, metavar="N")
    what_if.add_argument("-lr", "--learning-rate", type=number, metavar="X")
    what_if.add_argument("-na", "--normalize-advantages", action=argparse.BooleanOptionalAction)


def run(arguments: argparse.Namespace) -> int:
    log = ColumnLog(arguments.session)
    log.permit(arguments.env)
    check(log.header.config)
    update = arguments.update
    if update is None:
        update = worst.iteration if (worst := worst_collapse(log)) else log.length - 1
    log.require_update(update)
    change = Change(**{name: getattr(arguments, name) for name in Change.__struct_fields__})
    asked = change != Change() or arguments.episode is not None

    if output.interactive() and not (arguments.plain or arguments.json or asked):
        from pgterm.cli.opening import open_tui
        from pgterm.tui.runs import Run

        return open_tui(arguments, lambda app: app.inspect(Run(log.header.config, log), update))

    from pgterm.cli.answering import print_answer

    usual: Literal["all", "hardest"] = "all" if arguments.json else "hardest"
    steps_of = usual if arguments.episode is None else arguments.episode
    request = InspectRequest(
        str(log.path), update, arguments.env, steps_of, change if change != Change() else None
    )
    ascii_only, listed = output.ascii_only(arguments.ascii), arguments.episode is not None
    print_answer(
        request, None if arguments.json else lambda seen: _in_words(seen, listed, ascii_only)
    )
    return 0


def _in_words(seen: Inspection, with_steps: bool, ascii_only: bool) -> str:
    tables, size = inspection_tables, (_WIDTH, ascii_only)
    hardest = sorted(seen.episodes, key=lambda each: -abs(each.push))[:_MOST_LISTED]
    sections = {
        "The gradient, and Adam's step": inspection.layers_table(seen, *size),
        "Episodes that pushed hardest": tables.episodes_table(hardest, *size).whole(),
        "Steps that pushed hardest": tables.steps_table(
            seen, seen.hardest_steps[:_MOST_LISTED], *size
        ).whole(),
    }
    if seen.epochs:
        sections["The ratios after each epoch"] = tables.epochs_table(seen.epochs).whole()
    if with_steps:
        table = tables.steps_table(seen, seen.steps, 0, ascii_only)
        in_full = table._replace(
            row=lambda step: (
                table.row(step).append("  ").append(tables.step_in_full(step, seen.continuous))
            )
        )
        sections[f"Episode {seen.steps[0].episode}"] = in_full.whole()
    if seen.what_if:
        sections["What if"] = inspection.what_if_table(seen)
    spelt = spelt_out if ascii_only else str
    parts = [
        textwrap.fill(spelt(each(seen).plain), _WIDTH)
        for each in (inspection.verdict, inspection.findings)
    ]
    return "\n\n".join(
        parts + [f"{name}\n{spelt(output.plain(text))}" for name, text in sections.items()]
    )
