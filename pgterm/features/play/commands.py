"""`pgterm play`."""

import argparse
from typing import TYPE_CHECKING

from pgterm.config.options import options_of
from pgterm.features.play.records import Episode, Evaluation, Player, PlayRecord, PlayRequest
from pgterm.store.log import SessionLog
from pgterm.ui import output
from pgterm.ui.options import Parser, given, permit_from
from pgterm.ui.words import counted, number, printable

if TYPE_CHECKING:
    from pgterm.ui.tui.shell import Opening

_OPTIONS = options_of(PlayRequest).values()


def add_play_arguments(parser: Parser) -> None:
    parser.add_session()
    parser.add_options(_OPTIONS)
    parser.add_permit(estimator_help="likewise, if --at has to train a policy again")
    parser.add_json("a line for the policy, one for each episode, and one for their statistics")


def run_play(arguments: argparse.Namespace) -> "int | Opening":
    """Watch a saved policy act, drawn in the terminal, or score it over some episodes."""
    options = given(arguments, _OPTIONS)
    log = SessionLog(arguments.session)
    request = PlayRequest(str(log.path), permit_from(arguments), **options)
    request.permit.applied_to(log.header.config, training=False)
    log.require_policy(request.at)
    if output.interactive() and not (arguments.json or "episodes" in options):
        from pgterm.features.play.screen import PlayScreen

        return lambda app: app.open_over("sessions", PlayScreen(log.header.config, request))

    output.print_answer(request, None if arguments.json else _in_words)
    return 0


def _in_words(record: PlayRecord) -> str:
    if isinstance(record, Player):
        how = "greedy" if record.greedy else "sampled"
        heading = f"{'episode':>7} {'return':>10} {'steps':>7}  ending"
        which = "best policy," if record.best else "policy"
        return f"The {which} after {counted(record.updates, 'update')}, {how}\n{heading}"
    if isinstance(record, Episode):
        earned = number(record.episode_return)
        return f"{record.episode:>7} {earned:>10} {record.length:>7}  {record.ending}"
    assert isinstance(record, Evaluation)
    said = f"Mean return {number(record.mean_return)} over {counted(record.episodes, 'episode')}"
    if record.standard_error is not None:
        said += f", with a standard error of {number(record.standard_error)}"
    said += f"; from {number(record.min_return)} to {number(record.max_return)}."
    for name, mean in record.info.items():
        said += f"\nMean {printable(name)} {number(mean)}"
    return said
