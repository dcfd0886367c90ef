"""What one PPO iteration asks of the host and the driver, under a stand-in for the GPU.

PYTHONPATH=../shared/tools python tests/benchmarks/gpu_host.py [ENV]

The stand-in is slow, so it skips the networks' passes and the shuffle, which leave zeros.
"""

import ctypes
import itertools
import re
import statistics
import sys
import tempfile
import time

import stand_in_gpu as gpu

import pgterm
from pgterm.training import run
from pgterm.training.cuda import readiness

ITERATIONS, STEPS = 6, 64
WIDTH = 4  # to be quick. It changes no count, and only the weights' share of the bytes
SKIPPED = "fused|mlp|losses|shuffle"


def zeroed(size):
    ctypes.memset(int(pointer := gpu.alloc(size)), 0, size)
    return pointer


def named(library):
    """With its module's and its own name, which the stand-in cuts short."""
    found = gpu.get_cufunc(library)
    found.kernel = re.sub(r"B\d+v.*", "", library._entry_name), *found.kernel[1:]
    return found


def launch(stream, grid, kernel, *arguments):
    """The stand-in's own checks of each argument are no part of the host's time."""
    began, before = time.perf_counter(), gpu.T["fake"]
    gpu.EXEC = not re.search(SKIPPED, kernel[0])
    gpu.launch(stream, grid, kernel, *arguments)
    gpu.T["fake"] = before + time.perf_counter() - began


def iterations(env, lanes):
    """The counts and the host's seconds of each iteration but the first two."""
    options = {"num_envs": lanes, "batch_size": STEPS * lanes, "epochs": 4, "minibatches": 4}
    with tempfile.TemporaryDirectory() as folder:
        config = pgterm.configure(
            env=env, estimator="ppo", device="cuda", n_iter=1000, layer_size=WIDTH, **options
        )
        records = itertools.islice(pgterm.train(config, f"{folder}/run"), ITERATIONS)
        marks = [(gpu.N.copy(), time.perf_counter() - gpu.T["fake"]) for _ in records]
    return [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(marks[1:])]


if __name__ == "__main__":
    gpu.D.driver.cuMemAlloc, readiness.check_kernels = zeroed, lambda *_: None
    gpu.dispatcher.launch, gpu.codegen.CUDACodeLibrary.get_cufunc = launch, named
    run.CHECKPOINT_SECONDS = float("inf")
    for lanes in (64, 4096):
        counts, seconds = zip(*iterations((*sys.argv, "CartPole-v1")[1], lanes), strict=True)
        kinds = "HtoD", "DtoH", "DtoD"
        print(
            f"{lanes} lanes: {max(x['launch'] for x in counts)} launches, "
            f"{max(sum(x[kind] for kind in kinds) for x in counts)} copies of "
            f"{max(sum(x[f'{kind} bytes'] for kind in kinds) for x in counts):,} bytes, "
            f"{max(x['cuMemAlloc'] for x in counts)} allocations, "
            f"{1000 * statistics.median(seconds):.1f} ms on the host",
            flush=True,
        )
