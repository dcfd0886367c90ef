"""`pgterm reproduce`."""

import argparse
from pathlib import Path
from typing import Any

import msgspec

from pgterm.config import OPTIONS
from pgterm.features.experiments.experiment import NAMES, Experiment, Judgement, read_experiment
from pgterm.features.experiments.report import (
    RULES,
    TOO_FEW_SEEDS,
    evidence_for,
    missing_runs_caveat,
    verdict_lines,
    write_report,
)
from pgterm.features.sweep.commands import add_scheduler_options, scheduler_for, train_all
from pgterm.features.sweep.grid import is_finished
from pgterm.jobs.messages import Job
from pgterm.machine import usable_cores
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL
from pgterm.store import folders
from pgterm.ui import output
from pgterm.ui.curves import draw_picture
from pgterm.ui.options import Parser, given, within
from pgterm.ui.render import Printer
from pgterm.ui.words import counted, roughly

MOST_SEEDS = 1000
_OF_THE_DEVICE = OPTIONS["device"], OPTIONS["tf32"]


def add_reproduce_arguments(parser: Parser) -> None:
    parser.add_argument("name", type=str.lower, choices=(*NAMES, "all"))
    parser.add_argument(
        "--seeds",
        type=within(1, MOST_SEEDS),
        metavar="N",
        help="default 10; under 5 decide nothing",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to make a folder for each experiment"
    )
    parser.add_options(_OF_THE_DEVICE)
    add_scheduler_options(parser)
    parser.add_json("the verdicts, on a line for each experiment")


def run_reproduce(arguments: argparse.Namespace) -> int:
    """Run an experiment over many seeds, draw its figures, and judge each of its claims."""
    experiments = [read_experiment(name) for name in NAMES if arguments.name in (name, "all")]
    where = given(arguments, _OF_THE_DEVICE)
    experiments = [each.with_options(where) for each in experiments]
    planned = [each.jobs(arguments.seeds or each.seeds, arguments.out) for each in experiments]
    scheduler = scheduler_for(arguments.ray, arguments.threads)
    if missing := [job for jobs in planned for job in _in_turn(jobs) if not is_finished(job)]:
        cores = min(usable_cores(arguments.threads), len(missing))
        seconds = sum(job.cost for job in missing) / cores
        cost = f": {roughly(seconds)} on {counted(cores, 'core')}"
        if where.get("device") == "cuda":
            cost = " on the GPU"
        output.say(f"{counted(len(missing), 'run')} to train{cost}. Ctrl-C keeps what is done.")
    if arguments.seeds and arguments.seeds < FEWEST_FOR_INTERVAL:
        output.say(TOO_FEW_SEEDS)
    failed = 0
    for experiment, jobs in zip(experiments, planned, strict=True):
        failed += train_all(_in_turn(jobs), scheduler)
        _conclude(experiment, arguments)
    return 1 if failed else 0


def _in_turn(jobs: dict[str, list[Job]]) -> list[Job]:
    """Seed by seed, the longest first."""
    return sorted(
        (job for each in jobs.values() for job in each),
        key=lambda job: (job.config.seed, -job.cost),
    )


def _conclude(experiment: Experiment, arguments: argparse.Namespace) -> None:
    seeds = arguments.seeds or experiment.seeds
    folder = experiment.folder(arguments.out)
    judgements, pictures, missing, files = write_report(experiment, seeds, arguments.out)
    if arguments.json:
        result = {
            "experiment": experiment.name,
            "seeds": seeds,
            "failed_runs": missing,
            "claims": [_as_json(each) for each in judgements],
            "files": [str(folder / name) for name in files],
        }
        print(output.json_line(result), flush=True)
        return
    printer = Printer(arguments.ascii)
    for each in pictures:
        print(printer.block(draw_picture(each, printer.context.resized(height=16))), end="\n\n")
    for line, judgement in zip(verdict_lines(judgements), judgements, strict=True):
        evidence = evidence_for(experiment, judgement)
        print(printer.prose(line), printer.prose(*evidence, indent=11), sep="\n", flush=True)
    caveats = [missing_runs_caveat(missing)] if missing else []
    print("", printer.prose(*caveats, RULES), sep="\n", flush=True)
    output.say(f"The figures and {files[-1]} are in {folders.as_typed(folder)}.")


def _as_json(judgement: Judgement) -> dict[str, Any]:
    tests = [
        msgspec.structs.asdict(each.test)
        | {
            "verdict": each.verdict,
            "values": each.values,
            "estimate": each.estimate,
            "other": each.other,
            "p_value": each.rank_test.p_value if each.rank_test else None,
        }
        for each in judgement.findings
    ]
    return {"claim": judgement.claim.says, "verdict": judgement.verdict, "tests": tests}
