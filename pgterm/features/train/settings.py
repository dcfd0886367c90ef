"""The Train tab's list of settings, in groups, each edited where it stands."""

from rich.text import Text
from textual import events
from textual.message import Message

from pgterm.config import OPTIONS
from pgterm.features.train.draft import GROUPS, SEEDS, Draft
from pgterm.ui.layout import fitted
from pgterm.ui.tui.controls import HEADING, Choices
from pgterm.ui.words import printable

_LONGEST_VALUE = 2000
_MOVES = {"j": 1, "down": 1, "k": -1, "up": -1}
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
        rows: list[tuple[str, Text | str]] = []
        settings = self._draft.settings()
        for heading, names in GROUPS.items():
            if shown := [(x, self._row(x, settings[x], width)) for x in names if x in settings]:
                rows += [(HEADING + heading, Text(heading, "bold")), *shown]
        self.show(rows)

    def _row(self, name: str, text: str, width: int) -> Text:
        label, typed = _LABELS.get(name, name.replace("_", " ")), name in self._draft.typed
        room = max(width - len(label) - 2, 7)
        if name == self._editing:
            value = (printable(self._draft.typed.get(name, "")) + "_")[-room:]
        else:
            value = fitted(printable(text or "-"), room).rstrip()
        label = fitted(label, width - len(value) - 2).rstrip()
        wrong = bool(self._draft.mistake_in(name))
        sign = "!" if wrong else "*" if typed else "+" if name in self._draft.starts else " "
        style = "bold reverse" if wrong else "bold yellow" if typed else ""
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
