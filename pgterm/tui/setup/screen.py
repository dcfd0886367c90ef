"""Pick an environment and an estimator, change any settings, and start."""

import textwrap
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, OptionList

from pgterm.config.resolve import tuned_settings
from pgterm.envs.catalogue import CATALOGUE
from pgterm.errors import UsageError, notices_to
from pgterm.estimators import ESTIMATORS
from pgterm.tui.keys import Keys, key
from pgterm.tui.page import Page
from pgterm.tui.runs import Run
from pgterm.tui.setup import details
from pgterm.tui.setup.draft import TUNED
from pgterm.tui.setup.settings import Settings
from pgterm.tui.widgets.choices import Choices, Search
from pgterm.tui.widgets.drawing import Drawing
from pgterm.views.words import printable

_NAME_WIDTH = 26  # of an environment; a wide list has its summary after that


class SetupScreen(Page):
    ABOUT = (
        "Choose an environment, then an estimator, and it trains. To compare two estimators, come "
        "back with esc and start another: runs on one environment share a chart. Changed settings "
        "are marked *, and stay as you move between estimators."
    )
    AUTO_FOCUS = "#envs"
    BINDINGS: ClassVar[Keys] = [
        key("enter", "go_on", "Choose and go on; in the settings, change one", "Choose"),
        key("s", "start", "Start training", "Start"),
        key("left,h", "pane(-1)", "The list to the left", first=True),
        key("right,l", "pane(1)", "The list to the right", "Lists", "h l", first=True),
        key("slash", "search", "Search the environments, or type any id", "Search", first=True),
        key("y", "copy", "Copy the command", "Copy"),
        key("R", "reset", "Put every setting back to its default"),
    ]

    def body(self) -> ComposeResult:
        self._draft = self.app.draft
        self._envs, self._estimators = Choices("envs"), Choices("estimators", "Estimator")
        self._search = Search("search", "/ search, or type any id", self._envs)
        self._settings = Settings(self._draft)
        with Horizontal(id="choices"):
            with Vertical(id="env-pane", classes="pane") as pane:
                pane.border_title = "Environment"
                yield self._search
                yield self._envs
            yield self._estimators.add_class("pane")
            yield self._settings.add_class("pane")
        yield Drawing(self._details, id="details")
        yield Drawing(lambda *_: details.command_or_mistake(self._draft), id="command")

    def on_screen_resume(self) -> None:
        if self._draft.cloned:
            self._draft.cloned = False
            with self._search.prevent(Input.Changed):
                self._search.clear()
            self.set_focus(self._settings)
        self._list_environments(self._draft.env)
        self._follow_draft()

    def on_resize(self) -> None:
        self.call_after_refresh(self.on_screen_resume)

    def _list_environments(self, chosen: str | None) -> None:
        typed, room = self._search.value.strip(), self._envs.size.width - _NAME_WIDTH - 1
        entries = [e for e in CATALOGUE.values() if self._search.matches(f"{e.id} {e.summary}")]
        entries.sort(key=lambda entry: (entry.id != typed, not self._search.matches(entry.id)))
        rows: list[tuple[str, Text | str]] = [
            (
                e.id,
                Text.assemble(
                    e.id.ljust(_NAME_WIDTH),
                    (textwrap.shorten(e.summary, room, placeholder="..."), "dim"),
                )
                if room > 16
                else e.id,
            )
            for e in entries
        ]
        if (own := typed or self._draft.env) not in CATALOGUE:
            rows.append((own, Text.assemble(("use ", "dim"), printable(own))))
        self._envs.show(rows, chosen or rows[0][0])

    @on(Input.Changed)
    def _narrow(self, changed: Input.Changed) -> None:
        self._list_environments(None if changed.value.strip() else self._draft.env)
        self._read_choices()

    @on(OptionList.OptionHighlighted)
    @on(Settings.Changed)
    def _read_choices(self) -> None:
        self._draft.env = self._envs.chosen or self._draft.env
        self._draft.choice = self._estimators.chosen or self._draft.choice
        self._follow_draft()

    def _follow_draft(self) -> None:
        draft, has_preset = self._draft, self._draft.env in tuned_settings()
        if draft.choice == TUNED and not has_preset:
            draft.choice = "ppo"
        rows = [(name, name) for name in ESTIMATORS]
        if has_preset:
            rows.append((TUNED, "tuned preset"))
        self._estimators.show(rows, draft.choice)
        self._settings.update()
        self.redraw()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def _details(self, *_: int) -> Text:
        first = details.about_environment(self._draft.env)
        if self.focused is self._settings and self._settings.chosen:
            first = details.about_setting(self._settings.chosen)
        return Text("\n").join([first, details.about_estimator(self._draft)])

    def action_pane(self, by: int) -> None:
        panes = [self._envs, self._estimators, self._settings]
        at = panes.index(self.focused) if isinstance(self.focused, Choices) else 0
        self.set_focus(panes[min(max(at + by, 0), len(panes) - 1)])

    def action_search(self) -> None:
        self.set_focus(self._search)

    @on(Input.Submitted)
    def action_go_on(self) -> None:
        if self.focused is self._estimators:
            self.action_start()
        elif self.focused is self._settings:
            self._settings.activate()
        else:
            self.set_focus(self._estimators)

    def action_start(self) -> None:
        self._read_choices()
        try:
            with notices_to(lambda _: None):  # they are on the screen
                self.app.train([Run(config) for config in self._draft.configs()])
        except UsageError as error:
            self.app.say(error, error=True)

    def action_copy(self) -> None:
        try:
            self.app.copy_to_clipboard(self._draft.command())
        except UsageError as error:
            self.app.say(error, error=True)
        else:
            self.app.say("Copied, if this terminal lets programs set the clipboard.")

    def action_reset(self) -> None:
        self._draft.typed.clear()
        self._follow_draft()


SCREEN = SetupScreen
