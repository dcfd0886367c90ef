"""A process of pgterm's own, so that no failure of it takes its parent down."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence

_MOST_STDERR_BYTES = 2**20
_BELOW_THE_SCREEN = 10  # in scheduling priority, so that keys are answered while it works


def command_for(module: str, arguments: Sequence[str] = ()) -> list[str]:
    # -P keeps a stray numpy.py in the current folder from being imported.
    return [sys.executable, "-P", "-m", module, *arguments]


class Child:
    """It is outside the terminal's job, and its stderr is a file, so it can outlive its parent."""

    def __init__(self, command: Sequence[str], piped: bool = False, yielding: bool = True) -> None:
        stream = subprocess.PIPE if piped else subprocess.DEVNULL
        self._stderr = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._said = ""
        self.process = subprocess.Popen(
            command, stdin=stream, stdout=stream, stderr=self._stderr, process_group=0
        )
        if yielding and sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self.process.pid, _BELOW_THE_SCREEN)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def last_message(self) -> str:
        if not self._stderr.closed:
            size = self._stderr.seek(0, os.SEEK_END)
            self._stderr.seek(max(size - 4096, 0))
            if said := self._stderr.read().decode(errors="replace").strip():
                self._said = said.splitlines()[-1].removeprefix("pgterm: ")
            if size > _MOST_STDERR_BYTES:  # an environment may print at every step
                self._stderr.truncate(0)
        return self._said

    def reap(self) -> str:
        """Wait for it to end. Returns why it did, unless it finished or was asked to stop."""
        status, said = self.process.wait(), self.last_message()
        self._stderr.close()
        if status in (0, 130, -15):  # −15: stopped before it could take the signal
            return ""
        if status < 0:
            hint = ", as happens when memory runs out" if status == -9 else ""
            return f"Its process was ended by signal {-status}{hint}."
        return said or f"Its process ended with status {status}."
