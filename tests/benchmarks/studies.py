"""How long sweeps, comparisons, the inspector and the variance lab take, from launch to exit."""

import argparse
import itertools
import json
import shlex
import statistics
import tempfile
from pathlib import Path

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


def inspecting(_):
    """In each variant's first seed, the update that is the most steps past a checkpoint."""
    for log in sorted(ARGUMENTS.runs.glob("*/*seed=1/log.jsonl")):
        records = [*map(json.loads, log.read_text("utf-8").splitlines())][1:-1]
        steps = [0, *(record["env_steps"] for record in records)]
        saved = sorted(int(each.stem) for each in log.parent.glob("checkpoints/*.npz"))
        first, stop = max(itertools.pairwise(saved), key=lambda gap: steps[gap[1]] - steps[gap[0]])
        opened = pgterm(f"inspect {shlex.quote(str(log.parent))} --update {stop - 1}", cores=2)
        assert opened.records[0]["policy_digest"] == records[stop - 1]["policy_digest"]
        name = log.parent.relative_to(ARGUMENTS.runs)
        print(
            f"inspecting {name}, {stop - first} updates from a checkpoint: {opened.seconds:.2f} s"
        )


CHECKS = {check.__name__: check for check in (reproduce, sweep, comparing, exact, inspecting)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)} (default: all)")
    parser.add_argument("--torch", help="a Python that has PyTorch")
    parser.add_argument("--runs", type=Path, help="the folder that `pgterm reproduce all` filled")
    parser.add_argument("--turns", type=int, default=3)
    ARGUMENTS = parser.parse_args()
    for name in ARGUMENTS.checks or CHECKS:
        CHECKS[name](ARGUMENTS.turns)
