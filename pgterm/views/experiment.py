"""An experiment's verdicts, for the terminal and as a Markdown report."""

import math
import shlex
from collections.abc import Sequence

from rich.text import Text

from pgterm.config.spelling import as_flags
from pgterm.stats.contest import SIGNIFICANCE
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL
from pgterm.studies.experiments.files import Experiment, Plot
from pgterm.studies.experiments.verdicts import MEASURES, Finding, Judgement, Runs
from pgterm.studies.gathering import Variant
from pgterm.views.comparison import Picture, picture, with_interval
from pgterm.views.overlay import AXES, METRICS

_STYLES = {"held": "bold green", "not held": "bold red", "undecided": "bold yellow"}
RULES = (
    "Each figure is the interquartile mean over seeds of a measure of training, with its 95% "
    "bootstrap interval. A test against a range holds if the interval lies within it, and fails if "
    "they do not meet. A test between two variants is decided by a two-sided Mann-Whitney test at "
    f"p < {SIGNIFICANCE}. Anything else is undecided, as is any test with under "
    f"{FEWEST_FOR_INTERVAL} seeds. A claim held if all its tests did, and did not if one failed."
)


def picture_of(experiment: Experiment, plot: Plot, runs: Runs) -> Picture:
    drawn = [name for name in plot.variants if runs[name]]
    variants = [Variant(experiment.variants[name].label, [*runs[name]]) for name in drawn]
    looks = [[*experiment.variants].index(name) for name in drawn]  # the same in every figure
    metric = next(each for each in METRICS if each.column == plot.metric)
    return picture(plot.title, variants, [], AXES[0], metric, plot.smoothing, looks)


def _bounds(least: float, most: float) -> str:
    return f"at least {least:,g}" if math.isinf(most) else f"{least:,g} to {most:,g}"


def evidence(experiment: Experiment, judgement: Judgement) -> list[str]:
    """A sentence for each test, with its own verdict if there are several."""
    several = len(judgement.findings) > 1
    return [
        _of_finding(experiment, each) + (f" ({each.verdict})" if several else "")
        for each in judgement.findings
    ]


def figure_name(experiment: Experiment, plot: str, suffix: str) -> str:
    return f"{experiment.name}-{plot}{suffix}.png"


def _of_finding(experiment: Experiment, finding: Finding) -> str:
    test, variants = finding.test, experiment.variants
    measure = MEASURES[test.measure].words.format(level=test.level, beside=test.beside)
    ours = (
        f"{measure[0].upper()}{measure[1:]}: {variants[test.of].label}: "
        f"{with_interval(finding.estimate)}"
    )
    if test.above and finding.other:
        odds = f", p={finding.contest.p_value:.2g}" if finding.contest else ""
        return f"{ours}; {variants[test.above].label}: {with_interval(finding.other)}{odds}."
    inside = sum(test.within[0] <= value <= test.within[1] for value in finding.values)
    return (
        f"{ours}. The whole interval must be {_bounds(*test.within)}; {inside} of "
        f"{len(finding.values)} seeds were."
    )


def verdict_lines(judgements: Sequence[Judgement]) -> list[Text]:
    return [
        Text.assemble((f"{each.verdict:<11}", _STYLES[each.verdict]), each.claim.says)
        for each in judgements
    ]


def report(
    experiment: Experiment, seeds: int, judgements: Sequence[Judgement], missing: int, suffix: str
) -> str:
    parts = [f"# {experiment.title}", f"`pgterm reproduce {experiment.name} --seeds {seeds}`"]
    if missing:
        parts.append(f"**{missing} of its runs failed, and are left out.**")
    parts += [
        f"![{plot.title}]({figure_name(experiment, plot.name, suffix)})"
        for plot in experiment.plots
    ]
    rows = ["| Claim | Verdict | Evidence |", "|---|---|---|"]
    for each in judgements:
        said = "<br>".join(evidence(experiment, each))
        rows.append(f"| {each.claim.says} | **{each.verdict}** | {said} |")
    commands = []
    for name, variant in experiment.variants.items():
        command = shlex.join(["pgterm", "train", *as_flags(experiment.options_of(name))])
        commands.append(f"# {variant.label}\n{command} --seed $SEED")
    runs = (
        f"Each of these was run with `SEED` from 1 to {seeds}.\n\n```sh\n"
        + "\n".join(commands)
        + "\n```"
    )
    return "\n\n".join([*parts, "\n".join(rows), RULES, "## The runs", runs]) + "\n"
