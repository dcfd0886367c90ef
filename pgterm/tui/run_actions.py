"""What can be done to saved runs from any screen that lists them."""

from collections.abc import Callable
from typing import ClassVar, Literal

from pgterm.config import check
from pgterm.errors import UsageError
from pgterm.reports.play import PlayRequest
from pgterm.store import folders
from pgterm.tui.keys import Keys, key
from pgterm.tui.page import Page
from pgterm.tui.runs import Run


def play_request(run: Run, at: int | Literal["best"] | None = None) -> PlayRequest | None:
    """Only for a run whose environment the user has trusted."""
    return PlayRequest(str(run.log.path), run.config.env, at) if run.log else None


class RunsPage(Page):
    BINDINGS: ClassVar[Keys] = [
        key("r", "resume", "Resume the run"),
        key("p", "pause", "Pause its training, or let it go on"),
        key("x", "stop", "Stop the run; it is saved, and can be resumed"),
        key("c", "clone", "Clone the run, to change its settings"),
        key("B", "best", "See the run's best policy play"),
    ]

    def chosen_runs(self) -> list[Run]:
        raise NotImplementedError

    def chosen_run(self) -> Run | None:
        return next(iter(self.chosen_runs()), None)

    def _ours(self) -> list[Run]:
        chosen, trainers = self.chosen_runs(), self.app.trainers
        ours = [run for run in chosen if run in trainers.busy or run.held]
        if chosen and not ours:
            elsewhere = any(run.growing for run in chosen)
            self.app.say(
                "Another process trains it: stop it there." if elsewhere else "It is not training."
            )
        return ours

    def action_stop(self) -> None:
        for run in self._ours():
            self.app.trainers.stop(run)
        self.runs_changed()

    def action_pause(self) -> None:
        ours = self._ours()
        if ours and all(run.held == "paused" for run in ours):
            self.app.train(ours)
            return
        for run in ours:
            self.app.trainers.stop(run, paused=True)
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
        try:
            check(run.config)
        except UsageError as error:
            self.app.say(f"Its settings cannot run: {error}", error=True)
        else:
            self.app.if_trusted(run.config, then)

    def action_best(self) -> None:
        run = self.chosen_run()
        if run and (request := play_request(run, "best")):
            self.app.if_trusted(run.config, lambda: self.app.play(run.config, request))

    def action_clone(self) -> None:
        def clone() -> None:
            self.app.draft.copy([run.config for run in runs])
            self.app.action_tab("train")

        if runs := self.chosen_runs():
            self.if_runnable(runs[0], clone)
