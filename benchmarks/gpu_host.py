"""What a PPO iteration asks of the host, for one large run and for a group, with no GPU behind it.

python benchmarks/gpu_host.py

The kernels are skipped. In place of their figures, the host gets random ones.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
import pgterm
from pgterm.jobs.groups import train_together
from pgterm.jobs.messages import Job
from pgterm.training.cuda import fresh, iterations, readiness
from stand_in import GPU

dice = np.random.default_rng(0)
marks = []


def invent_figures(outcomes):
    def invented(flight, *given):
        began = time.perf_counter()
        for array in (flight._figures, flight._tallies):
            for name in array.dtype.names:
                if array.dtype[name].kind == "f":
                    array[name] = 400 * dice.random(len(array))
        flight._tallies["episodes"], flight._tallies["steps"] = 2, 600
        flight._figures["train_episodes"] = 9
        flight._figures["env_steps"] = 2048 * (flight._plans.settings["iteration"] + 1)
        marks.append((began, time.perf_counter(), GPU.counts.copy()))
        return outcomes(flight, *given)

    return invented


def measure(runs, iterations, **options):
    marks.clear()
    with tempfile.TemporaryDirectory() as folder:
        config = {"estimator": "ppo", "device": "cuda", "n_iter": iterations} | options
        jobs = [Job(pgterm.configure(**config, seed=x), Path(folder, f"{x}")) for x in range(runs)]
        began = time.perf_counter()
        errors = {getattr(news, "error", "") for _, news in train_together(jobs, lambda _: False)}
        ended = time.perf_counter()
    assert errors == {""}, errors
    inventing = sum(stop - start for start, stop, _ in marks[:-1])
    each = (marks[-1][0] - marks[0][0] - inventing) / (len(marks) - 1) / runs
    counts = marks[11][2] - marks[1][2]
    print(
        f"{runs} x {options or 'the defaults'}: {1e6 * each:.1f} µs for each run's iteration; "
        f"{counts['launches'] / 10:g} launches and {counts['allocations']} allocations an "
        f"iteration; {1e3 * (marks[0][0] - began) / runs:.1f} ms to start a run, and "
        f"{1e3 * (ended - marks[-1][1]) / runs:.1f} to end it",
        flush=True,
    )


if __name__ == "__main__":
    GPU.runs_kernels, readiness.check_kernels = False, lambda *_: None
    iterations.InFlight.outcomes = invent_figures(iterations.InFlight.outcomes)
    add = fresh.Supply.add
    fresh.Supply.add = lambda supply, lengths, *rest: add(supply, lengths + 300, *rest)
    large = {"num_envs": 4096, "batch_size": 4096 * 64, "epochs": 4, "minibatches": 4}
    for runs, options in ((1, {}), (1, {}), (1, large), (1024, {})):
        measure(runs, 200, **options)
