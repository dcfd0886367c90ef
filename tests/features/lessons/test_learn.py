import pytest
from piloting import piloted, tui
from running import train

from pgterm.features.lessons.lesson import lesson_files, read_lesson


@piloted
async def test_the_stepper_goes_forwards_and_back_and_chains():
    async with tui() as t:
        await t.press("4", "enter")
        await t.sees("1. Logits")
        await t.press(*["space"] * 5)
        await t.sees("α (G − b) grad(A) 0.1 × 4 × 0.75 = +0.3")
        await t.press("j", *".5", "j", "2", "enter")
        await t.sees("0.1 × 2 × 0.5 = +0.1")
        await t.press("space", "space")
        await t.sees("1. Logits", "0.500 → 0.550")
        await t.press("b")
        await t.sees("7. The new probabilities", "= 0.5498")
        await t.press("j", "j", "j", "l", "9", "enter")
        await t.sees("C 0 0.25", "actions must be a whole number from 2 to 6")


@piloted
async def test_a_lesson_asks_before_it_shows():
    async with tui() as t:
        await t.press("4", "j", "enter", "n")
        await t.sees("By how much does its logit move?")
        assert "0.3" not in t.text
        await t.press(*"0,1", "enter")
        await t.sees("That multiplies by π")
        await t.press(*"3/10", "enter")
        await t.sees("Right: 0.3", "Each logit's change")
        await t.press("escape")
        await t.sees("The stepper")


@pytest.mark.parametrize("number", range(1, len(lesson_files()) + 1))
@piloted
async def test_every_page_fits_80_by_24_in_ascii(number):
    async with tui(ascii_only=True) as t:
        await t.press("4", *"j" * number, "enter")
        for _ in read_lesson(lesson_files()[number - 1]).pages:
            await t.sees(" > ")
            await t.press("enter")
            await t.sees("The answer")
            exhibit = t.app.screen.query_one("#exhibit")
            drawn = exhibit._draw(t.app.context.resized(*exhibit.size)).plain.splitlines()
            assert len(drawn) <= exhibit.size.height and "no room" not in drawn[0]
            assert max(len(line.rstrip()) for line in drawn) <= exhibit.size.width
            await t.press("n")
        await t.sees("6. PPO")


@piloted
async def test_from_a_curve_to_an_update_and_back():
    train("run", estimator="ppo", n_iter=4)
    async with tui("run") as t:
        await t.press("G", "h", "i")
        await t.sees("Update 2, recomputed", "matches the log", "hidden 2")
        await t.press("[")
        await t.sees("Update 1, recomputed")
        await t.press("tab", "j", "enter")
        await t.sees("episode 1, step 0", "value TD adv. norm.")
        await t.press("tab", "tab")
        await t.sees("outside clipped")
        await t.press("tab", "h", "h", "j", "j", "0", "enter")
        await t.sees("estimator ppo gae", "λ < 0 >", "° apart")
        await t.press("w")
        await t.sees("This run has no collapse")
        await t.press("escape")
        await t.sees("paused", "iteration 1 ")


@piloted
async def test_the_inspector_jumps_to_the_worst_collapse():
    async with tui("examples/pendulum-collapse") as t:
        await t.press("G", "i", "w")
        await t.sees("pdate 68", "which is a long step")
