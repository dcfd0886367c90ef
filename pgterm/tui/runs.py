"""A run as the TUI knows it: waiting its turn, being trained here or elsewhere, or saved."""

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING

from pgterm.child import Child
from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.views.words import printable

if TYPE_CHECKING:  # the first screen need not wait for NumPy
    from pgterm.store.columns import ColumnLog
    from pgterm.views.notes import Note

_NOTES_EVERY_SECONDS = 1.0


class Run:
    def __init__(
        self, config: RunConfig, log: "ColumnLog | None" = None, folder: Path | None = None
    ) -> None:
        self.config, self.log = config, log
        self.folder: Path | None = log.folder if log else folder
        self.experiment, self.label = "", ""  # if it is part of one, and its variant there
        self.child: Child | None = None
        self.held: str = ""  # "queued" or "paused", which the log cannot know
        self.trouble = ""
        self.status: str = log.status() if log else "queued"
        self._notes: tuple[tuple[int, bool], float, list[Note]] = ((0, False), 0.0, [])

    @property
    def length(self) -> int:
        return self.log.length if self.log else 0

    @property
    def growing(self) -> bool:
        return self.status in ("queued", "starting", "running")

    def refresh(self) -> None:
        # Its end is looked for before the log is read, so that no last record is missed.
        died_of = self.child.reap() if self.child and not self.child.alive else None
        logged = self._read(alive=bool(self.child) and died_of is None)
        if died_of is not None:
            self._part_with_child(died_of)
        if self.child:
            self.child.last_message()
            self.status = (
                "running" if logged in ("running", "finished") and self.length else "starting"
            )
        elif self.held:
            self.status = self.held
        else:
            self.status = "failed" if self.trouble and logged != "running" else logged

    def _read(self, alive: bool) -> str:
        from pgterm.store.columns import ColumnLog

        try:
            if self.log:
                self.log.refresh()
            elif self.folder and (self.folder / folders.LOG).exists():
                self.log = ColumnLog(self.folder)
            else:
                return "stopped"
            self.config = self.log.header.config
            if self.log.end and not self.child:
                self.trouble = self.trouble if self.log.end.status == "stopped" else ""
            if alive and not self.log.end:  # asking its lock would stall the screen
                return "running"
            return self.log.status()
        except UsageError as error:
            self.trouble = printable(error)
            return "failed"

    def _part_with_child(self, died_of: str) -> None:
        self.child, end = None, self.log and self.log.end
        self.trouble = "" if end and end.status == "failed" else printable(died_of)
        if died_of or (end and end.status == "finished"):
            self.held = ""
        if self.folder and not self.log:  # it never started, so it leaves nothing behind
            with contextlib.suppress(OSError):
                self.folder.rmdir()
                self.folder = None

    def notes(self) -> "list[Note]":
        from pgterm.views.notes import notes_on

        known, at, _ = self._notes
        now = self.length, bool(self.log and self.log.end)
        stale = not self.growing or time.monotonic() - at > _NOTES_EVERY_SECONDS
        if self.log and known != now and stale:
            self._notes = now, time.monotonic(), notes_on(self.log)
        return self._notes[2]
