"""A tuning as charts, tables and words."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.text import Text

from pgterm.config.spelling import spell
from pgterm.features.tune.ranges import Range
from pgterm.features.tune.records import Tested, Tuning
from pgterm.stats.curves import FINAL_SHARE
from pgterm.stats.seeds import Estimate
from pgterm.ui.charts.lines import SMALLEST, Series, line_chart
from pgterm.ui.curves import with_interval
from pgterm.ui.layout import beside, lines, sized_table
from pgterm.ui.render import RenderContext
from pgterm.ui.words import counted, duration, number, printable

PANEL_HEIGHT, _TALLEST_PANEL = 9, 14
_NARROWEST_PANEL = SMALLEST[0] + 1
_TRIED, _WINNER = 0, 1  # their looks


def progress_words(tuning: Tuning) -> str:
    finals = [each.final for each in tuning.tried if each.final is not None]
    best = f", the best at {number(max(finals))}" if finals else ""
    times = f"{tuning.seconds:.0f} of {tuning.budget:g} s"
    return f"{tuning.doing}: {times}, {counted(len(tuning.tried), 'setting')} tried{best}"


def panels_across(context: RenderContext) -> int:
    """How many of `draw_settings`' charts stand side by side."""
    return max(context.width // _NARROWEST_PANEL, 1)


def panels_that_fit(context: RenderContext) -> int:
    return panels_across(context) * max(context.height // SMALLEST[1], 1)


def draw_settings(tuning: Tuning, context: RenderContext, shown: slice = slice(None)) -> Text:
    """Final return against each setting that is `shown`, in small charts. It marks the winner."""
    whole = [each for each in tuning.tried if each.final is not None]
    if not whole:
        return Text("No candidate has trained a whole run yet.", "dim")
    finals = np.array([each.final for each in whole])
    lower, upper = np.quantile(finals, [0.25, 0.75])
    floor = max(finals.min(), lower - 3 * (upper - lower))  # so that one disaster hides no other
    heights = finals.clip(min=floor)
    won = [i for i, each in enumerate(whole) if tuning.best and each.values == tuning.best.values]
    across = panels_across(context)
    down = math.ceil(min(len(tuning.ranges), panels_that_fit(context)) / across)
    width, height = context.width // across, context.height // down
    room = context.resized(width - 1, max(min(height, _TALLEST_PANEL), SMALLEST[1]))
    charts = []
    for index, span in list(enumerate(tuning.ranges))[shown]:
        places = np.array([span.place_of(each.values[index]) for each in whole], np.float64)
        series = [Series("", places, heights, look=_TRIED, kind="scatter")]
        series.append(Series("", places[won], heights[won], look=_WINNER, kind="points"))
        chart = line_chart(
            series, room, y_label=printable(span.word), x_range=_ends(span), x_ticks=_ticks(span)
        )
        charts.append((chart.text, width))
    return lines(beside(*charts[first : first + across]) for first in range(0, len(charts), across))


def _ends(span: Range) -> tuple[float, float]:
    if span.choices:
        return -0.5, len(span.choices) - 0.5
    low, high = span.place_of(span.low), span.place_of(span.high)
    return low - (high - low) / 20, high + (high - low) / 10


def _ticks(span: Range) -> dict[float, str]:
    values = span.choices
    if not values:
        places = np.linspace(span.place_of(span.low), span.place_of(span.high), 3)
        values = [span.value_at(float(each)) for each in places]
    return {span.place_of(each): _shown(each)[:12] for each in values}


def _shown(value: Any) -> str:
    if isinstance(value, list):
        value = [each.partition(":")[2] for each in value]
    return printable(spell(value) or "none")


def settings_table(tuning: Tuning, context: RenderContext) -> Text:
    """Each setting's range, and once there is a winner its value and the default."""
    if not (tuning.best and tuning.default):
        rows = [[printable(span.word), printable(span.in_words)] for span in tuning.ranges]
        return sized_table(["setting", "searched"], rows, context.width, right=())
    triples = zip(tuning.ranges, tuning.default.values, tuning.best.values, strict=True)
    rows = [
        [printable(span.word), _shown(default), _shown(best), printable(span.in_words)]
        for span, default, best in triples
    ]
    return sized_table(
        ["setting", "default", "best", "searched"], rows, context.width, right=(1, 2)
    )


def scores_table(tuning: Tuning, context: RenderContext) -> Text:
    """The winner and the defaults on the fresh seeds."""
    assert tuning.best and tuning.default
    tested = {"best": tuning.best, "defaults": tuning.default}
    if tuning.verdict == "the defaults":
        del tested["best"]
    rows = [[name, _final(each), with_interval(each.area)] for name, each in tested.items()]
    return sized_table(["", "final return", "area"], rows, context.width)


def _final(tested: Tested) -> str:
    return with_interval(Estimate(tested.iqm, tested.low, tested.high, tested.seeds))


def verdict(tuning: Tuning) -> str:
    assert tuning.best and tuning.default and tuning.verdict
    both = f"{number(tuning.best.iqm)} against {number(tuning.default.iqm)}"
    p_value = f"p={tuning.p_value or 1:.2g}"
    return {
        "better": f"The winner is better than the defaults: it ends at {both} ({p_value}).",
        "worse": f"The winner is worse than the defaults: it ends at {both} ({p_value}). "
        "Keep the defaults, or give a larger budget.",
        "sooner": f"The winner ends no better than the defaults, as far as these seeds can tell: "
        f"{both}. It does learn sooner, by its area ({p_value}).",
        "cannot tell": f"The winner is no better than the defaults, as far as these seeds can "
        f"tell: it ends at {both} ({p_value}).",
        "the defaults": "Nothing that was tried beat the defaults, so they are the winner.",
    }[tuning.verdict]


def remarks(tuning: Tuning) -> Iterator[str]:
    """What the verdict rests on."""
    assert tuning.best and tuning.default and tuning.first_seed is not None
    first, seeds = tuning.first_seed, tuning.best.seeds
    yield (
        f"Those are from seeds {first} to {first + seeds - 1}, which took no part in the choice. "
        f"Final is the mean training return over the last {FINAL_SHARE:.0%} of a run, and area "
        "that over all of it. Each is the seeds' interquartile mean [95% interval]."
    )
    for name, tested in (("the winner", tuning.best), ("the defaults", tuning.default)):
        if tested.failed:
            failed = counted(tested.failed, "seed")
            yield f"Under {name}, {failed} failed. Each counts as its lowest return."
    stopped = sum(not each.seeds for each in tuning.tried)
    yield (
        f"It tried {counted(len(tuning.tried), 'setting')} and stopped {stopped:,} early, in "
        f"{counted(tuning.runs, 'run')} and {duration(tuning.seconds)}."
    )
