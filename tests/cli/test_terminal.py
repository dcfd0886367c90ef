"""The real program on a pseudo-terminal."""

import contextlib
import os
import signal
import threading

import pytest
from running import FORMAT_1, launch, lines_in, wait_until

import pgterm
from pgterm.store.folders import all_sessions

termios = pytest.importorskip("termios")


class Terminal:
    def __init__(self, line):
        self.keyboard, device = os.openpty()
        termios.tcsetwinsize(device, (24, 80))
        variables = {"TERM": "xterm-256color", "PYTHONUTF8": "1", "COLUMNS": "80", "LINES": "24"}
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


def has_braille(shown):
    return any("\u2801" <= character <= "\u28ff" for character in shown.decode())


def test_train_draws_a_curve_and_a_bar_with_the_time_left():
    terminal = Terminal("train -n 1000000 --out run")
    wait_until(lambda: b" left" in terminal.shown)
    terminal.process.terminate()
    assert terminal.status() == 130
    assert has_braille(terminal.shown)
    assert terminal.shown.rfind(b"\x1b[?25h") > terminal.shown.rfind(b"\x1b[?25l"), "cursor is back"


def test_a_terminal_that_is_gone_stops_and_saves_the_run():
    keyboard, device = os.openpty()
    streams = {"stdin": device, "stdout": device, "stderr": device}
    trainer = launch("train -n 1000000 --out run", {"TERM": "xterm"}, **streams)
    wait_until(lambda: lines_in("run") > 3)
    os.close(keyboard)
    os.close(device)
    trainer.send_signal(signal.SIGTERM)
    assert trainer.wait(120) == 130
    assert pgterm.load("run").status() == "stopped"


def test_two_keys_train_in_the_tui_and_quitting_restores_the_screen():
    terminal = Terminal("")
    terminal.answer("Balance a pole", "\r\r")
    terminal.answer("The log holds 200 iterations.", "G")
    terminal.answer("Finished after 200", "q")
    assert terminal.status() == 0
    assert has_braille(terminal.shown)
    (folder,) = all_sessions()
    assert f"pgterm replay {folder}".encode() in terminal.shown.split(b"\x1b[?1049l")[1]


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ("--ascii", "gamma"),
        (f"replay '{FORMAT_1}' --ascii", "Finished"),
        ("train --ascii", "Finished"),
    ],
    ids=["tui", "replay", "train"],
)
def test_ascii_is_pure(line, prompt):
    terminal = Terminal(line)
    terminal.answer(prompt, "q")
    assert terminal.status() == 0
    assert terminal.shown.isascii()
