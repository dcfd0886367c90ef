import shutil
from pathlib import Path

import numpy as np
import pytest

from pgterm.features.compare.foreign import gathering, points, spreadsheets
from pgterm.features.compare.foreign.columns import Wanted
from running import SHARED, train, write_log

STEPS = range(100, 1001, 100)
# A header, and a row for step x with return y.
LAYOUTS = {
    "monitor": ('#{"t_start": 1.7e9, "env_id": "CartPole-v0"}\nr,l,t', "{y},100,{y}"),
    "progress": ("time/fps,rollout/ep_rew_mean,time/total_timesteps", "9,{y},{x}"),
    "tensorboard": ("Wall time,Step,Value", "170000{x:04},{x},{y}"),
    "wandb": ('"global_step","a - reward","a - reward__MIN"', '"{x}","{y}","0"'),
    "spinning up": ("Epoch\tAverageEpRet\tTotalEnvInteracts", "{y}\t{y}\t{x}"),
    "rllib": ("episode_reward_max,episode_reward_mean,timesteps_total", "999,{y},{x}"),
    "new rllib": ("env_runners/episode_return_mean,num_env_steps_sampled_lifetime", "{y},{x}"),
    "coursework": ("Eval_AverageReturn,Train_AverageReturn,Train_EnvstepsSoFar", "0,{y},{x}"),
    "plain": ("timestep,reward", "{x},{y}"),
}


def saved(name, layout="plain", steps=STEPS, shift=0):
    header, row = LAYOUTS[layout]
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join([header, *(row.format(x=x, y=x / 10 + shift) for x in steps)]))


def compared(cli, line):
    outcome = cli(f"compare {line} --json")
    assert outcome.status == 0, outcome.err
    return outcome.records[0]


def is_the_known_curve(found):
    (only,) = found["variants"]
    figures = found["axis"], found["horizon"], only["final"]["iqm"], only["area"]["iqm"]
    return figures == ("env_steps", 1000, pytest.approx(95), pytest.approx(50.5))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_reads_with_no_options(cli, layout):
    saved("a.csv", layout)
    assert is_the_known_curve(compared(cli, "a.csv"))


@pytest.mark.skipif(not SHARED.exists(), reason="the shared files are not here")
def test_each_shared_file_reads_with_no_options(cli):
    paths = [*(SHARED / "cases/curves").iterdir()]
    assert paths and all(is_the_known_curve(compared(cli, str(path))) for path in paths)


def test_pgterms_own_export_reads_back_as_its_sessions(cli):
    for seed in range(4):
        options = {"seed": seed, "estimator": ("gae", "ppo")[seed % 2]}
        write_log(f"runs/{seed}", options=options, train_return=np.arange(5) * seed)
    cli("export runs --out all.csv")
    ours, read = (
        {x["label"]: x["areas"] for x in compared(cli, name)["variants"]}
        for name in ("runs", "all.csv")
    )
    assert ours == read and len(read["gae"]) == 2


def test_event_folders_are_seeds(cli):
    pytest.importorskip("tensorboard")
    for seed in (1, 2):
        write_log(f"runs/{seed}", options={"seed": seed}, train_return=np.arange(5) * seed)
    cli("export runs --format tensorboard --out tb")
    ours, read = (compared(cli, name)["variants"][0]["areas"] for name in ("runs", "tb"))
    assert ours == read


def test_theirs_against_ours_gets_a_test(cli):
    for seed in range(6):
        saved(f"sb3/{seed}/progress.csv", "progress", shift=seed)
        write_log(f"runs/{seed}", options={"seed": seed}, train_return=[200 + seed] * 2)
    for theirs, label in (("sb3", "sb3"), ("'PPO=sb3/*/*.csv'", "PPO")):
        (pair,) = compared(cli, f"{theirs} ours=runs")["pairs"]
        assert (pair["first"], pair["second"], pair["verdict"]) == ("ours", label, "better")


def test_one_file_may_hold_several_runs(cli):
    Path("long.csv").write_text("seed,step,return\n1,1,2\n2,1,4\n1,2,2\n2,2,4\n")
    Path("wide.csv").write_text("global_step,a - return,b - return\n1,2,\n1,,4\n2,2,4\n")
    for name in ("long.csv", "wide.csv"):
        assert compared(cli, name)["variants"][0]["finals"] == [2, 4]


@pytest.mark.parametrize("layout", ["plain", "tensorboard"])
def test_a_resumed_logs_later_rows_replace_the_earlier(cli, layout):
    saved("a.csv", layout, steps=[100, 200, 300, 400, 500, 650, 750, *STEPS[5:]])
    Path("a.csv").write_text(
        Path("a.csv").read_text().replace(",65.0", ",1").replace(",75.0", ",1")
    )
    assert is_the_known_curve(compared(cli, "a.csv"))
    assert "later rows replace 2" in cli("compare a.csv").err


def test_a_curve_is_averaged_from_where_it_starts(cli):
    saved("late.csv", steps=range(9000, 10_001, 100))
    found = compared(cli, "late.csv")
    assert (found["start"], found["variants"][0]["area"]["iqm"]) == (9000, pytest.approx(950))
    saved("dated.csv", "tensorboard")
    for options in ("--axis wall_s", "--x 'Wall time'"):
        found = compared(cli, f"dated.csv {options}")
        assert (found["horizon"], found["variants"][0]["area"]["iqm"]) == (900, pytest.approx(55))


def test_a_file_from_another_environment_is_caught(cli):
    saved("theirs.csv", "monitor")
    train("run", env="Acrobot-v1", n_iter=1, batch_size=200)
    assert (
        "is from CartPole-v0, and the sessions from Acrobot-v1" in cli("compare theirs.csv run").err
    )
    assert len(compared(cli, "theirs.csv run --same-task")["variants"]) == 2


def test_files_that_only_share_a_name_are_not_pooled(cli):
    saved("a/logs/progress.csv")
    shutil.copytree("a", "b")
    found = compared(cli, "a/logs/progress.csv b/logs/progress.csv")
    assert [each["seeds"] for each in found["variants"]] == [1, 1]


def test_a_long_file_is_thinned_and_one_past_the_limit_is_refused(cli, monkeypatch):
    monkeypatch.setattr(points, "MOST_POINTS", 50)
    monkeypatch.setattr(spreadsheets, "_CELLS_IN_A_BLOCK", 64)
    saved("a.csv", steps=range(1, 1001))
    ((curve, *_),) = gathering.read_first([[Path("a.csv")]], Wanted("env_steps", "train_return"))
    assert (len(curve.x), curve.x[-1], curve.y.mean()) == (50, 1000, pytest.approx(50.05))
    monkeypatch.setattr(spreadsheets, "LARGEST_BYTES", 100)
    assert "larger than the limit" in cli("compare a.csv").err


def test_single_episodes_are_averaged_in_batches_and_preferred_to_a_lagging_mean(cli):
    """The same episodes as a session, a monitor file and a progress file."""
    successes = np.random.default_rng(0).random(1000) < np.linspace(0, 1.5, 1000)
    write_log("ours", train_return=successes.reshape(10, 100).mean(axis=1))
    Path("theirs").mkdir()
    rows = "".join(f"{int(each)},10,1,{each}\n" for each in successes)
    Path("theirs/monitor.csv").write_text(f"r,l,t,is_success\n{rows}")
    Path("theirs/progress.csv").write_text("time/total_timesteps,rollout/ep_rew_mean\n1,0\n1e4,0\n")
    ours, theirs = cli("compare ours theirs --json").records[0]["variants"]
    assert theirs["areas"] == pytest.approx(ours["areas"]) and not theirs["collapses"]
    assert "lags" in cli("compare ours theirs/progress.csv").err

    flags, returns = (
        cli(f"compare theirs --metric {metric} --json").records[0]["variants"][0]["areas"]
        for metric in ("info/is_success", "train_return")
    )
    assert flags == returns
