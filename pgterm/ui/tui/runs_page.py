"""The keys that every screen with a list of runs has."""

from collections.abc import Callable
from typing import ClassVar

from pgterm.config import check
from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.ui.tui.page import Keys, Page, grouped, key
from pgterm.ui.tui.runs import Run


class RunsPage(Page):
    BINDINGS: ClassVar[Keys] = grouped(
        "The chosen run",
        key("s", "resume", "Start it again, from where it stopped"),
        key("x", "stop", "Stop the run; it is saved, and s starts it again"),
        key("c", "clone", "Clone the run, to change its settings"),
        key("B", "best", "See the run's best policy play"),
    )

    def chosen_runs(self) -> list[Run]:
        """The runs that a key acts on."""
        raise NotImplementedError

    def chosen_run(self) -> Run | None:
        return next(iter(self.chosen_runs()), None)

    def action_stop(self) -> None:
        chosen = self.chosen_runs()
        if ours := [run for run in chosen if run in self.app.trainers.busy]:
            for run in ours:
                self.app.trainers.stop(run)
        elif any(run.growing for run in chosen):
            self.app.say("Another process trains it: stop it there.")
        elif chosen:
            self.app.say("It is not training.")
        self.runs_changed()

    def action_resume(self) -> None:
        chosen = self.chosen_runs()
        runs = [run for run in chosen if not run.growing and run.status != "finished"]
        if runs:
            self._when_all_trusted(runs, runs)
        elif any(run.growing for run in chosen):
            self.app.say("It is already training.")
        elif chosen:
            self.app.say("It has finished. c clones it, and `pgterm resume -n` extends it.")

    def _when_all_trusted(self, runs: list[Run], to_ask: list[Run]) -> None:
        if to_ask:
            self.app.if_trusted(to_ask[0].config, lambda: self._when_all_trusted(runs, to_ask[1:]))
        elif any(run.folder and folders.is_example(run.folder) for run in runs):
            self.app.say("The examples stay as they are; c clones one.")
        else:
            self.app.train(runs)

    def if_runnable(self, run: Run, then: Callable[[], object]) -> None:
        """Call `then` if the run's settings are valid and the modules that it names are trusted."""
        try:
            check(run.config)
        except UsageError as error:
            self.app.say(f"Its settings cannot run: {error}", error=True)
        else:
            self.app.if_trusted(run.config, then)

    def action_best(self) -> None:
        if run := self.chosen_run():
            self.app.play_run(run, "best")

    def action_clone(self) -> None:
        if runs := self.chosen_runs():
            configs = [run.config for run in runs]
            self.if_runnable(runs[0], lambda: self.app.clone(configs))
