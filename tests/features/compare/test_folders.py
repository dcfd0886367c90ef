"""Folders of other programs' logs are read as their owners mean them."""

import io
import itertools
from pathlib import Path

import numpy as np
import pytest

from pgterm.features.compare.foreign.run_names import read_names
from running import SHARED, write_log

STEPS = range(100, 1001, 100)
_serial = itertools.count(1_700_000_000)


def monitor(name, began, times, env="CartPole-v1", reward=1):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = "".join(f"{reward},100,{t}\n" for t in times)
    Path(name).write_text(f'#{{"t_start": {began}, "env_id": "{env}"}}\nr,l,t\n{rows}')


def events(folder, steps=STEPS, level=1, tag="charts/episodic_return", purge=None, settings=None):
    pytest.importorskip("tensorboard")
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    def event(step, **value):
        return Event(step=step, wall_time=1.7e9 + step, summary={"value": [Summary.Value(**value)]})

    records = [Event(file_version="brain.Event:2")]
    if purge is not None:
        records.append(Event(step=purge, session_log=SessionLog(status=SessionLog.START)))
    if settings:
        text = "|param|value|\n|-|-|\n" + "\n".join(f"|{k}|{x}|" for k, x in settings.items())
        tensor = {"dtype": 7, "string_val": [text.encode()]}
        records.append(event(0, tag="hyperparameters/text_summary", tensor=tensor))
    for index, step in enumerate(steps):
        if tag == "Train_AverageReturn":  # the coursework counts iterations in Step
            records.append(event(index, tag="Train_EnvstepsSoFar", simple_value=step))
        records.append(event(index if "Train" in tag else step, tag=tag, simple_value=level))
    writer = RecordWriter(file := io.BytesIO())
    for record in records:
        writer.write(record.SerializeToString())
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"events.out.tfevents.{next(_serial)}.host").write_bytes(file.getvalue())


def finals(cli, line):
    """Each seed's final, by task and variant."""
    outcome = cli(f"compare {line} --json")
    assert outcome.status == 0, outcome.err
    return {
        (each["env"], variant["label"]): [round(x, 6) for x in variant["finals"]]
        for each in outcome.records
        for variant in each["variants"]
    }


@pytest.mark.skipif(not SHARED.exists(), reason="the shared files are not here")
@pytest.mark.parametrize("form", ["{}", "'{}/*.csv'", "'A={}/*.csv'"])
def test_the_shared_monitors_are_one_run(cli, form):
    line = form.format(SHARED / "cases/one-run-eight-monitors")
    (found,) = cli(f"compare {line} --json").records
    assert (found["horizon"], [x["seeds"] for x in found["variants"]]) == (8000, [1])


def test_one_runs_monitors_are_merged_by_time(cli):
    monitor("run/0.monitor.csv", 1000.0, [1, 4], reward=1)
    monitor("run/1.monitor.csv", 1000.5, [2, 9], reward=2)
    monitor("run/2.monitor.csv", 1000.6, [])
    for axis, xs in (("env_steps", [100, 200, 300, 400]), ("wall_s", [1, 2.5, 4, 9.5])):
        assert cli(f"export run --axis {axis} --out a.csv --force").status == 0
        rows = np.loadtxt("a.csv", delimiter=",", skiprows=1, usecols=(3, 4))
        assert rows.T.tolist() == [xs, [1, 2, 1, 2]]


def test_monitors_are_seeds_if_they_ran_apart_or_are_called_so(cli):
    for seed in (1, 2):
        monitor(f"apart/{seed}.monitor.csv", 20 * seed, [1, 2], reward=seed)
        monitor(f"called/seed_{seed}.monitor.csv", 0, [1, 2], reward=seed)
        for rank in (0, 1):
            monitor(f"zoo/CartPole-v1_{seed}/{rank}.monitor.csv", 0, [1, 2], reward=seed)
    for name in ("apart", "called", "zoo"):
        assert finals(cli, name) == {("CartPole-v1", name): [1, 2]}


def test_a_runs_other_logs_are_not_more_seeds(cli):
    for seed in (1, 2):
        monitor(f"runs/ppo_{seed}/monitor.csv", 0, [1, 2], reward=seed)
        monitor(f"runs/ppo_{seed}/eval.monitor.csv", 0, [1], reward=9)
        monitor(f"runs/ppo_{seed}/eval/monitor.csv", 0, [1], reward=9)
        events(f"runs/ppo_{seed}/tb/PPO_1", level=9)
        monitor(f"flat/ppo_{seed}.monitor.csv", 0, [1, 2], reward=seed)
        Path("tables").mkdir(exist_ok=True)
        Path(f"tables/ppo_seed{seed}.csv").write_text(f"steps,return\n1,{seed}\n2,{seed}\n")
    for line in ("runs", "'A=runs/*'", "'A=flat/*'", "tables"):
        assert [*finals(cli, line).values()] == [[1, 2]]
    assert "second log of a run" in cli("compare runs").err


def test_the_courseworks_folder_is_split_by_task_and_setting(cli):
    names = {
        "cartpole_CartPole-v0": 1,
        "cartpole_rtg_CartPole-v0": 2,
        "lunar_lander_lambda0.95_LunarLander-v2": 3,
        "lunar_lander_lambda1_LunarLander-v2": 4,
        "pendulum_s1_InvertedPendulum-v4": 5,
        "pendulum_s2_InvertedPendulum-v4": 6,
    }
    for name, level in names.items():
        folder = f"run_logs/q2_pg_{name}_25-09-2023_10-0{level}-00"
        events(folder, level=level, tag="Train_AverageReturn")
    assert finals(cli, "run_logs") == {
        ("CartPole-v0", "cartpole"): [1],
        ("CartPole-v0", "cartpole rtg"): [2],
        ("LunarLander-v2", "lunar lander lambda0.95"): [3],
        ("LunarLander-v2", "lunar lander lambda1"): [4],
        ("InvertedPendulum-v4", "pendulum"): [5, 6],
    }
    assert "NAME=PATTERN" in cli("compare run_logs").err
    assert finals(cli, "'A=run_logs/*cartpole*'") == {("CartPole-v0", "A"): [1, 2]}
    write_log("ours", options={"env": "CartPole-v0"}, train_return=[7])
    assert len(finals(cli, "run_logs ours")) == 6


def test_cleanrls_runs_some_empty_some_repeated_and_some_with_other_settings(cli):
    for seed in (1, 2, 3):
        name = f"runs/CartPole-v1__ppo__{seed}__170000000{seed}"
        events(name, level=seed, settings={"seed": seed, "lr": 0.1})
    events("runs/CartPole-v1__ppo__1__1700000100", steps=[])
    events("runs/CartPole-v1__ppo__1__1700000200", tag="losses/entropy")
    events("runs/CartPole-v1__ppo__2__1700000300", STEPS[:3], 9, settings={"lr": 0.1})
    events("runs/CartPole-v1__ppo__4__1700000400", STEPS[:2], 9, settings={"lr": 0.1})
    events("runs/CartPole-v1__ppo__1__1700000500", level=5, settings={"lr": 0.2})
    assert finals(cli, "runs") == {
        ("CartPole-v1", "lr=0.1"): [1, 2, 3],
        ("CartPole-v1", "lr=0.2"): [5],
    }
    outcome = cli("compare runs")
    assert "Left out: runs/CartPole-v1__ppo__1__1700000100" in outcome.err
    assert "1 far short" in outcome.out
    assert cli("compare runs/CartPole-v1__ppo__1__1700000100").status == 2


def test_a_subfolders_events_are_read_too(cli):
    events("logs", level=1)
    events("logs/later", level=2)
    assert finals(cli, "logs") == {(None, "logs"): [1], (None, "later"): [2]}


def test_reruns_resumes_and_purges_in_one_folder(cli):
    events("reruns", level=1)
    events("reruns", range(120, 1001, 110), level=2)
    events("resumed", STEPS[:7], level=1)
    events("resumed", STEPS[4:], level=2)
    events("purged", range(100, 2001, 100), level=1)
    events("purged", level=2, purge=0)
    assert [*finals(cli, "reruns resumed purged").values()] == [[1, 2], [2], [2]]
    assert [*finals(cli, "'resumed/events*'").values()] == [[2]]


def test_a_misspelt_x_is_refused_for_events_too(cli):
    events("run")
    outcome = cli("compare run --x stpe")
    assert outcome.status == 2 and "stpe" in outcome.err and "Step" in outcome.err
    assert finals(cli, "run --x step") == finals(cli, "run --x 'Wall time'")


def test_wandbs_groups_are_variants_and_a_repeated_name_is_two_runs(cli):
    def chart(*runs):
        columns = [f"{run} - reward{end}" for run in runs for end in ("", "__MIN", "__MAX")]
        cells = ",".join(f"{level},0,9" for level in range(len(runs)))
        rows = [",".join(["global_step", *columns]), f"1,{cells}", f"2,{cells}"]
        Path("chart.csv").write_text("\n".join(rows))
        return {label: values for (_, label), values in finals(cli, "chart.csv").items()}

    assert chart("algo: ppo", "algo: a2c") == {"algo: ppo": [0], "algo: a2c": [1]}
    assert "means of groups" in cli("compare chart.csv").err
    assert chart("ppo", "ppo") == chart("calm-sun-1", "wild-sea-2") == {"chart.csv": [0, 1]}
    assert chart("ppo_1", "ppo_2", "a2c_1") == {"ppo": [0, 1], "a2c": [2]}


def test_a_tables_column_of_algorithms_tells_variants_apart(cli):
    Path("a.csv").write_text(
        "algo,seed,step,return\nx,1,1,2\nX,2,1,4\nx,2,2,4\nx,1,2,2\ny,1,1,6\ny,1,2,6\n"
    )
    assert finals(cli, "a.csv") == {(None, "x"): [2, 4], (None, "y"): [6]}


def test_evaluations_are_read_alone_or_from_a_runs_folder(cli):
    monitor("run/monitor.csv", 0, [1, 2], reward=7)
    results = np.array([[1.0, 3], [1, 3]])
    np.savez("run/evaluations.npz", timesteps=[100, 200], results=results, ep_lengths=2 * results)
    assert [*finals(cli, "run").values()] == [[7]]
    for line in ("run/evaluations.npz", "run --metric eval_return"):
        assert [*finals(cli, line).values()] == [[2]]
    assert [*finals(cli, "run/evaluations.npz --metric eval_length").values()] == [[4]]
    assert "--metric eval_return" in cli("compare run/evaluations.npz --metric kl").err
    np.savez("pickled.npz", timesteps=[1], results=np.array([{}]))
    assert "plain numbers" in cli("compare pickled.npz").err


def test_whole_seconds_that_repeat_are_averaged(cli):
    rows = "".join(f"{i // 3},{100 * i},{i}\n" for i in range(9))
    Path("progress.csv").write_text(
        f"time/time_elapsed,time/total_timesteps,rollout/ep_rew_mean\n{rows}"
    )
    (found,) = cli("compare progress.csv --axis wall_s --json").records
    assert (found["horizon"], found["variants"][0]["area"]["iqm"]) == (2, 4)


@pytest.mark.parametrize(
    "names",
    [
        "0 1 2",
        "a b",
        "mine_1 mine_2 mine_3",
        "run_a run_b",
        "PPO_1 PPO_16",
        "ppo_42 ppo_1234",
        "seed=1 seed=2",
        "exp/exp_s0 exp/exp_s10",
        "lr0.1_seed1 lr0.1_seed2",
        "Jan01_10-00-00_host Jan02_11-00-00_host",
        "2024-01-01/10-00-00 2024-01-02/11-30-00",
        "CartPole-v0_pg_sd1_20260203_101010 CartPole-v0_pg_sd2_20260203_111111",
        "PPO_CartPole-v1_ab12c_00000_0_2024-01-01_10-00-00 PPO_CartPole-v1_ab12c_00001_1_2024-01-01_10-00-01",  # noqa: E501
    ],
)
def test_names_of_seeds(names):
    assert len({each[:2] for each in read_names(names.split())}) == 1


@pytest.mark.parametrize(
    "names",
    [
        "ppo a2c",
        "PPO_1 A2C_1",
        "ppo-clip-1 ppo-kl-1",
        "b1000_r0.01 b1000_r0.02",
        "batch_100 batch_200",
        "lambda_0 lambda_1 lambda_0.95",
        "lr_1e-3 lr_1e-4",
        "eps=1 eps=2",
        "horizon_5/seed_1 horizon_15/seed_1",
        "exp_1/seed_1 exp_2/seed_1",
        "a/seed_1 b/seed_1",
        "width_100 width_200",
        "frameskip_1 frameskip_2 frameskip_4",
        "q4_1_1 q4_1_100",
        "net_64 net_256",
        "pg_s32 pg_s64",
        "ppo-Hopper-v4 ppo-Walker2d-v4",
        "hopper/ppo/seed1 walker2d/ppo/seed1",
    ],
)
def test_names_that_are_not_pooled(names):
    assert len({each[:2] for each in read_names(names.split())}) == len(names.split())
