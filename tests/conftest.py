import gc
import importlib.util
import shlex

import pytest
from hypothesis import HealthCheck, settings

from pgterm.cli import main
from pgterm.kernels import compile_listeners
from running import Outcome, launched

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # a full collection walks all that Numba has ever compiled


def pytest_runtest_setup(item):
    if "LunarLander" in item.name and not importlib.util.find_spec("Box2D"):
        pytest.skip("Box2D has no wheel here")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in an empty folder, with its sessions under ./sessions."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pgterm.jobs.process._NICENESS", 0)  # or the other tests would starve it
    monkeypatch.delenv("PGTERM_SESSIONS", raising=False)
    monkeypatch.setenv("PGTERM_STATE", str(tmp_path_factory.mktemp("state")))
    yield
    while launched:
        launched.pop().kill()


@pytest.fixture
def every_thread(monkeypatch):
    """Even the smallest job starts on all of a pool's threads."""
    monkeypatch.setattr("pgterm.kernels.compiler.thread_pool._FIRST_SHARE", 1)
    monkeypatch.setattr("pgterm.kernels.compiler.thread_pool._LEAST_SHARE_SECONDS", 1e-12)


@pytest.fixture
def every_checkpoint(monkeypatch):
    """Each update takes so long to recompute that it is worth a checkpoint."""
    monkeypatch.setattr("pgterm.runs.run.RECOMPUTING_SECONDS", 1e-9)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process."""

    def run(line, *more):
        capsys.readouterr()
        try:
            status = main([*shlex.split(line), *map(str, more)])
        except SystemExit as leaving:
            status = leaving.code
        return Outcome(status, *capsys.readouterr())

    yield run
    compile_listeners.clear()
