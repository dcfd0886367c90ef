"""The Train tab: pick an environment and an estimator, change any settings, and start."""

import textwrap
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widgets import Input, OptionList

from pgterm.config import OPTIONS, flag
from pgterm.config.resolve import tuned_settings
from pgterm.envs.catalogue import CATALOGUE
from pgterm.errors import UsageError, notices_to
from pgterm.estimators import ESTIMATORS
from pgterm.features.train.draft import (
    TUNED,
    Draft,
    about_environment,
    about_estimator,
    about_setting,
    command_or_mistake,
)
from pgterm.ui.layout import fitted
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.controls import Choices, Search
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, Page, key
from pgterm.ui.tui.runs import Run
from pgterm.ui.words import printable

_LONGEST_VALUE = 2000
_MOVES = {"j": 1, "down": 1, "k": -1, "up": -1}
_EDITING_KEYS = ("enter", "escape", "backspace", "left", "right")

_NAME_WIDTH = 26  # of an environment; a wide list has its summary after that


def _alternatives(name: str) -> tuple[str, ...]:
    option = OPTIONS.get(name)
    return () if not option else ("off", "on") if option.kind is bool else option.choices


class Settings(Choices):
    """The settings that apply, edited in place.

    Typing a number starts to edit. Enter does too, or moves a switch to its next value.
    """

    class Changed(Message):
        """A setting has been edited."""

    def __init__(self, draft: Draft) -> None:
        super().__init__("settings", "Settings")
        self._draft = draft
        self._editing: str | None = None
        self._before: dict[str, str] = {}

    def update(self) -> None:
        """Show the draft as it now stands."""
        width = self.size.width - 1  # beside the scroll bar
        self.show(
            [(name, self._row(name, text, width)) for name, text in self._draft.settings().items()]
        )

    def _row(self, name: str, text: str, width: int) -> Text:
        label, typed = flag(name)[2:], name in self._draft.typed
        room = max(width - len(label) - 2, 7)
        if name == self._editing:
            value = (printable(self._draft.typed.get(name, "")) + "_")[-room:]
        else:
            value = fitted(printable(text or "-"), room).rstrip()
        label = fitted(label, width - len(value) - 2).rstrip()
        wrong = bool(self._draft.mistake_in(name))
        sign = "!" if wrong else "*" if typed else " "
        style = "bold reverse" if wrong else "bold" if typed else ""
        return Text.assemble(
            sign, label, (value.rjust(width - len(label) - 1), style), no_wrap=True
        )

    def on_resize(self) -> None:
        self.update()

    def check_consume_key(self, key: str, character: str | None = None) -> bool:
        option, typed = OPTIONS.get(self.chosen or ""), character or {"slash": "/"}.get(key, "\0")
        if not self._editing:
            return typed in "0123456789.-"
        # In a number, other letters keep their meaning as keys, so 5 then s starts five seeds.
        wordy = option and option.kind in (str, dict, list)
        return key in _EDITING_KEYS or (
            typed.isprintable() if wordy else typed in "0123456789.,-+e_"
        )

    def on_key(self, event: events.Key) -> None:
        """Every key is handled here, in order, so that fast typing cannot overtake the editor."""
        name, key = self.chosen, event.key
        if not name:
            return
        if self._editing and key in _EDITING_KEYS:
            self._edit(name, key)
        elif self.check_consume_key(key, event.character) and event.character:
            self._type(name, event.character)
        elif key in ("enter", "space"):
            self.activate()
        elif key in ("backspace", "delete"):
            self._set(name, "")
        else:
            self._stop_editing()
            if key not in _MOVES:
                return
            (self.action_cursor_down if _MOVES[key] > 0 else self.action_cursor_up)()
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        if self.chosen:
            self._type(self.chosen, event.text.strip())

    def on_mouse_down(self) -> None:
        self._stop_editing()

    def on_blur(self) -> None:
        self._stop_editing()

    def activate(self) -> None:
        """Move the highlighted switch or choice to its next value, or else start editing."""
        if not (name := self.chosen):
            return
        if values := _alternatives(name):
            if OPTIONS[name].default is None:
                values = ("", *values)
            now = self._draft.settings()[name]
            following = values[((values.index(now) if now in values else 0) + 1) % len(values)]
            self._draft.set(name, "")
            self._set(name, "" if following == self._draft.settings().get(name) else following)
        else:
            self._editing, self._before = name, dict(self._draft.typed)
            self._set(name, self._draft.typed.get(name, ""))

    def _type(self, name: str, text: str) -> None:
        if _alternatives(name):
            return
        if not self._editing:
            self.activate()
            self._draft.set(name, "")
        self._set(name, (self._draft.typed.get(name, "") + text)[:_LONGEST_VALUE])

    def _edit(self, name: str, key: str) -> None:
        if key == "backspace":
            self._set(name, self._draft.typed.get(name, "")[:-1])
            return
        if key == "escape":
            self._draft.typed = self._before
        self._stop_editing()

    def _stop_editing(self) -> None:
        if self._editing:
            self._editing = None
            self._changed()

    def _set(self, name: str, text: str) -> None:
        self._draft.set(name, text)
        self._changed()

    def _changed(self) -> None:
        self.update()
        self.post_message(self.Changed())


class SetupScreen(Page):
    """Three lists: the environment, the estimator and the settings."""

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
        key("R", "reset", "Put every setting back to its default, and drop any branch"),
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
        yield Drawing(lambda _: command_or_mistake(self._draft), id="command")

    def on_screen_resume(self) -> None:
        self._draft.look_for_plugins()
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
        rows = [(name, printable(name)) for name in (*ESTIMATORS, *draft.plugins)]
        if has_preset:
            rows.append((TUNED, "tuned preset"))
        self._estimators.show(rows, draft.choice)
        self._settings.update()
        self.redraw()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def _details(self, _: RenderContext) -> Text:
        first = about_environment(self._draft.env)
        if self.focused is self._settings and self._settings.chosen:
            first = about_setting(self._settings.chosen)
        return Text("\n").join([first, about_estimator(self._draft)])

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
        self._draft.reset()
        self._follow_draft()
