"""List the environments that pgterm knows by name. Any other Gymnasium id trains too."""

import argparse

from pgterm.cli import output
from pgterm.cli.parser import Parser
from pgterm.config.resolve import tuned_settings
from pgterm.envs.catalogue import CATALOGUE


def add_arguments(parser: Parser) -> None:
    parser.add_json("the list")


def run(arguments: argparse.Namespace) -> int:
    tuned = tuned_settings()
    listing = [
        {
            "id": entry.id,
            "stepper": entry.stepper,
            "inputs": entry.inputs,
            "actions": str(entry.actions),
            "time_limit": entry.time_limit,
            "solved": entry.solved,
            "tuned": entry.id in tuned,
            "summary": entry.summary,
        }
        for entry in CATALOGUE.values()
    ]
    if arguments.json:
        output.print_json(listing)
        return 0
    words = {None: "-", True: "yes", False: "no"}
    rows = [
        [words[v] if v is None or isinstance(v, bool) else str(v) for v in row.values()][:-1]
        for row in listing
    ]
    heading = "id", "stepper", "inputs", "actions", "limit", "solved", "tuned"
    output.print_table(heading, rows, right="inputs,limit,solved")
    output.say("Any other Gymnasium id works too, and so does your own: --env module:Id.")
    return 0
