"""The first screen: pick an environment and an estimator."""

from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, OptionList, Static
from textual.widgets.option_list import Option

from pgterm.config import RunConfig, configure
from pgterm.config.resolve import tuned_settings
from pgterm.envs.catalogue import CATALOGUE
from pgterm.estimators import ESTIMATORS
from pgterm.tui.ascii import spelt_out

_TUNED = "tuned"
_FIRST_ESTIMATOR = "reward-to-go"


class Choices(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
    ]

    def __init__(self, title: str, names: list[str], id: str) -> None:
        super().__init__(*(Option(name, id=name) for name in names), id=id, markup=False)
        self.border_title = title

    @property
    def chosen(self) -> str:
        return str(self.get_option_at_index(self.highlighted or 0).id)


class SetupScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "go_on", "Choose", key_display="enter", priority=True),
        Binding("left,h", "enter_list('envs')", show=False, priority=True),
        Binding("right,l", "enter_list('estimators')", show=False, priority=True),
        Binding("s", "start", "Start"),
    ]

    class Started(Message):
        def __init__(self, config: RunConfig, options: list[str]) -> None:
            super().__init__()
            self.config, self.options = config, options

    def __init__(self, ascii_only: bool) -> None:
        super().__init__()
        self._ascii_only = ascii_only
        self._tuned = tuned_settings()
        self._envs = Choices("1. Environment", list(CATALOGUE), "envs")
        self._estimators = Choices("2. Estimator", [*ESTIMATORS, _TUNED], "estimators")

    def compose(self) -> ComposeResult:
        yield Static("[b]pgterm[/b]  a laboratory for policy gradients", classes="title")
        with Horizontal(id="choices"):
            yield self._envs
            yield self._estimators
        yield Static(id="details")
        yield Footer()

    def on_mount(self) -> None:
        self._estimators.highlighted = self._estimators.get_option_index(_FIRST_ESTIMATOR)

    def _selection(self) -> tuple[RunConfig, list[str]]:
        env, estimator = self._envs.chosen, self._estimators.chosen
        if estimator == _TUNED:
            return configure(env=env, tuned=True), ["--env", env, "--tuned"]
        return configure(env=env, estimator=estimator), ["--env", env, "--estimator", estimator]

    @on(OptionList.OptionHighlighted)
    def _describe(self) -> None:
        entry, estimators = CATALOGUE[self._envs.chosen], self._estimators
        if entry.id not in self._tuned:
            if estimators.chosen == _TUNED:
                estimators.action_cursor_up()
            estimators.disable_option(_TUNED)
        elif estimators.get_option(_TUNED).disabled:  # enabling moves the highlight off it
            estimators.enable_option(_TUNED)

        config, options = self._selection()
        formula, summary = f"advantage: {config.method.formula}", config.method.summary
        if estimators.chosen == _TUNED:
            summary = f"Settings found by measurement, for {config.length:,} steps."
        if self._ascii_only:
            formula, summary = spelt_out(formula), spelt_out(summary)
        solved = "" if entry.solved is None else f", solved at {entry.solved:g}"
        facts = f"{entry.inputs} inputs, actions {entry.actions}, up to {entry.time_limit} steps"
        self.query_one("#details", Static).update(
            Text.assemble(
                (entry.id, "bold"),
                f"  {entry.summary}.\n",
                (f"{facts}{solved}\n", "dim"),
                (config.estimator, "bold"),
                f"  {formula}\n",
                (f"{summary}\n", "dim"),
                (f"$ pgterm train {' '.join(options)}", "italic"),
            )
        )

    def action_enter_list(self, id: str) -> None:
        self.set_focus(self.get_widget_by_id(id))

    def action_go_on(self) -> None:
        if self.focused is self._estimators:
            self.action_start()
        else:
            self.set_focus(self._estimators)

    def action_start(self) -> None:
        self.post_message(self.Started(*self._selection()))
