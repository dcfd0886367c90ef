import asyncio
import functools
import time
from pathlib import Path

import pytest
from running import FORMAT_1, train

import pgterm
from pgterm.store.log import SessionLog
from pgterm.tui.app import PgtermApp
from pgterm.tui.playhead import SECONDS_TO_UNFOLD, Playhead


def piloted(test):
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


def text_of(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def sees(pilot, words):
    deadline = time.monotonic() + 120
    while words not in text_of(pilot.app):
        assert time.monotonic() < deadline, text_of(pilot.app)
        await pilot.pause(0.05)


@piloted
async def test_what_is_picked_is_what_the_shown_command_would_train():
    app = PgtermApp()
    async with app.run_test() as pilot:
        await pilot.press("down", "enter", "j", "j")
        await sees(pilot, "$ pgterm train --env CartPole-v0 --estimator baseline")
        await sees(pilot, "Q_t − V(s_t)")
        await pilot.press("enter")
        await sees(pilot, "The log holds 200 iterations.")
        await pilot.press("end")
        await sees(pilot, "Finished after 200 iterations")
        await pilot.press("escape")
        await sees(pilot, "1. Environment")
    last = train(env="CartPole-v0", estimator="baseline")[-1]
    assert pgterm.load(app.trainers[0].folder).iterations[-1].policy_digest == last.policy_digest


@piloted
async def test_tuned_is_offered_only_where_there_are_settings():
    async with PgtermApp().run_test() as pilot:
        await pilot.press("right", "end")
        await sees(pilot, "--env CartPole-v1 --tuned")
        await pilot.press("left", "end")
        await sees(pilot, "--env CliffWalking-v1 --estimator ppo-kl")


@pytest.mark.parametrize(
    ("ending", "words"), [("x", "Stopped after"), ("kill", "ended by signal 9"), ("q", None)]
)
@piloted
async def test_a_run_that_is_stopped_killed_or_left_can_be_resumed(ending, words):
    app = PgtermApp()
    async with app.run_test() as pilot:
        await pilot.press(*["down"] * 8, "s")  # HalfCheetah, which takes a while
        await sees(pilot, "/200 iterations")
        if ending == "kill":
            app.trainers[0]._process.kill()
        await pilot.press(ending if ending != "kill" else "end")
        if words:
            await sees(pilot, words)
    assert not app.trainers[0].alive
    assert app.parting_words() == [f"Unfinished: pgterm resume {app.trainers[0].folder}"]


@piloted
async def test_an_unwritable_root_is_told_and_the_tui_lives_on():
    Path("sessions").touch()
    async with PgtermApp().run_test(notifications=True) as pilot:
        await pilot.press("s")
        await sees(pilot, "cannot write to")
        assert not pilot.app.trainers


@piloted
async def test_a_replay_steps_survives_resizing_and_shows_text_as_text():
    log = (FORMAT_1 / "log.jsonl").read_text()
    Path("log.jsonl").write_text(log.replace('"exp_name":null', r'"exp_name":"[red]a[/b]\u001b"'))
    async with PgtermApp(replaying=SessionLog(".")).run_test() as pilot:
        await pilot.press("end", "left", "left")
        await sees(pilot, "2/4 iterations")
        await sees(pilot, "Paused")
        await sees(pilot, r"[red]a[/b]\x1b: Pendulum-v1")
        for size in ((10, 4), (200, 60)):
            await pilot.resize_terminal(*size)
        await sees(pilot, "┬─────────" * 15)
        await pilot.press("space")
        await sees(pilot, "Finished after 4 iterations")


def test_the_playhead_paces_a_run_and_never_passes_the_log():
    playhead = Playhead()
    playhead.advance(SECONDS_TO_UNFOLD / 2, logged=200, expected=200)
    assert playhead.shown == 100
    playhead.advance(60, logged=150, expected=200)
    assert playhead.shown == 150
    playhead.step(-1, logged=150)
    playhead.advance(60, logged=200, expected=200)
    assert playhead.shown == 149
