"""The themes, overlapping bands, and legends."""

import re

import numpy as np
import pytest

from pgterm.ui.charts.lines import Level, Series, line_chart
from pgterm.ui.charts.looks import COLOURS, GREY, hex_of, mixed
from pgterm.ui.curves import Picture, draw_picture
from pgterm.ui.render import RenderContext
from pgterm.ui.tui import theme
from tui_driver import piloted, tui


def luminance(colour):
    levels = np.array([*bytes.fromhex(colour[1:])]) / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("each", [theme.DARK, theme.LIGHT], ids=lambda each: each.name)
def test_every_ink_has_the_contrast_that_text_needs(each):
    for ink in theme.INKS[each.dark].values():
        low, high = sorted(luminance(x) + 0.05 for x in (ink, each.background))
        assert high / low >= 4.5, ink


def test_bands_keep_their_own_colours_and_are_grey_where_they_overlap():
    series = [Series("", [0, 1], [y, y], ([y - 2] * 2, [y + 2] * 2)) for y in (0, 1)]
    chart = line_chart(series, RenderContext(60, 20, paper=(0, 0, 0))).text
    tints = {found[1] for span in chart.spans if (found := re.search("on (.*)", span.style))}
    assert tints == {hex_of(mixed((0, 0, 0), colour, 0.2)) for colour in (*COLOURS[:2], GREY)}


def test_only_data_has_a_marker():
    series = [Series("a", [0, 9], [0, 1]), Series("b", [0, 9], [1, 0])]
    series.append(Series("seen", [2, 5, 7], [0.1, 0.9, 0.4], kind="points"))
    _, *plot = line_chart(series, RenderContext(100, 20)).text.plain.splitlines()
    assert re.findall("[●■▲]", "".join(plot)) == ["▲"] * 3


def test_many_bands_get_a_panel_each():
    series = [Series(f"v{y}", [0, 1], [y, 0], ([y - 9] * 2, [9] * 2), "95%", y) for y in range(8)]
    shown = Picture("T", series, "steps", "return", None)
    drawn = draw_picture(shown, RenderContext(120, 18, paper=(0, 0, 0)))
    tints = {found[1] for span in drawn.spans if (found := re.search("on (.*)", span.style))}
    assert tints == {hex_of(mixed((0, 0, 0), colour, 0.2)) for colour in COLOURS}
    assert drawn.plain.count("└") == 8


def test_a_narrow_charts_legend_is_whole():
    series, level = [Series("", [0, 1], [0, 1000])], Level("solved (950)", 950)
    chart = line_chart(series, RenderContext(26, 12), y_label="training return", level=level).text
    assert "solved (950)" in chart.plain and len(chart.split()) == 12


@piloted
async def test_with_no_colour_only_the_focused_row_is_reversed(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with tui() as t:
        await t.sees("CartPole-v0")
        strips = t.app.screen._compositor.render_strips()[4:14]
        reversed_ = "".join(
            x.text for strip in strips for x in strip if x.style and x.style.reverse
        )
        assert re.findall(r"[\w-]+", reversed_) == ["CartPole-v1"]
