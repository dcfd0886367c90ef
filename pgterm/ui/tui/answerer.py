"""A worker process that answers the TUI's requests, so that no screen waits for one.

It stays up between requests, so only the first waits for Numba.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from pgterm.jobs.messages import Done, Exited, Request
from pgterm.jobs.process import Worker


class Answerer:
    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._inbox = asyncio.Queue[Any]()
        self._answering = False

    def _start(self) -> Worker:
        loop = asyncio.get_running_loop()
        inbox = self._inbox = asyncio.Queue[Any]()

        def deliver(_: Worker, message: object) -> None:
            with contextlib.suppress(RuntimeError):  # the app has closed
                loop.call_soon_threadsafe(inbox.put_nowait, message)

        return Worker(deliver, nice=True)

    async def ask(self, request: Request) -> AsyncIterator[Any]:
        """Each message of the answer. The last is Done, unless a newer request cuts it short."""
        if self._answering or not self._inbox.empty():  # busy, or it has exited since
            self.close()
        worker = self._worker = self._worker or self._start()
        inbox = self._inbox
        self._answering = True
        worker.send(request)
        while True:
            message = await inbox.get()
            if worker is not self._worker:
                return
            if isinstance(message, Exited):
                self.close()
                message = Done(message.reason)
            self._answering = not isinstance(message, Done)
            yield message
            if isinstance(message, Done):
                return

    def close(self) -> None:
        """End the worker. It holds nothing that needs saving."""
        if self._worker:
            self._worker.kill()
        self._worker = None
        self._answering = False
