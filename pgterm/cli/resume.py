"""Continue a stopped, killed or finished session, to the same bits as an unbroken run."""

import argparse

from pgterm.cli.parser import Parser, whole_number
from pgterm.config import OPTIONS


def add_arguments(parser: Parser) -> None:
    parser.add_session()
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "-n", "--n-iter", type=whole_number, metavar="TOTAL", help="a new length, in iterations"
    )
    length.add_argument(
        "--total-steps", type=whole_number, metavar="TOTAL", help="a new length, in steps"
    )
    parser.add_permitted_env()
    parser.add_argument(
        "--device", choices=OPTIONS["device"].choices, help="default: the run's own"
    )
    parser.add_threads()
    parser.add_json("the header, then the log's new lines as they are written")


def run(arguments: argparse.Namespace) -> int:
    from pgterm.cli.driving import drive
    from pgterm.learn.resume import resume

    options = arguments.n_iter, arguments.total_steps, arguments.env, arguments.threads
    return drive(lambda: resume(arguments.session, *options, arguments.device), arguments)
