"""The real program on a pseudo-terminal."""

import contextlib
import os
import threading

import pytest
from running import launch, wait_until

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
        self.shown = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while more := os.read(self.keyboard, 65536):
                self.shown += more

    def answer(self, prompt, keys):
        wait_until(lambda: prompt.encode() in self.shown)
        os.write(self.keyboard, keys.encode())

    def status(self):
        status = self.process.wait(120)
        self._reader.join()
        os.close(self.keyboard)
        return status
