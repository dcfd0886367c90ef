import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgterm.ui.charts import axes
from pgterm.ui.charts.lines import Level, Series, line_chart
from pgterm.ui.render import RenderContext

UNITS = {"k": "e3", "M": "e6", "G": "e9"}


def test_a_small_chart_in_full():
    x = [0, 10, 20]
    series = [
        Series("up", x, [0, 2, 4]),
        Series("flat", x, [1, 1, 1], band=([0, 0, 0], [1, 1, 1]), band_label="range"),
    ]
    chart = line_chart(
        series, RenderContext(44, 8, ascii_only=True), x_label="t", level=Level("goal", 3)
    )
    assert [line.rstrip() for line in chart.text.plain.splitlines()] == EXPECTED.splitlines()


EXPECTED = """\
* up   o flat   . range   -- goal
4+                                    ******
 |--------------------------***********-----
2+               ************
 |oooooooooooooooooooooooooooooooooooooooooo
0+******....................................
 ++---------+---------+----------+---------+
  0         5        10         15         t
"""


@pytest.mark.parametrize("ascii_only", [False, True])
def test_one_bad_iteration_in_a_million_still_shows(ascii_only):
    y = np.full(1_000_000, 500.0)
    y[654_321] = 0
    chart = line_chart([Series("", np.arange(len(y)), y)], RenderContext(60, 14, ascii_only))
    (bottom,) = [
        line for line in chart.text.plain.splitlines() if line.lstrip().startswith(("0┤", "0+"))
    ]
    assert len(bottom[4:].strip()) == 1
    assert len(bottom[4:].rstrip()) / 56 == pytest.approx(0.654, abs=0.03)


@given(
    st.lists(st.lists(st.none() | st.floats(), max_size=12), max_size=9),
    st.integers(1, 200),
    st.integers(1, 60),
    st.booleans(),
)
def test_any_data_fits_the_space_given(curves, width, height, ascii_only):
    series = [Series("[b]x", range(len(y)), y, band=(y, y[::-1])) for y in curves]
    text = line_chart(series, RenderContext(width, height, ascii_only), x_label="steps").text.plain
    assert len(text.split("\n")) == height
    assert max(map(len, text.split("\n"))) <= width
    assert text.isascii() or not ascii_only


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e7), st.integers(4, 60))
def test_vertical_ticks_are_round_and_stand_at_their_values(low, span, cells):
    axis = axes.vertical(low, low + span, cells)
    row = (axis.high - axis.low) / (cells - 1)
    assert axis.low - row / 100 <= low and low + span <= axis.high + row / 100
    values = [float(label.translate(str.maketrans(UNITS))) for label in axis.ticks.values()]
    assert values == pytest.approx([axis.low + cell * row for cell in axis.ticks], abs=row / 100)
    for step in np.diff(values):
        assert f"{step:.2e}"[:4] in ("1.00", "2.00", "2.50", "5.00")
