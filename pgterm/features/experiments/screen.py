"""The Lab tab: the ways into the variance lab and tuning, and each experiment's verdicts so far."""

import asyncio
import contextlib
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult

from pgterm.errors import UsageError
from pgterm.features.experiments.experiment import NAMES, Experiment, judge, read_experiment
from pgterm.features.experiments.report import ReportRequest, verdict_lines
from pgterm.features.play.stills import stills
from pgterm.features.play.view import draw_scene
from pgterm.features.sweep.grid import is_finished
from pgterm.features.variance.records import ExactRequest
from pgterm.features.variance.screens import ExactScreen
from pgterm.features.variance.view import ABOUT_TASKS
from pgterm.jobs.messages import Job
from pgterm.machine import usable_cores
from pgterm.store import folders
from pgterm.store.columns import ColumnLog
from pgterm.ui.layout import lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.tui.controls import Choices
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, Page, framed, key, set_titles
from pgterm.ui.tui.question import Question
from pgterm.ui.tui.runs import Run
from pgterm.ui.words import counted, roughly

_REFRESH_SECONDS = 1.0
_WRONG_AT_FIRST = 0.2  # the critic's error. A perfect one leaves no bias to trade for variance
_OTHER_SCREENS = {
    "variance": (
        "Predict which estimator wins, then measure it",
        "On a small task, each estimator's bias and variance can be computed exactly. Turn the "
        "dials and see the winner change. To measure a real run, press i on its curve, then V.",
    ),
    "queue": (
        "A task that never ends",
        "Customers of four priorities queue for ten servers. An actor and a critic learn whom to "
        "turn away, for the most reward a step in the long run.",
    ),
    "tune": (
        "Find good settings for the Train tab's run",
        "It tries many settings for the environment and the estimator that are chosen there, for "
        "as long as you allow. Then it tests the winner against the defaults on fresh seeds, and "
        "says whether it is really better.",
    ),
}


class LabScreen(Page):
    """The list of the lab's screens and the experiments, beside what each is about."""

    ABOUT = (
        "An experiment trains its variants over several seeds, and judges each claim by a rule "
        "that was fixed beforehand. Its runs are those of `pgterm reproduce`, so either can "
        "finish what the other began."
    )
    BINDINGS: ClassVar[Keys] = [
        key("enter", "open", "Open it; for an experiment, train what is missing", "Open"),
        key("w", "write", "Write a finished experiment's report and figures", "Write report"),
    ]

    def body(self) -> ComposeResult:
        self._experiments = {name: read_experiment(name) for name in NAMES}
        self._list = Choices("benches", "Lab")
        self._about = Text()
        self._logs_described: list[int] | None = None  # their sizes; None while they are read
        yield self._list.add_class("pane")
        yield framed(Drawing(self._describe_in, id="about"))

    @property
    def _experiment(self) -> Experiment | None:
        return self._experiments.get(self._list.chosen or "")

    def _describe_in(self, context: RenderContext) -> Text:
        """The words, and under them the experiment's task, in any room that is left."""
        rows = wrapped(context.spelt_styled(self._about), context.width)
        room = context.resized(height=context.height - len(rows) - 1)
        if self._list.chosen == "variance" and room.height > 4:
            task = Text(context.spelt(ABOUT_TASKS["chain"]))
            return lines([*rows, "", *wrapped(task, context.width)])
        experiment = self._experiment
        if not experiment or room.height < 10:
            return lines(rows)
        job = next(iter(experiment.jobs(1).values()))[0]
        return lines([*rows, "", draw_scene(stills()[job.config.env], room)])

    def figures(self) -> dict[str, str]:
        return {
            "variant": "One setting of the experiment, which is trained on several seeds.",
            "claim": "What the coursework says will happen. It is judged over all the seeds.",
        }

    def on_mount(self) -> None:
        titles = {name: title for name, (title, _) in _OTHER_SCREENS.items()}
        titles |= {name: each.title for name, each in self._experiments.items()}
        self._list.show(
            [
                (name, Text.assemble((f" {name:<10}", "bold"), self.app.context.spelt(title)))
                for name, title in titles.items()
            ]
        )
        self.set_interval(_REFRESH_SECONDS, self._follow_logs)

    def on_screen_resume(self) -> None:
        self._describe()

    def _follow_logs(self) -> None:
        """The runs may be trained here, or by `pgterm reproduce` in another terminal."""
        if self.is_current and self._logs_described not in (None, self._log_sizes()):
            self._describe()

    def _log_sizes(self) -> list[int]:
        if not self._experiment:
            return []
        sizes = []
        for log in self._experiment.folder().glob(f"*/{folders.LOG}"):
            with contextlib.suppress(OSError):
                sizes.append(log.stat().st_size)
        return sizes

    def on_option_list_option_highlighted(self) -> None:
        self._describe()

    @work(exclusive=True)
    async def _describe(self) -> None:
        name = self._list.chosen or "variance"
        set_titles(self.query_one("#about"), name)
        sizes = self._log_sizes()
        self._logs_described = None
        if name in _OTHER_SCREENS:
            self._about = Text(_OTHER_SCREENS[name][1])
        else:
            self._about = await asyncio.to_thread(_verdicts_so_far, self._experiments[name])
        self._logs_described = sizes
        self.redraw()

    def action_open(self) -> None:
        name = self._list.chosen or "variance"
        if name == "variance":
            request = ExactRequest(critic_error=_WRONG_AT_FIRST)
            self.app.push_screen(ExactScreen(request, guess_first=True))
        elif name == "queue":
            self.app.open_queue()
        elif name == "tune":
            self._tune()
        else:
            self._start(self._experiments[name])

    def _tune(self) -> None:
        from pgterm.features.tune.screen import TuneScreen

        try:
            self.app.push_screen(TuneScreen(*self.app.settings_to_tune()))
        except UsageError as error:
            self.app.say(f"On the Train tab, {error}", error=True)

    def _run_of(self, experiment: Experiment, variant: str, job: Job) -> Run:
        library = self.app.library
        if job.folder not in library:
            library[job.folder] = Run(job.config, folder=job.folder)
        run = library[job.folder]
        run.experiment = experiment.name
        run.label = experiment.variants[variant].label
        run.refresh()
        return run

    def _start(self, experiment: Experiment) -> None:
        jobs = experiment.jobs(experiment.seeds)
        try:
            missing = _missing(experiment)
        except UsageError as error:
            self.app.say(error, error=True)
            return
        runs = [self._run_of(experiment, name, job) for name, each in jobs.items() for job in each]
        idle = sorted(
            (run for run in runs if run.status != "finished" and not run.growing),
            key=lambda run: run.config.seed,
        )

        # The chart starts as the first figure. The other variants are listed, and hidden.
        first = {job.folder for name in experiment.plots[0].variants for job in jobs.get(name, ())}
        later = [run for run in runs if run.folder not in first]

        def answered(answer: str | None) -> None:
            if answer == "Start":
                self.app.replay(runs, hidden=later)
                self.app.train(idle)

        if idle:
            text = (
                f"{counted(len(idle), 'run')} to train, in {_time_for(missing)}. What finishes is "
                "kept."
            )
            self.app.push_screen(Question(experiment.name, text, "Start", "Cancel"), answered)
        else:
            self.app.replay(runs, hidden=later)

    def action_write(self) -> None:
        if self._experiment:
            self.run_worker(self._write(self._experiment), group="writing")

    async def _write(self, experiment: Experiment) -> None:
        try:
            if _missing(experiment):
                raise UsageError("Its runs are not all finished; enter trains them.")
            with contextlib.closing(Answerer()) as writer:  # its own, so no screen cuts it short
                *_, done = [each async for each in writer.ask(ReportRequest(experiment.name))]
            trouble = done.error
        except UsageError as error:
            trouble = str(error)
        self.app.say(
            trouble or f"Written to {folders.as_typed(experiment.folder())}.", error=bool(trouble)
        )


def _missing(experiment: Experiment) -> list[Job]:
    by_variant = experiment.jobs(experiment.seeds)
    return [job for jobs in by_variant.values() for job in jobs if not is_finished(job)]


def _time_for(jobs: list[Job]) -> str:
    return roughly(sum(job.cost for job in jobs) / usable_cores())


def _verdicts_so_far(experiment: Experiment) -> Text:
    jobs = experiment.jobs(experiment.seeds)
    try:
        missing = _missing(experiment)
        runs = {
            name: [ColumnLog(job.folder) for job in each if job not in missing]
            for name, each in jobs.items()
        }
    except UsageError as error:
        return Text(str(error), "red")
    size = f"{len(jobs)} variants of {counted(experiment.seeds, 'seed')}."
    if missing:
        size += f" {counted(len(missing), 'run')} still to train, in {_time_for(missing)}."
    verdicts = [Text(f"Claim: {claim.says}") for claim in experiment.claims]
    if finished := sum(map(len, runs.values())):
        judgements = [judge(claim, runs) for claim in experiment.claims]
        verdicts = verdict_lines(judgements, so_far=bool(missing))
        if missing:
            size += f" The verdicts are from the {finished} that have finished, and may change."
    command = Text(f"$ pgterm reproduce {experiment.name}", "dim")
    return Text("\n").join([Text(size), Text(), *verdicts, Text(), command])
