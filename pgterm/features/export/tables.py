"""A comparison's tables as Markdown or LaTeX, for a paper or a report."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pgterm.features.compare import across_view, view
from pgterm.features.compare.across import AcrossTasks
from pgterm.features.compare.comparison import Comparison
from pgterm.features.compare.view import Rows
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL
from pgterm.ui.curves import metric_for, with_interval
from pgterm.ui.words import printable

_LATEX = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
}


class Captioned(NamedTuple):
    rows: Rows
    caption: str


def tables_of(
    comparisons: dict[str, Comparison], across: AcrossTasks | None, unit: str
) -> Iterator[Captioned]:
    """Across tasks: the scores, each task's finals and the pairs. Otherwise each task's own."""
    if not across:
        for env, comparison in comparisons.items():
            caption = " ".join([f"{env}." if env else "", *view.how_to_read(comparison, unit)])
            yield Captioned(view.score_rows(comparison), caption.strip())
        return
    sentences = [*across_view.how_to_read(across), *across_view.left_out(across)]
    yield Captioned(across_view.standing_rows(across.variants), " ".join(sentences))
    yield _finals(comparisons, across)
    pairs = [
        {
            "A": printable(pair.first),
            "B": printable(pair.second),
            "P(A > B)": across_view.interval(pair.probability, pair.low, pair.high),
            "p": "-" if pair.verdict == "too few seeds" else f"{pair.p_corrected:.2g}",
        }
        for pair in across.pairs
    ]
    if pairs:
        yield Captioned(
            pairs,
            "The probability that a run of A beats one of B on a random task [95% interval]. Each "
            "p is corrected for the number of pairs, by Holm's method.",
        )


def _finals(comparisons: dict[str, Comparison], across: AcrossTasks) -> Captioned:
    """A row for each task and a column for each variant, even one that lacks some task."""
    rows = across_view.scale_rows(across)
    labels = [each.label for each in across.variants] + across.left_out
    for row, scale in zip(rows, across.scales, strict=True):
        summaries = {x.label: x for x in comparisons[scale.env].variants if x.finals}
        for label in labels:
            cell = "-"
            if label in summaries:
                cell = f"{with_interval(summaries[label].final)} ({summaries[label].seeds})"
            row[f"{printable(label)} "] = cell  # the space keeps it apart from the other headings
    return Captioned(
        rows,
        f"The final {metric_for(across.metric).label} on each task, as the interquartile mean "
        f"[95% interval; with under {FEWEST_FOR_INTERVAL} seeds, their range] (seeds), and what "
        "scores 0 and 1 there.",
    )


def _grid(rows: Rows, escaped: Callable[[str], str]) -> list[list[str]]:
    """The headings and each row, padded so that the columns line up in the file too."""
    texts = [list(rows[0]), *(list(row.values()) for row in rows)]
    cells = [[escaped(each.strip()) for each in row] for row in texts]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [list(map(str.ljust, row, widths)) for row in cells]


def _text_columns(rows: Rows) -> int:
    return 2 if "B" in rows[0] else 1


def _in_markdown(text: str) -> str:
    """Brackets make a link only before a parenthesis, so an interval's stay as they are."""
    return re.sub(r"[\\`*_|<&$~]|(?<=\])\(", r"\\\g<0>", printable(text))


def markdown(table: Captioned) -> str:
    """A pipe table, with its caption under it."""
    heading, *rows = _grid(table.rows, _in_markdown)
    left = _text_columns(table.rows)
    rule = ["-" * max(len(x) - 1, 2) + ("-" if i < left else ":") for i, x in enumerate(heading)]
    body = "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows))
    return f"{body}\n{_in_markdown(table.caption)}\n"


def _in_latex(text: str) -> str:
    escaped = "".join(_LATEX.get(each, each) for each in printable(text))
    if escaped.startswith(("[", "*")):  # which the \\ before a row would take for its own
        escaped = "{}" + escaped
    return re.sub(r"(?<![\w.])-(?=\d)", "$-$", escaped)


def latex(table: Captioned) -> str:
    """A `table` environment, which needs the booktabs package."""
    heading, *rows = (" & ".join(row) + r" \\" for row in _grid(table.rows, _in_latex))
    left = _text_columns(table.rows)
    columns = "l" * left + "r" * (len(table.rows[0]) - left)
    lines = [
        r"\begin{table} % needs \usepackage{booktabs}",
        r"\centering",
        rf"\caption{{{_in_latex(table.caption)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        heading,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
