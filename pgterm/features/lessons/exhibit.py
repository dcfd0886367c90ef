"""What every exhibit has: dials, keys, numbers for a lesson to quote, and a picture."""

from typing import ClassVar

from rich.text import Text

from pgterm.errors import UsageError
from pgterm.ui.charts.looks import ORANGE
from pgterm.ui.dials import Dial
from pgterm.ui.render import RenderContext
from pgterm.ui.worksheet import Worksheet, draw_worksheet


class Exhibit:
    """A figure with dials, which a lesson names. A new one needs a row in `lesson.EXHIBITS`."""

    DIALS: ClassVar[tuple[Dial, ...]] = ()
    ACTIONS: ClassVar[dict[str, str]] = {}  # what each key does, in a word or two
    FIGURES: ClassVar[dict[str, str]] = {}  # what each of its figures means, in a sentence
    LEAST_HEIGHT = 9  # the rows that it needs
    IS_FRAMED = False  # whether it draws a border of its own

    def __init__(self, **settings: float) -> None:
        dials = {dial.name: dial for dial in self.DIALS}
        if unknown := settings.keys() - dials.keys():
            raise UsageError(f"no dial {min(unknown)!r}; there are {', '.join(dials) or 'none'}")
        self.values = {
            name: dial.checked(settings.get(name, dial.default)) for name, dial in dials.items()
        }
        self.restart()

    def __getitem__(self, name: str) -> float:
        return self.values[name]

    def turn(self, name: str, value: float) -> None:
        self.values[name] = value
        self.restart()

    def restart(self) -> None:
        """Forget whatever was sampled under other settings."""

    def act(self, key: str) -> None:
        """One of `ACTIONS` was pressed."""

    def demonstrate(self) -> None:
        """Do what a student would, for a handout, where nobody can press its keys."""

    def facts(self) -> dict[str, float]:
        """The numbers that a lesson's text and answers can name, beside the dials."""
        return {}

    def draw(self, context: RenderContext) -> Text:
        """The figure, for the dials as they stand."""
        return Text()


class Staged(Exhibit):
    """A worksheet, gone through with a dial named "stage"."""

    STAGES: ClassVar[int]
    ACTIONS: ClassVar = {"space": "Step", "b": "Back"}
    LEAST_HEIGHT = 12
    IS_FRAMED = True

    def worksheet(self) -> Worksheet:
        """All of its stages, for the dials as they stand."""
        raise NotImplementedError

    def act(self, key: str) -> None:
        by = 1 if key == "space" else -1
        self.values["stage"] = min(max(self["stage"] + by, 1), self.STAGES)

    def demonstrate(self) -> None:
        self.values["stage"] = self.STAGES

    def draw(self, context: RenderContext) -> Text:
        return draw_worksheet(self.worksheet(), int(self["stage"]), context)


def readout(*pairs: tuple[str, float | str]) -> Text:
    """Labelled figures on one line."""
    line = Text(no_wrap=True, overflow="crop")
    for label, value in pairs:
        shown = value if isinstance(value, str) else f"{round(value, 9) + 0.0:.4g}"
        line.append(f"{label} ").append(f"{shown}   ", f"bold {ORANGE}")
    return line
