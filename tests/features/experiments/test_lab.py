from pathlib import Path

import pytest
from msgspec.structs import replace

from pgterm.features.experiments import screen as contents
from pgterm.features.experiments.experiment import Claim, read_experiment
from pgterm.features.experiments.experiment import Test as Check
from running import train, write_log
from tui_driver import piloted, tui


@piloted
async def test_the_winner_and_the_pictures_follow_the_dials():
    async with tui() as t:
        await t.press("5", "enter")
        await t.sees("The chain is", "the critic is 20% wrong", "your guess")
        assert "bound" not in t.text
        await t.press("k", "enter")
        await t.sees("Your guess, actor-critic, is wrong: its error is", "times gae's", "Measured:")
        await t.sees("Least error with 10 episodes. Predicted: gae")
        await t.press("j", "j", "j", "0", "enter")
        await t.sees("Least error with 10 episodes. Predicted: actor-critic")
        for words in ("variance / episodes", "on log scales", " horizon ━ reinforce", "the best λ"):
            await t.press("tab")
            await t.sees(words)
        await t.press("escape", "j", "enter")
        await t.sees("The best possible is 2.748")


@pytest.mark.slow
@piloted
async def test_a_real_update_is_measured_from_the_inspector():
    train("run", estimator="baseline", n_iter=2, batch_size=200)
    async with tui("run") as t:
        await t.press("i", "V")
        await t.sees("signal/noise", "actor-critic", "Least error")
        await t.press("r", "j")
        await t.sees("Which of these will learn best", "your guess")
        await t.press("enter")
        await t.sees("whole runs on new seeds", "Your guess, ", "% of the run")
        await t.press("escape", "escape")
        await t.sees("matches the log")


@pytest.mark.slow
@piloted
async def test_an_experiment_starts_from_the_lab_in_the_commands_own_folders(monkeypatch):
    def small(name):
        whole = read_experiment(name)
        return replace(whole, seeds=1, variants=dict([*whole.variants.items()][:2]), claims=[])

    monkeypatch.setattr(contents, "read_experiment", small)
    async with tui() as t:
        await t.press("5", *"jjj")
        await t.sees("2 runs still to train")
        await t.press("w")
        await t.sees("not all finished")
        await t.press("enter", "s")
        await t.sees("reinforce, seed 1 finished", "reward-to-go, seed 1 finished")
        await t.press("escape")
        await t.sees("2 variants of 1 seed.")
        assert "still to train" not in t.text
    assert Path("sessions/reproduce-cartpole/rtg_seed=1/log.jsonl").exists()


@piloted
async def test_verdicts_from_some_runs_say_so_and_follow_the_rest(monkeypatch):
    whole = read_experiment("cartpole")
    claim = Claim("It scores 100.", [Check("mean", "rtg", within=(100, 200))])
    small = replace(whole, variants={"rtg": whole.variants["rtg"]}, claims=[claim])
    monkeypatch.setattr(contents, "read_experiment", lambda _: small)

    def finish(jobs, score):
        for job in jobs:
            options = small.options_of("rtg") | {"seed": job.config.seed}
            write_log(job.folder, options=options, train_return=[score] * 3)

    jobs = small.jobs(10)["rtg"]
    finish(jobs[:5], 150)
    async with tui(size=(120, 36)) as t:
        await t.press("5", *"jjj")
        await t.sees("held so far It scores 100.", "from the 5 that have finished")
        finish(jobs[5:], 20)
        await t.sees("undecided It scores 100.")
        assert "so far" not in t.text
