from pathlib import Path

from piloting import piloted, tui
from running import results, train

import pgterm


@piloted
async def test_the_examples_compare_before_any_training():
    async with tui() as t:
        await t.press("3")
        await t.sees("9 sessions", "pendulum-collapse", "▼", "reinforce n=100 3 seeds")
        await t.press("G", "l")
        await t.sees("seed 3")
        await t.press("h", "/", *"examples/cartpole", "enter", "a")
        await t.sees("6 marked")
        await t.press("enter", "G")
        await t.sees("reinforce, 3 seeds", "reward-to-go, 3 seeds")
        await t.press("escape", "d")
        await t.sees("The examples are part of pgterm")


@piloted
async def test_deleting_asks_first_and_a_damaged_session_is_explained():
    train("sessions/good", n_iter=1)
    Path("sessions/bad").mkdir()
    Path("sessions/bad/log.jsonl").write_text("nonsense\n")
    async with tui() as t:
        await t.press("3")
        await t.sees("11 sessions", "damaged")
        await t.press("d")
        await t.sees("Delete 1 session?", "good")
        await t.press("enter", "j")
        await t.sees("line 1, is not a pgterm record")
        assert Path("sessions/good/log.jsonl").exists()
        await t.press("k", "space", "space", "d", "y")
        await t.sees("9 sessions")
    assert not list(Path("sessions").iterdir())


@piloted
async def test_a_stopped_session_is_resumed_from_the_list():
    next(iter(pgterm.train(pgterm.configure(n_iter=5), "sessions/run")))
    async with tui() as t:
        await t.press("3")
        await t.sees("Stopped after 1 iteration")
        await t.press("r")
        await t.sees("Finished after 5 iterations")


@piloted
async def test_a_branchs_command_trains_it_again(cli):
    train("parent", n_iter=2, learning_rate=0.01)
    branch = train("sessions/branch", start_from="parent", learning_rate=0.005)
    async with tui() as t:
        await t.press("3")
        await t.sees("A branch of parent at 2", "$ pgterm train --config sessions/branch")
    assert cli("train --config sessions/branch --out again").status == 0
    assert results(pgterm.load("again").iterations) == results(branch)
