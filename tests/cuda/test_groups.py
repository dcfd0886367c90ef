"""A run in a group is the session that it would be alone, whatever becomes of the others."""

import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import pgterm
from pgterm.jobs import cluster
from pgterm.jobs.groups import train_together
from pgterm.jobs.messages import Done, Job
from pgterm.kernels.cuda.driver import SIMULATED, gpu
from pgterm.runs import run
from pgterm.store import checkpoints, folders, housekeeping
from pgterm.training.cuda import readiness
from pgterm.training.cuda.group import Group
from pgterm.training.trainer import digest
from running import SUPPORT, finish, launch, lines_in, results, train, wait_until
from tui_driver import piloted, tui

pytestmark = [
    pytest.mark.skipif(SIMULATED, reason="the simulator is too slow"),
    pytest.mark.usefixtures("unchecked"),
]

ON_STAND_IN = gpu().facts.name == "stand-in"
SMALL = {"device": "cuda", "n_iter": 4, "batch_size": 64, "eval_batch_size": 10, "ep_len": 12}
PPO = SMALL | {"estimator": "ppo", "epochs": 1, "minibatches": 2}
FLAGS = "--device cuda --estimator ppo -b 64 -eb 0 --ep-len 12 --epochs 1 --minibatches 1"
PATH = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(SUPPORT)])


def together(configs, should_stop=lambda _: False):
    """Each run's folder and error."""
    jobs = [Job(config, Path(f"group/{i}").absolute()) for i, config in enumerate(configs)]
    events = train_together(jobs, should_stop)
    errors = {job.folder: news.error for job, news in events if isinstance(news, Done)}
    return [(job.folder, errors[job.folder]) for job in jobs]


def whole(folder):
    """All that a config and its seed determine."""
    log = pgterm.load(folder)
    last = checkpoints.load(checkpoints.path_of(log.folder, log.length))
    return results(log.iterations), log.end, {name: x.tobytes() for name, x in last.items()}


def alone(config):
    training = pgterm.train(config)
    assert [*training]
    return whole(training.folder)


@pytest.fixture
def groups(monkeypatch):
    """The size of each group that is made."""
    sizes, make = [], Group.__init__

    def noted(group, configs, env):
        sizes.append(len(configs))
        make(group, configs, env)

    monkeypatch.setattr(Group, "__init__", noted)
    return sizes


@pytest.mark.parametrize(
    ("common", "variants"),
    [
        (
            PPO,
            [
                {"seed": 2, "learning_rate": 0.01, "discount": 0.9, "gae_lambda": 0.5},
                {"estimator": "ppo-kl", "n_iter": 2, "normalize_rewards": False},
                {"clip": 0.01, "epochs": 2, "target_kl": 1e-6, "anneal_lr": True},
            ],
        ),
        (
            SMALL | {"n_iter": None, "total_steps": 150},
            [
                {"estimator": "reinforce"},
                {"estimator": "n-step", "baseline_gradient_steps": 2, "eval_greedy": True},
                {"estimator": "gae", "baseline_gradient_steps": 1, "normalize_observations": True},
            ],
        ),
    ],
    ids=["copies", "whole episodes"],
)
def test_runs_that_differ_train_together_to_the_bits_of_each_alone(common, variants, groups):
    configs = [pgterm.configure(**common | each) for each in variants]
    trained = together(configs)
    assert groups == [len(configs)]
    for config, (folder, error) in zip(configs, trained, strict=True):
        assert not error
        assert whole(folder) == alone(config)
        log = pgterm.load(folder)
        saved = checkpoints.load(checkpoints.path_of(folder, log.length))
        assert digest(saved["policy"]) == log.last.policy_digest
    assert sorted(x.name for x in Path("group").iterdir()) == ["0", "1", "2"]


def test_one_that_is_refused_stops_or_reaches_its_target_leaves_the_others_be():
    usual = pgterm.configure(**PPO | {"n_iter": 6})
    configs = [replace(usual, action_noise_std=1.0), replace(usual, target=5.0)]
    configs += [replace(usual, seed=2), usual]

    def should_stop(job):
        return job.config.seed == 2 and lines_in(job.folder) > 1

    (_, refusal), (reached, _), (stopped, _), (other, _) = together(configs, should_stop)
    assert "drop --action-noise-std" in refusal
    assert pgterm.load(reached).finished_early and pgterm.load(reached).last.test_episodes >= 50
    assert whole(reached) == alone(configs[1])
    assert pgterm.load(stopped).status() == "stopped"
    assert whole(other) == alone(usual)
    assert [bool(error) for _, error in together(configs)] == [True, False, False, False]
    assert whole(stopped)[::2] == alone(configs[2])[::2]


def test_a_run_that_lags_finishes_before_any_is_ranked_and_its_clock_only_goes_on(monkeypatch):
    monkeypatch.setattr(run, "reached_target", lambda *_: False)
    tested, plain = (pgterm.configure(**PPO | {"n_iter": 3}, target=x) for x in (5.0, None))
    lines_at_rankings, rank = [], run.rank

    def noted(*given):
        lines_at_rankings.append(lines_in(Path("group/1")))
        return rank(*given)

    monkeypatch.setattr(run, "rank", noted)
    monkeypatch.setattr("pgterm.store.writer._SECONDS_FOR_EACH", 0)
    _, (folder, _) = together([plain, tested])
    assert lines_at_rankings[0] == 4
    times = [each.wall_s for each in pgterm.load(folder).iterations]
    assert times == sorted(times)


def test_a_run_that_overflows_fails_alone(monkeypatch):
    configs = [pgterm.configure(**PPO, seed=seed) for seed in (1, 2)]
    too_fast = replace(configs[0], learning_rate=1e40)
    monkeypatch.setattr(run, "check", lambda _: None)
    (failed, error), (other, _) = together([too_fast, configs[1]])
    assert error.startswith("iteration 0: the policy's gradient or weights are no longer finite")
    assert pgterm.load(failed).status() == "failed"
    assert whole(other) == alone(configs[1])


def test_a_group_that_would_not_fit_is_split(monkeypatch, groups):
    configs = [pgterm.configure(**PPO | {"n_iter": 1}, seed=seed) for seed in range(5)]
    room = readiness.bytes_needed(configs[:2], run.checked_environment(configs[0]))
    monkeypatch.setattr(gpu(), "free_bytes", lambda: 1.12 * room)
    assert not any(error for _, error in together(configs))
    assert groups == [2, 2, 1]


def test_a_large_group_keeps_only_the_last_and_the_best(monkeypatch):
    monkeypatch.setattr(run, "FEW_RUNS", 0.1)
    configs = [pgterm.configure(**PPO | {"n_iter": 8}, seed=seed) for seed in (1, 2)]
    for folder, _ in together(configs):
        assert checkpoints.saved_in(folder).keys() == {8, pgterm.load(folder).end.best.updates}


def test_any_policy_is_trained_again_exactly_and_a_branch_repeats_its_parent(monkeypatch, cli):
    monkeypatch.setattr(run, "FEW_RUNS", 0.01)
    (folder, _), _ = together([pgterm.configure(**PPO, seed=seed) for seed in (1, 2)])
    parent = pgterm.load(folder)
    at = min({1, 2} - checkpoints.saved_in(folder).keys())
    branch = list(pgterm.train(pgterm.configure(start_from=folder, at=at, n_iter=4 - at)))
    assert branch[-1].policy_digest == parent.last.policy_digest
    (seen,) = cli(f"inspect {folder} --update 3 --json").records
    assert seen["first_difference"] in (3, None)


def test_a_large_group_spares_a_branchs_first_weights_and_older_checkpoints(monkeypatch):
    train("parent", **PPO | {"device": "cpu"})
    configs = [
        pgterm.configure(start_from="parent", device="cuda", seed=x, n_iter=4) for x in (1, 2)
    ]
    monkeypatch.setattr(run, "FEW_RUNS", 1)
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    before = [checkpoints.saved_in(folder) for folder, _ in together(configs)]
    assert all(0 in each and len(each) > 3 for each in before)
    size = before[0][0].stat().st_size
    monkeypatch.setattr(checkpoints, "MOST_BYTES_KEPT", 5.5 * size)
    after = [checkpoints.saved_in(x) for x, _ in together([replace(x, n_iter=5) for x in configs])]
    assert all(0 in each and len(each) > 3 for each in after)


def test_a_run_too_large_for_the_gpu_fails_alone(monkeypatch):
    usual = pgterm.configure(**PPO | {"n_iter": 1})
    room = readiness.bytes_needed([usual], run.checked_environment(usual))
    monkeypatch.setattr(gpu(), "free_bytes", lambda: 1.12 * room)
    (_, refusal), (_, error) = together([replace(usual, epochs=1000), usual])
    assert "GB is free" in refusal and not error


def test_a_run_resumes_on_either_device(cli):
    options = PPO | {"n_iter": 3, "minibatches": 1}
    expected = train(**options)
    train("run", **options | {"n_iter": 1})
    assert results(pgterm.resume("run", 2)) == results(expected[1:2])
    assert cli("resume run -n 3 --device cpu").status == cli("replay run").status == 0
    train("other", **options | {"n_iter": 2, "device": "cpu"})
    for last in (pgterm.load("run").last, *pgterm.resume("other", 3, device="cuda")):
        assert last.train_return == expected[-1].train_return
        assert last.grad_norm == pytest.approx(expected[-1].grad_norm, rel=1e-3)


def test_a_checkpoint_that_holds_actions_in_place_of_states_resumes(monkeypatch):
    options = PPO | {"n_iter": 3, "minibatches": 1}
    with monkeypatch.context() as patch:
        patch.setattr("pgterm.envs.environment.Environment.__init__", _without_numbers())
        train("run", **options | {"n_iter": 2, "device": "cpu"})
    assert "lane_actions" in checkpoints.load(checkpoints.path_of(Path("run"), 2))
    (last,) = pgterm.resume("run", 3, device="cuda")
    assert last.grad_norm == pytest.approx(train(**options)[-1].grad_norm, rel=1e-3)


def _without_numbers():
    make = pgterm.envs.environment.Environment.__init__
    return lambda env, **parts: make(env, **parts | {"numbers_of": None})


@pytest.mark.skipif(ON_STAND_IN, reason="a robot takes long to compile twice")
def test_a_robot_resumes_exactly_from_small_checkpoints():
    options = {"env": "Hopper-v5", "device": "cuda", "estimator": "ppo", "num_envs": 64}
    options |= {"batch_size": 4096, "epochs": 2}
    expected = train(n_iter=6, **options)
    train("run", n_iter=3, **options)
    assert results(pgterm.resume("run", 6)) == results(expected[3:])
    assert checkpoints.path_of(Path("run"), 6).stat().st_size < 200_000


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_finishes_a_sweep_that_was_ended(how):
    seeds, length = (3, 16) if ON_STAND_IN else (40, 1500)
    line = f"sweep {FLAGS} -n {length} --seeds {seeds} --out s --json"
    process, last = launch(line, {"PYTHONPATH": PATH}), Path(f"s/seed={seeds}")
    wait_until(lambda: lines_in(last) > 1)
    assert folders.is_being_written(last)
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert len(workers) == 1
    os.kill(int(workers[0]) if how == signal.SIGKILL else process.pid, how)
    assert finish(process).status == (1 if how == signal.SIGKILL else 130)
    assert pgterm.load(last).status() == ("cut off" if how == signal.SIGKILL else "stopped")

    outcome = finish(launch(line, {"PYTHONPATH": PATH}))
    assert [each["status"] for each in outcome.records] == ["finished"] * seeds, outcome.err
    assert whole(last)[::2] == alone(pgterm.load(last).header.config)[::2]
    assert len([*Path("s").iterdir()]) == seeds


def test_many_sessions_need_few_open_files():
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

    files, seeds = (24, 30) if ON_STAND_IN else (200, 300)
    line = f"sweep {FLAGS} -n 1 --seeds {seeds} --json"
    outcome = finish(launch(line, {"PYTHONPATH": PATH}, preexec_fn=few_files))
    assert [each["status"] for each in outcome.records] == ["finished"] * seeds, outcome.err


def test_a_ray_task_trains_its_runs_as_one_group(groups):
    configs = [pgterm.configure(**PPO | {"n_iter": 2}, seed=seed) for seed in (1, 2)]
    parcels = [cluster._packed(Job(each, Path("nowhere"))) for each in configs]
    _, (files, done) = cluster.train_remotely(parcels, pgterm.__version__)
    assert (groups, done.error) == ([2], "")
    housekeeping.unpack(files, Path("back"))
    assert whole("back") == alone(configs[1])


@piloted
async def test_the_tui_races_in_one_group_and_stops_one_run(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", PATH)
    options = SMALL | {"n_iter": 12 if ON_STAND_IN else 3000, "eval_batch_size": 0}
    configs = [pgterm.configure(**options, estimator=x) for x in ("reinforce", "reward-to-go")]
    async with tui() as t:
        t.app.race([replace(each, seed=seed) for each in configs for seed in (1, 2)])
        runs = t.app.trainers.runs
        await t.until(lambda: all(each.worker for each in runs))
        assert len({each.worker for each in runs}) == 1
        t.app.trainers.stop(runs[1])
        await t.until(lambda: not t.app.trainers.busy)
        assert [x.status for x in runs] == ["finished", "stopped", "finished", "finished"]


def test_trials_train_together_and_give_each_runs_own_curve():
    options = SMALL | {"eval_batch_size": 0}
    configs = [pgterm.configure(**options, estimator=x) for x in ("reinforce", "gae", "baseline")]
    jobs = [Job(config, Path(config.estimator), is_trial=True) for config in configs]
    events = train_together(jobs, lambda _: False)
    curves = {job.folder: news.outcome.curve for job, news in events if isinstance(news, Done)}
    assert not any(job.folder.exists() for job in jobs)
    for job in jobs:
        returns = [record.train_return for record in pgterm.train(job.config)]
        assert curves[job.folder] == pytest.approx(np.repeat(returns, 25))


def test_a_tuning_keeps_its_trials_in_one_shape():
    tuning = pgterm.tune(**PPO | {"n_iter": 2}, budget=10 if ON_STAND_IN else 3)
    assert tuning.runs >= 96 and tuning.config.device == "cuda"  # three groups, at least
    assert not {"batch_size", "minibatches"} & {each.name for each in tuning.ranges}
    records = list(pgterm.train(tuning.config))
    assert tuning.best.finals[0] == pytest.approx(records[-1].train_return, rel=0.2)
