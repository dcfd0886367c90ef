"""A Python environment in worker processes gives what it gives in one."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import pgterm
import untidy_envs
from pgterm.machine import usable_cores
from pgterm.training.gym import workers
from running import finish, launch, lines_in, results, train, wait_until

pytestmark = pytest.mark.skipif(usable_cores() < 2, reason="workers need two cores")

METHODS = {
    "episodes": {"batch_size": 40, "eval_batch_size": 15},
    "copies": {"batch_size": 39, "eval_batch_size": 15, "estimator": "ppo", "num_envs": 3},
    "groups": {
        "batch_size": 30,
        "eval_batch_size": 15,
        "estimator": "rloo",
        "group_size": 3,
        "eval_greedy": True,
    },
}


@pytest.fixture
def accepted(monkeypatch):
    """Workers always pay. This lists the batches that they played."""
    batches, accept = [], workers._accepted
    # Other tests' runs may have changed these, and then no worker would match this process.
    monkeypatch.setattr(untidy_envs, "VISITS", 0)
    monkeypatch.setattr(untidy_envs, "NOISE", np.random.default_rng(0))
    monkeypatch.setattr(untidy_envs.Crowded, "ledger", [])
    monkeypatch.setattr(workers, "LEAST_RUN_SECONDS", 0)
    monkeypatch.setattr(workers, "LEAST_SHARE_SECONDS", 1e-12)
    monkeypatch.setattr(workers, "_accepted", lambda parts: batches.append(1) or accept(parts))
    return batches


@pytest.mark.parametrize(
    ("method", "env", "arguments"),
    [
        ("episodes", "untidy_envs:Careless-v0", {"source": "python"}),
        ("copies", "untidy_envs:Careless-v0", {"source": "space"}),
        pytest.param(
            "copies", "untidy_envs:Wrapped-v0", {"how": "repeated"}, marks=pytest.mark.slow
        ),
        pytest.param("copies", "Blackjack-v1", {}, marks=pytest.mark.slow),
        ("groups", "small_envs:Picky-v0", {}),
    ],
)
def test_the_same_bits_through_a_resume_on_either(accepted, method, env, arguments):
    options = {"env": env, "env_args": arguments, **METHODS[method]}
    alone = results(train(n_iter=6, **options))
    assert not accepted
    assert results(train("run", threads=2, n_iter=2, **options)) == alone[:2]
    assert results(pgterm.resume("run", 4, env=env, threads=2)) == alone[2:4]
    assert len(accepted) >= 8
    assert results(pgterm.resume("run", 6, env=env, threads=1)) == alone[4:]


@pytest.mark.parametrize("method", ["episodes", "copies"])
def test_state_that_shows_late_takes_the_run_back_from_them(accepted, method):
    options = {
        "env": "untidy_envs:Summit-v0",
        "n_iter": 25,
        "learning_rate": 0.003,
        **METHODS[method],
    }
    together = train(threads=2, **options)
    assert 0 < len(accepted) < 50
    assert results(together) == results(train(**options))
    assert max(max(each.train_return, each.eval_return) for each in together) > 100


@pytest.mark.parametrize("name", ["Crowded", "Diarist"])
def test_shared_variables_and_files_keep_it_in_one_process(accepted, name):
    train(env=f"untidy_envs:{name}-v0", threads=2, n_iter=2, batch_size=12, eval_batch_size=0)
    assert not accepted
    if name == "Diarist":
        assert set(Path("diary.txt").read_text().split()) == {str(os.getpid())}


def test_prints_and_a_crash_come_out_as_in_one_process(accepted, capsys):
    seen = []
    for threads in (1, 2):
        with pytest.raises(pgterm.RunError, match="raised ZeroDivisionError in step") as crash:
            train(env="untidy_envs:Chatty-v0", threads=threads, batch_size=30, eval_batch_size=0)
        seen.append((str(crash.value), type(crash.value.__cause__), capsys.readouterr()))
    assert accepted
    assert seen[0] == seen[1]


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it reads /proc")
@pytest.mark.parametrize("how", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_they_end_with_the_run(how):
    run = launch(
        "train --env untidy_envs:Sluggish-v0 -b 60 -eb 0 -n 9999 --out run", process_group=0
    )
    wait_until(lambda: lines_in("run") > 3)
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    assert len(children) >= 2
    (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)
    outcome = finish(run)  # they hold its stderr, so this waits for them too
    assert outcome.status == (130 if how == signal.SIGINT else -how)
    assert "Traceback" not in outcome.err
