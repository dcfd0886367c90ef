"""Runs as the TUI knows them: queued, training or saved."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.errors import Progress, UsageError
from pgterm.jobs.messages import Done, Job
from pgterm.jobs.process import Worker
from pgterm.jobs.scheduler import LocalScheduler
from pgterm.store import folders, housekeeping
from pgterm.ui.words import counted, delete_command, printable, session_command

if TYPE_CHECKING:
    from pgterm.store.columns import ColumnLog
    from pgterm.ui.curves import Curve
    from pgterm.ui.notes import Note


_NOTES_EVERY_SECONDS = 1.0
_MOST_LISTED = 8


class Run:
    def __init__(
        self, config: RunConfig, log: "ColumnLog | None" = None, folder: Path | None = None
    ) -> None:
        self.config, self.log = config, log
        self.folder: Path | None = log.folder if log else folder
        self.experiment = ""  # if it is part of one
        # Its variant in that, or else any name that the user gave it.
        self.label = printable(housekeeping.title_of(log.folder)) if log else ""
        self.worker: Worker | None = None
        self.progress: Progress | None = None  # what its worker last said
        self.is_queued = False  # which its log cannot know
        self.trouble = ""  # an error that its log does not hold
        self.status: str = log.status() if log else "queued"
        self._notes: list[Note] = []
        self._noted_for = 0, False  # its length then, and whether it had ended
        self._noted_at = 0.0

    @property
    def length(self) -> int:
        return self.log.length if self.log else 0

    @property
    def growing(self) -> bool:
        """Whether more iterations are on their way."""
        return self.status in ("queued", "starting", "running")

    @property
    def ended_short(self) -> bool:
        """Whether it has failed or stopped, and so takes no part in its variant's figures."""
        return not self.growing and self.status != "finished"

    def refresh(self) -> None:
        """Read what is new in its log, and bring `status` up to date."""
        logged = self._read()
        if self.worker:
            training = logged in ("running", "finished") and self.length
            self.status = "running" if training else "starting"
        elif self.is_queued:
            self.status = "queued"
        else:
            self.status = "failed" if self.trouble and logged != "running" else logged

    def _read(self) -> str:
        """Read what is new in the log, and return the status that it gives."""
        from pgterm.store.columns import ColumnLog

        try:
            if self.log:
                self.log.refresh()
            elif self.folder and (self.folder / folders.LOG).exists():
                self.log = ColumnLog(self.folder)
            else:
                return "stopped"
            self.config = self.log.header.config
            if self.log.end and self.log.end.status != "stopped" and not self.worker:
                self.trouble = ""
            if self.worker and not self.log.end:  # asking its lock would stall the screen
                return "running"
            return self.log.status()
        except UsageError as error:
            self.trouble = printable(error)
            return "failed"

    def part_with_worker(self, error: str = "") -> None:
        """Take note that nothing trains it any more, and why if that is a failure."""
        self.worker = self.progress = None
        logged = self._read()
        self.trouble = "" if self.log and logged == "failed" else printable(error)
        if self.folder and not self.log and not self.is_queued:
            with contextlib.suppress(OSError):  # it never started, so it leaves nothing behind
                self.folder.rmdir()
                self.folder = None
        self.refresh()

    def notes(self) -> "list[Note]":
        """The notes on its curve. A growing run's are found again once a second at most."""
        from pgterm.ui.notes import notes_on

        state = self.length, bool(self.log and self.log.end)
        is_due = not self.growing or time.monotonic() - self._noted_at > _NOTES_EVERY_SECONDS
        if self.log and state != self._noted_for and is_due:
            self._noted_for, self._noted_at = state, time.monotonic()
            self._notes = notes_on(self.log)
        return self._notes


def seeds_of(runs: Sequence[Run]) -> "tuple[list[ColumnLog], list[ColumnLog]]":
    """A variant's logs, one for each seed: those that count, and those that ended short."""
    from pgterm.ui.curves import one_for_each_seed

    logs = one_for_each_seed(run.log for run in runs if run.log and run.length)
    short = {run.log for run in runs if run.ended_short}
    return [log for log in logs if log not in short], [log for log in logs if log in short]


def curves_of(runs: Sequence[Run], axis: str, metric: str) -> "list[Curve]":
    from pgterm.ui.curves import curve_of

    counted, short = seeds_of(runs)
    curves = [curve_of(log, axis, metric) for log in counted]
    return curves + [curve_of(log, axis, metric, left_out="stopped") for log in short]


class Trainers:
    """The runs that this TUI trains, kept in step with its scheduler."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.leave_running = False
        self._scheduler = LocalScheduler(nice=True)
        self._noticed: set[str] = set()

    @property
    def busy(self) -> list[Run]:
        return [run for run in self.runs if run.worker or run.is_queued]

    def summary(self) -> str:
        live = sum(bool(run.worker) for run in self.busy)
        counts = {"training": live, "queued": len(self.busy) - live}
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count)

    def same_as(self, config: RunConfig) -> Run | None:
        """An earlier run with this config, unless it has a user's code, which may be edited."""
        if Permit.of(config).imports() or config.env_args:
            return None
        sound = (run for run in self.runs if run.status != "failed" and run.config == config)
        return next((run for run in sound if run.folder and run.folder.exists()), None)

    def queue(self, run: Run) -> None:
        """Start it or resume it, when a core is free."""
        if run not in self.runs:
            self.runs.append(run)
        if run.is_queued:
            return
        try:
            if run.log:
                folders.require_resumable(run.log.path)
            run.folder = run.folder or folders.new_folder(run.config, folders.root().absolute())
        except UsageError as error:
            run.status, run.trouble = "failed", printable(error)
        else:
            run.status, run.trouble = "queued", ""
            run.is_queued = True
            self._scheduler.submit(Job(run.config, run.folder))

    def stop(self, run: Run) -> None:
        """Save it and free its core. Resuming it changes no bit."""
        run.is_queued = False
        if run.folder:
            self._scheduler.stop(run.folder)
        if not run.worker:
            run.part_with_worker()

    def tend(self) -> list[str]:
        """Fill the free cores and read the logs. Returns any notices that are new."""
        busy = {run.folder: run for run in self.busy}
        notices = []
        for job, message in self._scheduler.poll():
            if isinstance(message, Done):
                busy[job.folder].part_with_worker(message.error)
            elif isinstance(message, Progress):
                busy[job.folder].progress = message
            elif message.text not in self._noticed:
                self._noticed.add(message.text)
                notices.append(message.text)
        for run in busy.values():
            if worker := self._scheduler.worker_of(run.folder):
                if not run.worker:
                    run.worker = worker
                    run.is_queued = False
                    run.trouble = ""
                run.refresh()
        return notices

    def close(self) -> list[str]:
        """Stop the runs or leave them, and return what to say once the screen is gone."""
        said = []
        if self.leave_running:
            self.tend()
        if self.leave_running and self.busy:
            marker = folders.as_typed(self._scheduler.hand_over(folders.root().absolute()))
            said.append(
                f"{counted(len(self.busy), 'run')} left to train; `pgterm sessions` shows how far "
                f"they are. To stop and save them: {delete_command(marker)}"
            )
        else:
            for run in self.busy:
                self.stop(run)
            self._scheduler.close()
            self.tend()
        idle = [run for run in self.runs if run not in self.busy]
        for experiment in {run.experiment for run in idle if run.status != "finished"} - {""}:
            said.append(f"Unfinished: pgterm reproduce {experiment}")
        listed = [run for run in idle if run.log and not run.experiment]
        if len(listed) > _MOST_LISTED:  # as after a race, where only the unfinished need a word
            listed = [run for run in listed if run.status != "finished"]
        for run in listed[-_MOST_LISTED:]:
            assert run.folder
            name = folders.as_typed(run.folder)
            if run.status == "finished":
                said.append(f"Finished: {session_command('replay', name)}")
            else:
                said.append(f"Unfinished: {session_command('resume', name, Permit.of(run.config))}")
        if len(self.runs) > _MOST_LISTED:
            said.append("`pgterm sessions` lists them all.")
        self.runs = []
        return said
