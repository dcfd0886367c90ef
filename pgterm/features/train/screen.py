"""The Train tab: pick an environment and an estimator, change any settings, and start."""

import bisect
import itertools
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
from pgterm.features.train import view
from pgterm.features.train.draft import CLASSIC_RACE, SEEDS, TUNED, Draft
from pgterm.features.train.settings import Settings
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.controls import Choices, Search
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, Page, framed, grouped, key, set_titles
from pgterm.ui.words import printable

_NAME_WIDTH = 26  # of an environment; a wide list has its summary after that


class SetupScreen(Page):
    ABOUT = (
        "Choose an environment, then an estimator, and it trains. Mark several estimators with "
        "space to race them over ten seeds. Changed settings are marked *, and stay as you move "
        "between estimators. Those marked + were found to work better than the coursework's."
    )
    AUTO_FOCUS = "#envs"
    BINDINGS: ClassVar[Keys] = [
        *grouped(
            "Setting up a run",
            key("enter", "go_on", "Choose and go on; in the settings, change one", "Choose"),
            key("space", "mark", "Mark the estimator for a race, or unmark it", "Mark"),
            key("s", "start", "Start training", "Start"),
            key("left,h", "pane(-1)", "The list to the left", first=True),
            key("right,l", "pane(1)", "The list to the right", "Lists", "h l", first=True),
            key("slash", "search", "Search the environments, or type any id", "Search", first=True),
            key("y", "copy", "Copy the command"),
            key("escape", "unmark", "Unmark every estimator"),
            key("R", "reset", "Put every setting back to its default, and drop any branch"),
        ),
        *grouped(
            "Ways in",
            key("e", "exercise", "Do the exercise: one update, by hand and in the stepper"),
            key("N", "network", "Train a real network, one update at a time"),
            key("r", "race", "Race the marked estimators, or else the classic three"),
        ),
    ]

    def body(self) -> ComposeResult:
        self._draft = self.app.kept(Draft)
        self._drawing = False
        self._envs = Choices("envs")
        self._search = Search("search", "/ search, or type any id", self._envs)
        self._estimators = Choices("estimators")
        self._settings = Settings(self._draft)
        self._about = framed(Horizontal(id="chosen"))
        yield framed(Drawing(self._top, self._click_way, "ways"))
        with Horizontal(id="choices"):
            with framed(Vertical(id="env-pane"), "Environment"):
                yield self._search
                yield self._envs
            yield self._estimators.add_class("pane")
            yield self._settings.add_class("pane")
        with self._about:
            yield Drawing(self._picture, id="still")
            yield Drawing(self._details, id="details")
        yield Drawing(lambda _: view.command_or_mistake(self._draft), id="command")

    def figures(self) -> dict[str, str]:
        return {
            "Â_t": "The advantage of the action at step t: what its ∇ ln π is multiplied by. "
            "The estimators differ in nothing else, except that PPO and TRPO step differently.",
            "G, Q_t": "The episode's return, and the reward-to-go: the rewards from step t on.",
            "V, δ": "The critic's estimate of the return, and the TD error r + γ V(s') − V(s).",
            "bias": "How far the mean of its gradient estimates lies from the true gradient.",
            "variance": "How much its estimates differ from one batch to the next.",
            "seed": "What decides a run's random numbers. Other seeds give other curves.",
            "solved": "The mean return at which the task counts as learnt.",
        }

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "mark" or self.focused is self._estimators

    def on_mount(self) -> None:
        def draw() -> None:  # the picture needs NumPy, which the first frame should not wait for
            self._drawing = True
            self.redraw()

        self.set_timer(0.05, draw)

    def _picture(self, context: RenderContext) -> Text:
        return view.picture_of(self._draft.env, context) if self._drawing else Text()

    def _top(self, context: RenderContext) -> Text:
        draft = self._draft
        return view.about_branch(draft, context) if draft.branch else view.ways_in(context)

    def _click_way(self, column: int, _: int) -> None:
        if self._draft.branch:
            return
        widths = view.widths_of_ways(self.query_one("#ways").size.width)
        index = bisect.bisect(list(itertools.accumulate(widths[:-1])), column)
        self.app.simulate_key(view.WAYS_IN[index][0])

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
        typed = self._search.value.strip()
        room = self._envs.size.width - _NAME_WIDTH - 1
        entries = [e for e in CATALOGUE.values() if self._search.matches(f"{e.id} {e.summary}")]
        entries.sort(key=lambda entry: (entry.id != typed, not self._search.matches(entry.id)))
        rows = []
        for entry in entries:
            row = Text(entry.id)
            if room > 16:
                summary = textwrap.shorten(entry.summary, room, placeholder="...")
                row = Text.assemble(entry.id.ljust(_NAME_WIDTH), (summary, "dim"))
            rows.append((entry.id, row))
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
        draft = self._draft
        has_preset = draft.env in tuned_settings()
        self.query_one("#ways").border_title = view.invitation(draft)
        if draft.choice == TUNED and not has_preset:
            draft.choice = "ppo"
        names = {name: printable(name) for name in (*ESTIMATORS, *draft.plugins)}
        if has_preset:
            names[TUNED] = "tuned preset"
        mark = self.app.context.glyphs("●", "*")
        rows = [
            (id, Text(f"{mark}{name}", "bold yellow") if id in draft.marked else Text(f" {name}"))
            for id, name in names.items()
        ]
        self._estimators.show(rows, draft.choice)
        hints = {0: "space marks", 1: "mark another"}
        hint = hints.get(len(draft.marked), f"enter races {len(draft.marked)}")
        set_titles(self._estimators, "Estimator", hint)
        set_titles(self._about, printable(draft.env))
        self._settings.update()
        self.redraw()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def _details(self, context: RenderContext) -> Text:
        task = view.about_environment(self._draft.env)
        estimator = view.about_estimator(self._draft)
        name = self._settings.chosen
        setting = view.about_setting(name) if name and self.focused is self._settings else None
        if context.height < 10:  # there is room for the one under the cursor
            return setting or (estimator if self.focused is self._estimators else task)
        parts = [task, estimator, setting] if context.height > 14 else [setting or task, estimator]
        return Text("\n\n").join(filter(None, parts))

    def action_mark(self) -> None:
        self._read_choices()
        if self._draft.choice == TUNED:
            self.app.say("A race gives every estimator the same settings, so it has no preset.")
        else:
            self._draft.toggle_mark()
            self._follow_draft()

    def action_unmark(self) -> None:
        self._draft.marked = []
        self._follow_draft()

    def action_race(self) -> None:
        """It starts at once only if the settings on the screen are those that it would run."""
        draft = self._draft
        shown = draft.settings()
        if not draft.racing:
            draft.marked = list(dict.fromkeys([*CLASSIC_RACE, *draft.marked]))
        if all(shown.get(x, text) == text for x, text in draft.settings().items() if x != SEEDS):
            self.action_start()
        else:
            self._follow_draft()
            self.app.say(
                "These estimators have other settings, which are now shown. r starts them."
            )

    def action_exercise(self) -> None:
        self.app.open_stepper(asking=True)

    def action_network(self) -> None:
        self.app.open_walkthrough()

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
                if self._draft.racing and not self._draft.branch:
                    self.app.race(self._draft.configs())
                else:
                    self.app.start(self._draft.configs())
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
