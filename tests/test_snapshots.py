"""Each screen as text, at two sizes."""

import pytest

from running import train
from tui_driver import piloted, tui

SEEDS = [f"examples/cartpole-{name}-{n}" for name in ("reinforce", "reward-to-go") for n in "123"]

pytestmark = pytest.mark.parametrize("size", [(80, 24), (120, 36)], ids=str)


@piloted
async def test_choosing(size):
    async with tui(size=size) as t:
        await t.sees("push")
        await t.matches_snapshot("train")
        await t.press("3")
        await t.matches_snapshot("sessions")


@piloted
async def test_watching(size):
    async with tui("examples/pendulum-collapse", size=size) as t:
        await t.press("G", "[")
        await t.sees("Collapse")
        if size[0] > 80:
            await t.sees("after 68 updates")
        await t.matches_snapshot("collapse")
        await t.command("all_metrics")
        await t.matches_snapshot("metrics")
        await t.press("?")
        await t.matches_snapshot("help")


@piloted
async def test_comparing_and_playing_in_ascii(size):
    async with tui(*SEEDS, size=size, ascii_only=True) as t:
        await t.press("G")
        await t.matches_snapshot("seeds-ascii")
        await t.command("stage")
        await t.press("space")
        await t.sees("probability")
        await t.press("h")
        await t.matches_snapshot("agent-ascii")


@piloted
async def test_learning(size):
    async with tui(size=size) as t:
        await t.press("4")
        await t.matches_snapshot("learn")
        await t.press("enter", *["space"] * 6)
        await t.matches_snapshot("stepper")
        await t.press("escape", *"jjjjjj", "enter")
        await t.matches_snapshot("question")
        await t.press(*"1.2", "enter")
        await t.matches_snapshot("answered")


@piloted
async def test_inspecting(size):
    """A linear policy's first update, whose figures other CPUs share to the digits shown."""
    train("run", estimator="baseline", n_iter=1, n_layers=0, batch_size=100)
    async with tui("run", size=size) as t:
        if size[0] > 80:
            await t.press("o")
        await t.press("i")
        await t.sees("matches the log")
        await t.matches_snapshot("inspector")
        await t.press("tab", "tab")
        await t.matches_snapshot("inspector-steps")


@piloted
async def test_the_lab(size):
    async with tui(size=size) as t:
        await t.press("5", "j", "j")
        await t.matches_snapshot("lab")
        await t.press("g", "enter")
        await t.sees("your guess")
        await t.press("enter")
        await t.sees("Measured:", "choose a dial")
        await t.matches_snapshot("variance")
