"""Driving the TUI without a terminal."""

import asyncio
import contextlib
import functools
import os
import time
from pathlib import Path

from pgterm.app import PgtermApp
from pgterm.store.columns import ColumnLog
from pgterm.ui.tui.runs import Run
from running import PATIENCE

SNAPSHOTS = Path(__file__).parents[1] / "snapshots"


def piloted(test):
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


class Tui:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.press, self.click, self.resize = pilot.press, pilot.click, pilot.resize_terminal

    @property
    def text(self):
        strips = self.app.screen._compositor.render_strips()
        return "\n".join(strip.text.rstrip() for strip in strips) + "\n"

    async def until(self, condition):
        began = time.monotonic()
        while not condition():
            waited = time.monotonic() - began
            assert waited < PATIENCE, self.text
            await self.pilot.pause(min(0.02 + waited / 10, 0.5))  # looking takes a worker's time

    async def sees(self, *phrases):
        """Each of them at once, however the lines wrap."""

        def words():
            return " ".join(x for x in self.text.split() if x not in "│|")

        await self.until(lambda: all(each in words() for each in phrases))

    async def command(self, action):
        """One of the screen's commands, as the palette runs it."""
        await self.app.screen.run_action(action)
        await self.pilot.pause()

    async def matches_snapshot(self, name):
        """PGTERM_SNAPSHOTS=write saves the screens anew; read the diff before keeping it."""
        path = SNAPSHOTS / "{}-{}x{}.txt".format(name, *self.app.size)
        if os.environ.get("PGTERM_SNAPSHOTS") == "write":
            await self.pilot.pause(0.5)
            path.write_text(self.text, encoding="utf-8")
        await self.until(lambda: self.text == path.read_text(encoding="utf-8"))


@contextlib.asynccontextmanager
async def tui(*sessions, size=(80, 24), ascii_only=False):
    """At the first screen, or replaying these sessions."""
    runs = [Run(log.header.config, log) for log in map(ColumnLog, sessions)]
    app = PgtermApp(ascii_only, (lambda app: app.replay(runs)) if runs else None)
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            yield Tui(pilot)
    finally:
        app.parting_words = app.trainers.close()
