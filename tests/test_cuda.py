"""The CUDA back end without a GPU: under Numba's simulator, and as real PTX on a stand-in."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest

from running import SUPPORT, TESTS, finish, launch

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="no cuda extra")
needs_gcc = pytest.mark.skipif(not (sys.platform == "linux" and which("gcc")), reason="no gcc")

SIMULATOR = {"NUMBA_ENABLE_CUDASIM": "1"}
STAND_IN = {
    "PGTERM_STAND_IN": "1",
    "PYTHONPATH": os.pathsep.join([str(SUPPORT / "stand_in" / "site"), str(SUPPORT)]),
}


def python(variables, *arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-3000:]
    return done.stdout


def run_tests(variables, file):
    flags = "-qx", "-n0", "-pno:cacheprovider", "-pno:warnings"
    said = python(variables, "-m", "pytest", *flags, TESTS / "cuda" / file)
    assert " passed" in said


@needs_extra
@pytest.mark.parametrize("file", ["test_kernels.py", "test_training.py"])
def test_under_the_simulator(file):
    run_tests(SIMULATOR, file)


ONE_ITERATION = """
import json, stand_in, pgterm
from pgterm.envs.opening import open_environment
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.training.cuda.group import Group
from pgterm.training.trainer import Trainer

config = pgterm.configure(estimator="ppo", device="cuda", n_iter=1)
env, gpu, counts = open_environment(config), stand_in.GPU, []
gpu.runs_kernels = False
for runs in (1, 100):
    group = Group([config] * runs, env)
    members = [group.admit(Trainer(config, env, ThreadPool(1))) for _ in range(runs)]
    gpu.counts.clear()
    members[0].iterate()
    counts.append(gpu.counts.copy())
print(json.dumps([counts, [(x.name, x.ptx, x.report, shared) for x, shared in gpu.loaded]]))
"""


@needs_extra
@needs_gcc
def test_groups_on_the_stand_in_and_what_an_iteration_asks_of_the_gpu():
    run_tests(STAND_IN, "test_groups.py")
    (one, many), kernels = json.loads(python(STAND_IN, "-c", ONE_ITERATION))
    assert one == many and one["launches"] <= 30 and "allocations" not in one
    for name, ptx, report, shared in kernels:
        label = re.search(r"\d([a-z_]+)B\d", name)[1]
        sizes = re.findall(r"\d+ (?:registers|bytes spill stores)", report)
        print(label, *sorted(set(sizes)), f"{shared} bytes of dynamic shared memory", sep=", ")
        # Only the sine, for huge angles, needs an array that is not in registers.
        assert label == "play" or ".local" not in ptx, label
        assert max(map(int, re.findall(r"(\d+) bytes spill stores", report))) <= 128, label
        assert ("mma.sync" in ptx) == (shared > 0), label


@pytest.mark.slow
@needs_extra
@needs_gcc
@pytest.mark.parametrize("file", ["test_kernels.py", "test_training.py"])
def test_on_the_stand_in(file):
    run_tests(STAND_IN, file)


@pytest.mark.slow
@needs_extra
def test_the_command_follows_the_cpu_under_the_simulator_as_it_comes():
    line = "train --estimator gae -n 1 -b 8 --ep-len 4 -eb 0 -l 0 -bgs 1 --json"
    simulated = finish(launch(f"{line} --device cuda", SIMULATOR)).records
    expected = finish(launch(line)).records
    assert simulated[0]["versions"]["gpu"] == "simulated"
    for name in ("env_steps", "train_return", "grad_norm", "baseline_loss"):
        assert simulated[1][name] == pytest.approx(expected[1][name], rel=2e-3)


@pytest.mark.parametrize("command", ["train", "sweep --seeds 3"])
def test_with_no_gpu_it_says_so_and_writes_nothing(command):
    outcome = finish(launch(f"{command} --device cuda", {"CUDA_VISIBLE_DEVICES": ""}))
    assert outcome.status == 2
    assert re.search("use --device cpu|needs the cuda extra", outcome.err)
    assert not Path("sessions").exists()
