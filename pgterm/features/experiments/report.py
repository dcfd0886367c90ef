"""An experiment's verdicts, for the terminal and as a Markdown report."""

import contextlib
import itertools
import math
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from pgterm.config.spelling import as_flags
from pgterm.errors import UsageError
from pgterm.features.experiments.experiment import (
    MEASURES,
    Experiment,
    Finding,
    Judgement,
    Plot,
    Runs,
    judge,
    read_experiment,
)
from pgterm.features.sweep.grid import is_finished
from pgterm.jobs.messages import Job, Request
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL, SIGNIFICANCE
from pgterm.store.columns import ColumnLog
from pgterm.store.files import ReportFolder
from pgterm.ui.curves import AXES, METRICS, Picture, Variant, picture, with_interval
from pgterm.ui.words import counted

_STYLES = {"held": "bold green", "not held": "bold red", "undecided": "bold yellow"}
RULES = (
    "The claims are ones that get made from single runs of this coursework. Each number is the "
    "interquartile mean (IQM) over seeds of a measure of training, with its 95% interval, or under "
    f"{FEWEST_FOR_INTERVAL} seeds their range. A test against a range holds if the interval lies "
    "within it, and fails if they do not meet. A test between two variants is decided by a "
    f"two-sided Mann-Whitney test at p < {SIGNIFICANCE}. Anything else is undecided. A claim held "
    "if all its tests did, and did not if one failed."
)
TOO_FEW_SEEDS = f"With under {FEWEST_FOR_INTERVAL} seeds, every claim stays undecided."


def picture_of(experiment: Experiment, plot: Plot, runs: Runs) -> Picture:
    drawn = [name for name in plot.variants if runs[name]]
    variants = [Variant(experiment.variants[name].label, list(runs[name])) for name in drawn]
    # A variant looks the same in every figure, and so does its like at another batch size.
    kinds = list(dict.fromkeys(name.removeprefix("large-") for name in experiment.variants))
    looks = [kinds.index(name.removeprefix("large-")) for name in drawn]
    metric = next(each for each in METRICS if each.column == plot.metric)
    return picture(plot.title, variants, [], AXES[0], metric, plot.smoothing, looks)


def _bounds(least: float, most: float) -> str:
    return f"at least {least:,g}" if math.isinf(most) else f"{least:,g} to {most:,g}"


def evidence_for(experiment: Experiment, judgement: Judgement) -> list[str]:
    """A sentence for each test, with its own verdict if there are several."""
    several = len(judgement.findings) > 1
    return [
        _of_finding(experiment, each) + (f" ({each.verdict})" if several else "")
        for each in judgement.findings
    ]


def _figure_name(experiment: Experiment, plot: str, suffix: str) -> str:
    return f"{experiment.name}-{plot}{suffix}.png"


def _of_finding(experiment: Experiment, finding: Finding) -> str:
    test, variants = finding.test, experiment.variants
    measure = MEASURES[test.measure].words.format(level=test.level, beside=test.beside)
    ours = (
        f"{measure[0].upper()}{measure[1:]}: {variants[test.of].label}: "
        f"{with_interval(finding.estimate)}"
    )
    if test.above and finding.other:
        odds = f", p={finding.rank_test.p_value:.2g}" if finding.rank_test else ""
        return f"{ours}; {variants[test.above].label}: {with_interval(finding.other)}{odds}."
    inside = sum(test.within[0] <= value <= test.within[1] for value in finding.values)
    return (
        f"{ours}. The whole interval must be {_bounds(*test.within)}, as {inside} of "
        f"{len(finding.values)} seeds are."
    )


def verdict_lines(judgements: Sequence[Judgement], so_far: bool = False) -> list[Text]:
    """A line for each claim, with its verdict in colour unless more runs may change that."""
    return [
        Text.assemble((f"{each.verdict + ' so far':<18}", "dim"), each.claim.says)
        if so_far
        else Text.assemble((f"{each.verdict:<11}", _STYLES[each.verdict]), each.claim.says)
        for each in judgements
    ]


def missing_runs_caveat(missing: int) -> str:
    return f"{counted(missing, 'run')} did not finish, and the verdicts are from the others."


def markdown_report(
    experiment: Experiment, seeds: int, judgements: Sequence[Judgement], missing: int, suffix: str
) -> str:
    """The report: figures, verdicts with their evidence, and every run's command."""
    command = f"pgterm reproduce {experiment.name} --seeds {seeds}"
    if experiment.options.get("device") == "cuda":
        command += " --device cuda --tf32" if experiment.options.get("tf32") else " --device cuda"
    parts = [f"# {experiment.title}", f"`{command}`"]
    if seeds < FEWEST_FOR_INTERVAL:
        parts.append(f"**{TOO_FEW_SEEDS}**")
    if missing:
        parts.append(f"**{missing_runs_caveat(missing)}**")
    parts += [
        f"![{plot.title}]({_figure_name(experiment, plot.name, suffix)})"
        for plot in experiment.plots
    ]
    rows = ["| Claim | Verdict | Evidence |", "|---|---|---|"]
    for each in judgements:
        said = "<br>".join(evidence_for(experiment, each))
        rows.append(f"| {each.claim.says} | **{each.verdict}** | {said} |")
    commands = []
    for name, variant in experiment.variants.items():
        command = shlex.join(["pgterm", "train", *as_flags(experiment.options_of(name))])
        commands.append(f"# {variant.label}\n{command} --seed $SEED")
    parts += ["\n".join(rows), RULES, "## The runs"]
    parts.append(f"Each of these was run with `SEED` from 1 to {seeds}.")
    parts.append("\n".join(["```sh", *commands, "```"]))
    return "\n\n".join(parts) + "\n"


class Written(NamedTuple):
    judgements: list[Judgement]
    pictures: list[Picture]
    failed_runs: int
    files: list[str]  # the figures' names, and then the report's


def _logs_of(jobs: Sequence[Job]) -> list[ColumnLog]:
    """Those that can be read, and have an iteration."""
    logs = []
    for job in jobs:
        with contextlib.suppress(UsageError):
            logs.append(ColumnLog(job.folder))
    return [log for log in logs if log.length]


def write_report(experiment: Experiment, seeds: int, out: Path | None = None) -> Written:
    """Judge the finished runs, and write the figures and report into the experiment's folder."""
    from pgterm.ui.image_files import figure_bytes

    begun = {name: _logs_of(jobs) for name, jobs in experiment.jobs(seeds, out).items()}
    runs = {name: [log for log in logs if log.finished] for name, logs in begun.items()}
    missing = seeds * len(runs) - sum(map(len, runs.values()))
    judgements = [judge(claim, runs) for claim in experiment.claims]
    pictures = {
        plot.name: picture_of(experiment, plot, begun)
        for plot in experiment.plots
        if any(begun[name] for name in plot.variants)
    }
    # A look at the first few seeds must not replace the report on all of them.
    more = any(is_finished(each[-1]) for each in experiment.jobs(seeds + 1, out).values())
    usual = f"-{seeds}-seeds" if more else ""
    destination = ReportFolder(experiment.folder(out))
    for attempt in itertools.count(1):
        suffix = usual if attempt == 1 else f"{usual}-{attempt}"
        names = [_figure_name(experiment, name, suffix) for name in pictures]
        names.append(f"report{suffix}.md")
        if all(map(destination.is_free, names)):
            break
    contents = [figure_bytes([each], "png") for each in pictures.values()]
    contents.append(markdown_report(experiment, seeds, judgements, missing, suffix).encode())
    for name, content in zip(names, contents, strict=True):
        destination.write(name, content)
    return Written(judgements, list(pictures.values()), missing, names)


class ReportRequest(Request, frozen=True):
    """Write the report of an experiment whose runs have all finished."""

    ANSWERED_BY = __name__
    name: str


def answer(request: ReportRequest) -> Iterator[list[str]]:
    """Yields the names of the files written."""
    experiment = read_experiment(request.name)
    yield write_report(experiment, experiment.seeds).files
