import shlex
from pathlib import Path

import pgterm
from pgterm.config import OPTIONS
from pgterm.features.train.draft import GROUPS, Draft
from pgterm.ui.render import spelt_out
from running import SUPPORT, train
from tui_driver import piloted, tui


@piloted
async def test_the_command_shown_trains_the_same_bits(cli):
    async with tui() as t:
        await t.press("down", "enter", "j", "j", "l", "j", *"12", "j", "j", *"5e2", "y")
        command = (
            "pgterm train --env CartPole-v0 --estimator baseline --n-iter 12 --batch-size 500 "
            "--discount 0.997 --learning-rate 0.002 --normalize-observations --normalize-rewards "
            "--baseline-gradient-steps 20"
        )
        await t.press("h")
        await t.sees(command, "Q_t − V(s_t)", "bias none at γ=1")
        assert t.app.clipboard == command
        await t.press("s", "G")
        await t.sees("seed 1 finished", "iteration 11")
        (run,) = t.app.trainers.runs
    typed = cli(shlex.join([*command.split()[1:], "--json"])).records
    assert pgterm.load(run.folder).iterations[-1].policy_digest == typed[-2]["policy_digest"]


def test_starting_settings_give_way_to_typing_and_never_enter_a_copy():
    draft = Draft()
    draft.choice = "gae"
    assert draft.configs()[0].normalize_rewards and "--discount 0.997" in draft.command()
    assert "discount" not in draft.to_tune()[0]
    draft.set("normalize_rewards", "off")
    assert not draft.configs()[0].normalize_rewards
    draft.copy([plain := pgterm.configure(estimator="gae")])
    assert draft.configs() == [plain] and plain.discount == 1
    draft.reset()
    draft.marked = ["reinforce", "actor-critic"]
    assert len({(each.discount, each.learning_rate) for each in draft.configs()}) == 1
    draft.marked = ["reinforce", "ppo"]
    assert draft.configs()[1] == pgterm.configure(estimator="ppo")


@piloted
async def test_only_the_settings_that_apply_are_listed():
    async with tui(size=(120, 90)) as t:
        await t.sees("Common", "hidden layers")
        for name in ("gae lambda", "clip", "log std init", "Critic"):
            assert name not in t.text
        await t.press("/", *"swing pend", "enter", "G", *"kkkkk")
        await t.sees("--env Pendulum-v1 --estimator ppo", "gae lambda", "clip", "log std init")
        assert "its gradient steps" not in t.text


@piloted
async def test_a_setting_is_checked_as_it_is_typed_and_nothing_starts():
    async with tui() as t:
        await t.press("l", "l", *"jjjjj", "1")
        await t.sees("--discount 1")
        await t.press("5")
        await t.sees("--discount must be from 0 to 1, not 15")
        await t.press("s")
        assert not t.app.trainers.runs
        await t.press("backspace")
        await t.sees("$ pgterm train --env CartPole-v1 --estimator reward-to-go")
        await t.press("k", "k", *"1001", "h", "G", *"kkkkk")
        await t.sees("does not divide among 8 parallel environments: use -b 1008")


@piloted
async def test_a_tuned_preset_is_offered_only_where_there_is_one():
    async with tui() as t:
        await t.press("right", "end")
        await t.sees("--env CartPole-v1 --tuned", "total steps 80000")
        await t.press("left", "slash", *"Blackjack-v1", "enter")
        await t.sees("--env Blackjack-v1 --estimator ppo")
        assert "tuned" not in t.text


@piloted
async def test_any_id_can_be_typed_and_a_wrong_one_is_explained(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    async with tui() as t:
        await t.press("/", *"No/Such-v0", "enter", "enter")
        await t.sees("--env No/Such-v0:", "It did not start.")
        assert not list(Path("sessions").iterdir())
        await t.press("escape", "/", *"small_envs:Faulty-v0", "enter", "l", "G", "k", "enter")
        await t.press(*"fault=raise", "enter", "s")
        await t.sees("failed", "small_envs:Faulty-v0 raised")


@piloted
async def test_a_run_is_cloned_and_tweaked():
    options = {"estimator": "gae", "gae_lambda": 0.5, "n_iter": 3, "normalize_advantages": True}
    train("run", **options)
    async with tui("run") as t:
        await t.press("c")
        await t.sees("--estimator gae --n-iter 3 --gae-lambda 0.5 --normalize-advantages")
        await t.press("j", "7", "s")
        await t.sees("gae n=3, seed 1", "gae n=7, seed 1")
        assert t.app.trainers.runs[0].config == pgterm.configure(**options | {"n_iter": 7})


@piloted
async def test_an_unwritable_root_is_told_and_the_tui_lives_on():
    Path("sessions").touch()
    async with tui() as t:
        await t.press("s")
        await t.sees("cannot write to")


@piloted
async def test_a_choice_with_no_default_goes_round_to_none():
    async with tui() as t:
        await t.press("l", "l", "G", *"kkkk")
        for stepper in ("compiled", "mujoco", "gymnasium"):
            await t.press("enter")
            await t.sees(f"--stepper {stepper}")
        await t.press("enter")
        await t.until(lambda: "--stepper gymnasium" not in t.text)


def test_every_option_has_a_place_among_the_settings():
    assert sorted(x for group in GROUPS.values() for x in group) == sorted(
        {*OPTIONS, "seeds"} - {"env", "estimator"}
    )


@piloted
async def test_a_race_ends_in_compares_verdict_and_saves_its_figure(cli):
    async with tui(size=(120, 36)) as t:
        await t.press("l", "l", "j", *"40", "j", "j", "j", "j", *"0.98", "enter")
        shown = t.app.draft.preview("reward-to-go")
        await t.press("r")
        await t.sees("Starting the trainer...", "push")
        await t.press("G")
        await t.sees("From 10 seeds each", "discount=0.98 lr=0.002 b=1000 n=40", "signal's share")
        assert t.app.board.rows[1].runs[0].config == shown
        verdict = t.app.board.verdict()
        await t.press("E")
        await t.sees("Drops the rewards that came before", "In its first 20 updates,")
        await t.press("escape")
        Path("CartPole-v1-1.png").touch()
        await t.press("w")
        await t.sees("Saved as CartPole-v1-2.png")
        await t.press("escape")
        await t.sees("--seeds 10 --vary estimator=reinforce,reward-to-go,baseline")
    assert spelt_out(verdict.partition(" From")[0]) in " ".join(cli("compare sessions").out.split())
    assert Path("CartPole-v1-2.png").read_bytes().startswith(b"\x89PNG")


@piloted
async def test_a_race_under_other_settings_than_those_on_screen_shows_them_first():
    async with tui() as t:
        await t.press("l", *"jjjjjj")
        await t.sees("2048")
        await t.press("r")
        await t.sees("now shown", "1000")
        assert not t.app.trainers.runs


@piloted
async def test_one_seed_and_then_three_are_three_runs():
    async with tui() as t:
        await t.press("l", "l", "j", "2", "s", "escape", "k", "3", "s")
        await t.sees("3 seeds finished")
    assert len([*Path("sessions").iterdir()]) == 3


@piloted
async def test_tf32_is_offered_only_for_a_gpu():
    async with tui() as t:
        await t.press("l", "l", "G", *"kkk")
        await t.sees("where to train")
        await t.press("j")
        await t.sees("--ep-len")
        await t.press("k", "enter", "j", "enter")
        await t.sees("--device cuda --tf32")
