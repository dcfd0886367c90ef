"""The Watch tab, and its keys."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from pgterm.config.permits import Permit
from pgterm.envs.catalogue import CATALOGUE
from pgterm.features.play.records import PlayRequest
from pgterm.features.play.screen import AGENT_FIGURES, Agent
from pgterm.features.watch import maps, panels
from pgterm.features.watch.board import Board
from pgterm.features.watch.charts import Charts
from pgterm.features.watch.glossary import SEED_FIGURES, meaning_of, race_figures
from pgterm.features.watch.maps import MapPane
from pgterm.features.watch.records import FigureRequest, MapRequest
from pgterm.store.checkpoints import milestones, saved_in
from pgterm.store.columns import ColumnLog
from pgterm.store.log import SessionLog
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.tui.drawing import Drawing, Ticker, changed_speed
from pgterm.ui.tui.page import Keys, command, framed, grouped, key, set_titles
from pgterm.ui.tui.runs import Run
from pgterm.ui.tui.runs_page import RunsPage
from pgterm.ui.words import printable

_FRAME_SECONDS = 0.06
_ROWS_FOR_ALL = 50


class WatchScreen(RunsPage):
    ABOUT = (
        "Curves unfold under a playhead, live or from a saved log. The table reads each run at the "
        "playhead. Seeds of one variant are drawn as their interquartile mean (IQM) and a band. "
        "A race has each gradient's signal under its return. "
        "Signs on the axis are notes. Click or drag to move the playhead, and scroll to zoom."
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        *grouped(
            "The playhead",
            key("space", "hold", "Pause", "Pause"),
            key("space", "play", "Play; at the end, play again", "Play"),
            key("left,h", "step(-1)", "One iteration back"),
            key("right,l", "step(1)", "One iteration on"),
            key("pageup,shift+left", "leap(-1)", "A tenth of the chart back"),
            key("pagedown,shift+right", "leap(1)", "A tenth of the chart on"),
            key("g,home", "rewind", "Play from the start"),
            key("G,end", "catch_up", "Jump to the end, and follow it"),
            key("minus", "speed(0.5)", "Halve the speed"),
            key("plus,equals_sign", "speed(2)", "Double the speed"),
            key("left_square_bracket", "note(-1)", "Go to the note before"),
            key("right_square_bracket", "note(1)", "Go to the next note"),
        ),
        *grouped(
            "The chart",
            key("tab", "metric(1)", "Show the next metric", "Metric", first=True),
            key("shift+tab", "metric(-1)", "Show the metric before", first=True),
            key("z", "zoom(2)", "Zoom in on the playhead"),
            key("Z", "zoom(0.5)", "Zoom out"),
            key("S", "grouping", "Show each seed, or group them into a band"),
            key("w", "save", "Write the chart to a PNG file"),
        ),
        *grouped(
            "At the playhead",
            key("o", "map", "Show the map of where the agent goes, or hide it", "Map"),
            key("v", "agent", "See the agent beside the curve", "Agent"),
            key("i", "inspect", "Take the update apart", "Inspect"),
            key("f", "branch", "Branch: train on from here, with other settings", "Branch"),
        ),
        *grouped(
            "The chosen run",
            key("down,j", "choose(1)", "Choose the next run"),
            key("up,k", "choose(-1)", "Choose the run before"),
            key("enter", "hide", "Hide the run, or show it"),
            key("escape", "back", "Go back; runs go on training"),
        ),
        *grouped(
            "In the palette",
            command("all_metrics", "Show every metric at once, or only one"),
            command("axis", "Plot against steps, iterations or seconds"),
            command("smooth", "Smooth more, or not at all"),
            command("plane", "Map two other numbers of the observation"),
            command("stage", "See the agent on the whole screen"),
            command("remove", "Take the run off the list; its session stays saved"),
        ),
    ]

    def body(self) -> ComposeResult:
        self._board = board = self.app.kept(Board)
        self._timeline = board.timeline
        self._charts = Charts(board)
        self._notes = Drawing(partial(panels.list_of_notes, board), id="notes")
        self._table = Drawing(partial(panels.runs_table, board), self._choose_line, "runs")
        self._ticker = Ticker(self, _FRAME_SECONDS, self._tick)
        self._was_moving = False
        self._map = MapPane(self)
        self._plane = 0
        self._agent = Agent("agent")
        self._agent.display = False
        self._map_wanted: bool | None = None  # until asked, as the room and the task allow
        with Horizontal(id="stalls"):
            yield framed(self._charts)
            with Vertical(id="side"):
                yield framed(self._map)
                yield framed(self._agent)
                yield framed(self._notes, "Notes")
        yield Drawing(partial(panels.transport, board), self._slide, "transport")
        yield self._table
        yield Drawing(
            lambda context: panels.remark(board, context, not self._notes.display), id="remark"
        )

    def figures(self) -> dict[str, str]:
        board = self._board
        figures = race_figures(board) if board.is_race else {}
        figures |= {x.label: meaning_of(x.column) for x in (board.metric, *board.metrics())}
        figures["steps"] = "How many actions the agent has taken in training."
        if any(len(row.logs) > 1 for row in board.shown_rows):
            figures |= SEED_FIGURES
        figures["solved"] = "The mean return at which the task counts as learnt."
        figures |= panels.NOTE_FIGURES
        if self._map.display:
            figures |= maps.FIGURES
        if self._agent.display:
            figures |= AGENT_FIGURES
        return figures

    @property
    def _moving(self) -> bool:
        has_more = self._board.is_growing or not self._timeline.at_end
        return self._timeline.playhead.playing and has_more

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("play", "hold") or (action == "hold") == self._moving

    def chosen_runs(self) -> list[Run]:
        return self._board.row.runs if self._board.row else []

    def chosen_run(self) -> Run | None:
        return self._board.chosen

    def on_screen_resume(self) -> None:
        self._board.logs_changed()  # the Sessions tab may have renamed a run
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def runs_changed(self) -> None:
        self._ticker.wake()

    def _tick(self, seconds: float) -> bool:
        if not self.is_current:
            return False
        self._timeline.advance(seconds)
        self._show()
        unfolding = self._timeline.playhead.playing and not self._timeline.at_end
        return unfolding or self._board.is_growing

    def redraw(self) -> None:
        self._show()
        if self._timeline.playhead.playing:
            self._ticker.wake()

    def _show_side_panes(self) -> None:
        board = self._board
        run, row = board.chosen, board.row
        has_room = self.has_class("wide") and not board.is_race  # a race's charts need it all
        if self._map_wanted is None:
            # A user's own environment is not run unasked.
            is_built_in = bool(run and run.config.env in CATALOGUE and not run.config.wrappers)
            self._map.display = has_room and is_built_in and not self._agent.display
        else:
            self._map.display = self._map_wanted
        noted = any(each.x <= self._timeline.playhead.revealed for each in panels.noted(board))
        # Many seeds have too many notes to list, and the maps need the room more.
        notes_fit = self.size.height >= _ROWS_FOR_ALL or not self._map.display
        notes_fit |= self.has_class("tall") and bool(row and len(row.runs) == 1)
        self._notes.display = has_room and noted and notes_fit
        side = self.query_one("#side")
        side.display = any(pane.display for pane in (self._map, self._agent, self._notes))

        name = f"{row.name}, seed {run.config.seed}" if run and row else ""
        if self._agent.display:
            set_titles(self._agent, f"Agent: {name}")
            self._follow_with_agent()
        if self._map.display:
            self._follow_with_map(name)

    def _show(self) -> None:
        board = self._board
        self._table.styles.height = 1 + min(len(board.rows), max(self.size.height // 6, 2))
        # A verdict is never cut short, as its end says what it rests on.
        verdict = board.verdict() if self._timeline.at_end else ""
        verdict_lines = len(verdict) // max(self.size.width - 10, 1) + 2
        self.query_one("#remark").styles.height = max(verdict_lines, 3)
        set_titles(self._charts, printable(board.title[:300]))
        self._show_side_panes()
        if self._was_moving != self._moving:
            self._was_moving = self._moving
            self.refresh_bindings()
        self._charts.show(self._moving)
        super().redraw()

    def _follow_with_map(self, name: str) -> None:
        run = self._board.chosen
        if not (run and run.log and self.app.trusts(run.config, training=False)):
            self._map.follow(None, 0, name, 0)
            return
        permit = Permit.of(run.config, training=False)
        saved = tuple(saved_in(run.log.folder))
        request = MapRequest(str(run.log.path), permit, self._plane, saved, run.growing)
        updates = self._timeline.iteration_in(run.log) + 1
        row = self._board.row
        self._map.follow(request, updates, name, row.look if row else 0)

    def _follow_with_agent(self) -> None:
        """While the curve plays, each policy finishes its episode before a newer one takes over."""
        run = self._board.chosen
        if not (run and run.log and self.app.trusts(run.config, training=False)):
            self._agent.show(None)
            return
        updates = self._milestone_by_playhead(run.log)
        request = PlayRequest(str(run.log.path), self.app.permit_for(run.config), updates)
        self._agent.follow(request, at_once=not self._moving)

    def _milestone_by_playhead(self, log: ColumnLog) -> int:
        """The last milestone before the playhead. Other updates would need training again."""
        updates = self._timeline.iteration_in(log) + 1
        return max(each for each in milestones(log.folder) if each <= updates)

    def _slide(self, column: int, _: int) -> None:
        size = panels.slider_width(self.query_one("#transport").size.width)
        if column < panels.STATE_WIDTH:
            self.action_play()
        elif column < panels.STATE_WIDTH + size:
            share = (column - panels.STATE_WIDTH) / max(size - 1, 1)
            self._timeline.seek(share * self._timeline.extent)
        self.redraw()

    def _choose_line(self, _: int, line: int) -> None:
        if line:
            first = panels.first_in_view(self._board, self._table.size.height)
            self._board.choose(first + line - 1)
            self.redraw()

    def action_play(self) -> None:
        head = self._timeline.playhead
        if self._timeline.at_end and not self._board.is_growing:
            head.rewind()
        else:
            head.seek(head.position, not head.playing)
        self.redraw()

    action_hold = action_play

    def action_step(self, iterations: int) -> None:
        self._timeline.step(iterations)
        self.redraw()

    def action_leap(self, tenths: int) -> None:
        self._timeline.leap(tenths)
        self.redraw()

    def action_rewind(self) -> None:
        self._timeline.playhead.rewind()
        self.redraw()

    def action_catch_up(self) -> None:
        self._timeline.catch_up()
        self.redraw()

    def action_speed(self, factor: float) -> None:
        self._timeline.playhead.speed = changed_speed(self._timeline.playhead.speed, factor)
        self.redraw()

    def action_note(self, by: int) -> None:
        if not panels.go_to_note(self._board, by):
            self.app.say("This curve has no notes.")
        self.redraw()

    def action_metric(self, by: int) -> None:
        self._board.next_metric(by)
        self.redraw()

    def action_all_metrics(self) -> None:
        self._charts.all_metrics = not self._charts.showing_all
        self.redraw()

    def action_axis(self) -> None:
        self._timeline.next_axis()
        self.redraw()

    def action_smooth(self) -> None:
        self._board.next_smoothing()
        self.redraw()

    def action_zoom(self, factor: float) -> None:
        self._timeline.change_zoom(factor)
        self.redraw()

    def _toggle_pane(self, is_shown: bool, toggle: Callable[[], None]) -> None:
        """Opening a pane runs the chosen run's environment, which must be trusted first."""
        if is_shown:
            toggle()
        elif self._board.chosen:
            self.app.if_trusted(self._board.chosen.config, toggle, training=False)

    def action_agent(self) -> None:
        def toggle() -> None:
            self._agent.display = not self._agent.display
            self._agent.show(None)
            self.redraw()

        self._toggle_pane(self._agent.display, toggle)

    def action_map(self) -> None:
        def toggle() -> None:
            self._map_wanted = not self._map.display
            self.redraw()

        self._toggle_pane(self._map.display, toggle)

    def action_plane(self) -> None:
        if not self._map.display:
            self.action_map()
        elif self._map.is_grid:
            self.app.say("A grid world has only this one map.")
        else:
            self._plane += 1
            self.redraw()

    async def _save(self, request: FigureRequest) -> None:
        with contextlib.closing(Answerer()) as writer:
            *written, done = [each async for each in writer.ask(request)]
        self.app.clear_notifications()
        said = done.error or f"Saved as {written[-1]}, in the current folder."
        self.app.say(said, error=bool(done.error))

    def action_save(self) -> None:
        if self._board.drawn_rows:
            self.app.say("Drawing the figure...")
            self.run_worker(self._save(FigureRequest(self._board.picture())), group="saving")

    def action_stage(self) -> None:
        run = self._board.chosen
        if run and run.log:
            self.app.play_run(run, self._milestone_by_playhead(run.log))

    def action_inspect(self) -> None:
        run = self._board.chosen
        if run and run.log and run.length:
            update = max(self._timeline.iteration_in(run.log), 0)
            self.if_runnable(run, lambda: self.app.inspect(run, update))

    def action_branch(self) -> None:
        run = self._board.chosen
        if not (run and run.log and run.length):
            return
        log = run.log
        # The update under the playhead is the first to be made again.
        at_end = self._timeline.playhead.position >= self._timeline.x_of(log, -1)
        updates = log.length if at_end else max(self._timeline.iteration_in(log), 0)
        self.if_runnable(run, lambda: self.app.branch_from(SessionLog(log.path), updates))

    def action_choose(self, by: int) -> None:
        self._board.choose((self._board.row.look if self._board.row else 0) + by)
        self.redraw()

    def action_grouping(self) -> None:
        self._board.toggle_grouping()
        self.redraw()

    def action_hide(self) -> None:
        runs = set(self.chosen_runs())
        if self._board.hidden >= runs:
            self._board.hidden -= runs
        else:
            self._board.hidden |= runs
        self.redraw()

    def action_remove(self) -> None:
        if any(run in self.app.trainers.busy for run in self.chosen_runs()):
            self.app.say("It is still training; x stops it.")
        else:
            self._board.remove(self.chosen_runs())
            self.redraw()

    def action_back(self) -> None:
        self.app.action_tab(self.app.came_from)
