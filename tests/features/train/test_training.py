import os

import pytest

import pgterm
from pgterm.jobs import process, scheduler
from running import results, train
from tui_driver import piloted, tui

ENDLESS = ("l", "l", "j", *"900000")


@piloted
async def test_two_estimators_share_a_chart_and_seeds_queue_for_cores(monkeypatch):
    monkeypatch.setattr(scheduler, "usable_cores", lambda _: 2)
    async with tui() as t:
        await t.press("l", "l", "3", "j", "9", "s")
        runs = t.app.trainers.runs
        await t.press("escape", "h", "k", "s", "G")

        def all_done():
            assert sum(bool(run.worker) for run in runs) <= 2
            return [run.status for run in runs] == ["finished"] * 6

        await t.until(all_done)
        await t.sees("━ reward-to-go, 3 seeds", "━ reinforce, 3 seeds", "signal's share")
        await t.press("S")
        await t.sees("reinforce, seed 2", "run 4 of 6")


@piloted
async def test_a_stopped_run_goes_on_to_the_same_bits():
    async with tui() as t:
        await t.press(*ENDLESS, "s")
        await t.sees("running")
        await t.press("x")
        await t.sees("seed 1 stopped")
        (run,) = t.app.trainers.runs
        await t.until(lambda: not run.worker)
        stopped_at = run.length
        await t.press("s")
        await t.until(lambda: run.length > stopped_at + 2)
        await t.press("x")
        await t.sees("seed 1 stopped")
    unbroken = train(config=run.config, n_iter=stopped_at + 2)
    assert results(pgterm.load(run.folder).iterations[: stopped_at + 2]) == results(unbroken)


@piloted
async def test_a_killed_trainer_says_so_and_can_be_resumed():
    async with tui() as t:
        await t.press(*ENDLESS, "s")
        await t.sees("running")
        (run,) = t.app.trainers.runs
        process.kill(run.worker.pid)
        await t.sees("failed", "ended with status 15" if os.name == "nt" else "ended by signal 9")
        killed_at = run.length
        await t.press("s")
        await t.until(lambda: run.length > killed_at and run.status == "running")


@pytest.mark.parametrize("keys", [("q", "s"), ("ctrl+c", "ctrl+c")])
@piloted
async def test_quitting_asks_first_and_says_how_to_resume(keys):
    async with tui() as t:
        await t.press(*ENDLESS, "s")
        await t.sees("running")
        (run,) = t.app.trainers.runs
        await t.press("q")
        await t.sees("1 run still training")
        await t.press("escape")
        assert run.worker
        await t.press(*keys)
        await t.until(lambda: t.app._exit)
    assert pgterm.load(run.folder).status() == "stopped"
    assert t.app.parting_words == [f"Unfinished: pgterm resume sessions{os.sep}{run.folder.name}"]
