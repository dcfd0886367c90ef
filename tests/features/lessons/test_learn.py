import re
from pathlib import Path

import pytest
from textual.events import Paste

from pgterm.features.lessons.lesson import checked_lesson, find_lesson, lesson_files, read_lesson
from pgterm.features.lessons.screen import LessonScreen
from running import train
from tui_driver import piloted, tui


@piloted
async def test_the_stepper_keeps_its_problem_rule_and_earlier_stages_in_view():
    async with tui() as t:
        await t.press("e", *"0.75", "enter")
        await t.sees("That is the gradient")
        await t.press(*"0.1*4*0.75", "enter")
        await t.sees("Right: 0.3", "And B's logit?")
        await t.press(*"-.3", "enter")
        await t.sees(
            "took A, with probability 0.25", "θ ← θ + α · (G − b) · ∇ ln π(A)", "▶ logits θ"
        )
        assert "0.75" not in t.text
        await t.press(*["space"] * 5)
        await t.sees("0.1 × 4 × 0.75 = +0.3", "✓ softmax π 0.25 0.75", "[+0.75, −0.75]")
        await t.press("j", *".5", "j", "2", "enter")
        await t.sees("0.1 × 2 × 0.5 = +0.1")
        await t.press("space", "space")
        await t.sees("stage 1 of 7", "0.500 → 0.550")
        await t.press("b")
        await t.sees("▶ new π 0.5498")
        await t.press("j", "j", "j", "l", "9", "enter")
        await t.sees("0.5 0.25 0.25", "actions must be a whole number from 2 to 6")


@piloted
async def test_a_lesson_asks_before_it_shows_and_is_remembered(cli):
    async with tui() as t:
        await t.press("4", "j", "enter", "a", "enter")
        await t.sees("That is only the last reward")
        await t.press("c", "enter", "n", "n")
        await t.sees("By how much does A's logit move?")
        assert "0.3" not in t.text
        await t.press(*"0,1", "enter")
        await t.sees("That multiplies by π")
        t.app.post_message(Paste("3/10"))
        await t.sees("3/10")
        await t.press("enter", *"-0.3", "enter")
        await t.sees("logit move? Right: 0.3", "▶ change in θ")
        await t.press("n", "enter", "R", *"0.38", "enter")  # once seen, it is no longer earned
        await t.sees("Right: 0.37")
        await t.press("t")
    async with tui() as t:
        await t.press("4", "j")
        await t.sees("One update 2 of 6")
        assert not t.app.current_theme.dark
        await t.press("enter")
        await t.sees("The worked example")
    results = [each["result"] for each in cli("learn 1 --progress --json").records[0]]
    assert results == ["corrected", "not begun", "corrected", "revealed", *["not begun"] * 2]
    assert re.search(r"1 +One update +6 +0 +2 +1 +0 +0", cli("learn --progress").out)


@pytest.mark.parametrize("ascii_only", [False, pytest.param(True, marks=pytest.mark.slow)])
@piloted
async def test_every_page_fits_80_by_24_and_keeps_its_question(ascii_only):
    async def fits(screen, *words):
        await t.sees(*(" ".join(t.app.context.spelt(each).split()[-2:]) for each in words))
        await t.until(lambda: not screen._page.max_scroll_y and is_whole(screen._figure))

    def is_whole(figure):
        drawn = figure._draw(t.app.context.resized(*figure.size)).plain.splitlines()
        widest = max((len(line.rstrip()) for line in drawn), default=0)
        fitting = len(drawn) <= figure.size.height and widest <= figure.size.width
        return fitting and "no room" not in "".join(drawn)

    async with tui(ascii_only=ascii_only) as t:
        for lesson in map(read_lesson, lesson_files()):
            await t.app.push_screen(screen := LessonScreen(lesson))
            for _ in lesson.pages:
                while screen._attempt.open:
                    await fits(screen, screen._attempt.question)
                    screen._type("enter", "")
                await fits(screen, screen._attempt.question, "answer:")
                screen.action_page(1)
            await fits(screen, "Recap", "start it.")


@piloted
async def test_a_recap_starts_a_real_run():
    Path("mine.toml").write_text(
        'title = "T"\n[run]\nsays = "Go."\nseeds = 1\nvary = { n_iter = [2, 3] }\n'
        '[[page]]\ntitle = "t"\ntext = "[b]**term**"'
    )
    async with tui() as t:
        t.app.open_over("learn", LessonScreen(checked_lesson(Path("mine.toml"))))
        await t.sees("[b]term")
        await t.press("n", "s")
        await t.sees("n=2, seed 1 finished", "n=3, seed 1 finished")


@piloted
async def test_the_dial_that_the_text_names_is_the_one_that_turns():
    async with tui() as t:
        t.app.open_over("learn", LessonScreen(checked_lesson(find_lesson("10"))))
        await t.sees("Where does it end?")
        await t.press("enter", "right")
        await t.sees("first μ <1.1 >")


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
        await t.press("j", "enter", "G")
        await t.sees("Episode 1, step 1", "▶ new π", "Its advantage was")
        await t.press("escape", "tab", "tab")
        await t.sees("outside clipped")
        await t.press("tab", "h", "h", "j", "j", "0", "enter")
        await t.sees("estimator ppo gae", "λ < 0 >", "° apart", "are left out")
        await t.press("k", "k", "h", "h", "l")  # past the first is the last
        await t.sees("estimator ppo n-step")
        await t.press("W")
        await t.sees("This run has no collapse")
        await t.press("escape")
        await t.sees("paused", "iteration 1 ")


@piloted
async def test_the_inspector_jumps_to_the_worst_collapse():
    async with tui("examples/pendulum-collapse") as t:
        await t.press("G", "i", "W")
        await t.sees("pdate 68", "which is a long step")


@piloted
async def test_a_teachers_brackets_stay_text_in_the_palette(monkeypatch):
    Path("a.toml").write_text(
        'title = "Bandit"\nsummary = "E[G] of [A=1]"\n[[page]]\ntitle = ""\ntext = ""'
    )
    monkeypatch.setenv("PGTERM_LESSONS", ".")
    async with tui() as t:
        await t.press(":", *"bandit")
        await t.sees("Lesson 12: Bandit", "E[G] of [A=1]")


@piloted
async def test_the_inspector_branches_before_its_update():
    train("run", n_iter=4)
    async with tui("run") as t:
        await t.press("G", "h", "i")
        await t.sees("Update 2, recomputed")
        await t.press("f")
        await t.sees("A branch after 2 updates", "--from run --at 2")
        assert "The exercise" not in t.text
