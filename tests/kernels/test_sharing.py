import functools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from pgterm.config import configure
from pgterm.kernels.compiler import cache, dispatch, sharing
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.runs.run import checked_environment
from pgterm.training.foresight import kernels_of
from pgterm.training.trainer import Trainer
from running import finish, launch


def greeting(label):
    """A job whose result tells which process did it."""
    says_who = functools.partial(eval, "b'by %d' % __import__('os').getpid()")
    return SimpleNamespace(name=cache.name_for(label, ""), build=says_who)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PGTERM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "folder", cache.folder.__wrapped__)
    monkeypatch.setattr(sharing, "_expected", [])
    monkeypatch.setattr(sharing, "_needed", set())


def test_one_who_waits_for_a_kernel_compiles_the_others_meanwhile(empty_cache):
    wanted, broken, other = greeting("wanted"), greeting("broken"), greeting("other")
    broken.build = functools.partial(int, "no number")
    sharing.request(broken), sharing.request(other)
    got = []
    with sharing._claim(wanted.name):
        waiter = threading.Thread(target=lambda: got.append(sharing.obtain(wanted.name, bytes)))
        waiter.start()
        while not cache.has(other.name):
            time.sleep(0.01)
        assert not got
        cache.save(wanted.name, b"by the first")
    waiter.join()
    assert got == [b"by the first"]
    assert {path.name for path in cache.folder().iterdir()} == {wanted.name, other.name}


def test_a_suspended_process_holds_nobody_up_for_ever(empty_cache, monkeypatch):
    monkeypatch.setattr(sharing, "_MOST_WAIT_SECONDS", 0.1)
    with sharing._claim(name := greeting("wanted").name):
        assert sharing.obtain(name, lambda: b"mine") == b"mine"


@pytest.mark.parametrize("cores", [1, 2])
def test_what_is_expected_goes_to_another_core_if_there_is_one(empty_cache, monkeypatch, cores):
    jobs, threads = [greeting(label) for label in "abc"], threading.active_count()
    sharing.expect(lambda: jobs, cores)
    assert not cache.requested()
    sharing.obtain(greeting("first").name, bytes)
    if cores == 1:
        assert threading.active_count() == threads
    while cores > 1 and cache.requested():
        time.sleep(0.01)
    by_us = [sharing.obtain(job.name, job.build) == job.build() for job in jobs]
    assert by_us == [cores == 1] * 3


def test_a_helper_ends_with_its_parent(tmp_path):
    program = f"import {sharing.__name__} as s; s._MOST_IDLE_SECONDS = 1e9; s.help_out()"
    variables = os.environ | {"PGTERM_CACHE": str(tmp_path)}
    assert not subprocess.run([sys.executable, "-c", program], input=b"", env=variables).returncode


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"estimator": "ppo", "env": "Pendulum-v1"},
        {"estimator": "trpo", "eval_batch_size": 0},
        {"estimator": "ppo", "env": "CartPoleNoVel-v1", "layers": "gru16"},
    ],
)
def test_the_kernels_that_are_foreseen_are_those_that_a_run_calls(settings):
    config = configure(**settings)
    env = checked_environment(config)
    Trainer(config, env, ThreadPool(1)).iterate()
    for job in kernels_of(config, env):
        assert isinstance(job, dispatch.Job)
        assert job.arguments in job.kernel.overloads, job.name


@pytest.mark.slow
def test_the_tuis_warm_up_leaves_a_first_run_nothing_to_compile():
    cold = {"PGTERM_CACHE": str(Path("cache").absolute())}
    program = "from pgterm.features.train.draft import WarmUp; [*WarmUp().answer()]"
    subprocess.run([sys.executable, "-c", program], env=os.environ | cold, check=True)
    assert [*Path().iterdir()] == [Path("cache")]
    assert "Compiling" not in finish(launch("train -n 2", cold)).err
