"""How long sweeps, comparisons, the inspector and the variance lab take, from launch to exit."""

import argparse
import itertools
import json
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from measuring import compare, pgterm, run
from speed import HERE


def seconds(line, turns):
    return statistics.median(pgterm(line, cores=2).seconds for _ in range(turns))


def reproduce(turns):
    theirs = [ARGUMENTS.torch, str(HERE / "peers" / "plain_torch.py"), "1"]
    compare(
        "seconds, reproduce cartpole's 80 runs on two cores against one run in PyTorch",
        turns,
        lambda _: pgterm("reproduce cartpole --seeds 10", cores=2).seconds,
        lambda _: run(theirs).seconds,
    )


def sweep(turns):
    line = "sweep --estimator gae -b 4000 -n 100 --vary gae-lambda=0.9,0.95,0.99 --seeds 10"
    compare(
        "seconds, a sweep of 30 runs on one core against two",
        turns,
        lambda _: pgterm(line).seconds,
        lambda _: pgterm(line, cores=2).seconds,
    )


def comparing(turns):
    with tempfile.TemporaryDirectory() as folder:
        grid = "--vary lr=0.001,0.003,0.01,0.03 --vary discount=0.9,0.95,0.98,0.99,1"
        pgterm(f"sweep -rtg -n 200 {grid} --seeds 10 --out {folder}/runs", cores=2)
        taken = seconds(f"compare {folder}/runs", turns)
    print(f"comparing 200 sessions of 200 iterations: {taken:.2f} s")


def exact(turns):
    line = "variance --env FrozenLake-v1 --env-arg map_name=8x8 --horizon 100 --discount 0.99"
    for name, more in (("exact", "--repeats 0"), ("exact and measured", "")):
        print(f"FrozenLake 8x8 at horizon 100, {name}: {seconds(f'{line} {more}', turns):.2f} s")


def megabytes_in(folder):
    return sum(each.stat().st_size for each in Path(folder).rglob("*") if each.is_file()) / 2**20


def everything(turns):
    def timed(python):
        with tempfile.TemporaryDirectory() as folder:
            taken = pgterm(f"reproduce all --out {folder}", cores=2, python=python).seconds
            sizes = {each.name: round(megabytes_in(each)) for each in Path(folder).iterdir()}
        print(f"  {taken:.0f} s, and MiB: {sizes}", flush=True)
        return taken

    ratios = [timed(ARGUMENTS.release) / timed(sys.executable) for _ in range(turns)]
    print(f"reproduce all: {statistics.median(ratios):.3g}x as fast as another release")


def inspecting(_):
    """In one seed of each of gae's variants, the update that takes the longest to recompute."""
    with tempfile.TemporaryDirectory() as folder:
        pgterm(f"reproduce gae --seeds 1 --out {folder}", cores=2)
        print(f"one seed of reproduce gae: {megabytes_in(folder):.1f} MiB")
        for log in sorted(Path(folder).glob("*/*/log.jsonl")):
            records = [*map(json.loads, log.read_text("utf-8").splitlines())][1:-1]
            costs = [0, *itertools.accumulate(x["collect_s"] + x["update_s"] for x in records)]
            saved = sorted({0, *(int(each.stem) for each in log.parent.glob("checkpoints/*.npz"))})
            first, stop = max(itertools.pairwise(saved), key=lambda x: costs[x[1]] - costs[x[0]])
            opened = pgterm(f"inspect {shlex.quote(str(log.parent))} --update {stop - 1}", cores=2)
            assert opened.records[0]["policy_digest"] == records[stop - 1]["policy_digest"]
            print(f"  {stop - first} updates from a checkpoint: {opened.seconds:.2f} s")


def large_csv(turns):
    """A monitor's log of 192 MiB."""
    draws, rows = np.random.default_rng(0), 9_400_000
    lengths, times = draws.integers(10, 500, rows), (draws.random(rows) / 100).cumsum()
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        file.write('#{"t_start": 1.0, "env_id": "CartPole-v1"}\nr,l,t\n')
        episodes = zip(lengths.tolist(), times.tolist(), strict=True)
        file.writelines(f"{length}.0,{length},{time:.5f}\n" for length, time in episodes)
        file.flush()
        compare(
            "seconds to compare a large CSV, another release against this",
            turns,
            lambda _: pgterm(f"compare {file.name}", 2, ARGUMENTS.release).seconds,
            lambda _: pgterm(f"compare {file.name}", 2).seconds,
        )


ALL = reproduce, sweep, comparing, exact, inspecting, large_csv, everything
CHECKS = {check.__name__: check for check in ALL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)} (default: all)")
    parser.add_argument("--torch", help="a Python that has PyTorch")
    parser.add_argument("--release", help="a Python that has the release of pgterm to compare with")
    parser.add_argument("--turns", type=int, default=3)
    ARGUMENTS = parser.parse_args()
    for name in ARGUMENTS.checks or CHECKS:
        CHECKS[name](ARGUMENTS.turns)
