"""The real program on a pseudo-terminal."""

import contextlib
import os
import signal
import threading
import time

import pytest

from running import PATIENCE, launch, wait_until

termios = pytest.importorskip("termios")


class Terminal:
    def __init__(self, line, size=(80, 24), **variables):
        self.keyboard, device = os.openpty()
        termios.tcsetwinsize(device, size[::-1])
        variables |= {
            "TERM": "xterm-256color",
            "PYTHONUTF8": "1",
            "COLUMNS": str(size[0]),
            "LINES": str(size[1]),
        }
        self.process = launch(line, variables, stdin=device, stdout=device, stderr=device)
        os.close(device)
        self.shown, self._closing = b"", False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while not self._closing and (more := os.read(self.keyboard, 65536)):
                self.shown += more

    def close(self, hang_up_after_seconds=0):
        """As closing its window does, while it is still drawing."""
        self._closing = True
        self._reader.join()
        os.close(self.keyboard)
        time.sleep(hang_up_after_seconds)  # long enough for its queue of writes to fill
        self.process.send_signal(signal.SIGHUP)
        self.process.wait(PATIENCE)

    def answer(self, prompt, keys):
        wait_until(lambda: prompt.encode() in self.shown)
        os.write(self.keyboard, keys.encode())

    def status(self):
        status = self.process.wait(120)
        self._reader.join()
        os.close(self.keyboard)
        return status
