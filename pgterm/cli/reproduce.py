"""Run an experiment over many seeds, draw its figures, and judge each of its claims."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import msgspec

from pgterm.cli import output, sweeping
from pgterm.cli.parser import Parser, within
from pgterm.cli.printer import Printer
from pgterm.machine import usable_cores
from pgterm.store import folders
from pgterm.store.columns import ColumnLog
from pgterm.store.files import ReportFolder
from pgterm.studies.experiments.files import NAMES, Experiment, read_experiment
from pgterm.studies.experiments.verdicts import Judgement, judge
from pgterm.studies.sweep.grid import Job
from pgterm.studies.sweep.outcomes import is_finished
from pgterm.views import comparison
from pgterm.views import experiment as views
from pgterm.views.words import counted, roughly

MOST_SEEDS = 1000


def add_arguments(parser: Parser) -> None:
    parser.add_argument("name", type=str.lower, choices=(*NAMES, "all"))
    parser.add_argument(
        "--seeds",
        type=within(1, MOST_SEEDS),
        metavar="N",
        help="default 10 for cartpole and pendulum, and 5 for the others; under 5 decide nothing",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to make a folder for each experiment"
    )
    sweeping.add_crew_options(parser)
    parser.add_json("the verdicts, on a line for each experiment")


def run(arguments: argparse.Namespace) -> int:
    experiments = [read_experiment(name) for name in NAMES if arguments.name in (name, "all")]
    planned = [each.jobs(arguments.seeds or each.seeds, arguments.out) for each in experiments]
    crew, failed = sweeping.crew_for(arguments), 0
    if missing := [job for jobs in planned for job in _in_turn(jobs) if not is_finished(job)]:
        cores = min(arguments.threads or usable_cores(), usable_cores(), len(missing))
        seconds = sum(job.cost for job in missing) / cores
        output.say(
            f"{counted(len(missing), 'run')} to train: {roughly(seconds)} on "
            f"{counted(cores, 'core')}. Ctrl-C keeps what is done."
        )
    for experiment, jobs in zip(experiments, planned, strict=True):
        failed += sweeping.train_all(_in_turn(jobs), crew)
        _conclude(experiment, jobs, arguments)
    return 1 if failed else 0


def _in_turn(jobs: dict[str, list[Job]]) -> list[Job]:
    """Seed by seed, the longest first."""
    return sorted(
        (job for each in jobs.values() for job in each),
        key=lambda job: (job.config.seed, -job.cost),
    )


def _conclude(
    experiment: Experiment, jobs: dict[str, list[Job]], arguments: argparse.Namespace
) -> None:
    from pgterm.exports.figures import figure_bytes

    runs = {
        name: [ColumnLog(job.folder) for job in each if is_finished(job)]
        for name, each in jobs.items()
    }
    seeds, folder = arguments.seeds or experiment.seeds, experiment.folder(arguments.out)
    missing = seeds * len(jobs) - sum(map(len, runs.values()))
    judgements = [judge(claim, runs) for claim in experiment.claims]
    pictures = {
        plot.name: views.picture_of(experiment, plot, runs)
        for plot in experiment.plots
        if any(runs[name] for name in plot.variants)
    }
    # A look at the first few seeds must not replace the report on all of them.
    more = any(is_finished(each[-1]) for each in experiment.jobs(seeds + 1, arguments.out).values())
    usual, destination = f"-{seeds}-seeds" if more else "", ReportFolder(folder)
    for attempt in itertools.count(1):
        suffix = usual if attempt == 1 else f"{usual}-{attempt}"
        figures = (views.figure_name(experiment, name, suffix) for name in pictures)
        if all(map(destination.is_free, [*figures, f"report{suffix}.md"])):
            break
    files = {
        views.figure_name(experiment, name, suffix): figure_bytes(each, "png")
        for name, each in pictures.items()
    }
    report = views.report(experiment, seeds, judgements, missing, suffix)
    files[f"report{suffix}.md"] = report.encode()
    for name, content in files.items():
        destination.write(name, content)

    if arguments.json:
        about = {"experiment": experiment.name, "seeds": seeds, "failed_runs": missing}
        paths = [str(folder / name) for name in files]
        print(
            output.json_line(about | {"claims": [*map(_as_json, judgements)], "files": paths}),
            flush=True,
        )
        return
    printer = Printer(arguments.ascii)
    for each in pictures.values():
        print(
            printer.block(comparison.draw(each, printer.width, 16, printer.ascii_only)), end="\n\n"
        )
    for line, judgement in zip(views.verdict_lines(judgements), judgements, strict=True):
        evidence = views.evidence(experiment, judgement)
        print(printer.prose(line), printer.prose(*evidence, indent=11), sep="\n", flush=True)
    print("", printer.prose(views.RULES), sep="\n", flush=True)
    output.say(f"The figures and report{suffix}.md are in {folders.as_typed(folder)}.")


def _as_json(judgement: Judgement) -> dict[str, Any]:
    tests = [
        msgspec.structs.asdict(each.test)
        | {
            "verdict": each.verdict,
            "values": each.values,
            "estimate": each.estimate,
            "other": each.other,
            "p_value": each.contest and each.contest.p_value,
        }
        for each in judgement.findings
    ]
    return {"claim": judgement.claim.says, "verdict": judgement.verdict, "tests": tests}
