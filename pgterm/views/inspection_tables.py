"""An inspected update's episodes, steps and epochs, as tables."""

from collections.abc import Callable, Sequence
from typing import Any

from rich.text import Text

from pgterm.charts import looks
from pgterm.charts.bars import signed_bar
from pgterm.reports.inspection import Episode, Epoch, Inspection, Step
from pgterm.views.layout import Column, Table, table_heading, table_row

_LONGEST_BAR = 31


def _n(value: float | None) -> str:
    """In six cells, where that keeps three figures."""
    if value is None:
        return "-"
    if 100 <= abs(value) < 1e5:
        return f"{value:.0f}"
    return (
        f"{value:.3g}"
        if abs(value) >= 0.1 or not value
        else f"{value:.3f}"
        if abs(value) >= 5e-4
        else f"{value:.0e}"
    )


def _share(push: float) -> str:
    return f"{push:+.0%}" if abs(push) >= 0.1 else f"{push:+.1%}"


def _with_pushes(
    columns: list[Column],
    items: Sequence[Any],
    cells: Callable[[Any], list[str]],
    width: int,
    ascii_only: bool,
) -> Table:
    room = min(width - sum(column.width + 1 for column in columns), _LONGEST_BAR)
    largest = max((abs(each.push) for each in items), default=0) or 1

    def row(item: Any) -> Text:
        text = table_row(columns, cells(item))
        if room >= 7:
            text.append(" ").append(signed_bar(item.push / largest, room, looks.ORANGE, ascii_only))
        return text

    return Table(table_heading(columns), items, row)


def episodes_table(episodes: Sequence[Episode], width: int, ascii_only: bool) -> Table:
    columns = [Column("episode", 7, True), Column("steps", 6, True), Column("return", 8, True)]
    columns += [Column(" ending", 11), Column("mean weight", 11, True), Column("push", 7, True)]

    def cells(each: Episode) -> list[str]:
        figures = (
            _n(each.episode_return),
            f" {each.ending}",
            _n(each.mean_weight),
            _share(each.push),
        )
        return [str(each.episode), str(each.length), *figures]

    return _with_pushes(columns, episodes, cells, width, ascii_only)


def action_of(step: Step, continuous: bool) -> str:
    return " ".join(_n(each) if continuous else f"{each:.0f}" for each in step.action)


def steps_table(seen: Inspection, steps: Sequence[Step], width: int, ascii_only: bool) -> Table:
    """Columns that say nothing for this run are left out."""
    critic = any(step.value is not None for step in steps[:1])
    one_episode = len({step.episode for step in steps}) == 1 and steps is seen.steps
    rescaled = any(step.weight != step.advantage for step in steps)
    chance = "dens." if seen.continuous else "p"
    shown: list[tuple[str, Callable[[Step], str], bool]] = [
        ("step", lambda s: str(s.t) if one_episode else f"{s.episode}:{s.t}", True),
        ("action", lambda s: action_of(s, seen.continuous) if len(s.action) == 1 else "…", True),
        (chance, lambda s: _n(s.probability), True),
        ("after", lambda s: _n(s.probability_after), True),
        ("reward", lambda s: _n(s.reward), True),
        ("to-go", lambda s: _n(s.reward_to_go), True),
        ("value", lambda s: _n(s.value), critic),
        ("TD", lambda s: _n(s.td_error), critic),
        ("adv.", lambda s: _n(s.advantage), True),
        ("weight", lambda s: _n(s.weight), rescaled),
        ("push", lambda s: _share(s.push), True),
    ]
    kept = [(heading, cell) for heading, cell, wanted in shown if wanted]
    columns = [Column(heading, 6 if width < 100 else 8, True) for heading, _ in kept]
    return _with_pushes(
        columns, steps, lambda step: [cell(step) for _, cell in kept], width, ascii_only
    )


def step_in_full(step: Step, continuous: bool) -> Text:
    observation = " ".join(map(_n, step.observation))
    return Text.assemble(
        ("action ", "dim"), action_of(step, continuous), ("   observation ", "dim"), observation
    )


def epochs_table(epochs: Sequence[Epoch]) -> Table:
    headings = "epoch", "steps", "least", "5%", "median", "95%", "most", "outside", "silenced", "KL"
    columns = [Column(heading, max(len(heading) + 1, 6), True) for heading in headings[:-1]]
    columns.append(Column(headings[-1], 7, True))

    def row(numbered: tuple[int, Epoch]) -> Text:
        index, epoch = numbered
        shares = f"{epoch.outside_clip:.1%}", f"{epoch.silenced:.1%}", f"{epoch.kl:.4f}"
        return table_row(columns, [str(index), str(epoch.steps), *map(_n, epoch.ratios), *shares])

    return Table(table_heading(columns), [*enumerate(epochs, 1)], row)
