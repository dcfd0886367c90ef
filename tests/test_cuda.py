"""The CUDA back end without a GPU: tests/cuda under the simulator, and then real compiles."""

import importlib
import importlib.util
import os
import pickle
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest
from running import TESTS, finish, launch

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="no cuda extra")

FLOAT32_ONLY = {"mlp", "losses"}


def simulate(file, **variables):
    command = [sys.executable, "-m", "pytest", "-qx", "-n0", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, TESTS / "cuda" / file],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:]


@needs_extra
def test_the_kernels_match_their_twins_at_the_gpus_own_block_size():
    simulate("test_kernels.py", PGTERM_CUDA_THREADS="256")


def launched(path):
    from numba.cuda.typing.typeof import typeof

    found = {}
    with path.open("rb") as file:
        while file.peek(1):
            module, name, env, arguments = pickle.load(file)
            home = importlib.import_module(module)
            entry = getattr(home.rollouts_for(env) if env else home, name)
            found[entry, tuple(map(typeof, arguments))] = f"{module.rpartition('.')[2]}.{name}"
    return found


def every_kernel():
    import pgterm.kernels.cuda as package

    return {
        f"{module.name}.{name}"
        for module in pkgutil.iter_modules(package.__path__)
        for name in re.findall(
            r"@kernel\s+def (\w+)",
            Path(package.__path__[0], f"{module.name}.py").read_text("utf-8"),
            re.M,
        )
    }


def find_ptxas():
    nvidia = importlib.util.find_spec("nvidia").submodule_search_locations
    return next(
        (each for folder in nvidia for each in Path(folder).glob("*/bin/ptxas")),
        which("ptxas"),
    )


@needs_extra
def test_training_follows_the_cpu_and_what_it_launched_compiles_without_spills():
    # It is the slow first half of `compile_ptx`, which the two architectures can share.
    from numba.cuda.compiler import _compile_pyfunc_with_fixup as lowered

    simulate("test_training.py", PGTERM_LAUNCHES=str(Path("launches").absolute()))
    signatures, ptxas = launched(Path("launches")), find_ptxas()
    assert set(signatures.values()) == every_kernel()
    for (entry, signature), name in signatures.items():
        library, _ = lowered(entry.py_func, signature, device=False, abi="numba", cc=(8, 0))
        for major in (8, 9):
            (ptx,) = library.get_asm_strs(cc=(major, 0))
            assert f".target sm_{major}0" in ptx
            assert "atom." not in ptx, name
            if name.partition(".")[0] in FLOAT32_ONLY or name in ("adam.step", "adam.add_chunks"):
                assert ".f64" not in ptx, name
            if ptxas:
                Path("kernel.ptx").write_text(ptx)
                command = [ptxas, "-v", f"-arch=sm_{major}0", "kernel.ptx", "-o", "kernel.cubin"]
                said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
                assert set(re.findall(r"(\d+) bytes spill", said)) == {"0"}, (name, said)


@needs_extra
def test_the_command_follows_the_cpu_under_the_simulator_as_it_comes():
    line = "train --estimator gae -n 2 -b 20 -eb 0 -l 1 -s 4 -bgs 1 --json"
    simulated = finish(launch(f"{line} --device cuda", {"NUMBA_ENABLE_CUDASIM": "1"})).records
    expected = finish(launch(line)).records
    assert simulated[0]["versions"]["gpu"] == "simulated"
    for name in ("env_steps", "train_return", "grad_norm", "baseline_loss"):
        assert simulated[2][name] == pytest.approx(expected[2][name], rel=2e-3)


def test_with_no_gpu_it_says_so_and_writes_nothing():
    outcome = finish(launch("train --device cuda", {"CUDA_VISIBLE_DEVICES": ""}))
    assert outcome.status == 2
    assert re.search("use --device cpu|needs the cuda extra", outcome.err)
    assert not Path("sessions").exists()
