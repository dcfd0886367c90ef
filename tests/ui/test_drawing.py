from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Span, Text

from pgterm.ui.tui.drawing import _rows_of

SPANS = st.tuples(st.integers(0, 12), st.integers(0, 12), st.sampled_from(["red", "bold", "blue"]))


def cells(rows):
    found = [[(c, each.style) for each in row for c in each.text] for row in rows]
    return found if found and found[-1] else found[:-1]


@given(st.text("ab\n", min_size=12, max_size=12), st.lists(SPANS, max_size=5))
def test_rows_are_styled_as_rich_would_style_them(plain, spans):
    text = Text(plain + "z", "italic", spans=[Span(min(a, b), max(a, b), s) for a, b, s in spans])
    base = Style(bgcolor="green", italic=True)
    expected = Segment.split_lines(Segment.apply_style(text.render(Console(), ""), base))
    assert cells(_rows_of(text, base, True)) == cells(expected)
