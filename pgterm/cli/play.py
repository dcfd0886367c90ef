"""Watch a saved policy act, drawn in the terminal, or score it over some episodes."""

import argparse

from pgterm.cli import output
from pgterm.cli.parser import Parser, for_argparse, within
from pgterm.config.spelling import whole_number
from pgterm.errors import UsageError
from pgterm.reports.play import MOST_EPISODES, Episode, Evaluation, Player, PlayRecord, PlayRequest
from pgterm.store.log import SessionLog
from pgterm.views.words import counted, number

_USUAL_EPISODES = 10


def add_arguments(parser: Parser) -> None:
    parser.add_session()
    parser.add_argument(
        "--episodes",
        type=within(1, MOST_EPISODES),
        metavar="N",
        help=f"score this many and draw nothing (default, when piped: {_USUAL_EPISODES})",
    )
    parser.add_argument("--greedy", action="store_true", help="take the likeliest action")
    parser.add_argument(
        "--at",
        type=for_argparse(_updates_or_best),
        metavar="K|best",
        help="the policy after exactly K updates, or the run's best (default: its newest)",
    )
    parser.add_argument(
        "--seed", type=within(0, 2**63 - 1), default=0, metavar="N", help="default 0"
    )
    parser.add_permitted_env()
    parser.add_json("a line for the policy, one for each episode, and one for their statistics")


def _updates_or_best(text: str) -> int | str:
    try:
        return "best" if text.lower() == "best" else whole_number(text)
    except UsageError:
        raise UsageError(f"needs a number of updates, or best, not {text[:40]!r}") from None


def run(arguments: argparse.Namespace) -> int:
    log = SessionLog(arguments.session)
    log.permit(arguments.env)
    log.require_policy(arguments.at)
    request = PlayRequest(
        str(log.path),
        arguments.env,
        arguments.at,
        arguments.greedy,
        arguments.seed,
        episodes=arguments.episodes or _USUAL_EPISODES,
    )
    if output.interactive() and not (arguments.json or arguments.episodes):
        from pgterm.cli.opening import open_tui

        return open_tui(arguments, lambda app: app.play(log.header.config, request))

    from pgterm.cli.answering import print_answer

    print_answer(request, None if arguments.json else _in_words)
    return 0


def _in_words(record: PlayRecord) -> str:
    if isinstance(record, Player):
        how = "greedy" if record.greedy else "sampled"
        heading = f"{'episode':>7} {'return':>10} {'steps':>7}  ending"
        which = "best policy," if record.best else "policy"
        return f"The {which} after {counted(record.updates, 'update')}, {how}\n{heading}"
    if isinstance(record, Episode):
        figures = record.episode, number(record.episode_return), record.length, record.ending
        return "{:>7} {:>10} {:>7}  {}".format(*figures)
    assert isinstance(record, Evaluation)
    error = record.standard_error
    return (
        f"Mean return {number(record.mean_return)} over {counted(record.episodes, 'episode')}"
        + ("" if error is None else f", with a standard error of {number(error)}")
        + f"; from {number(record.min_return)} to {number(record.max_return)}."
    )
