"""`pgterm sessions`."""

import argparse
from pathlib import Path
from typing import Any

from pgterm.errors import UsageError
from pgterm.store import folders, housekeeping
from pgterm.store.log import ThinnedLog
from pgterm.ui import output
from pgterm.ui.options import Parser
from pgterm.ui.status import final_return
from pgterm.ui.words import count, counted, number, printable


def add_sessions_arguments(parser: Parser) -> None:
    parser.add_argument("within", nargs="?", metavar="FOLDER", help="list those in here instead")
    parser.add_json("the list")


def _summary(folder: Path) -> dict[str, Any]:
    where = {
        "name": folders.name_of(folder),
        "title": housekeeping.title_of(folder) or None,
        "path": str(folder.absolute()),
        "example": folders.is_example(folder),
    }
    try:
        log = ThinnedLog(folder)
        status = log.status()
    except UsageError as error:
        return where | {"status": "unreadable", "score": None, "error": str(error)}
    config, iterations = log.header.config, log.iterations
    best = log.end.best if log.end else None
    return where | {
        "status": status,
        "score": final_return(log),
        "best": best.mean_return if best and not best.wrapped else None,
        "best_episodes": best.episodes if best else None,
        "error": log.end.error if log.end else None,
        "env": config.env,
        "estimator": config.estimator,
        "seed": config.seed,
        "exp_name": config.exp_name,
        "iterations": log.length,
        "env_steps": iterations[-1].env_steps if iterations else 0,
    }


def run_sessions(arguments: argparse.Namespace) -> int:
    """List the examples, and the sessions under $PGTERM_SESSIONS or ./sessions."""
    if arguments.within:
        found = [log.parent for log in folders.find_sessions(arguments.within)]
    else:
        found = folders.all_sessions()
    listing = [_summary(folder) for folder in found]
    if arguments.json:
        output.print_json(listing)
        return 0
    rows = [
        [
            printable(f"{row['name']} ({row['title']})" if row["title"] else row["name"]),
            row["status"],
            count(row.get("env_steps", 0)),
            number(row["score"]),
            number(row.get("best")),
        ]
        for row in listing
    ]
    heading = "session", "status", "steps", "last return", "best"
    output.print_table(heading, rows, right="steps,last return,best")
    scored = [row for row in listing if row.get("best") is not None]
    if arguments.within and len(scored) > 1 and len({row["env"] for row in scored}) == 1:
        top = max(scored, key=lambda row: row["best"])
        output.say(
            f"The best score, {top['best']:.5g} over {counted(top['best_episodes'], 'episode')}, "
            f"is that of {top['name']} --at best. The highest of many is partly luck: "
            "`pgterm play --episodes 100` scores it afresh."
        )
    for row in listing:
        if row["status"] == "unreadable":
            output.say(row["error"])
    return 0
