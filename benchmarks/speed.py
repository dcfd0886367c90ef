"""pgterm's speed and memory, beside its peers. It needs Linux, two cores and nothing else running.

Each line gives both medians, then the median ratio of the turns and their range.
"""

import argparse
import functools
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import busy
from measuring import compare, pgterm, run

HERE = Path(__file__).resolve().parent

EXERCISE = "--env_name CartPole-v0 -n 100 -b 1000 -rtg -na"
# The peers normalise neither observations nor rewards, and are timed without evaluation.
PPO = "train --estimator ppo -eb 0 --no-normalize-observations --no-normalize-rewards"
WIDE = f"{PPO} --num-envs 64 -b 8192 --epochs 4 --minibatches 4 --total-steps 524288"
WIDE_CARTPOLE, WIDE_PENDULUM = f"{WIDE} -lr 1e-3", f"{WIDE} --env Pendulum-v1"
NARROW = "--env HalfCheetah-v5 --num-envs 1 --epochs 10 --minibatches 32 --total-steps 20480"
CHEETAH = (
    "train --env_name HalfCheetah-v4 -n 15 -b 5000 -eb 3000 -rtg --discount 0.95 -lr 0.01 "
    "--use_baseline -blr 0.01 -bgs 5"
)
PENDULUM = "train --env_name InvertedPendulum-v4 -n 100 -b 1000 -eb 1000 -rtg -na -lr 0.02"
LANDER = (
    "train --env LunarLander-v3 --ep-len 1000 --discount 0.99 -b 2000 -eb 2000 -l 3 -s 128 "
    "-lr 0.001 -rtg --use-baseline --gae-lambda 0.98 --time-limit terminal --raw-actions -n 25"
)
HOPPER = "train --env Hopper-v5 --estimator ppo -n 25"
# As many episodes to an evaluation as the peer has, once they are long.
OUR_SOLVE = "train --tuned -b 2048 --minibatches 8 --target 475 -eb 10000"
# The settings of `peers/sb3_trpo.py`, and each task's limit on the KL.
TRPO = "--estimator trpo -eb 0 --num-envs 2 --epochs 20 --minibatches 16 --cg-iterations 25"
TRPO_TASKS = {"HalfCheetah-v5": 0.04, "Hopper-v5": 0.01}
WORKLOADS = {
    "the exercise": f"train {EXERCISE}",
    "wide PPO": WIDE_CARTPOLE,
    "narrow PPO": f"{PPO} {NARROW}",
    "TRPO": f"train {TRPO} --env Hopper-v5 --total-steps 102400",
    "Taxi": "train --env Taxi-v4 --estimator ppo -n 30",
    "InvertedPendulum": PENDULUM,
    "HalfCheetah": CHEETAH,
    "LunarLander": LANDER,
    "Hopper": HOPPER,
}


def peer(python, driver, options=""):
    return run([python, str(HERE / "peers" / driver), *options.split()])


def exercise(turns):
    compare(
        "exercise, steps/s, against PyTorch",
        turns,
        lambda seed: pgterm(f"train {EXERCISE} --seed {seed}").rate,
        lambda seed: peer(ARGUMENTS.torch, "plain_torch.py", str(seed)).rate,
    )


def wide(turns):
    for env, line in (("CartPole-v1 1e-3", WIDE_CARTPOLE), ("Pendulum-v1 3e-4", WIDE_PENDULUM)):
        compare(
            f"wide PPO, {env}, steps/s, against rejax",
            turns,
            lambda _, line=line: pgterm(line).rate,
            lambda _, env=env: peer(ARGUMENTS.rejax, "rejax_ppo.py", env).rate,
        )


def narrow(turns):
    compare(
        "narrow PPO, HalfCheetah, steps/s, against Stable-Baselines3",
        turns,
        lambda _: pgterm(f"{PPO} {NARROW}").rate,
        lambda seed: peer(ARGUMENTS.torch, "sb3_ppo.py", f"narrow {seed}").rate,
    )


def trpo(turns):
    for env, limit in TRPO_TASKS.items():
        line = f"train {TRPO} --env {env} --target-kl {limit} --total-steps 102400"
        compare(
            f"TRPO, {env}, steps/s, against sb3-contrib",
            turns,
            lambda seed, line=line: pgterm(f"{line} --seed {seed}").rate,
            lambda seed, task=f"{env} 10240 {limit}": (
                peer(ARGUMENTS.torch, "sb3_trpo.py", f"{task} {seed}").rate
            ),
        )


def plugins(turns):
    for own, built_in in (("users_estimators:gae", "gae"), ("users_estimators:clipped", "ppo")):
        line = f"train -n {600 if built_in == 'gae' else 60} --estimator"
        compare(
            f"{own}, steps/s, against {built_in}",
            turns,
            lambda _, line=f"{line} {own}": (
                run(
                    [sys.executable, "-m", "pgterm", *line.split(), "--json"],
                    PYTHONPATH=str(HERE.parent / "tests" / "support"),
                ).rate
            ),
            lambda _, line=f"{line} {built_in}": pgterm(line).rate,
        )


def solve(turns):
    def solves_a_second(finished):
        assert finished.last["eval_return"] >= 475, "it did not solve the task"
        return 1 / finished.seconds

    compare(
        "launch to solved, per second, against Stable-Baselines3",
        turns,
        lambda seed: solves_a_second(pgterm(f"{OUR_SOLVE} --seed {seed}")),
        lambda seed: solves_a_second(peer(ARGUMENTS.torch, "sb3_ppo.py", f"solve {seed}")),
    )


def release(turns):
    """Evaluation's steps count too."""
    for name, line in WORKLOADS.items():
        ours, theirs = [], []
        pgterm(line, python=ARGUMENTS.release)  # fills its cache

        def rate(runs, seed, line=line, **options):
            runs.append(pgterm(f"{line} --seed {seed}", **options))
            return (runs[-1].last["env_steps"] + runs[-1].last["eval_steps"]) / runs[-1].last[
                "wall_s"
            ]

        compare(
            f"{name}, steps/s, against another release",
            turns,
            functools.partial(rate, ours),
            functools.partial(rate, theirs, python=ARGUMENTS.release),
        )
        sizes = (statistics.median(x.megabytes for x in runs[-turns:]) for runs in (ours, theirs))
        print("  peak memory: {:.0f} MB against {:.0f}".format(*sizes))


def collecting(finished):
    """Training steps for each second of collecting them, less a first batch that starts workers."""
    first, *rest = (record for record in finished.records if "collect_s" in record)
    return (rest[-1]["env_steps"] - first["env_steps"]) / sum(each["collect_s"] for each in rest)


def python(turns):
    for method in ("-rtg -na -n 100", "--estimator ppo -n 50"):
        line = f"train --stepper gymnasium -eb 0 {method}"
        compare(
            f"collecting from Gymnasium's CartPole, {method}, against a bare loop",
            turns,
            lambda seed, line=line: collecting(pgterm(f"{line} --seed {seed}")),
            lambda _: peer(sys.executable, "bare_steps.py").rate,
        )


def workers(turns):
    loops = round(190e-6 / min(timeit.repeat(lambda: busy.work(4000), number=1, repeat=999)) * 4000)
    for method in ("-rtg -na -b 2000 -n 15", "--estimator ppo -n 15"):
        line = f"train --env busy:Busy-v0 --env-arg loops={loops} -eb 0 {method}"
        compare(
            f"collecting at 200 µs a step, {method}, two cores against one",
            turns,
            lambda _, line=line: collecting(pgterm(line, cores=2, PYTHONPATH=str(HERE))),
            lambda _, line=line: collecting(pgterm(line, PYTHONPATH=str(HERE))),
        )


def compiling(turns):
    def first_iteration(line, **options):
        with tempfile.TemporaryDirectory() as empty:
            return pgterm(f"{line} -n 1", cores=2, PGTERM_CACHE=empty, **options).arrivals[1]

    for line in ("train", "train --estimator ppo --env LunarLander-v3"):
        compare(
            f"seconds from an empty cache to the first iteration, another release against {line}",
            turns,
            lambda _, line=line: first_iteration(line, python=ARGUMENTS.release),
            lambda _, line=line: first_iteration(line),
        )
    for env in ("Blackjack-v1", "Taxi-v4", "CartPole-v1", "Hopper-v5", "Crumbs-v0"):
        seconds = first_iteration(f"train --estimator ppo --env {env}")
        print(f"the same for PPO on {env}: {seconds:.1f} s")


def cores(turns):
    for name, line in (("CartPole", WIDE_CARTPOLE), ("Pendulum", WIDE_PENDULUM)):
        compare(
            f"wide PPO, {name}, steps/s, two cores against one",
            turns,
            lambda _, line=line: pgterm(line, cores=2).rate,
            lambda _, line=line: pgterm(line).rate,
        )


def threads(turns):
    """Every workload, and batches around the size at which a second thread starts to pay."""
    lines = WORKLOADS | {
        "TRPO, HalfCheetah": f"train {TRPO} --env HalfCheetah-v5 --total-steps 102400",
        "gae": "train -n 600 --estimator gae",
        "ppo": "train -n 60 --estimator ppo",
        "to 475": OUR_SOLVE,
        "Gymnasium": "train --stepper gymnasium -eb 0 -rtg -na -n 100",
        **{f"-b {x}": f"train -rtg -na -b {x} --total-steps 1e6" for x in (2500, 4000, 8000)},
    }
    for name, line in lines.items():
        compare(
            f"{name}, steps/s, the default on two cores against one thread",
            turns,
            lambda _, line=line: pgterm(line, cores=2).rate,
            lambda _, line=line: pgterm(f"{line} --threads 1", cores=2).rate,
        )


def tiles(turns):
    """Only on a CPU that has AVX-512."""
    program = (
        "import json, itertools; from pgterm.features.bench.cpu import rates;"
        "print(json.dumps([*itertools.islice(rates(), 2)][1]._asdict()))"
    )
    shares = []

    def passes(**variables):
        return run([sys.executable, "-c", program], **variables).records[0]

    def native(_):
        shares.append(measured := passes())
        return measured["gflops"]

    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    label = "2x64 forward and backward, GFLOP/s, AVX2 against this CPU's own"
    compare(label, turns, lambda _: passes(**avx2)["gflops"], native)
    print(f"  share of peak: {statistics.median(each['share_of_peak'] for each in shares):.0%}")


def launch(turns):
    def first_run():
        with tempfile.TemporaryDirectory() as empty:
            return pgterm("train", cores=2, PGTERM_CACHE=empty)

    pgterm("train")
    for name, start in (("an empty cache", first_run), ("a warm cache", lambda: pgterm("train"))):
        runs = [start() for _ in range(turns)]
        seconds = statistics.median(each.arrivals[1] for each in runs)
        megabytes = max(each.megabytes for each in runs)
        print(f"launch to first iteration, {name}: {seconds:.2f} s, {megabytes:.0f} MB")


def scaling(turns):
    for line, size in (("train -rtg -eb 0 -n 30", 10_000), (f"{PPO} -n 10", 8192)):
        compare(
            f"seconds, -b {10 * size} against -b {size}, {line[:21]}",
            turns,
            lambda _, run=f"{line} -b {10 * size}": pgterm(run).last["wall_s"],
            lambda _, run=f"{line} -b {size}": pgterm(run).last["wall_s"],
        )
    compare(
        "MB, 20,000 iterations against 2,000",
        1,
        lambda _: pgterm("train -rtg -n 20000").megabytes,
        lambda _: pgterm("train -rtg -n 2000").megabytes,
    )
    humanoid = "train --env Humanoid-v5 --estimator gae -l 3 -s 256 -b 50000 -n 3"
    print(f"Humanoid, -l 3 -s 256 -b 50000, two cores: {pgterm(humanoid, 2).megabytes:.0f} MB")


def checkpoints(turns):
    program = """
import json, os, sys, time
from pgterm.cli import main
from pgterm.training.trainer import Trainer
from pgterm.store.writer import SessionWriter
spent, results = [], os.fdopen(os.dup(1), "w")
def timed(function):
    def call(*arguments):
        started, result = time.perf_counter(), function(*arguments)
        spent.append(time.perf_counter() - started)
        return result
    return call
Trainer.state, SessionWriter.checkpoint = timed(Trainer.state), timed(SessionWriter.checkpoint)
main([*sys.argv[1:], "--json"])
print(json.dumps({"saving_s": sum(spent)}), file=results, flush=True)
"""
    for name, line in (("exercise", f"train {EXERCISE}"), ("wide PPO", WIDE_CARTPOLE)):
        runs = [run([sys.executable, "-c", program, *line.split()]) for _ in range(turns)]
        share = statistics.median(r.records[-1]["saving_s"] / r.last["wall_s"] for r in runs)
        print(f"checkpoints' share of training time, {name}: {share:.1%}")


ALL = (
    exercise,
    wide,
    narrow,
    trpo,
    plugins,
    solve,
    release,
    python,
    workers,
    cores,
    threads,
    tiles,
)
ALL += (launch, compiling, scaling, checkpoints)
CHECKS = {check.__name__: check for check in ALL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)} (default: all)")
    parser.add_argument("--torch", help="a Python that has PyTorch and Stable-Baselines3")
    parser.add_argument("--rejax", help="a Python that has rejax")
    parser.add_argument("--release", help="a Python that has the release of pgterm to compare with")
    parser.add_argument("--turns", type=int, default=5)
    ARGUMENTS = parser.parse_args()
    for name in ARGUMENTS.checks or CHECKS:
        CHECKS[name](ARGUMENTS.turns)
