"""Whether "solved", --target and the best policy are what they claim to be, and what they cost."""

import argparse
import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from measuring import compare, pgterm, run
from pgterm.config.permits import Permit
from pgterm.runs.rewind import Rewinder
from pgterm.stats.claims import reached
from pgterm.store.columns import ColumnLog
from pgterm.store.log import SessionLog
from pgterm.training.turns import to_the_end
from speed import EXERCISE, OUR_SOLVE

JUDGED = (
    "--estimator gae",
    "--estimator ppo --env InvertedPendulum-v5 --total-steps 40000",
    "--estimator ppo --env InvertedPendulum-v5",
)

PARTS = {
    "with_test": "tests",
    "_ending": "the ranking and the last tests",
    "_count": "the shortlist",
    "checkpoint": "the candidates' checkpoints",
}
# The same command, trusting one evaluation and keeping no best policy.
WITHOUT = """
import sys
from pgterm.cli import main
from pgterm.runs import evaluation, run
def untested(_, record, trainer):
    yield from ()
    return record
evaluation.Tester.with_test = untested
def unjudged(*_):
    yield from ()
    return ()
evaluation.Tester.at_the_end = unjudged
run.Shortlist.note = lambda *_: None
run.reached_target = lambda config, last: last and last.eval_return >= (config.target or 1e30)
main([*sys.argv[1:], "--json"])
"""
# Both sides of this ratio come from one run, so the machine's drift cancels.
TIMED = """
import inspect, json, os, sys
from pgterm.cli import main
from pgterm.kernels.compiler.jit import clock
from pgterm.runs import evaluation, run
spent, results = [], os.fdopen(os.dup(1), "w")
def timed(owner, name):
    function = getattr(owner, name)
    def call(*arguments):
        started, result = clock(), function(*arguments)
        if name != "checkpoint" or arguments[1] % 10:  # each tenth would be written anyway
            spent.append((name, clock() - started))
        return result
    def pausing(*arguments):
        started = clock()
        result = yield from function(*arguments)
        spent.append((name, clock() - started))
        return result
    setattr(owner, name, pausing if inspect.isgeneratorfunction(function) else call)
for name in ("_count", "_ending"):
    timed(run.Run, name)
timed(run.SessionWriter, "checkpoint")
timed(evaluation.Tester, "with_test")
main([*sys.argv[1:], "--json"])
names = "with_test", "_ending", "_count", "checkpoint"
parts = {name: sum(seconds for each, seconds in spent if each == name) for name in names}
added, after = sum(parts.values()), parts["_ending"] + parts["checkpoint"]
print(json.dumps({"added_s": added, "after_s": after} | parts), file=results, flush=True)
"""


def score(session, at=""):
    """Over 200 fresh episodes in Gymnasium's own CartPole."""
    return pgterm(f"play {session} --episodes 200 {at}").records[-1]["mean_return"]


def targets(_):
    """The first twenty seeds that stop."""
    scores, seed = [], 0
    with tempfile.TemporaryDirectory() as folder:
        while len(scores) < 20:
            session = Path(folder, str(seed := seed + 1))
            if pgterm(f"train --target 475 --seed {seed} --out {session}").last["iteration"] < 199:
                scores.append(score(session))
    good = sum(each >= 465 for each in scores)
    print(f"{good} of 20 runs that stopped score at least 465; the least, {min(scores):.1f}")
    print(f"that took {seed} seeds")


def best(_):
    with tempfile.TemporaryDirectory() as folder:
        pairs = []
        for seed in range(1, 11):
            pgterm(f"train --seed {seed} --out {folder}/{seed}")
            pairs.append([score(f"{folder}/{seed}", at) for at in ("--at best", "")])
    print("best and last:", ", ".join(f"{best:.0f} and {last:.0f}" for best, last in pairs))
    print("their means:", *(f"{statistics.mean(each):.0f}" for each in zip(*pairs, strict=True)))


def worth(run, updates, level):
    """A policy's mean over 200 episodes that no test saw. A hopeless one gets only its first 20."""
    to_the_end(run.go_to(updates))
    returns = []
    while len(returns) < 200 and not (len(returns) >= 20 and np.mean(returns) < level / 2):
        returns += run.trainer.play(10**9 + 1000 * updates + len(returns), 10_000).returns.tolist()
    return np.mean(returns[:200])


def truth(_):
    """Each claim of "first solved" against every policy of its run, on seeds 1 to 40."""
    for options in JUDGED:
        claims = false = ended_there = missed = 0
        delays = []
        for seed in range(1, 41):
            with tempfile.TemporaryDirectory() as folder:
                pgterm(f"train {options} --seed {seed} --out {folder}/run")
                log = ColumnLog(f"{folder}/run")
                level = log.header.environment.solved
                claim = reached(log, level)
                with contextlib.closing(Rewinder(SessionLog(log.path), Permit())) as rewound:
                    claims += bool(claim)
                    false += bool(claim) and worth(rewound, claim.iteration + 1, level) < level
                    stays_from = log.length
                    while stays_from and worth(rewound, stays_from, level) >= level:
                        stays_from -= 1
            if stays_from < log.length:
                ended_there += 1
                missed += not claim
                delays += [max(claim.iteration - stays_from, 0) / log.length] if claim else []
        print(
            f"{options}: {false} of {claims} claims are false; {missed} of {ended_there} runs that "
            f"end at the level are missed; the claim is late by {np.median(delays):.1%} of the "
            f"run, and at most {max(delays):.1%}",
            flush=True,
        )


def cost(turns):
    shares, parts = [], []
    for seed in range(1, turns + 1):
        ran = run([sys.executable, "-c", TIMED, *f"train {EXERCISE} --seed {seed}".split()])
        added, whole = ran.records[-1]["added_s"], ran.last["wall_s"] + ran.records[-1]["after_s"]
        shares.append(added / (whole - added))
        parts.append([ran.records[-1][name] / (whole - added) for name in PARTS])
    span = f"{min(shares):.1%} to {max(shares):.1%}"
    print(f"added to the exercise's training time: {statistics.median(shares):.1%} ({span})")
    medians = np.median(parts, axis=0)
    print(", ".join(f"{words} {x:.1%}" for words, x in zip(PARTS.values(), medians, strict=True)))
    for name, line in (("exercise", f"train {EXERCISE}"), ("solving", OUR_SOLVE)):
        compare(
            f"{name}, seconds from launch to exit, against trusting one evaluation",
            turns,
            lambda seed, line=line: pgterm(f"{line} --seed {seed}").seconds,
            lambda seed, line=line: (
                run([sys.executable, "-c", WITHOUT, *f"{line} --seed {seed}".split()]).seconds
            ),
        )


CHECKS = {check.__name__: check for check in (truth, targets, best, cost)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)} (default: all)")
    parser.add_argument("--turns", type=int, default=20)
    arguments = parser.parse_args()
    for name in arguments.checks or CHECKS:
        CHECKS[name](arguments.turns)
