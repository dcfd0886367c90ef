"""The exact lab's table, verdict and pictures, and the continuing task's chart."""

from rich.text import Text

from pgterm.charts import looks
from pgterm.charts.lines import Level, Series, line_chart
from pgterm.lab.finite.recipes import PEEKING
from pgterm.reports.variance import Curves, Exact, LambdaMap, RewardRates, Row
from pgterm.views.layout import Column, lines, table_heading, table_row
from pgterm.views.words import count, counted, figure, listed, number, printable

_X_LABELS = {"lambda": "lambda", "samples": "episodes", "horizon": "horizon"}


def about(found: Exact) -> str:
    request = found.request
    wrong = request.critic_error
    critic = "zero" if wrong is None else f"{wrong:.0%} wrong" if wrong else "exact"
    policy = f"after {counted(request.trained, 'update')}" if request.trained else "uniform"
    return (
        f"{printable(request.env)}, {counted(found.states, 'state')}, horizon {request.horizon}, "
        f"γ = {request.discount:g}; the policy is {policy} and the critic {critic}. "
        f"J = {number(found.objective)}, and ‖∇J‖² = {figure(found.gradient_sq)}."
    )


def errors_table(found: Exact) -> Text:
    def measured(row: Row) -> tuple[str, str]:
        if row.measured_mse is None or not row.measured_interval:
            return "", ""
        margin = row.measured_interval[1] / row.measured_mse - 1 if row.measured_mse else 0
        return figure(row.measured_mse), f"{margin:.0%}"

    def marked(value: str, wins: bool) -> tuple[str, str]:
        return value + ("*" if wins else " "), f"bold {looks.GREEN}" if wins else ""

    headings = {"bias sq.": 8, "variance": 8, "error ": 9, "measured ": 9, "+-": 4, "bound": 8}
    columns = [
        Column("estimator", 23),
        *(Column(name, width, True) for name, width in headings.items()),
    ]
    rows = [
        table_row(
            columns,
            [
                (row.name, "dim" if row.name == PEEKING else ""),
                figure(row.bias_sq),
                figure(row.variance),
                marked(figure(row.mse), row.name in found.predicted),
                marked(value, row.name in found.measured),
                (margin, "dim"),
                (figure(row.bound), "dim"),
            ],
        )
        for row, (value, margin) in zip(
            found.estimators, map(measured, found.estimators), strict=True
        )
    ]
    return lines([table_heading(columns), *rows])


def verdict(found: Exact) -> Text:
    if not found.gradient_sq:
        return Text("The true gradient is zero: no action matters within this horizon.", "bold")
    said = Text.assemble(
        f"Least error with {counted(found.request.episodes, 'episode')}. Predicted: ",
        (listed(found.predicted), "bold"),
        " (equal)." if len(found.predicted) > 1 else ".",
    )
    if found.measured:
        said.append(" Measured: " + ("a tie, within noise, of " if len(found.measured) > 1 else ""))
        said.append(listed(found.measured), "bold").append(".")
        if not set(found.predicted) & set(found.measured):
            said.append(" They differ: rare episodes carry much of the error, so try more repeats.")
    return said


def draw_curves(curves: Curves, width: int, height: int, ascii_only: bool) -> Text:
    logarithmic = curves.against != "lambda"
    series = [
        Series("", curves.x, values, look=index)
        for index, values in enumerate(curves.lines.values())
    ]
    names = [(index, name) for index, name in enumerate(curves.lines)]
    key = looks.legend(names, width, ascii_only)
    chart = line_chart(
        series,
        width,
        height - len(key),
        x_label=_X_LABELS[curves.against],
        y_label="mean squared error" + (", on log scales" if logarithmic else " of GAE"),
        logarithmic=logarithmic,
        ascii_only=ascii_only,
    )
    return lines([chart.text, *key])


def draw_map(best: LambdaMap) -> Text:
    columns = [
        Column("critic error", 12, True),
        *(Column(count(n), 6, True) for n in best.episodes),
    ]
    blue = looks.mixed((0, 0, 0), looks.BLUE, 1)

    def cell(value: float) -> tuple[str, str]:
        shade = looks.hex_of(looks.mixed(blue, looks.ORANGE, value**2))
        return f"{value:g} ", f"#000000 on {shade}"

    rows = [
        table_row(columns, [f"{wrong:.0%}", *map(cell, row)])
        for wrong, row in zip(best.critic_errors, best.best, strict=True)
    ]
    return lines(
        [
            Text.assemble(("the best λ", "bold"), ("     by episodes in an estimate", "dim")),
            table_heading(columns),
            *rows,
        ]
    )


def draw_rates(rates: RewardRates, width: int, height: int, ascii_only: bool) -> Text:
    series = [
        Series("earned", rates.steps, rates.earned),
        Series("its estimate", rates.steps, rates.estimated),
        Series("exact", rates.steps, rates.exact),
    ]
    floor = min(rates.exact) - 0.15  # the estimate starts at zero, far below the rest
    return line_chart(
        series,
        width,
        height,
        x_label="steps",
        y_label="reward a step",
        y_range=(floor, max(rates.optimum, *rates.earned)),
        level=Level("optimum", rates.optimum),
        ascii_only=ascii_only,
    ).text


def about_rates(rates: RewardRates) -> str:
    return (
        f"After {count(rates.steps[-1])} steps the policy's exact rate is {rates.exact[-1]:.3f}, "
        f"and the learner's estimate of it {rates.estimated[-1]:.3f}. The best possible is "
        f"{rates.optimum:.3f}."
    )
