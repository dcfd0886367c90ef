import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

import pgterm
import random_kills
from pgterm.kernels.compiler import cache as kernel_cache
from pgterm.store.checkpoints import saved_in
from running import finish, launch, lines_in, results, train, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these are POSIX's signals")


def resumes_to_the_unbroken_bits(folder):
    length = len(pgterm.load(folder).iterations) + 2
    list(pgterm.resume(folder, n_iter=length))
    return results(pgterm.load(folder).iterations) == results(train(n_iter=length))


@pytest.mark.slow
@pytest.mark.parametrize("stepper", random_kills.RUNS)
def test_a_killed_run_replays_and_resumes_to_the_same_bits(stepper):
    status = random_kills.kill_and_resume(stepper, "run", random.Random(stepper))
    assert status in ("cut off", "finished")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_stops_saves_and_says_how_to_resume(name):
    with Path("output").open("w") as output:
        trainer = launch(
            "train -n 1000000 --out 'my run'", stdout=output, preexec_fn=default_signals
        )
        wait_until(lambda: lines_in("my run") > 3)
        trainer.send_signal(getattr(signal, name))
        outcome = finish(trainer)
    assert outcome.status == 130
    assert outcome.err.endswith("pgterm resume 'my run'\n")
    session = pgterm.load("my run")
    assert session.status() == "stopped"
    assert max(saved_in(session.folder)) == len(session.iterations)
    assert resumes_to_the_unbroken_bits("my run")


def test_an_environment_that_runs_asyncio_can_still_be_stopped():
    trainer = launch("train --env crashing_envs:Asynchronous -b 50 -n 1000000 --out run")
    wait_until(lambda: lines_in("run") > 1)
    trainer.terminate()
    assert finish(trainer).status == 130


def default_signals():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may themselves be under nohup


def test_a_signal_does_not_wait_for_an_environment_that_hangs():
    options = "--env small_envs:Faulty-v0 --env-arg fault=hang --ep-len 5 -b 10 -eb 0"
    trainer = launch(f"train {options} --out run --json")
    wait_until(lambda: lines_in("run") == 3)
    trainer.send_signal(signal.SIGINT)
    outcome = finish(trainer)
    assert (outcome.status, outcome.records[-1]["status"]) == (130, "stopped")
    assert "pgterm resume run --env small_envs:Faulty-v0" in outcome.err
    assert pgterm.load("run").status() == "stopped"


def test_a_reader_that_leaves_ends_the_run_quietly():
    trainer = launch("train -n 1000000 --out run")
    trainer.stdout.readline()
    trainer.stdout.close()
    assert trainer.wait(120) == 0
    assert "rror" not in trainer.stderr.read()
    assert pgterm.load("run").status() == "stopped"


@pytest.mark.parametrize(
    ("options", "limit"), [("-n 1000", 100_000), ("-n 5", 20_000)], ids=["log", "checkpoint"]
)
def test_a_full_disk_gets_a_message_and_leaves_the_session_readable(options, limit):
    import resource

    train(n_iter=1)  # so that the cache is warm
    trainer = launch(
        f"train {options} --out run",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    outcome = finish(trainer)
    assert outcome.status == 1
    assert f"cannot write to {Path.cwd()}/run" in outcome.err
    assert "Traceback" not in outcome.err
    assert resumes_to_the_unbroken_bits("run")


@pytest.mark.slow
def test_four_first_runs_at_once_and_a_damaged_cache_all_train(tmp_path):
    train("warm", n_iter=1)
    # The two largest kernels are left in, or this would take over a minute.
    shutil.copytree(
        kernel_cache.folder(),
        tmp_path / "cache" / kernel_cache.folder().name,
        ignore=lambda _, names: [x for x in names if not x.startswith(("descent", "lockstep"))],
    )
    cache = {"PGTERM_CACHE": str(tmp_path / "cache")}
    outcomes = [finish(run) for run in [launch("train -n 2 --json", cache) for _ in range(4)]]
    assert "Compiling kernels" in outcomes[0].err
    for path in tmp_path.glob("cache/*/[ms]*"):
        os.truncate(path, path.stat().st_size // 2)
    outcomes += [finish(launch("train -n 2 --json", cache)) for _ in range(2)]
    assert ["Compiling" in outcome.err for outcome in outcomes[4:]] == [True, False]
    assert [outcome.status for outcome in outcomes] == [0] * 6
    assert len({outcome.records[2]["policy_digest"] for outcome in outcomes}) == 1
    assert len(list(Path("sessions").iterdir())) == 6
