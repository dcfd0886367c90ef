"""The runs that this TUI trains: one process to a core, and a queue for the rest."""

import json

from pgterm.child import Child, command_for
from pgterm.config.spelling import as_flags, fewest_options
from pgterm.errors import UsageError
from pgterm.machine import usable_cores
from pgterm.store import folders
from pgterm.tui.runs import Run
from pgterm.views.words import counted, printable, session_command

_MOST_LISTED = 8


class Trainers:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.leave_running = False
        self._cores = usable_cores()

    @property
    def busy(self) -> list[Run]:
        return [run for run in self.runs if run.child or run.held == "queued"]

    def standing(self) -> str:
        live = sum(bool(run.child) for run in self.busy)
        counts = {"training": live, "queued": len(self.busy) - live}
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count)

    def queue(self, run: Run) -> None:
        """Start it or resume it, when a core is free."""
        if run not in self.runs:
            self.runs.append(run)
        run.held = run.status = "queued"
        run.trouble = ""

    def stop(self, run: Run, paused: bool = False) -> None:
        """A paused run has saved and given up its core too: resuming it changes no bit."""
        run.held = "paused" if paused else ""
        if run.child:
            run.child.process.terminate()
        run.refresh()

    def tend(self) -> None:
        """Read the logs, and fill the free cores."""
        for run in self.busy:
            if run.child:
                run.refresh()
        busy = self.busy
        waiting = [run for run in busy if not run.child]
        for run in waiting[: max(self._cores - (len(busy) - len(waiting)), 0)]:
            run.held = ""
            try:
                run.child = Child(self._command(run, max(self._cores // len(busy), 1)))
            except (UsageError, OSError) as error:
                run.trouble = printable(error)
            run.refresh()

    def _command(self, run: Run, threads: int) -> list[str]:
        if run.log:
            words = ["resume", str(run.log.path), f"--env={run.config.env}"]
        else:
            run.folder = run.folder or folders.new_folder(run.config, folders.root().absolute())
            words = ["train", *as_flags(fewest_options(run.config)), f"--out={run.folder}"]
        return command_for("pgterm", [*words, f"--threads={threads}"])

    def close(self) -> list[str]:
        """Stop the runs or leave them, and return what to say once the screen is gone."""
        said = self._leave() if self.leave_running else self._stop_all()
        idle = [run for run in self.runs if run not in self.busy]
        for experiment in {run.experiment for run in idle if run.status != "finished"} - {""}:
            said.append(f"Unfinished: pgterm reproduce {experiment}")
        for run in [run for run in idle if run.log and not run.experiment][-_MOST_LISTED:]:
            assert run.folder
            done = run.status == "finished"
            name, env = folders.as_typed(run.folder), "" if done else run.config.env
            command = session_command("replay" if done else "resume", name, env)
            said.append(f"{'Finished' if done else 'Unfinished'}: {command}")
        if len(self.runs) > _MOST_LISTED:
            said.append("`pgterm sessions` lists them all.")
        self.runs = []
        return said

    def _stop_all(self) -> list[str]:
        busy = self.busy
        for run in busy:
            self.stop(run)
        for run in busy:
            if run.child:
                run.child.process.wait()
                run.refresh()
        return []

    def _leave(self) -> list[str]:
        self.tend()
        live = [run for run in self.busy if run.child]
        waiting = [run for run in self.busy if not run.child]
        pids = [run.child.process.pid for run in live if run.child]
        if waiting:
            heir = Child(command_for("pgterm.tui.heir"), piped=True).process
            will = {"after": pids, "commands": [self._command(run, 1) for run in waiting]}
            assert heir.stdin
            with heir.stdin:
                heir.stdin.write(json.dumps(will).encode())
            pids = [heir.pid, *pids]
        if not pids:
            return []
        return [
            f"{counted(len(live) + len(waiting), 'run')} left to train; `pgterm sessions` shows "
            f"how far they are. To stop and save them: kill {' '.join(map(str, pids))}"
        ]
