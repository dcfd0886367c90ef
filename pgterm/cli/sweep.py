"""Train a grid of settings over several seeds. Run again, it does only what is missing."""

import argparse
import sys
from pathlib import Path

from pgterm.cli import output, sweeping, train
from pgterm.cli.parser import Parser, within
from pgterm.errors import notices_to
from pgterm.store import folders
from pgterm.studies.sweep.grid import MOST_RUNS, grid, read_varied
from pgterm.studies.sweep.outcomes import Ended, on_saved_schedules
from pgterm.views.words import counted, number, printable, session_command


def add_arguments(parser: Parser) -> None:
    parser.usage = "pgterm sweep [--vary OPTION=A,B,C ...] [--seeds N] [train's options]"
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="OPTION=A,B,C",
        help="as in lr=0.01,0.001 or na=on,off or env-arg=size=4,8; repeat it for a grid",
    )
    parser.add_argument(
        "--seeds",
        type=within(1, MOST_RUNS),
        default=1,
        metavar="N",
        help="how many, counting up from --seed (default 1)",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder for all its sessions")
    sweeping.add_crew_options(parser)
    parser.add_json("a line for each run")
    train.add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    heard: dict[str, None] = {}
    with notices_to(heard.setdefault):
        given, varied = train.options_from(arguments), [*map(read_varied, arguments.vary)]
        jobs = on_saved_schedules(grid(given, varied, arguments.seeds, arguments.out))
    crew, folder = sweeping.crew_for(arguments), folders.as_typed(jobs[0].folder.parent)
    scored = "evaluation" if jobs[0].config.eval_batch_size else "training"
    for line in (
        *heard,
        f"{counted(len(jobs), 'run')}, in {folder}. Each row ends with its last {scored} return.",
    ):
        output.say(line)
    width = max(len(job.folder.name) for job in jobs)

    results = sys.stdout

    def show(ended: Ended) -> None:
        result = sweeping.result_of(ended)
        name, status = printable(ended.job.folder.name), result["status"]
        line = f"{name:<{width}}  {status:<8} {number(result['score']):>8}"
        print(output.json_line(result) if arguments.json else line, file=results, flush=True)

    failed = sweeping.train_all(jobs, crew, show)
    if failed:
        output.say(
            f"{failed} of {counted(len(jobs), 'run')} failed; the same command tries them again."
        )
    if failed < len(jobs):
        output.say(f"Compare them with: {session_command('compare', folder)}")
    return 1 if failed else 0
