"""`pgterm train` in a process of its own, so that no failure of it takes the screen down."""

import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from threading import Thread

from pgterm.views.words import printable


class ChildTrainer:
    def __init__(self, options: Sequence[str], folder: Path) -> None:
        self.folder = folder
        # -P keeps a stray numpy.py in the current folder from being imported.
        command = [sys.executable, "-P", "-m", "pgterm", "train", *options, f"--out={folder}"]
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        )
        self._said: deque[str] = deque([""], maxlen=1)
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            self._said.extend(lines)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def last_message(self) -> str:
        return printable(self._said[0].strip().removeprefix("pgterm: "))

    @property
    def failure(self) -> str | None:
        """Why it died, unless it is alive, finished or was asked to stop."""
        status = self._process.poll()
        if status is None or status in (0, 130):
            return None
        self._listener.join(0.2)
        return f"The trainer was ended by signal {-status}." if status < 0 else self.last_message

    def stop(self) -> None:
        """Ask it to save and leave, which takes under a second."""
        self._process.terminate()

    def wait(self) -> None:
        self._process.wait()
