"""The Train tab's list of settings, in groups, each edited where it stands."""

from rich.text import Text
from textual import events
from textual.message import Message

from pgterm.config import OPTIONS
from pgterm.features.train.draft import GROUPS, SEEDS, Draft
from pgterm.ui.layout import fitted
from pgterm.ui.tui.controls import HEADING, MOVES, Choices
from pgterm.ui.words import printable

_LONGEST_VALUE = 2000
_EDITING_KEYS = ("enter", "escape", "backspace", "left", "right")

# The rest go by their options' names.
_LABELS = {
    SEEDS: "number of seeds",
    "seed": "first seed",
    "n_iter": "iterations",
    "total_steps": "or total steps",
    "batch_size": "steps in a batch",
    "baseline_learning_rate": "its learning rate",
    "baseline_gradient_steps": "its gradient steps",
    "n_layers": "hidden layers",
    "layers": "or any layers",
    "num_envs": "parallel copies",
    "eval_batch_size": "evaluation steps",
    "eval_greedy": "greedy actions",
    "target": "stop at a return",
    "ep_len": "episode length",
    "exp_name": "name",
    "anneal_lr": "anneal learning rate",
    "env_args": "arguments",
    "estimator_args": "its options",
}


def _alternatives(name: str) -> tuple[str, ...]:
    if name == SEEDS:
        return ()
    return ("off", "on") if OPTIONS[name].kind is bool else OPTIONS[name].choices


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
        width = self.size.width - 1  # beside the scroll bar
        rows: list[tuple[str, Text | str]] = []
        settings = self._draft.settings()
        for heading, names in GROUPS.items():
            if shown := [(x, self._row(x, settings[x], width)) for x in names if x in settings]:
                rows += [(HEADING + heading, Text(heading, "bold")), *shown]
        self.show(rows)

    def _row(self, name: str, text: str, width: int) -> Text:
        label = _LABELS.get(name, name.replace("_", " "))
        room = max(width - len(label) - 2, 7)
        if name == self._editing:
            value = (printable(self._draft.typed.get(name, "")) + "_")[-room:]
        else:
            value = fitted(printable(text or "-"), room).rstrip()
        label = fitted(label, width - len(value) - 2).rstrip()
        if self._draft.mistake_in(name):
            sign, style = "!", "bold reverse"
        elif name in self._draft.typed:
            sign, style = "*", "bold yellow"
        elif name in self._draft.starts:
            sign, style = "+", ""
        else:
            sign, style = " ", ""
        value = value.rjust(width - len(label) - 1)
        return Text.assemble(sign, label, (value, style), no_wrap=True)

    def on_resize(self) -> None:
        self.update()

    def check_consume_key(self, key: str, character: str | None = None) -> bool:
        typed = character or {"slash": "/"}.get(key, "\0")
        if not self._editing:
            return typed in "0123456789.-"
        option = OPTIONS.get(self.chosen or "")
        if option and option.kind in (str, dict, list):
            return key in _EDITING_KEYS or typed.isprintable()
        # In a number, other letters keep their meaning as keys, so 5 then s starts five seeds.
        return key in _EDITING_KEYS or typed in "0123456789.,-+e_"

    def on_key(self, event: events.Key) -> None:
        """Every key is handled here, in order, so that fast typing cannot overtake the editor."""
        name = self.chosen
        key = event.key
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
            if key not in MOVES:
                return
            self.move(MOVES[key])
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
            at = values.index(now) if now in values else 0
            following = values[(at + 1) % len(values)]
            self._draft.set(name, "")
            self._set(name, "" if following == self._draft.settings().get(name) else following)
        else:
            self._editing = name
            self._before = dict(self._draft.typed)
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
