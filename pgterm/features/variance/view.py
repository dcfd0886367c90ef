"""The exact lab's tables, verdicts and charts, and the queue's."""

from collections.abc import Iterator

from rich.text import Text

from pgterm.features.variance.estimators import ACTION_BASELINE
from pgterm.features.variance.records import Curves, Exact, LambdaMap, RewardRates
from pgterm.ui.charts import looks
from pgterm.ui.charts.lines import Level, Series, line_chart
from pgterm.ui.layout import Column, lines, table_heading, table_row
from pgterm.ui.render import RenderContext
from pgterm.ui.words import count, counted, figure, listed, number, printable

_X_LABELS = {"lambda": "lambda", "samples": "episodes", "horizon": "horizon"}


ABOUT_TASKS = {
    "chain": "The chain is a line of states. Each action steps back or on, rewards are noisy, "
    "and leaving the far end pays as much as the line is long.",
    "corridor": "The corridor has three cells that look alike, and a cost for each step.",
    "FrozenLake-v1": "The lake is a slippery grid with holes, which pays 1 only at the goal.",
    "CliffWalking-v1": "The cliff is a grid where each step costs 1, and a fall 100.",
}
FIGURES = {
    "bias sq.": "The squared distance from the estimator's mean to the true gradient.",
    "variance": "The mean squared distance from one episode's estimate to that mean.",
    "error": "The mean squared error: the squared bias, plus the variance over the episodes.",
    "measured": "The same error, found by sampling many estimates. ± is its 95% margin.",
    "bound": "A limit that the error can never pass, from a formula that needs only the sizes of "
    "the rewards and the horizon. It is often far above the truth.",
    "% wrong": "How far the critic is from the true values.",
    "horizon": "How many steps of an episode count.",
    "trained": "How many updates the policy has had. At 0 it is uniform.",
}


def about_exact(found: Exact, briefly: bool = False) -> str:
    """The task, policy and critic, in a sentence. Briefly, it is what a guess needs."""
    request = found.request
    wrong = request.critic_error
    critic = f"{wrong:.0%} wrong" if wrong else "exact"
    if wrong is None:
        critic = "zero"
    policy = f"after {counted(request.trained, 'update')}" if request.trained else "uniform"
    if briefly:
        averaged = counted(request.episodes, "episode")
        return (
            f"The policy is {policy}, the critic is {critic}, and an estimate averages {averaged}."
        )
    return (
        f"{printable(request.env)}, {counted(found.states, 'state')}, horizon {request.horizon}, "
        f"γ = {request.discount:g}; the policy is {policy} and the critic {critic}. "
        f"J = {number(found.objective)}, and ‖∇J‖² = {figure(found.gradient_sq)}."
    )


def errors_table(found: Exact) -> Text:
    """Each estimator's exact and measured errors, with the least marked."""

    def marked(value: str, wins: bool) -> tuple[str, str]:
        return value + ("*" if wins else " "), f"bold {looks.GREEN}" if wins else ""

    headings = {"bias sq.": 8, "variance": 8, "error ": 9, "measured ": 9, "+-": 4, "bound": 8}
    columns = [Column("estimator", 23)]
    columns += [Column(name, width, True) for name, width in headings.items()]
    rows = []
    for row in found.estimators:
        measured, margin = "", ""
        if row.measured_mse is not None and row.measured_interval:
            share = row.measured_interval[1] / row.measured_mse - 1 if row.measured_mse else 0
            measured, margin = figure(row.measured_mse), f"{share:.0%}"
        cells: list[str | tuple[str, str]] = [
            (row.name, "dim" if row.name == ACTION_BASELINE else ""),
            figure(row.bias_sq),
            figure(row.variance),
            marked(figure(row.mse), row.name in found.predicted),
            marked(measured, row.name in found.measured),
            (margin, "dim"),
            (figure(row.bound), "dim"),
        ]
        rows.append(table_row(columns, cells))
    return lines([table_heading(columns), *rows])


def hidden_table(found: Exact, guess: str) -> Text:
    rows = [
        Text(f"> {row.name:<23} your guess", f"bold {looks.ORANGE}")
        if row.name == guess
        else Text(f"  {row.name}")
        for row in found.estimators
        if row.name != ACTION_BASELINE
    ]
    return lines([Text("  estimator", "dim"), *rows])


def about_guess(found: Exact, guess: str) -> Text:
    errors = {row.name: row.mse for row in found.estimators if row.name != ACTION_BASELINE}
    if guess in found.predicted:
        return Text(f"Your guess, {guess}, is right.", "bold green")
    if guess not in errors or not (least := min(errors.values())):
        return Text()
    best = min(errors, key=errors.__getitem__)
    times = number(errors[guess] / least)
    return Text(f"Your guess, {guess}, is wrong: its error is {times} times {best}'s.", "bold red")


def error_bars(found: Exact, context: RenderContext) -> Text:
    """Each estimator's error as a bar, split into its squared bias and its variance."""
    largest = max(row.mse for row in found.estimators) or 1
    length = max(context.width - 25, 1)
    pitch = min((context.height - 1) // len(found.estimators), 4)
    full, other = tuple(context.glyphs("█▒", "#+"))
    key = (other, looks.ORANGE), " squared bias   ", (full, looks.BLUE), " variance / episodes"
    rows = [Text.assemble(" " * 24, *key)]
    for row in found.estimators:
        biased, whole = (round(length * x / largest) for x in (row.bias_sq, row.mse))
        drawn = (other * biased, looks.ORANGE), (full * (whole - biased), looks.BLUE)
        for line in range(max(pitch - 1, 1)):
            name = row.name if line == pitch // 3 else ""
            rows.append(Text.assemble(name.ljust(24), *drawn))
        if pitch > 1:
            rows.append(Text())
    return lines(rows)


def verdict(found: Exact) -> Text:
    """Which estimator was predicted to have the least error, and which had."""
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


def draw_curves(curves: Curves, context: RenderContext) -> Text:
    logarithmic = curves.against != "lambda"
    series = [Series("", curves.x, y, look=at) for at, y in enumerate(curves.lines.values())]
    key = looks.legend(list(enumerate(curves.lines)), context)
    chart = line_chart(
        series,
        context.resized(height=context.height - len(key)),
        x_label=_X_LABELS[curves.against],
        y_label="mean squared error" + (", on log scales" if logarithmic else " of GAE"),
        logarithmic=logarithmic,
    )
    return lines([chart.text, *key])


def draw_map(best: LambdaMap) -> Text:
    """The best λ as a shaded table."""
    columns = [Column("critic error", 12, True)]
    columns += [Column(count(episodes), 6, True) for episodes in best.episodes]
    blue = looks.mixed((0, 0, 0), looks.BLUE, 1)

    def cell(value: float) -> tuple[str, str]:
        shade = looks.hex_of(looks.mixed(blue, looks.ORANGE, value**2))
        return f"{value:g} ", f"#000000 on {shade}"

    rows = [
        table_row(columns, [f"{wrong:.0%}", *map(cell, row)])
        for wrong, row in zip(best.critic_errors, best.best, strict=True)
    ]
    title = Text.assemble(("the best λ", "bold"), ("     by episodes in an estimate", "dim"))
    return lines([title, table_heading(columns), *rows])


def draw_rates(rates: RewardRates, context: RenderContext) -> Text:
    series = [
        Series("earned", rates.steps, rates.earned),
        Series("its estimate", rates.steps, rates.estimated),
        Series("exact", rates.steps, rates.exact),
    ]
    floor = min(rates.exact) - 0.15  # the estimate starts at zero, far below the rest
    return line_chart(
        series,
        context,
        x_label="steps",
        y_label="reward a step",
        y_range=(floor, max(rates.optimum, *rates.earned)),
        level=Level("optimum", rates.optimum),
    ).text


def about_rates(rates: RewardRates) -> str:
    return (
        f"After {count(rates.steps[-1])} steps the policy's exact rate is {rates.exact[-1]:.3f}, "
        f"and the learner's estimate of it {rates.estimated[-1]:.3f}. The best possible is "
        f"{rates.optimum:.3f}."
    )


def left_out(reasons: dict[str, str]) -> Iterator[str]:
    """A sentence for each reason that some estimators have no row."""
    for reason in dict.fromkeys(reasons.values()):
        yield f"No row for {listed([x for x in reasons if reasons[x] == reason])}: {reason}."
