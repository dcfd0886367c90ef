"""The process that does the TUI's heavy work: a request goes in, and records come out."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import msgspec

from pgterm.child import Child, command_for
from pgterm.reports.messages import Answer, Done, Request

_decode = msgspec.json.Decoder(Answer).decode


class Worker:
    """It stays up between requests, so that only the first waits for Numba."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._answering = False

    async def ask(self, request: Request) -> AsyncIterator[Answer]:
        """The last record is Done, unless a newer request has cut the answer short."""
        if self._answering or not (self._child and self._child.alive):
            self.close()
            self._child = Child(command_for("pgterm.cli.answering"), piped=True)
        child, self._answering = self._child, True
        requests, answers = child.process.stdin, child.process.stdout
        assert requests and answers
        with contextlib.suppress(OSError):  # then it has died, and the read will say so
            requests.write(msgspec.json.encode(request) + b"\n")
            requests.flush()
        while (line := await asyncio.to_thread(answers.readline)).endswith(b"\n"):
            try:
                record = _decode(line)
            except msgspec.ValidationError:  # JSON has null in place of such a number
                yield Done("The answer holds a number that is not finite.")
                return
            if isinstance(record, Done):
                self._answering = False
                yield record
                return
            yield record
        if child is self._child:
            yield Done(child.reap() or "Its process was stopped.")

    def close(self) -> None:
        if self._child:
            self._child.process.kill()
            self._child.reap()
        self._child, self._answering = None, False
