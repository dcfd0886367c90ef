"""A screen's heavy work: a request goes to a worker process, and its answer is kept up to date."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from rich.text import Text

from pgterm.errors import Progress
from pgterm.jobs.messages import Done, Notice, Request
from pgterm.ui.charts.looks import BLUE, bar, waiting_bar
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.tui.drawing import Ticker
from pgterm.ui.tui.page import Page
from pgterm.ui.words import Pace, printable

T = TypeVar("T")

_WAITING_FRAME_SECONDS = 0.25
_BAR = 20
_WORTH_FINISHING_SECONDS = 2.0  # abandoning an answer restarts the worker, and loses what it kept


class LatestAnswer(Generic[T]):
    """Keeps a screen's answer up to date with what it wants to know.

    While one request is being answered, later ones replace each other.
    """

    def __init__(
        self,
        page: Page,
        kind: type[T],
        heard: Callable[[], object],
        answerer: Answerer | None = None,
    ) -> None:
        """`heard` is called at any news. Requests go to the app's own worker by default."""
        self._page = page
        self._kind = kind
        self._heard = heard
        self._answerer = answerer
        self.answer: T | None = None
        self.error = ""
        self._wanted: Request | None = None
        self._progress: Progress | None = None
        self._asked_at = 0.0
        self._pace = Pace()
        self._ticker = Ticker(page, _WAITING_FRAME_SECONDS, self._tick)

    def _tick(self, _: float) -> bool:
        if self.waiting:
            self._heard()
        return self.waiting

    @property
    def waiting(self) -> bool:
        return self._progress is not None

    def want(self, request: Request, patiently: bool = False) -> None:
        """Ask for this. A slow request in hand is abandoned, unless this one waits `patiently`."""
        if request == self._wanted:
            return
        self._wanted = request
        slow = time.monotonic() - self._asked_at > _WORTH_FINISHING_SECONDS
        if not self.waiting or (slow and not patiently):
            self._progress = Progress("Working")
            self._asked_at = time.monotonic()
            self._page.run_worker(self._ask(), group="asking", exclusive=True)
            self._ticker.wake()

    async def _ask(self) -> None:
        asked = None
        while (request := self._wanted) and request != asked:
            asked = request
            self.error = ""
            self._asked_at = time.monotonic()
            record = None
            async for record in (self._answerer or self._page.app.answerer).ask(request):
                if isinstance(record, self._kind):
                    self.answer = record
                elif isinstance(record, Progress):
                    self._progress = record
                elif isinstance(record, Notice):
                    self._page.app.say(record.text)
                elif isinstance(record, Done):
                    self.error = printable(record.error)
                self._heard()
            if not isinstance(record, Done):  # another screen took the worker
                self._wanted = None
        self._progress = None
        self._heard()

    def status(self) -> Text | None:
        """What to show in place of an answer, or beside one that is out of date."""
        if not self._progress:
            return Text(self.error, "red") if self.error else None
        seconds = time.monotonic() - self._asked_at
        return progress_line(self._progress, seconds, self._pace, self._page.app.context)


def progress_line(progress: Progress, seconds: float, pace: Pace, context: RenderContext) -> Text:
    """What is being waited for, with a bar, and how far it has come or how long it has taken."""
    doing, done, of = progress
    if of:
        drawn = bar(done / of, _BAR, BLUE, context)
        how_far = pace.words(doing, done, of)
    else:
        drawn = waiting_bar(seconds, _BAR, context)
        how_far = f"{seconds:.0f} s"
    return Text.assemble(f"{printable(doing)}... ", drawn, f" {how_far}")
