"""Each stage of a real update: its picture, and what is said about it."""

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from pgterm.config import RunConfig
from pgterm.estimators import ESTIMATORS
from pgterm.features.inspector.one_step import why_it_moved
from pgterm.features.play.records import Frame, Player
from pgterm.features.play.view import draw_step
from pgterm.features.walkthrough import records
from pgterm.features.walkthrough.records import Walk
from pgterm.stats.curves import collapses
from pgterm.ui.charts.lines import SMALLEST, Mark, Series, line_chart
from pgterm.ui.charts.looks import BLUE, ORANGE, signed_bar
from pgterm.ui.layout import Column, beside, lines, table_heading, table_row
from pgterm.ui.render import RenderContext
from pgterm.ui.words import counted, figure, number

_LIT = f"bold {ORANGE}"
_ACTIONS = ["left", "right"]


def _table(
    headings: dict[str, int],
    rows: Sequence[tuple[list[str], float]],
    at: int,
    context: RenderContext,
) -> Text:
    """The rows around one that is lit. Each is its cells, and a number to draw as a bar."""
    wider = 3 if context.width > 110 else 0
    columns = [
        Column(context.spelt(name), max(width + wider, len(context.spelt(name)) + 1), True)
        for name, width in headings.items()
    ]
    room = max(context.height - 1, 1)
    largest = max(abs(size) for _, size in rows) or 1
    first = max(min(at - room // 2, len(rows) - room), 0)
    length = min(context.width - sum(column.width + 1 for column in columns), 61)
    drawn = [table_heading(columns)]
    for index, (cells, size) in enumerate(rows[first : first + room], first):
        row = table_row(columns, cells)
        if index == at:
            row.stylize(f"bold reverse {BLUE}")
        if length >= 5:
            row.append(" ").append(signed_bar(size / largest, length, ORANGE, context))
        drawn.append(row)
    return lines(drawn)


def playing(walk: Walk, t: int, context: RenderContext) -> Text:
    """One step of the chosen episode, as the agent's screen shows it."""
    step = walk.steps[t]
    taken, other = step.probability, 1 - step.probability
    outputs = [other, taken] if step.action[0] else [taken, other]
    frame = Frame(step.observation, walk.scenes[t], outputs, step.action, step.value, step.reward)
    ended = walk.episodes[step.episode].ending if t + 1 == len(walk.steps) else ""
    where = Text.assemble(
        f"episode {step.episode}   step {t}   return so far ",
        (f"{sum(each.reward for each in walk.steps[: t + 1]):g}   ", _LIT),
        ({"terminated": "it has fallen, or left the track"}.get(ended, ended), "bold"),
    )
    player = Player(len(walk.request.history), False, _ACTIONS, None, None)
    return lines([where, draw_step(player, frame, context.resized(height=context.height - 1))])


def advantages(walk: Walk, t: int, context: RenderContext) -> Text:
    """The episode's rewards, what the estimator makes of them, and the choice of estimators."""
    steps = walk.steps
    method = ESTIMATORS[walk.request.estimator]
    names = Text()
    for name in records.ESTIMATORS:
        names.append(f" {name} ", f"bold reverse {ORANGE}" if name == method.name else "")
    decay = f",  λ = {RunConfig().gae_lambda}" if method.uses("gae_lambda") else ""
    top = [names, Text(f" Â_t = {method.formula}{decay}", _LIT)]
    shown = {"reward r": "reward", "sum to go Q": "reward_to_go"}
    if method.has_critic:
        shown["value V"] = "value"
    if method.bootstraps:
        shown["TD error δ"] = "td_error"
    shown["advantage Â"] = "advantage"
    rows = []
    for step in steps:
        figures = [number(getattr(step, field)) for field in shown.values()]
        rows.append(([str(step.t), _ACTIONS[int(step.action[0])], *figures], step.advantage))
    headings = {"t": 3, "action": 6} | dict.fromkeys(shown, 7)
    left = context.height - len(top) - 1
    chart_rows = left // 2 if left >= 2 * SMALLEST[1] + 4 else 0
    parts = [*top, Text(), _table(headings, rows, t, context.resized(height=left - chart_rows))]
    if chart_rows:
        times = [x.t for x in steps]
        curves = {"reward-to-go": 0, "value": 2, "advantage": 1}
        series = [
            Series(name, times, [getattr(x, name.replace("-", "_")) for x in steps], look=look)
            for name, look in curves.items()
            if name != "value" or method.has_critic
        ]
        parts += [Text()] * (left - chart_rows - len(parts[-1].split()) + 1)
        room = context.resized(height=chart_rows - 1)
        parts.append(line_chart(series, room, x_label="t", cursor=t).text)
    return lines(parts)


def summing(walk: Walk, _: int, context: RenderContext) -> Text:
    """Each episode's terms along one weight, and their mean."""
    count = walk.opened.batch_steps
    weight = walk.weights[0]
    rows = []
    for each, term in zip(walk.episodes, walk.bias_terms, strict=True):
        figures = number(each.episode_return), number(each.mean_advantage), f"{term:+.4g}"
        rows.append(([str(each.episode), str(each.length), *figures], term))
    headings = {"episode": 7, "steps": 5, "return": 7, "mean Â": 7, "Σ Â ∇ ln π": 11}
    total = f"g = 1/N Σ Â ∇ ln π = {sum(walk.bias_terms):+.4g} / {count} = {weight.gradient:+.4g}"
    top = [
        Text(f"Follow one weight: the {weight.name}, which is added to that action's logit."),
        Text(total, _LIT),
    ]
    room = context.resized(height=context.height - 3)
    return lines([*top, "", _table(headings, rows, walk.opened.step.episode, room)])


def adam(walk: Walk, _: int, context: RenderContext) -> Text:
    """Some weights, each from its gradient to its new value."""
    rows = []
    for each in walk.weights:
        after = each.before + each.change
        figures = each.gradient, each.mean, each.root_mean_square, each.change, after
        rows.append(([each.name, *map(figure, figures)], each.change))
    headings = {"": 13, "gradient g": 10, "mean m": 9, "size √v": 9, "change": 9, "new θ": 8}
    first = walk.weights[0]
    alpha = walk.outcome.learning_rate
    mean, size, change = map(figure, (first.mean, first.root_mean_square, first.change))
    working = f"{alpha:g} × {mean} / {size} = {change}"
    top = Text.assemble("θ ← θ + α m / √v.  For the first:  ", (working, _LIT))
    return lines([top, "", _table(headings, rows, 0, context.resized(height=context.height - 2))])


def curve(walk: Walk, with_newest: bool, context: RenderContext) -> Text:
    """The learning curve so far."""
    returns = walk.returns if with_newest else walk.returns[:-1]
    if not returns:
        return Text("Each update adds a point, at its Result.", "dim")
    falls = collapses(np.array(walk.returns))
    series = [
        Series("", range(len(returns)), returns),
        Series("", [len(returns) - 1], returns[-1:], look=1, kind="points"),
    ]
    chart = line_chart(
        series,
        context,
        x_label="iteration",
        y_label="mean return of each batch",
        x_range=(0, 10 * (1 + len(returns) // 10)),
        y_range=(0, max(*walk.returns, 50)),
        marks=[Mark(x.steepest, context.glyphs("▼", "V"), "bold red") for x in falls],
    )
    return chart.text


def result(walk: Walk, with_curve: bool, context: RenderContext) -> Text:
    """The policy before and after, and the curve with its new point."""
    series = [
        Series("before", walk.spins, walk.right_before),
        Series("after", walk.spins, walk.right_after),
    ]
    room = context.resized(context.width // 2 - 2) if with_curve else context
    chart = line_chart(series, room, x_label="angular velocity", y_label="π(right)", y_range=(0, 1))
    if not with_curve:
        return chart.text
    return beside((chart.text, room.width + 4), (curve(walk, True, room), room.width))


def about_playing(walk: Walk) -> str:
    return (
        "At each step the network sees four numbers, and gives each action a probability. One is "
        "drawn, and the reward is 1 until the pole falls. It plays whole episodes until it has "
        f"{records.SETTINGS['batch_size']} steps: this batch has "
        f"{counted(len(walk.episodes), 'episode')}."
    )


def about_advantages(walk: Walk) -> str:
    method = ESTIMATORS[walk.request.estimator]
    trained = sum(ESTIMATORS[each].has_critic for each in walk.request.history)
    critic = "With no baseline, Â is only a return. Press tab for another estimator."
    if method.has_critic:
        critic = f"The critic V has had {counted(trained, 'update')}: it learns when it is used."
    return (
        f"Each action's ∇ ln π is weighted by Â, its estimated advantage, with γ = "
        f"{records.SETTINGS['discount']}. {method.summary} {critic}"
    )


def about_summing(walk: Walk) -> str:
    return (
        f"Each of the {walk.opened.batch_steps} steps has a term like the one just opened. They "
        "disagree, and mostly cancel: that is the estimator's variance. Their mean is the gradient "
        f"estimate g, and each of the {walk.opened.weights:,} weights has its own."
    )


def about_adam(walk: Walk) -> str:
    said = (
        "Plain gradient ascent steps by α g. Adam keeps running means of each weight's g and g², "
        "called m and v, so small gradients move as far as large ones."
    )
    if not walk.request.history:
        said += " On the first update m is g, so each moves by exactly α."
    return said


def about_result(walk: Walk) -> str:
    """What the update did, or that the policy has collapsed and not yet come back."""
    if falls := collapses(np.array(walk.returns)):
        fall = falls[-1]
        top, bottom = walk.returns[fall.top], walk.returns[fall.bottom]
        if max(walk.returns[fall.bottom :]) < top:
            return (
                f"The policy has collapsed: its return fell from {number(top)} at update "
                f"{fall.top} to {number(bottom)} at {fall.bottom}. A batch of a few episodes gives "
                "a noisy gradient, and Adam steps as far along noise as along signal. Train on, or "
                "press tab for an estimator with less variance."
            )
    step = walk.opened.step
    return (
        "A good policy pushes the way that the pole falls. The curve's new point is this batch's "
        f"mean return, {number(walk.returns[-1])}. At step {step.t}, "
        f"π({_ACTIONS[int(step.action[0])]}) went from {step.probability:.3f} to "
        f"{step.probability_after:.3f}. {why_it_moved(walk.opened)}"
    )
