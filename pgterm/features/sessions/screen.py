"""The Sessions tab: browse, filter, replay, compare, resume, rename and delete."""

import asyncio
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input, OptionList

from pgterm.config.variants import variant_of
from pgterm.errors import UsageError
from pgterm.features.sessions import view
from pgterm.store import folders, housekeeping
from pgterm.store.columns import ColumnLog
from pgterm.ui.curves import source_of
from pgterm.ui.layout import table_heading
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.controls import Choices, Prompt, Search
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, framed, key, set_titles
from pgterm.ui.tui.question import Question
from pgterm.ui.tui.runs import Run
from pgterm.ui.tui.runs_page import RunsPage
from pgterm.ui.words import counted, printable

_RESCAN_SECONDS = 3
_MOST_NAMED = 6


class SessionsScreen(RunsPage):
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
        key("right,l", "fold(False)", "Unfold a row into its seeds"),
        key("left,h", "fold(True)", "Fold the seeds into one row"),
        key("slash", "search", "Filter the sessions", "Filter", first=True),
        key("v", "stage", "See the agent", "Agent"),
        key("f2", "rename", "Give the session a name of your own", "Rename"),
        key("d,delete", "delete", "Delete the session, after asking", "Delete"),
        key("escape", "clear", "Clear the filter and the marks"),
    ]

    def body(self) -> ComposeResult:
        self._list = Choices("sessions")
        self._search = Search("filter", "/ filter by any words, as in: cartpole ppo", self._list)
        self._found: dict[str, Run | str] = {}  # by path: the run, or why it cannot be read
        self._marked: set[str] = set()
        self._rows: dict[str, list[str]] = {}  # the paths in each, by the first of them
        self._unfolded: set[object] = set()
        self._drawn: dict[object, Text] = {}  # each row, by all that it was drawn from
        self._scanning = False
        self._progress = ""  # of the first scan
        self._previewed = framed(Drawing(self._preview, id="preview"))
        with Vertical(id="shelf", classes="pane") as pane:
            pane.border_title = "Sessions"
            yield self._search
            yield Drawing(
                lambda context: table_heading(view.listing_columns(context.width - 1)), id="heading"
            )
            yield self._list
        yield self._previewed

    def figures(self) -> dict[str, str]:
        return view.FIGURES

    def caption(self) -> str:
        if self._scanning and not self._found:
            return self._progress
        marked = f"{len(self._marked)} marked, " if self._marked else ""
        return marked + counted(len(self._found), "session")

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
        for index, path in enumerate(paths):
            if not self._found and not index % 10:
                self._progress = f"reading {index} of {len(paths)}"
                self.redraw()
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
        self._found = dict(sorted(found.items(), key=_recency, reverse=True))
        self._marked &= found.keys()
        self._scanning = False
        self._relist()

    def _variant(self, path: str) -> object:
        """What a session shares with its other seeds."""
        run = self._found[path]
        if isinstance(run, str) or not run.log:
            return path
        return variant_of(run.config), source_of(run.log), folders.is_example(Path(path))

    def _matches(self, path: str) -> bool:
        if not self._search.value:
            return True
        run = self._found[path]
        log, status = (None, "unreadable") if isinstance(run, str) else (run.log, run.status)
        return self._search.matches(view.words_of(Path(path), log, status))

    def _runs(self, paths: list[str]) -> list[Run]:
        return [run for path in paths if isinstance(run := self._found[path], Run)]

    @property
    def _highlighted_paths(self) -> list[str]:
        return self._rows.get(self._list.chosen or "", [])

    @on(Input.Changed)
    def _relist(self) -> None:
        variants: dict[object, list[str]] = {}
        for path in filter(self._matches, self._found):
            variants.setdefault(self._variant(path), []).append(path)
        width = self._list.size.width - 1
        columns = view.listing_columns(width)
        firsts = {variant: run for variant, x in variants.items() for run in self._runs(x[:1])}
        names = dict(zip(firsts, view.names_of(list(firsts.values()), columns), strict=True))
        highlighted = self._list.chosen
        drawn_before = self._drawn
        self._rows, self._drawn = {}, {}
        for variant, paths in variants.items():
            paths.sort(key=lambda path: [run.config.seed for run in self._runs([path])])
            name = names.get(variant, "")
            is_unfolded = variant in self._unfolded
            fold = "-" if is_unfolded else "+"
            for part in [[x] for x in paths] if is_unfolded else [paths]:
                sign = "*" if self._marked.issuperset(part) else " "
                sign += fold if len(paths) > 1 else " "
                runs = self._runs(part)
                state = width, sign, part[0], name, *((x.length, x.status, x.label) for x in runs)
                if state in drawn_before:
                    self._drawn[state] = drawn_before[state]
                elif runs and runs[0].log:
                    self._drawn[state] = view.listing_row(
                        columns, runs, name, sign, self.app.context
                    )
                else:
                    self._drawn[state] = view.damaged_row(columns, Path(part[0]), sign)
                self._rows[part[0]] = part
        rows = list(zip(self._rows, self._drawn.values(), strict=True))
        # The preview has what the list does not need, and never under two fifths of the screen.
        self.query_one("#shelf").styles.height = min(len(rows) + 4, self.size.height * 3 // 5 - 2)
        chosen = next((id for id, part in self._rows.items() if highlighted in part), None)
        self._list.show(rows, chosen)
        self._highlighted()

    @on(OptionList.OptionHighlighted)
    def _highlighted(self) -> None:
        paths = self._highlighted_paths
        name = printable(folders.name_of(Path(paths[0]))) if paths else ""
        if len(paths) > 1:
            name += f", and {len(paths) - 1} more"
        set_titles(self._previewed, name)
        self.redraw()

    def _preview(self, context: RenderContext) -> Text:
        if not (paths := self._highlighted_paths):
            return Text("No session matches." if self._found else "", "dim")
        run = self._found[paths[0]]
        if isinstance(run, str) or not run.log:
            return Text(run if isinstance(run, str) else run.trouble, "red")
        return view.preview(self._runs(paths), context)

    def _chosen_paths(self) -> list[str]:
        marked = [path for path in reversed(self._found) if path in self._marked]
        return marked or self._highlighted_paths

    def action_fold(self, folded: bool) -> None:
        if path := self._list.chosen:
            if folded:
                self._unfolded.discard(self._variant(path))
            else:
                self._unfolded.add(self._variant(path))
            self._relist()

    def chosen_runs(self) -> list[Run]:
        return self._runs(self._chosen_paths())

    def action_search(self) -> None:
        self.set_focus(self._search)

    @on(Input.Submitted)
    def _to_list(self) -> None:
        self.set_focus(self._list)

    def action_clear(self) -> None:
        self._marked.clear()
        self._search.clear()
        self._relist()

    def _toggle_marks(self, paths: set[str]) -> None:
        self._marked = self._marked - paths if self._marked >= paths else self._marked | paths
        self._relist()

    def action_mark(self) -> None:
        if paths := self._highlighted_paths:
            self._toggle_marks(set(paths))
            below = (self._list.highlighted or 0) + 1
            self._list.highlighted = min(below, self._list.option_count - 1)

    def action_mark_all(self) -> None:
        self._toggle_marks({path for part in self._rows.values() for path in part})

    def action_replay(self) -> None:
        if runs := self.chosen_runs():
            self._marked.clear()
            self.app.replay(runs)

    def action_stage(self) -> None:
        if run := self.chosen_run():
            self.app.play_run(run)

    def action_rename(self) -> None:
        def rename(title: str | None) -> None:
            if title is None:
                return
            try:
                for run in runs:
                    assert run.folder
                    housekeeping.set_title(run.folder, title)
                    run.label = printable(title)
            except UsageError as error:
                self.app.say(error, error=True)
            self._relist()

        if runs := self.chosen_runs():
            asking = f"A name for {counted(len(runs), 'session')}"
            self.app.push_screen(Prompt(asking, runs[0].label), rename)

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


def _recency(found: tuple[str, Run | str]) -> tuple[bool, str, str]:
    """A key for sorting, by which the examples are the oldest."""
    path, run = found
    created = run.log.header.created if isinstance(run, Run) and run.log else None
    return not folders.is_example(Path(path)), created or "", path
