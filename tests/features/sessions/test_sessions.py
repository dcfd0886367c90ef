from pathlib import Path

import pgterm
from running import results, train
from tui_driver import piloted, tui


@piloted
async def test_the_examples_compare_before_any_training():
    async with tui() as t:
        await t.press("3")
        await t.sees("10 sessions", "pendulum-collapse", "▼", "reinforce n=100 3 seeds")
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
        await t.sees("12 sessions", "damaged")
        await t.press("d")
        await t.sees("Delete 1 session?", "good")
        await t.press("enter", "j")
        await t.sees("line 1, is not a pgterm record")
        assert Path("sessions/good/log.jsonl").exists()
        await t.press("k", "space", "space", "d", "y")
        await t.sees("10 sessions")
    assert not list(Path("sessions").iterdir())


@piloted
async def test_long_names_show_what_differs_and_a_session_can_be_renamed(cli):
    options = {"estimator": "gae", "n_iter": 1, "eval_greedy": True, "normalize_advantages": True}
    for index, discount in enumerate((0.8, 0.9)):
        folder = f"sessions/20270101-00000{index}_run"
        train(folder, batch_size=200, discount=discount, normalize_rewards=True, **options)
    async with tui() as t:
        await t.press("3")
        await t.sees("gae discount=0.8", "gae discount=0.9")
        await t.press("f2", *"[b]big", "enter")
        await t.sees("[b]big: gae discount")
        await t.press("enter")
        await t.sees("[b]big, seed 1")
    assert "_run ([b]big)" in cli("sessions").out
    async with tui() as t:
        await t.press("3")
        await t.sees("[b]big: gae")
        await t.press("d", "y")
        await t.until(lambda: len([*Path("sessions").iterdir()]) == 1)


@piloted
async def test_a_stopped_session_is_resumed_from_the_list():
    next(iter(pgterm.train(pgterm.configure(n_iter=5), "sessions/run")))
    async with tui() as t:
        await t.press("3")
        await t.sees("Stopped after 1 iteration")
        await t.press("s")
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
