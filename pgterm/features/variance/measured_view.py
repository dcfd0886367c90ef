"""What the lab measured on a real run, and what its race found, as tables and sentences."""

import itertools
from collections.abc import Iterator

from msgspec.structs import astuple
from rich.text import Text

from pgterm.features.variance.records import Advice, Measured, Measurement, Race
from pgterm.ui.charts import looks
from pgterm.ui.charts.lines import Series, line_chart
from pgterm.ui.layout import Column, lines, table_heading, table_row
from pgterm.ui.render import RenderContext
from pgterm.ui.words import count, counted, figure, listed, number, printable, roughly

_MOST_TIED_NAMED = 4

MEASURED_FIGURES = {
    "bias sq.": "The squared distance from its mean to the reference gradient.",
    "variance": "How much its gradient differs from one batch to the next.",
    "error": "The two together: the mean squared error of one batch's gradient.",
    "cosine": "How well one batch's gradient points the right way: 1 is exactly, 0 not at all.",
    "signal/noise": "The size of its mean beside that of its noise.",
}


def about_measurement(found: Measurement) -> Text:
    """What was measured, and whether those are the recorded networks."""
    said = Text(
        f"The networks before update {found.update}, on {found.batches} batches of "
        f"{found.batch_size:,} steps. The reference is {found.reference} on "
        f"{found.reference_batches} more. ± is 95%."
    )
    if not found.matches_log:
        said.append(
            " These are NOT the recorded networks: recomputing them gave another digest.",
            "bold red",
        )
    return said


def _with_margin(measured: Measured | None, unit: float = 1) -> str:
    """A value ± its margin, with the digits that the margin supports."""
    if measured is None:
        return "-"
    value, margin = measured.value / unit, (measured.high - measured.value) / unit
    if max(abs(value), margin) >= 1000:
        return f"{value:.1e}±{margin / abs(value or 1):.0%}".replace("e+0", "e")
    digits = next((n for n, least in enumerate([5, 0.5, 0.02]) if margin >= least), 3)
    return f"{round(value, digits) + 0.0:.{digits}f}±{margin:.{digits}f}"


def _unit(found: Measurement) -> tuple[float, str]:
    """The unit of the errors, and its name: the gradient's own size, if that could be measured."""
    if found.best_aimed:
        return found.gradient_sq.value, "‖gradient‖²"
    variances = [each.variance.value for each in found.estimators if each.variance.value > 0]
    return min(variances, default=1), "the least variance"


def measurement_table(found: Measurement, context: RenderContext) -> Text:
    unit, _ = _unit(found)
    headings = {"variance": 11, "bias sq.": 11, "error": 11, "signal/noise": 12, "cosine": 10}
    rows = []
    for each in found.estimators:
        sizes = [_with_margin(size, unit) for size in (each.variance, each.bias_sq, each.mse)]
        cells = [*sizes, _with_margin(each.snr), _with_margin(each.cosine)]
        rows.append([each.name, *map(context.spelt, cells)])
    longest, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    columns = [Column("estimator", longest)]
    for (name, least), width in zip(headings.items(), widths, strict=True):
        columns.append(Column(name, max(least, width), True))
    return lines([table_heading(columns), *(table_row(columns, row) for row in rows)])


def _choice(best: str, tied: list[str]) -> str:
    if len(tied) > _MOST_TIED_NAMED:
        return f"the data cannot tell among {len(tied) + 1} of them"
    return f"{best} (tied with {listed(tied)})" if tied else best


def _by_batch(advice: list[Advice]) -> Iterator[str]:
    """Neighbouring sizes with the same answer are said together."""
    for choice, group in itertools.groupby(advice, lambda each: _choice(each.best, each.tied)):
        sizes = [count(each.batch_size) for each in group]
        span = sizes[0] if sizes[0] == sizes[-1] else f"{sizes[0]} to {sizes[-1]}"
        yield f"at {span} steps, {choice}"


def advice(found: Measurement) -> Iterator[str]:
    unit, name = _unit(found)
    within = f" ± {(found.gradient_sq.high - unit) / unit:.0%}" if found.best_aimed else ""
    yield f"Variance, bias and error are in units of {name}, which is {figure(unit)}{within}."
    least = "; ".join(_by_batch(found.advice))
    yield f"Least error in one batch, which is often not what learns best: {least}."
    if not found.best_aimed:
        yield (
            "The true gradient cannot be told from zero here, so a low error may only mean a small "
            "estimate, and there is no direction or batch size to advise. More --batches may help."
        )
        return
    best = next(each for each in found.estimators if each.name == found.best_aimed[0])
    yield f"Highest cosine: {_choice(best.name, found.best_aimed[1:])}."
    if best.snr and best.snr.low > 0:
        fewest, most = (count(found.batch_size / snr) for snr in (best.snr.high, best.snr.low))
        yield f"With {best.name}, signal passes noise at a batch of {fewest} to {most} steps."
    else:
        yield f"The data cannot tell what batch would lift {best.name}'s signal above its noise."


def race_table(race: Race, context: RenderContext, guess: str = "") -> Text:
    """Each candidate's seeds and mean return, in the order given."""
    columns = [Column("", 1), Column("raced", max(map(len, race.scores))), Column("seeds", 5, True)]
    columns += [Column("mean return", 11, True), Column("", 10)]
    rows = [
        [
            (looks.look(index, context).swatch, looks.look(index, context).colour),
            (printable(name), "bold" if race.verdict and name == race.verdict.winner else ""),
            str(len(scores)),
            number(sum(scores) / len(scores) if scores else None),
            ("your guess" if name == guess else "", looks.ORANGE),
        ]
        for index, (name, scores) in enumerate(race.scores.items())
    ]
    return lines([table_heading(columns), *(table_row(columns, row) for row in rows)])  # type: ignore[arg-type]


def draw_race(race: Race, context: RenderContext) -> Text:
    """The candidates' mean curves. Those that are out lie faintly behind."""
    most = max(map(len, race.scores.values()))
    series = []
    for index, (name, scores) in enumerate(race.scores.items()):
        if y := race.curves.get(name):
            is_out = most > 2 and len(scores) <= most / 2
            x = range(1, len(y) + 1)
            series.append(Series("", x, y, look=index, kind="faint" if is_out else "line"))
    return line_chart(series, context, x_label="% of the run", y_label="training return").text


def about_race(race: Race) -> str:
    """A finished race's recommendation, and how sure it is."""
    assert race.verdict
    winner, runner_up, lead, margin, tied, decisive = astuple(race.verdict)
    runs = counted(sum(map(len, race.scores.values())), "whole run")
    if not decisive:
        return f"No recommendation: {runs} on new seeds cannot tell any of these from another."
    rivals = f"{listed(tied)} may be as good" if tied else "no other is as good"
    return (
        f"Recommended: {winner}. In a knockout of {runs} on new seeds, it led {runner_up} by "
        f"{number(lead)} ± {number(margin)}. At 95% confidence, {rivals}."
    )


def recommendation(found: Measurement) -> str:
    """What the race found, or why there was none."""
    if found.race:
        return about_race(found.race)
    if not found.race_seconds:
        return "No recommendation: there is only one candidate. Give --gae-lambda several."
    return (
        f"No recommendation without a race, which takes {roughly(found.race_seconds)}: add --race."
    )
