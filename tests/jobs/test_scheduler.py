"""The scheduler and its workers. benchmarks/windows.py runs these under Wine too."""

import contextlib
from pathlib import Path
from unittest import mock

import pytest

import pgterm
from crashing_envs import helpers_alive
from pgterm.jobs import process
from pgterm.jobs.messages import Done, Job
from pgterm.jobs.scheduler import LocalScheduler
from running import SUPPORT, finish, launch, lines_in, results, train, wait_until

SMALL = {"n_iter": 5, "batch_size": 100, "eval_batch_size": 0}
ENDLESS = SMALL | {"n_iter": 10**6}


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    with contextlib.closing(LocalScheduler(1)) as one_core:
        yield one_core


def job(name, deed=None, **options):
    trouble = {"env": "crashing_envs:Troublemaker-v0", "env_args": {"deed": deed}} if deed else {}
    return Job(pgterm.configure(**SMALL | trouble | options), Path(name).absolute())


def work(scheduler, *jobs, until=None):
    """Each job's Done and its worker's process id, by the name of its folder."""
    endings, pids = {}, {}
    for each in jobs:
        scheduler.submit(each)

    def over():
        for each, message in scheduler.poll(0.01):
            if isinstance(message, Done):
                endings[each.folder.name] = message
        pids.update({x.folder.name: w.pid for x in jobs if (w := scheduler.worker_of(x.folder))})
        return until() if until else not scheduler.busy

    wait_until(over)
    return endings, pids


def test_a_worker_is_shared_only_between_built_in_tasks_and_changes_no_result(scheduler):
    jobs = job("robot", env="InvertedPendulum-v4"), job("José"), job("own", "nothing"), job("last")
    endings, pids = work(scheduler, *jobs)
    assert [*endings.values()] == [Done()] * 4
    assert pids["robot"] == pids["José"] != pids["own"] != pids["last"]
    second, last = pgterm.load("José"), pgterm.load("last")
    assert results(second.iterations) == results(last.iterations) == results(train(**SMALL))
    assert second.header.versions == last.header.versions
    scheduler.close()
    wait_until(lambda: not helpers_alive())


def test_a_crash_is_noticed_though_a_child_holds_the_pipe_and_the_queue_goes_on(scheduler):
    endings, _ = work(scheduler, job("crashes", "crash"), job("next"))
    assert "Its process" in endings["crashes"].error
    assert pgterm.load("next").status() == "finished"
    wait_until(lambda: not helpers_alive())


def test_a_stop_saves_the_run_and_a_second_job_goes_on_to_the_same_bits(scheduler):
    endless = job("run", **ENDLESS)
    work(scheduler, endless, until=lambda: lines_in("run") > 3)
    scheduler.stop(endless.folder)
    assert work(scheduler)[0] == {"run": Done(stopped=True)}
    stopped = pgterm.load("run")
    assert stopped.status() == "stopped"

    work(scheduler, endless, until=lambda: lines_in("run") > stopped.length + 5)
    scheduler.close()
    length = stopped.length + 2
    unbroken = train(**SMALL | {"n_iter": length})
    assert results(pgterm.load("run").iterations[:length]) == results(unbroken)


def test_a_worker_stuck_in_c_is_killed_with_its_children(scheduler, monkeypatch):
    monkeypatch.setattr(process, "STOP_SECONDS", 0.5)
    stuck = job("run", "stick")
    work(scheduler, stuck, until=Path("stuck").exists)
    assert helpers_alive()
    scheduler.stop(stuck.folder)
    assert "did not stop within 0.5 s" in work(scheduler)[0]["run"].error
    wait_until(lambda: not helpers_alive())
    assert pgterm.load("run").length


def test_a_killed_sweep_leaves_no_process():
    trouble = "--env crashing_envs:Troublemaker-v0"
    sweep = launch(f"sweep {trouble} -n 1000000 -b 100 -eb 0 --out sweep")
    wait_until(lambda: lines_in("sweep/seed=1") > 3)
    sweep.kill()
    finish(sweep)
    wait_until(lambda: not helpers_alive() and pgterm.load("sweep/seed=1").status() == "stopped")


def test_jobs_that_are_handed_over_finish_in_the_background(scheduler):
    first = job("first", n_iter=3000)
    work(scheduler, first, job("second"), until=lambda: lines_in("first") > 3)
    marker = scheduler.hand_over(Path("sessions").absolute())
    wait_until(lambda: not marker.exists())
    assert [pgterm.load(name).status() for name in ("first", "second")] == ["finished"] * 2


@pytest.mark.parametrize("lines_first", [0, 3], ids=["still starting", "training"])
def test_deleting_the_marker_stops_them(scheduler, lines_first):
    work(scheduler, job("run", **ENDLESS), until=lambda: lines_in("run") >= lines_first)
    marker, lines = scheduler.hand_over(Path("sessions").absolute()), lines_in("run")
    try:
        wait_until(
            lambda: lines_in("run") > lines + 20 and pgterm.load("run").status() == "running"
        )
    finally:
        marker.unlink()
    wait_until(lambda: pgterm.load("run").status() == "stopped")


def test_a_python_that_prints_as_it_starts_still_makes_a_worker(scheduler, monkeypatch):
    Path("sitecustomize.py").write_text("print('Welcome', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    endings, _ = work(scheduler, job("run"))
    assert endings == {"run": Done()}


@pytest.mark.skipif(not Path("/dev/shm").exists(), reason="shared memory is listed there")
def test_a_runs_shared_memory_is_freed(scheduler):
    work(scheduler, job("run", env="crashing_envs:Sharing"))
    scheduler.close()
    names = [path.name.removeprefix("shared-") for path in Path().glob("shared-*")]
    assert names
    wait_until(lambda: not any(Path("/dev/shm", name).exists() for name in names))


def test_a_run_that_was_told_to_leave_its_group_is_not_handed_over(monkeypatch):
    for name in ("Worker", "send", "process.launch"):
        monkeypatch.setattr(f"pgterm.jobs.scheduler.{name}", mock.MagicMock())
    scheduler = LocalScheduler(2)
    jobs = [Job(pgterm.configure(device="cuda", seed=seed), Path(f"{seed}")) for seed in (1, 2)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    for each in jobs:
        scheduler.submit(each)
    scheduler.poll()
    assert scheduler.worker_of(jobs[0].folder) is scheduler.worker_of(jobs[1].folder)
    scheduler.stop(jobs[0].folder)
    scheduler.hand_over(Path("root"))
    *_, waiting = pgterm.jobs.scheduler.send.call_args.args[1]
    assert waiting == jobs[1:]
