import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import pgterm
from pgterm.machine import usable_cores
from pgterm.store.folders import all_sessions
from pseudo_terminal import Terminal
from running import FORMAT_1, launch, lines_in, wait_until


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
    terminal.answer("finished", "G")
    terminal.answer("Finished after 200", "q")
    assert terminal.status() == 0
    assert has_braille(terminal.shown)
    folder = all_sessions()[-1]
    assert f"pgterm replay {folder}".encode() in terminal.shown.split(b"\x1b[?1049l")[1]


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ("--ascii", "push ->"),
        (f"replay '{FORMAT_1}' --ascii", "Finished"),
        ("train --ascii", "Finished"),
        ("play examples/cheetah-ppo --ascii", "bthigh"),
    ],
    ids=["tui", "replay", "train", "play"],
)
def test_ascii_is_pure(line, prompt):
    terminal = Terminal(line)
    terminal.answer(prompt, "q")
    assert terminal.status() == 0
    assert terminal.shown.isascii()


def test_no_color_sends_no_colour():
    terminal = Terminal("replay examples/pendulum-collapse", NO_COLOR="1")
    terminal.answer("playing", "G")
    terminal.answer("Finished", "q")
    assert terminal.status() == 0
    codes = {
        code
        for each in re.findall(rb"\x1b\[([\d;]*)m", terminal.shown)
        for code in each.split(b";")
    }
    assert codes <= {b"", b"0", b"1", b"2", b"3", b"4", b"7", b"39", b"49"}


def training_three_slow_seeds():
    terminal = Terminal("")
    terminal.answer("Balance a pole", "ll3j900000s")
    wait_until(lambda: "running" in statuses())
    return terminal


def statuses():
    return sorted(pgterm.load(log).status() for log in Path("sessions").glob("*/log.jsonl"))


def test_runs_left_to_train_outlive_the_tui_and_stop_by_the_command_shown():
    terminal = training_three_slow_seeds()
    terminal.answer("0/3 done", "q")
    terminal.answer("eep training", "k")
    assert terminal.status() == 0
    command = re.search(rb"To stop and save them: (rm \S+)", terminal.shown)[1]
    try:
        wait_until(lambda: statuses().count("running") == min(usable_cores(), 3))
    finally:
        subprocess.run(command, shell=True, check=True)
    wait_until(lambda: set(statuses()) == {"stopped"})


def test_closing_the_terminal_stops_and_saves_the_runs():
    terminal = training_three_slow_seeds()
    terminal.close()
    assert set(statuses()) == {"stopped"}


def test_closing_the_terminal_in_an_animation_leaves_no_process():
    terminal = Terminal("play examples/cartpole-reinforce-3")
    terminal.answer("probability", "")
    terminal.close(hang_up_after_seconds=2)
    assert terminal.process.returncode is not None


def test_replay_follows_a_run_that_another_process_writes():
    trainer = launch("train -n 1000000 --out run", stdout=subprocess.DEVNULL)
    wait_until(lambda: lines_in("run") > 3)
    terminal = Terminal("replay run")
    terminal.answer("running", "G")
    terminal.answer("live", "")
    trainer.terminate()
    terminal.answer("Stopped after", "q")
    assert terminal.status() == 0
