import os
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest

import pgterm
from pgterm.jobs.messages import Job
from running import finish, launch, lines_in, results, train, wait_until

GRID = "sweep --vary estimator=reinforce,gae --vary gae_lambda=0,1 -n 4 -b 100 --json"

# Each process that steps it leaves its id, and waits for as long as the file `hold` exists.
HELD = """
import os, pathlib, time, gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
class Held(CartPoleEnv):
    def __init__(self, home):
        super().__init__()
        self.home = pathlib.Path(home)
    def reset(self, **options):
        (self.home / f"pid-{os.getpid()}").touch()
        while (self.home / "hold").exists():
            time.sleep(0.01)
        return super().reset(**options)
gymnasium.register("Held-v0", Held, max_episode_steps=50)
"""


def digests(records):
    return {Path(each["path"]).name: each["policy_digest"] for each in records}


def test_each_run_is_the_one_that_train_gives_and_a_second_go_adds_only_what_is_missing(cli):
    first = cli(f"{GRID} --seeds 2").records
    assert len(first) == 6  # reinforce has no λ, so it is trained once
    (path,) = [each["path"] for each in first if each["path"].endswith("gae-lambda=1_seed=2")]
    alone = train(estimator="gae", gae_lambda=1, n_iter=4, batch_size=100, seed=2)
    assert results(pgterm.load(path).iterations) == results(alone)

    written = {log: log.stat().st_mtime_ns for log in Path().glob("sessions/sweep*/*/log.jsonl")}
    again = cli(f"{GRID} --seeds 3")
    assert "Already finished: 6 of 9 runs" in again.err
    assert digests(first).items() < digests(again.records).items()
    assert all(log.stat().st_mtime_ns == when for log, when in written.items())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_saves_and_is_finished_to_the_same_bits(cli, ending):
    line = "sweep -n 1500 -b 200 -eb 0 --seeds 2 --out sweep --json"
    sweep = launch(line)
    wait_until(lambda: lines_in("sweep/seed=1") > 3)
    sweep.send_signal(ending)
    assert finish(sweep).status == (130 if ending == signal.SIGINT else -9)
    wait_until(
        lambda: all(
            pgterm.load(log).status() != "running" for log in Path().glob("sweep/*/log.jsonl")
        )
    )
    assert pgterm.load("sweep/seed=1").status() == "stopped"
    assert (
        digests(cli(line).records)["seed=1"]
        == train(n_iter=1500, batch_size=200, eval_batch_size=0)[-1].policy_digest
    )


def test_a_longer_sweep_extends_its_runs(cli):
    cli("sweep -n 2 -b 100 --out study")
    (longer,) = cli("sweep -n 4 -b 100 --out study --json").records
    assert longer["policy_digest"] == train(n_iter=4, batch_size=100)[-1].policy_digest


def test_a_longer_annealed_sweep_keeps_its_schedule_for_old_seeds_and_new(cli):
    cli("sweep -n 2 -b 100 --anneal-lr --out study")
    line = "sweep -n 4 -b 100 --anneal-lr --seeds 2 --out study --json"
    outcome, options = cli(line), {"batch_size": 100, "anneal_lr": True, "anneal_horizon": 2}
    assert "lr stays at 0.0005" in outcome.err
    for run in outcome.records:
        assert (
            run["policy_digest"] == train(n_iter=4, seed=run["seed"], **options)[-1].policy_digest
        )
    assert "Already finished: 2 of 2" in cli(line).err
    assert cli("compare study --json").records[0]["variants"][0]["seeds"] == 2


@pytest.mark.slow
def test_a_longer_sweep_keeps_its_target(cli):
    line = "sweep -rtg --target 60 --seeds 3 --out study --json"
    for length in (3, 5, 100):
        for run in cli(f"{line} -n {length}").records:
            alone = train(use_reward_to_go=True, target=60, n_iter=length, seed=run["seed"])
            assert (run["status"], run["policy_digest"]) == ("finished", alone[-1].policy_digest)
    assert cli("compare study --json").records[0]["variants"][0]["reached"] == 3


def test_a_run_killed_just_after_reaching_its_target_goes_no_further(cli):
    line = "sweep -n 5 -b 100 --target 1 --out study --json"
    whole, log = cli(line).records, Path("study/seed=1/log.jsonl")
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-1]))
    assert cli(line).records == whole


def test_two_arguments_of_the_environment_make_a_grid(cli):
    sides = "--vary env-arg=is_slippery=true,false --vary env-arg=map_name=4x4,8x8"
    records = cli(f"sweep --env FrozenLake-v1 -n 1 -b 20 -eb 0 {sides} --json").records
    found = {tuple(each["options"]["env_args"].values()) for each in records}
    assert found == {(True, "4x4"), (True, "8x8"), (False, "4x4"), (False, "8x8")}


def test_runs_on_two_versions_of_an_environment_are_never_pooled(cli):
    line = f"sweep --env held:Held-v0 --env-arg home={Path.cwd()} -n 1 -b 20 --out study"
    Path("held.py").write_text(HELD)
    cli(f"{line} --seeds 2")
    Path("held.py").write_text(HELD.replace("=50", "=5"))
    assert "edited since 2 of those" in cli(f"{line} --seeds 3").err
    (compared,) = cli("compare study --json").records
    assert [each["seed_numbers"] for each in compared["variants"]] == [[1, 2], [3]]
    assert all("source=" in each["label"] for each in compared["variants"])

    Path("held.py").write_text(HELD.replace("(self.home /", "(self.lost /"))
    assert "(held.py, line" in cli(f"{line} --seeds 4").err
    Path("held.py").write_text(
        'import gymnasium as g\ng.register("Held-v0", lambda home: g.make("Acrobot-v1"))'
    )
    refused = finish(launch("resume study/seed=1 --env held:Held-v0 -n 2"))
    assert refused.status == 2
    assert "now needs a network of 6 inputs" in refused.err


def test_one_failed_run_does_not_stop_the_rest(cli):
    outcome = cli("sweep --vary env=Nope-v0,CartPole-v1 -n 2 --seeds 2 --json")
    assert outcome.status == 1
    assert sorted(each["status"] for each in outcome.records) == ["failed"] * 2 + ["finished"] * 2
    assert "2 of 4 runs failed" in outcome.err


def sweep_and_kill_a_worker(more):
    Path("held.py").write_text(HELD)
    Path("hold").touch()
    line = f"sweep --env held:Held-v0 --env-arg home={Path.cwd()} -n 3 -b 100 --seeds 3 --json"
    sweep = launch(f"{line} --threads 1 {more}")
    wait_until(lambda: any(Path().glob("pid-*")))
    pid = int(next(Path().glob("pid-*")).name[4:])
    listening = listening_addresses(pid)
    os.kill(pid, signal.SIGKILL)
    Path("hold").unlink()
    return line, finish(sweep), listening


def listening_addresses(pid):
    """Of that process and its ancestors below this one, in /proc's hexadecimal."""
    sockets = set()
    while pid not in (0, 1, os.getpid()):
        sockets |= {
            os.path.realpath(each).rpartition("[")[2][:-1]
            for each in Path(f"/proc/{pid}/fd").iterdir()
        }
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    rows = [
        row.split()
        for table in Path("/proc/net").glob("tcp*")
        for row in table.read_text().splitlines()[1:]
    ]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and row[9] in sockets}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_killed_worker_is_replaced_and_its_run_is_done_next_time(cli):
    line, outcome, _ = sweep_and_kill_a_worker("")
    assert [each["status"] for each in outcome.records] == ["failed", "finished", "finished"]
    assert "ended by signal 9" in outcome.err
    assert cli(line).status == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_ray_retries_a_lost_workers_run_and_gives_the_local_bits(cli):
    pytest.importorskip("ray")
    line, outcome, listening = sweep_and_kill_a_worker("--ray --out far")
    assert outcome.status == 0, outcome.err
    assert listening and all(address.endswith("0100007F") for address in listening)
    assert digests(outcome.records) == digests(cli(f"{line} --out near").records)
    assert (
        cli("resume far/seed=1 --env held:Held-v0 -n 4 --json").records[-1]["status"] == "finished"
    )


def test_ray_shares_out_runs_of_one_shape_among_its_gpus():
    pytest.importorskip("ray")
    from pgterm.jobs.cluster import RayScheduler

    scheduler = RayScheduler("", None)
    ray = scheduler._ray = mock.Mock(**{"wait.return_value": ([], [])})
    wanted = [{"device": "cuda", "seed": seed} for seed in range(5)]
    wanted += [{"device": "cuda", "estimator": "trpo"}, {"seed": 1}, {"seed": 2}]
    for index, options in enumerate(wanted):
        scheduler.submit(Job(pgterm.configure(**options), Path(str(index))))
    ray.cluster_resources.return_value = {"CPU": 2}
    with pytest.raises(pgterm.UsageError, match="no GPU on this machine"):
        scheduler.poll()
    ray.cluster_resources.return_value = {"GPU": 2}
    scheduler.poll()
    options = ray.remote()().options
    gpus = [each.kwargs["num_gpus"] for each in options.call_args_list]
    runs = [len(each.args[0]) for each in options().remote.call_args_list]
    assert sorted(zip(gpus, runs, strict=True)) == [(0, 1), (0, 1), (1, 1), (1, 2), (1, 3)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--vary lamda=0,1", "no option 'lamda'"),
        ("--vary lr", "needs values"),
        ("--vary lr=0.1,x", "needs a number"),
        ("--vary gae-lambda=0,1", "reinforce would ignore --gae-lambda"),
        ("--vary lr=1,2 -lr 3", "both set and varied"),
        ("--vary seed=1,2 --seeds 2", "not both"),
        ("--vary b=1,2 --seeds 9000", "past the limit of 10,000"),
        ("--out taken -n 1 -b 9", "holds a run with another --batch-size"),
        ("--env Nope-v0 --seeds 3", "`pgterm envs` lists some"),
        ("--vary env-arg=a=1,2 --vary env-arg=a=3", "--env-arg a is varied twice"),
        ("--vary slip=1,2", "env-arg=slip=a,b"),
    ],
)
def test_bad_input_is_explained_before_anything_trains(cli, line, words):
    train("taken/seed=1", n_iter=1)
    outcome = cli(f"sweep {line}")
    assert outcome.status == 2
    assert words in outcome.err
    assert not Path("sessions").exists()
