"""`pgterm inspect`."""

import argparse
import textwrap
from typing import TYPE_CHECKING, Literal

from rich.text import Text

from pgterm.config import check
from pgterm.config.options import options_of
from pgterm.features.inspector import view
from pgterm.features.inspector.records import Change, Inspection, InspectRequest
from pgterm.store.columns import ColumnLog
from pgterm.ui import output
from pgterm.ui.layout import lines
from pgterm.ui.notes import worst_collapse
from pgterm.ui.options import Parser, given, permit_from, within
from pgterm.ui.render import RenderContext

if TYPE_CHECKING:
    from pgterm.ui.tui.shell import Opening

_WIDTH = 79
_MOST_LISTED = 8
_WHAT_IF = [each for each in options_of(Change).values() if each.name != "estimator"]


def add_inspect_arguments(parser: Parser) -> None:
    parser.add_session()
    parser.add_argument(
        "--update",
        type=within(0),
        metavar="K",
        help="its iteration in the log (default: the worst collapse, or the last)",
    )
    parser.add_argument("--episode", type=within(0), metavar="N", help="give this episode's steps")
    parser.add_plain()
    parser.add_permit(
        estimator_help="likewise; any other, built in or yours, is tried as a what-if"
    )
    parser.add_json("it as one object, with every step unless --episode is given")
    parser.add_options(_WHAT_IF, "what if: the same batch, with other settings")


def run_inspect(arguments: argparse.Namespace) -> "int | Opening":
    """Recompute one update of a session, check it against the log, and take it apart."""
    log = ColumnLog(arguments.session)
    permit = permit_from(arguments)
    check(permit.applied_to(log.header.config))
    update = arguments.update
    if update is None:
        worst = worst_collapse(log)
        update = worst.iteration if worst else log.length - 1
    log.require_update(update)
    # Naming the run's own estimator only permits its import. Any other is a what-if.
    own = log.header.config.estimator if log.header.config.plugin else None
    other = next((name for name in reversed(permit.estimators) if name != own), None)
    change = Change(other, **given(arguments, _WHAT_IF))
    what_if = None if change == Change() else change
    listed = arguments.episode is not None

    if output.interactive() and not (arguments.plain or arguments.json or what_if or listed):
        from pgterm.ui.tui.runs import Run

        return lambda app: app.inspect(Run(log.header.config, log), update)

    usual: Literal["all", "largest"] = "all" if arguments.json else "largest"
    steps_of = usual if arguments.episode is None else arguments.episode
    request = InspectRequest(str(log.path), update, permit, steps_of, what_if)
    context = RenderContext(_WIDTH, ascii_only=output.only_ascii(arguments.ascii))
    output.print_answer(
        request, None if arguments.json else lambda seen: _in_words(seen, listed, context)
    )
    return 0


def _in_words(seen: Inspection, with_steps: bool, context: RenderContext) -> str:
    by_share = sorted(seen.episodes, key=lambda each: -abs(each.gradient_share))
    episodes = view.episodes_table(seen, by_share[:_MOST_LISTED], context)
    steps = view.steps_table(seen, seen.largest_steps[:_MOST_LISTED], context)
    sections = {
        "The gradient, and the step": view.layers_table(seen, context),
        "Episodes with the largest share of the gradient": episodes.whole(),
        "Steps with the largest share of the gradient": steps.whole(),
    }
    if seen.epochs:
        sections["The ratios after each epoch"] = view.epochs_table(seen.epochs).whole()
    if seen.line_search:
        sections["The line search"] = view.line_search_table(seen.line_search).whole()
    if with_steps:
        table = view.steps_table(seen, seen.steps, context.resized(width=0))
        rows = [
            Text.assemble(table.row(step), "  ", view.step_in_full(step, seen.continuous))
            for step in seen.steps
        ]
        sections[f"Episode {seen.steps[0].episode}"] = lines([table.heading, *rows])
    if seen.what_if:
        sections["What if"] = view.what_if_table(seen)
    prose = view.verdict(seen), view.findings(seen)
    parts = [textwrap.fill(context.spelt(text.plain), _WIDTH) for text in prose]
    parts += [f"{name}\n{context.spelt(output.plain(text))}" for name, text in sections.items()]
    return "\n\n".join(parts)
