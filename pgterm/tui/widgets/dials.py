"""A row of dials: up and down choose one, left and right turn it, and a number can be typed."""

from collections.abc import Callable, Mapping, Sequence

from rich.text import Text
from textual import events
from textual.geometry import Size

from pgterm.errors import UsageError
from pgterm.lab.dials import Dial, read_number
from pgterm.tui.keys import key_hints
from pgterm.tui.widgets.drawing import Drawing
from pgterm.views.ascii import spelt_out
from pgterm.views.layout import lines

_CHOOSE = {"down": 1, "j": 1, "up": -1, "k": -1}
_TURN = {"right": 1, "l": 1, "left": -1, "h": -1}
_VALUE_WIDTH = 4
HOW = "Up and down (j k) choose a dial. Left and right (h l) turn it, or type a number."


class Dials(Drawing):
    def __init__(self, turn: Callable[[str, float], object]) -> None:
        super().__init__(self._picture, id="dials")
        self._turn = turn
        self._dials: Sequence[Dial] = ()
        self._values: Callable[[str], float] = lambda _: 0
        self._at, self._typed = 0, ""

    def show(self, dials: Sequence[Dial], values: Callable[[str], float]) -> None:
        """The choice stays on its dial, if that is still there."""
        names = [dial.name for dial in dials]
        chosen = self._dials[self._at].name if self._dials else ""
        self._at = names.index(chosen) if chosen in names else 0
        self._dials, self._values, self._typed = dials, values, ""
        self._changed()

    def _changed(self) -> None:
        self.redraw()
        self.refresh(layout=True)

    def _laid_out(self, width: int) -> list[list[tuple[int, Text]]]:
        rows: list[list[tuple[int, Text]]] = [[]]
        for index, dial in enumerate(self._dials):
            here, value = index == self._at, dial.show(self._values(dial.name))
            value = (f"{self._typed}_" if here and self._typed else value).center(_VALUE_WIDTH)
            label = spelt_out(dial.label) if self.app.ascii_only else dial.label
            ends = "<>" if here else "  "
            cell = Text.assemble(
                (label, "bold" if here else "dim"),
                " ",
                (ends[0] + value + ends[1], "bold reverse" if here else "bold"),
                " ",
            )
            if rows[-1] and sum(len(each) for _, each in rows[-1]) + len(cell) - 1 > width:
                rows.append([])
            rows[-1].append((index, cell))
        return rows

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._laid_out(width)) if self._dials else 0

    def _picture(self, width: int, _: int) -> Text:
        return lines(Text().join(cell for _, cell in row) for row in self._laid_out(width))

    def on_click(self, event: events.Click) -> None:
        """A click chooses a dial, and one on its < or > turns it."""
        rows, column = self._laid_out(self.size.width), event.x
        for index, cell in rows[min(event.y, len(rows) - 1)]:
            if 0 <= column < len(cell):
                self._commit()
                self._at = index
                self._take({"<": "left", ">": "right"}.get(cell.plain[column], ""), None)
                self._changed()
            column -= len(cell)

    def on_mouse_scroll_up(self) -> None:
        self._take("right", None)

    def on_mouse_scroll_down(self) -> None:
        self._take("left", None)

    def hint(self, more: Mapping[str, str] | None = None) -> Text:
        return key_hints({"j k": "choose a dial", "h l": "turn it"} | dict(more or {}))

    def offer(self, event: events.Key) -> bool:
        """The screen offers each key, in the order typed. One for the dials stops here."""
        if taken := self._take(event.key, event.character):
            event.stop()
            event.prevent_default()
        return taken

    def _take(self, key: str, character: str | None) -> bool:
        if not self._dials:
            return False
        dial, typing = self._dials[self._at], bool(self._typed)
        if (
            character
            and not dial.names
            and character in ("0123456789.,-+/e" if typing else "0123456789.-")
        ):
            self._typed = (self._typed + character)[:12]
        elif typing and key in ("backspace", "escape"):
            self._typed = self._typed[:-1] if key == "backspace" else ""
        else:
            self._commit()
            if key in _CHOOSE:
                self._at = (self._at + _CHOOSE[key]) % len(self._dials)
            elif key in _TURN:
                self._turn(dial.name, dial.turned(self._values(dial.name), _TURN[key]))
            elif not (typing and key == "enter"):
                self.redraw()
                return False
        self._changed()
        return True

    def _commit(self) -> None:
        typed, self._typed = self._typed, ""
        if typed:
            dial = self._dials[self._at]
            try:
                self._turn(dial.name, dial.checked(read_number(typed)))
            except UsageError as error:
                self.app.say(error, error=True)
