"""Keeping a screen's answer up to date with what it wants to know."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from rich.text import Text

from pgterm.charts.bars import bar
from pgterm.charts.looks import BLUE
from pgterm.reports.messages import Done, Notice, Progress, Request
from pgterm.tui.page import Page
from pgterm.views.pace import Pace
from pgterm.views.words import printable

T = TypeVar("T")

_WORTH_FINISHING_SECONDS = 2.0  # abandoning an answer restarts the worker, and loses what it kept


class Asking(Generic[T]):
    """While one request is being answered, later ones replace each other."""

    def __init__(self, page: Page, kind: type[T], heard: Callable[[], object]) -> None:
        self._page, self._kind, self._heard = page, kind, heard
        self.answer: T | None = None
        self.error = ""
        self._wanted: Request | None = None
        self._progress: Progress | None = None
        self._asked_at, self._pace = 0.0, Pace()

    @property
    def waiting(self) -> bool:
        return self._progress is not None

    def want(self, request: Request) -> None:
        if request == self._wanted:
            return
        self._wanted = request
        if not self.waiting or time.monotonic() - self._asked_at > _WORTH_FINISHING_SECONDS:
            self._progress, self._asked_at = Progress("Working"), time.monotonic()
            self._page.run_worker(self._ask(), group="asking", exclusive=True)

    async def _ask(self) -> None:
        asked = None
        while (request := self._wanted) and request != asked:
            asked, self.error, self._asked_at = request, "", time.monotonic()
            record = None
            async for record in self._page.app.worker.ask(request):
                if isinstance(record, self._kind):
                    self.answer = record
                elif isinstance(record, Progress):
                    self._progress = record
                elif isinstance(record, Notice):
                    self._page.app.say(record.text)
                elif isinstance(record, Done):
                    self.error = printable(record.error or "")
                self._heard()
            if not isinstance(record, Done):  # another screen took the worker
                self._wanted = None
        self._progress = None
        self._heard()

    def status(self) -> Text | None:
        """What to show in place of an answer, or beside one that is out of date."""
        if not (progress := self._progress):
            return Text(self.error, "red") if self.error else None
        text = Text(f"{progress.doing}... ")
        if progress.of:
            text.append(bar(progress.done / progress.of, 20, BLUE, self._page.app.ascii_only))
            text.append(f" {self._pace.words(progress.doing, progress.done, progress.of)}")
        return text
