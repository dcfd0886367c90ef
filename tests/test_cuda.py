"""The CUDA back end without a GPU: under the simulator, compiled and linked, and on a stand-in."""

import importlib
import importlib.util
import json
import os
import pickle
import re
import subprocess
import sys
import types
from pathlib import Path
from shutil import which

import pytest
from running import SHARED, TESTS, finish, launch

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="no cuda extra")

FLOAT32_ONLY = "mlp.", "losses.", "fused.gradient", "adam.add_chunks"
BUSIEST = "fused.gradient", "adam.take", "rollout.play_kernel CartPole"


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
    """Each kernel and signature, with the networks at their usual size. One gradient of each head,
    and one rollout of each kind of environment, stand for the rest."""
    from numba.cuda.typing.typeof import typeof

    from pgterm.kernels.cuda.envs import DeviceEnv
    from pgterm.kernels.network import Shape

    def remade(given):
        if isinstance(given, Shape):
            return given._replace(width=64, depth=2)
        return DeviceEnv(*given) if isinstance(given, tuple) else given

    found = {}
    with path.open("rb") as file:
        while file.peek(1):
            module, name, given, arguments = pickle.load(file)
            entry, signature = (
                getattr(importlib.import_module(module), name),
                (*map(typeof, arguments),),
            )
            kinds = [
                x if isinstance(x, str) else type(x[0]).__name__
                for x in given or ()
                if not isinstance(x, Shape)
            ]
            label = " ".join([f"{module.rpartition('.')[2]}.{name}", *kinds])
            if name != "replay_kernel" or kinds in (["CartPole"], ["Robot"]):
                found.setdefault((label, signature), entry(*map(remade, given)) if given else entry)
    return found


def every_kernel():
    import pgterm.kernels.cuda as package

    return {
        f"{path.stem}.{decorated or made}"
        for path in Path(package.__path__[0]).glob("*.py")
        for decorated, made in re.findall(
            r"kernel\ndef (\w+)|cache\ndef (\w+_kernel)", path.read_text("utf-8")
        )
    }


def linked(entry, signature):
    """What the linker says of the code that a launch would load, and that code's PTX."""
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba.cuda.dispatcher import _Kernel

    code = ObjectCode.from_ltoir(
        _Kernel(entry.py_func, signature, **entry.targetoptions).library.get_ltoir()
    )
    options = {"arch": "sm_90a", "link_time_optimization": True, "no_cache": True}
    linker = Linker(code, options=LinkerOptions(**options, verbose=True, ptxas_options=["-v"]))
    linker.link("cubin")
    ptx = Linker(code, options=LinkerOptions(**options, ptx=True)).link("ptx").code
    return linker.get_info_log(), bytes(ptx).decode()


@needs_extra
@pytest.mark.parametrize(
    "starts",
    [BUSIEST, pytest.param(("",), marks=pytest.mark.slow)],
    ids=["the busiest kernels", "every kernel"],
)
def test_training_follows_the_cpu_and_what_it_launched_links_without_spills(monkeypatch, starts):
    simulate("test_training.py", PGTERM_LAUNCHES=str(Path("launches").absolute()))
    gpu = types.SimpleNamespace(compute_capability=(9, 0))
    context = types.SimpleNamespace(device=gpu)
    monkeypatch.setattr("numba.cuda.cudadrv.devices.get_context", lambda *_: context)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)
    monkeypatch.setattr("numba.cuda.codegen.CUDACodeLibrary.get_asm_str", lambda *_: "")  # unused

    kernels = launched(Path("launches"))
    assert {label.split()[0] for label, _ in kernels} == every_kernel()
    assert all(any(label.startswith(start) for label, _ in kernels) for start in starts)
    for (label, signature), entry in kernels.items():
        if not label.startswith(starts):
            continue
        said, ptx = linked(entry, signature)
        print(
            label, *re.findall(r"\d+ (?:registers|bytes smem|bytes spill stores)", said), sep=", "
        )
        assert "atom." not in ptx and not (label.startswith(FLOAT32_ONLY) and ".f64" in ptx), label
        # A robot's equations hold more float64s at once than any thread has registers.
        assert "Robot" in label or set(re.findall(r"(\d+) bytes spill", said)) == {"0"}, label


ON_THE_STAND_IN = """
import json, stand_in_gpu as gpu, pgterm

def run(lanes, device):
    options = dict(num_envs=lanes, batch_size=32 * lanes, epochs=4, minibatches=4, layer_size=8)
    config = pgterm.configure(estimator="ppo", n_iter=1000, device=device, **options)
    marks = [(x, gpu.N.copy()) for _, x in zip(range(3), pgterm.train(config))]
    return [marks[2][0].grad_norm, marks[2][0].baseline_loss], marks[2][1] - marks[1][1]

pgterm.training.run.CHECKPOINT_SECONDS = float("inf")
print(json.dumps([run(8, "cpu"), run(8, "cuda"), run(16, "cuda"), gpu.N]))
"""


@pytest.mark.slow
@needs_extra
@pytest.mark.skipif(not (SHARED.exists() and which("gcc")), reason="it needs the shared stand-in")
def test_on_the_stand_in_an_iteration_asks_little_of_the_host():
    script = f"import pgterm.training.run\n{ON_THE_STAND_IN}"
    variables = os.environ | {"PYTHONPATH": str(SHARED / "tools")}
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    (expected, _), (found, small), (_, large), total = json.loads(done.stdout)
    assert found == pytest.approx(expected, rel=1e-4)
    assert not any(name.startswith("FAULT") for name in total)
    assert small == large and small["launch"] <= 80 and "cuMemAlloc" not in small
    assert sum(small.get(kind, 0) for kind in ("HtoD", "DtoH", "DtoD")) <= 8


@pytest.mark.slow
@needs_extra
def test_the_command_follows_the_cpu_under_the_simulator_as_it_comes():
    line = "train --estimator gae -n 1 -b 8 --ep-len 4 -eb 0 -l 0 -bgs 1 --json"
    simulated = finish(launch(f"{line} --device cuda", {"NUMBA_ENABLE_CUDASIM": "1"})).records
    expected = finish(launch(line)).records
    assert simulated[0]["versions"]["gpu"] == "simulated"
    for name in ("env_steps", "train_return", "grad_norm", "baseline_loss"):
        assert simulated[1][name] == pytest.approx(expected[1][name], rel=2e-3)


def test_with_no_gpu_it_says_so_and_writes_nothing():
    outcome = finish(launch("train --device cuda", {"CUDA_VISIBLE_DEVICES": ""}))
    assert outcome.status == 2
    assert re.search("use --device cpu|needs the cuda extra", outcome.err)
    assert not Path("sessions").exists()
