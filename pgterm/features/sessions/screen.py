"""The Sessions tab: browse, filter, replay, compare, resume and delete."""

import asyncio
import contextlib
import functools
import textwrap
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input, OptionList

from pgterm.config import RunConfig
from pgterm.config.spelling import as_flags, fewest_options
from pgterm.config.variants import settings_in_brief
from pgterm.errors import UsageError
from pgterm.store import folders, housekeeping
from pgterm.store.columns import ColumnLog
from pgterm.ui.charts.lines import SMALLEST, line_chart
from pgterm.ui.curves import AXES, METRICS, solved_level, variant_series
from pgterm.ui.layout import Column, fitted, lines, table_heading, table_row
from pgterm.ui.render import RenderContext
from pgterm.ui.status import final_return, outcome_line
from pgterm.ui.tui.controls import Choices, Search
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, Question, key
from pgterm.ui.tui.runs import Run, RunsPage
from pgterm.ui.words import STATUS_STYLES, command_line, count, counted, number, printable

_is_example = functools.cache(folders.is_example)

_RESCAN_SECONDS = 3
_MOST_NAMED = 6


def listing_columns(width: int) -> list[Column]:
    """The list's columns, at this width."""
    figures = [Column("seed", 4, True), Column("steps", 5, True), Column("return", 7, True)]
    before = [Column("", 1), Column("when", 11), Column("environment", 24 if width > 110 else 14)]
    after = [*figures, Column("status", 8)]
    room = width - sum(column.width + 1 for column in before + after)
    return [*before, Column("run", max(room, 8)), *after]


def listing_row(
    columns: list[Column], folder: Path, log: ColumnLog | None, status: str, marked: bool
) -> Text:
    """One session's row. A damaged one has no log."""
    mark = "*" if marked else "", "bold"
    if not log:
        name = printable(folders.name_of(folder))
        return table_row(columns, [mark, "", "", name, "", "", "", ("damaged", "red")])
    config = log.header.config
    cells: list[str | tuple[str, str]] = [
        mark,
        ("example" if _is_example(folder) else _when(log), "dim"),
        printable(config.env[:200]),
        printable(settings_in_brief(config)[:400]),
        str(config.seed) if config.seed < 10_000 else f"..{config.seed % 100:02}",
        count(log["env_steps"][-1] if log.length else 0),
        number(final_return(log)),
        (status, STATUS_STYLES.get(status, "")),
    ]
    return table_row(columns, cells)


def _when(log: ColumnLog) -> str:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(log.header.created or "").astimezone().strftime("%m-%d %H:%M")
    return ""


def train_command(config: RunConfig) -> str:
    """The shortest command that trains this run."""
    parent = config.parent
    branch = ["--from", parent.session, "--at", str(parent.updates)] if parent else []
    return command_line(["pgterm", "train", *branch, *as_flags(fewest_options(config))])[:2000]


def words_of(folder: Path, log: ColumnLog | None, status: str) -> str:
    """The text in which the filter looks for a session."""
    config = log and log.header.config
    about = (
        f"{config.estimator} {settings_in_brief(config)} {train_command(config)}" if config else ""
    )
    return f"{folders.name_of(folder)} {status} {about}"


def preview(log: ColumnLog, context: RenderContext) -> Text:
    """A session's name, command, outcome and curve."""

    def wrapped(words: str, style: str) -> list[Text]:
        return [
            Text(line, style) for line in textwrap.wrap(words, max(context.width, 8), max_lines=2)
        ]

    text = [
        Text(fitted(printable(folders.name_of(log.folder)), context.width), "bold"),
        *wrapped(f"$ {train_command(log.header.config)}", "dim"),
        *wrapped(outcome_line(log), "red" if log.end and log.end.error else ""),
    ]
    if log.length and context.height - len(text) >= SMALLEST[1]:
        series = variant_series([log], 0, AXES[0], METRICS[0])
        level = solved_level([log], METRICS[0])
        chart = line_chart(
            series,
            context.resized(height=context.height - len(text)),
            x_label="steps",
            y_label="return",
            level=level,
        )
        text.append(chart.text)
    return lines(text)


class SessionsScreen(RunsPage):
    """The list of sessions, beside a preview of the highlighted one."""

    ABOUT = (
        "Every run is saved under $PGTERM_SESSIONS or ./sessions, newest first here, with the "
        "examples last. Mark several and press enter to compare them. The filter matches every "
        "word against a session's name, status and command."
    )
    AUTO_FOCUS = "#sessions"
    BINDINGS: ClassVar[Keys] = [
        key("enter", "replay", "Replay the session, or compare the marked ones", "Replay"),
        key("space", "mark", "Mark the session, or unmark it", "Mark"),
        key("a", "mark_all", "Mark all that are listed, or none"),
        key("slash", "search", "Filter the sessions", "Filter", first=True),
        key("v", "stage", "See the agent", "Agent"),
        key("d,delete", "delete", "Delete the session, after asking", "Delete"),
        key("escape", "clear", "Clear the filter and the marks"),
    ]

    def body(self) -> ComposeResult:
        self._list = Choices("sessions")
        self._search = Search("filter", "/ filter by any words, as in: cartpole ppo", self._list)
        self._found: dict[str, Run | str] = {}  # by path: the run, or why it cannot be read
        self._marked: set[str] = set()
        self._scanning, self._moved = False, False
        with Vertical(id="shelf", classes="pane") as pane:
            pane.border_title = "Sessions"
            yield self._search
            yield Drawing(
                lambda context: table_heading(listing_columns(context.width - 1)), id="heading"
            )
            yield self._list
        yield Drawing(self._preview, id="preview")

    def caption(self) -> str:
        marked = f"{len(self._marked)} marked, " if self._marked else ""
        return marked + ("reading..." if self._scanning else counted(len(self._found), "session"))

    def on_mount(self) -> None:
        self.set_interval(_RESCAN_SECONDS, self._rescan)

    def on_screen_resume(self) -> None:
        self._rescan()

    def on_resize(self) -> None:
        self.call_after_refresh(self._relist)

    def runs_changed(self) -> None:
        """Do nothing: the list keeps its own, slower pace."""

    def _rescan(self) -> None:
        if self.is_active and not self._scanning:
            self._scanning = True
            self.run_worker(self._scan())

    async def _scan(self) -> None:
        paths = [path.absolute() for path in await asyncio.to_thread(folders.all_sessions)]
        library = self.app.library
        found: dict[str, Run | str] = {}
        for path in paths:
            library |= {run.folder: run for run in self.app.trainers.runs if run.folder == path}
            try:
                if path in library:
                    library[path].refresh()
                else:
                    log = await asyncio.to_thread(ColumnLog, path)
                    library[path] = Run(log.header.config, log)
                found[str(path)] = library[path]
            except UsageError as error:
                found[str(path)] = printable(error)
        self._found = dict(sorted(found.items(), key=_age, reverse=True))
        self._marked &= found.keys()
        self._scanning = False
        self._relist()

    @on(Input.Changed)
    def _relist(self) -> None:
        columns, rows = listing_columns(self._list.size.width - 1), []
        for path, run in self._found.items():
            log, status = (None, "unreadable") if isinstance(run, str) else (run.log, run.status)
            if not self._search.value or self._search.matches(words_of(Path(path), log, status)):
                rows.append(
                    (path, listing_row(columns, Path(path), log, status, path in self._marked))
                )
        self._list.show(rows)
        self.redraw()

    @on(OptionList.OptionHighlighted)
    def _highlighted(self) -> None:
        self.redraw()

    def _preview(self, context: RenderContext) -> Text:
        run = self._found.get(self._list.chosen or "")
        if run is None:
            return Text("No session matches." if self._found else "", "dim")
        if isinstance(run, str) or not run.log:
            return Text(run if isinstance(run, str) else run.trouble, "red")
        return preview(run.log, context)

    def _chosen_paths(self) -> list[str]:
        marked = [path for path in reversed(self._found) if path in self._marked]
        return marked or [path for path in [self._list.chosen] if path]

    def chosen_runs(self) -> list[Run]:
        return [run for path in self._chosen_paths() if isinstance(run := self._found[path], Run)]

    def action_search(self) -> None:
        self.set_focus(self._search)

    @on(Input.Submitted)
    def _to_list(self) -> None:
        self.set_focus(self._list)

    def action_clear(self) -> None:
        self._marked.clear()
        self._search.clear()
        self._relist()

    def action_mark(self) -> None:
        if path := self._list.chosen:
            self._marked ^= {path}
            self._relist()
            self._list.highlighted = min(
                (self._list.highlighted or 0) + 1, self._list.option_count - 1
            )

    def action_mark_all(self) -> None:
        listed = {str(option.id) for option in self._list.options}
        self._marked = self._marked - listed if self._marked >= listed else self._marked | listed
        self._relist()

    def action_replay(self) -> None:
        if runs := self.chosen_runs():
            self._marked.clear()
            self.app.replay(runs)

    def action_stage(self) -> None:
        if run := self.chosen_run():
            self.app.play_run(run)

    def action_delete(self) -> None:
        chosen = [Path(path) for path in self._chosen_paths()]
        paths = [path for path in chosen if not folders.is_example(path)]
        if not paths:
            if chosen:
                self.app.say("The examples are part of pgterm, so they stay.")
            return
        names = [printable(folders.name_of(path)) for path in paths[:_MOST_NAMED]]
        if len(paths) > _MOST_NAMED:
            names.append(f"and {len(paths) - _MOST_NAMED} more")
        text = "\n".join([*names, "", "Logs and checkpoints go for good."])
        question = Question(f"Delete {counted(len(paths), 'session')}?", text, "No", "Yes, delete")
        self.app.push_screen(
            question, lambda answer: self._delete(paths if answer == "Yes, delete" else [])
        )

    def _delete(self, paths: list[Path]) -> None:
        for path in paths:
            run = self.app.library.get(path)
            try:
                if run in self.app.trainers.busy:
                    raise UsageError(f"{folders.name_of(path)} is training; x stops it")
                housekeeping.delete(path)
            except UsageError as error:
                self.app.say(error, error=True)
            else:
                self.app.forget(path)
                self._found.pop(str(path), None)
                self._marked.discard(str(path))
        self._relist()


def _age(found: tuple[str, Run | str]) -> tuple[bool, str, str]:
    path, run = found
    created = run.log.header.created if isinstance(run, Run) and run.log else None
    return not folders.is_example(Path(path)), created or "", path
