"""How quickly the TUI answers, on a pseudo-terminal and beside a Textual app with one label."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
from pseudo_terminal import Terminal
from running import launched, train, write_log
from tui_driver import tui

BARE = """
from textual.app import App
from textual.widgets import Footer, Label
class Bare(App):
    def compose(self): yield from (Label("Balance a pole"), Footer())
Bare().run()
"""
TURNS = 7


def bare_textual():
    popen = subprocess.Popen
    with mock.patch(
        "subprocess.Popen", lambda _, **more: popen([sys.executable, "-c", BARE], **more)
    ):
        return Terminal("")


def seconds_to(start, words):
    began, terminal = time.perf_counter(), start()
    terminal.answer(words, "")
    seconds = time.perf_counter() - began
    terminal.process.terminate()
    terminal.status()
    return seconds


def first_screen():
    starts = (lambda: Terminal(""), bare_textual)
    turns = [[seconds_to(start, "Balance a pole") for start in starts] for _ in range(TURNS)]
    ours, bare = np.median(turns, axis=0)
    print(f"first screen: {ours:.2f} s, against {bare:.2f} s, {ours / bare:.2f}x")


def long_log():
    train(
        "long",
        estimator="gae",
        n_iter=100_000,
        batch_size=8,
        eval_batch_size=8,
        n_layers=0,
        ep_len=8,
    )
    seconds = [seconds_to(lambda: Terminal("replay long"), "playing") for _ in range(TURNS)]
    size = Path("long/log.jsonl").stat().st_size / 1e6
    print(f"launch to the chart of 100,000 iterations ({size:.0f} MB): {np.median(seconds):.2f} s")


async def _redraw(size):
    async with tui(*sorted(Path().glob("wander-*")), size=size) as t:
        await t.press("G")
        screen, seconds = t.app.screen, []
        screen.query_one("#plots").all_metrics = False
        for _ in range(50):
            began = time.perf_counter()
            screen.action_step(-1)
            screen._compositor.render_full_update().render_segments(t.app.console)
            seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def redraw():
    for index, steps in enumerate(np.random.default_rng(0).normal(size=(8, 1000))):
        write_log(f"wander-{index}", options={"layer_size": 1 + index}, train_return=steps.cumsum())
    for size in ((80, 24), (120, 36), (200, 60)):
        print(
            f"whole screen, 8 series of 1,000 points, {size}: {asyncio.run(_redraw(size)):.1f} ms"
        )


def keys_under_load():
    for size in ((80, 24), (200, 60)):
        terminal = Terminal("", size, COLORTERM="truecolor", PGTERM_STATE="state")
        terminal.answer("Balance a pole", "ll2j900000s")
        terminal.answer("running", "G")
        time.sleep(3)
        waits, dice = [], np.random.default_rng(0)
        for words in ["iterations", "seconds", "steps"] * 50:
            time.sleep(dice.uniform(0.05, 0.3))  # so that keys fall anywhere within a frame
            seen, began = len(terminal.shown), time.perf_counter()
            os.write(terminal.keyboard, b"a")
            while f"m{words}\x1b".encode() not in terminal.shown[seen:]:
                time.sleep(0.001)
            waits.append(1000 * (time.perf_counter() - began))
        terminal.process.terminate()
        terminal.status()
        print(
            f"key to screen while two seeds train, {size}: "
            f"median {np.median(waits):.0f} ms, worst {max(waits):.0f} ms, "
            f"{np.mean(np.array(waits) < 100):.0%} within 100 ms"
        )


def _cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle():
    terminals = {"bare Textual": bare_textual()}
    for name, keys, words in (
        ("Train", "", ""),
        ("Watch", "\r\r", "Finished"),
        ("Sessions", "3", "Filter"),
    ):
        terminals[name] = Terminal("")
        terminals[name].answer("Balance a pole", keys)
        terminals[name].answer(words, "")
    time.sleep(2)
    before = {name: _cpu_seconds(each.process) for name, each in terminals.items()}
    time.sleep(20)
    for name, each in terminals.items():
        print(f"idle, {name}: {(_cpu_seconds(each.process) - before[name]) / 20:.2%} of a core")


CHECKS = {each.__name__: each for each in (first_screen, long_log, redraw, keys_under_load, idle)}

if __name__ == "__main__":
    for variable in ("PYTHONDONTWRITEBYTECODE", "PGTERM_SESSIONS"):
        os.environ.pop(variable, None)
    for name in sys.argv[1:] or CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            CHECKS[name]()
            while launched:
                launched.pop().kill()
