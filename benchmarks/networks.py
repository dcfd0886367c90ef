"""Memory and convolutions: their speed beside Stable-Baselines3's, and their scores.

The tasks and the peer's driver are in ../shared. It needs Linux, and nothing else running.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from measuring import compare, pgterm, run

SHARED = Path(__file__).resolve().parents[2] / "shared"

# The peer's settings. It is timed without evaluation, and normalises only the task with memory.
PPO = "train --estimator ppo -eb 0 -b 1024 --minibatches 4 -lr 1e-3"
PICTURES = f"{PPO} --epochs 4 --discount 0.5 --activation relu"
PICTURES += " --no-normalize-observations --no-normalize-rewards --env tasks:Stripe"
WORKLOADS = {
    "memory": f"{PPO} --env tasks:cartpole_without_velocities --layers gru64-64 --discount 0.98",
    "small": f"{PICTURES} --layers conv16k3s2-conv16k3s2-64",
    "atari": f"{PICTURES} --env-arg side=84 --env-arg channels=4"
    " --layers conv32k8s4-conv64k4s2-conv64k3-512",
}
STEPS = {"memory": (102400, 10240), "small": (40960, 20480), "atari": (8192, 4096)}  # ours, theirs


def ours(line, **options):
    return pgterm(line, PYTHONPATH=str(SHARED / "cases"), **options)


def final_return(finished, wanted=20):
    """The mean over the last batches that hold that many training episodes."""
    total = episodes = 0
    for each in reversed(finished.records):
        if episodes < wanted and each.get("train_episodes"):
            total += each["train_return"] * each["train_episodes"]
            episodes += each["train_episodes"]
    return round(total / episodes, 2)


def speed(arguments):
    for name, line in WORKLOADS.items():
        runs = {"ours": [], "theirs": []}

        def our_rate(seed, line=line, name=name, runs=runs):
            runs["ours"].append(ours(f"{line} --total-steps {STEPS[name][0]} --seed {seed}"))
            return runs["ours"][-1].rate

        def their_rate(seed, name=name, runs=runs):
            driver = SHARED / "peers" / "sb3_networks.py"
            runs["theirs"].append(
                run([arguments.torch, driver, name, *map(str, (STEPS[name][1], seed))])
            )
            return runs["theirs"][-1].records[-1]["steps_per_s"]

        compare(f"{name}, steps/s", arguments.turns, our_rate, their_rate)
        sizes = (
            statistics.median(x.megabytes for x in side[-arguments.turns :])
            for side in runs.values()
        )
        print("  peak memory: {:.0f} MB against {:.0f}".format(*sizes), flush=True)


def scores(_):
    lines = {
        "memory": f"{WORKLOADS['memory']} --total-steps 99328",
        "small": f"{WORKLOADS['small']} --total-steps 39936",
        "Recall, delay 10": "train --estimator ppo --env tasks:Recall --layers gru64-64",
        "Recall, delay 50": "train --estimator ppo --env tasks:Recall --layers gru64-64"
        " --env-arg delay=50",
        "GearAndThrottle": "train --estimator ppo --env awkward:GearAndThrottle",
    }
    for name, line in lines.items():
        finals = [final_return(ours(f"{line} --seed {seed}")) for seed in range(1, 6)]
        print(f"{name}, seeds 1 to 5: {json.dumps(finals)}", flush=True)


def third_party(_):
    """It needs popgym, minigrid and minatar beside pgterm."""
    repeat = "--env popgym:popgym-RepeatFirstEasy-v0 --total-steps 500000"
    corridor = "--env minigrid:MiniGrid-MemoryS7-v0 --wrapper minigrid.wrappers:ImgObsWrapper"
    corridor += " --total-steps 2500000 --epochs 4 -lr 1e-3 --entropy-bonus 0.03"
    breakout = "--env minatar:MinAtar/Breakout-v1 --total-steps 3000000 --epochs 4 --anneal-lr"
    breakout += " -lr 1e-3 --entropy-bonus 0.01"
    tasks = {
        "RepeatFirstEasy": (repeat, "gru64-64", "64-64"),
        "MiniGrid-MemoryS7": (corridor, "conv16k2-conv32k2-gru64-64", "conv16k2-conv32k2-64-64"),
        "Breakout": (breakout, "conv16k3-64-64", "64-64"),
    }
    for name, (line, *networks) in tasks.items():
        for layers in networks:
            finished = ours(f"train --estimator ppo -eb 0 {line} --layers {layers}")
            score = final_return(finished, 200)
            print(f"{name}, {layers}: {score}, in {finished.seconds:.0f} s", flush=True)


def compiling(_):
    lines = {
        "perceptron": "train --estimator ppo",
        "memory": "train --estimator ppo --env CartPoleNoVel-v1 --layers gru64-64",
        "pictures": "train --estimator ppo --env Crumbs-v0",
        "memory, in Python": WORKLOADS["memory"],
        "pictures, in Python": WORKLOADS["small"],
    }
    for name, line in lines.items():
        with tempfile.TemporaryDirectory() as cache:
            finished = ours(f"{line} -n 1", PGTERM_CACHE=cache)
        print(f"{name}, from an empty cache: {finished.seconds:.0f} s", flush=True)


if __name__ == "__main__":
    checks = {each.__name__: each for each in (speed, scores, third_party, compiling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(checks)} (default: all)")
    parser.add_argument("--torch", help="a Python that has Stable-Baselines3 and sb3-contrib")
    parser.add_argument("--turns", type=int, default=3)
    given = parser.parse_args()
    for check in given.checks or checks:
        checks[check](given)
