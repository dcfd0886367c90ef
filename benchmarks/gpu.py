"""pgterm's speed on a GPU beside rejax's, through the command. It needs JAX and rejax for CUDA.

python benchmarks/gpu.py [--turns N] [--jax PYTHON] [ROW ...]

A rate is the training steps of all the runs, in a second of training. pgterm logs, evaluates and
saves meanwhile. Launch to exit adds starting Python, the check of the kernels, making the sessions
and choosing their best policies. Compiling is left out on both sides.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pgterm


class Row(NamedTuple):
    """The first seven are rejax's arguments."""

    runs: int
    envs: int
    steps: int
    epochs: int
    minibatches: int
    iterations: int
    width: int = 64
    env: str = "CartPole-v1"


ROWS = {
    "128-runs": Row(128, 8, 256, 10, 8, 100),
    "1024-runs": Row(1024, 8, 256, 10, 8, 100),
    "1024-wide-runs": Row(1024, 64, 128, 4, 4, 50),
    "4096-envs": Row(1, 4096, 64, 4, 4, 300),
    "32768-envs": Row(1, 32768, 64, 4, 4, 60),
    "2x256": Row(1, 4096, 64, 4, 4, 100, width=256),
    "cheetah": Row(1, 4096, 64, 4, 4, 150, env="HalfCheetah-v5"),
}
ARITHMETICS = ("", "--tf32")

# rejax compiles once, and then trains again for each line that it is sent.
SERVE = """
import sys, rejax_runs
rate = rejax_runs.prepare(*map(int, sys.argv[1:]))
for _ in sys.stdin:
    print(rate(), flush=True)
"""


class Timing(NamedTuple):
    rate: float
    training_s: float
    launch_to_exit_s: float
    megabytes: float
    mean_return: float


def ours(row, arithmetic):
    line = (
        f"{'train' if row.runs == 1 else f'sweep --seeds {row.runs}'} --device cuda {arithmetic} "
        f"--env {row.env} --estimator ppo -lr 1e-3 --num-envs {row.envs} -b {row.envs * row.steps} "
        f"--epochs {row.epochs} --minibatches {row.minibatches} -n {row.iterations} -s {row.width}"
    )
    with tempfile.TemporaryDirectory() as folder:
        out, began = Path(folder, "out"), time.perf_counter()
        command = [sys.executable, "-m", "pgterm", *line.split(), "--out", out, "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        assert done.returncode == 0, done.stderr
        lasts = [pgterm.load(log.parent).last for log in out.rglob("log.jsonl")]
        size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    assert len(lasts) == row.runs
    training = max(last.wall_s for last in lasts)
    rate = sum(last.env_steps for last in lasts) / training
    returns = [last.eval_return for last in lasts]
    return Timing(rate, training, seconds, size / 1e6, statistics.mean(returns))


def start_peer(row, python):
    """A function that times rejax on this row, or None if it lacks the task."""
    if row.env != "CartPole-v1":
        return None
    folders = [str(Path(__file__).parent / "peers"), os.environ.get("PYTHONPATH", "")]
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONPATH": os.pathsep.join(folders)}
    process = subprocess.Popen(
        [python, "-c", SERVE, *map(str, row[:7])],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def rate():
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return rate


def report(name, row, peer, turns):
    theirs, mine = [], {arithmetic: [] for arithmetic in ARITHMETICS}
    for _ in range(turns):
        theirs += [peer()] if peer else []
        for arithmetic, timings in mine.items():
            timings.append(ours(row, arithmetic))
    print(name + (f", rejax {statistics.median(theirs) / 1e6:.1f}M steps/s" if peer else ""))
    for arithmetic, timings in mine.items():
        middle = Timing(*map(statistics.median, zip(*timings, strict=True)))
        ratios = [f"{a.rate / b:.2f}x" for a, b in zip(timings, theirs, strict=False)]
        print(
            f"  {arithmetic or 'default':7} {middle.rate / 1e6:6.1f}M steps/s",
            *ratios,
            f"in {middle.training_s:.1f} s; {middle.launch_to_exit_s:.1f} s from launch to exit; "
            f"{middle.megabytes:.0f} MB; last return {middle.mean_return:.0f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*ROWS], help=", ".join(ROWS))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--jax", default=sys.executable, help="a Python that has rejax")
    arguments = parser.parse_args()
    rows = {name: ROWS[name] for name in arguments.rows}
    peers = {name: start_peer(row, arguments.jax) for name, row in rows.items()}
    with ThreadPoolExecutor(3 * len(rows)) as pool:  # everything compiles, before anything is timed
        brief = {row._replace(runs=min(row.runs, 2), iterations=2) for row in rows.values()}
        warming = [pool.submit(ours, row, each) for row in brief for each in ARITHMETICS]
        for each in warming + [pool.submit(peer) for peer in peers.values() if peer]:
            each.result()
    for name, row in rows.items():
        report(name, row, peers[name], arguments.turns)


if __name__ == "__main__":
    main()
