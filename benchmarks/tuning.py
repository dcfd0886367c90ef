"""What `pgterm tune` gains, and whether its intervals hold. Seeds 101 to 140 are the judges.

python benchmarks/tuning.py gains [TASK ...]    against the defaults and random search
python benchmarks/tuning.py intervals           over 20 tunings
python benchmarks/tuning.py optuna PYTHON       a Python with Stable-Baselines3 and Optuna
python benchmarks/tuning.py presets SECONDS ENV ...    tables for pgterm/config/tuned.toml
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import pgterm
from pgterm.features.tune.candidates import Candidates
from pgterm.features.tune.commands import request_for
from pgterm.jobs.messages import Job
from pgterm.jobs.scheduler import LocalScheduler
from pgterm.jobs.search import Searches, Trial
from pgterm.runs.origins import Origin
from pgterm.stats.seeds import estimate, mann_whitney
from pgterm.ui.curves import with_interval

HERE = Path(__file__).parent.absolute()
BUDGET, JUDGES = 60, range(101, 141)

# None has a preset. They and their lengths were fixed before any was tuned.
TASKS = {
    "reacher": {"env": "Reacher-v5", "estimator": "ppo", "total_steps": 40_000},
    "blackjack": {"env": "Blackjack-v1", "estimator": "gae", "total_steps": 20_000},
    "drone": {"env": "own_tasks:Drone", "estimator": "ppo", "total_steps": 50_000},
    "bakery": {"env": "own_tasks:Bakery", "estimator": "ppo", "total_steps": 60_000},
}
QUICK = [
    {"env": "CartPole-v1", "estimator": "gae", "total_steps": 20_000},
    {"env": "Acrobot-v1", "estimator": "ppo", "total_steps": 20_000},
    {"env": "Pendulum-v1", "estimator": "ppo", "total_steps": 30_000},
    {"env": "FrozenLake-v1", "estimator": "reward-to-go", "total_steps": 30_000},
    {"env": "own_tasks:Drone", "estimator": "ppo", "total_steps": 20_000},
]


def tune(budget=BUDGET, **options):
    with tempfile.TemporaryDirectory() as folder:
        return pgterm.tune(budget=budget, out=folder, **options)


@contextlib.contextmanager
def trials_of(configs):
    with contextlib.closing(LocalScheduler(keeps_workers=True)) as scheduler:
        yield Searches(scheduler, lambda i, seed: Job(replace(configs[i], seed=seed), Path()))


def final_returns(config, seeds=JUDGES):
    with trials_of([config]) as searches:
        searches.start(iter([[Trial(0, seed) for seed in seeds]]))
        while searches.under_way:
            list(searches.poll())
    return np.array([each.final for each in searches.outcomes.values()])


def random_search(options, ranges):
    """The best of as many whole runs as fit in the budget, with one seed each, in tune's ranges."""
    candidates = Candidates(request_for(options, Origin(), [], BUDGET, None))
    draw, configs = random.Random(0), []

    def place(span):
        if span.choices:
            return draw.randrange(len(span.choices))
        return draw.uniform(span.place_of(span.low), span.place_of(span.high))

    def one_after_another():
        while not searches.outcomes or time.monotonic() - began < BUDGET:
            values = [span.value_at(place(span)) for span in ranges]
            configs.append(candidates.config_with(ranges, values))
            yield [Trial(len(configs) - 1, 1000 + len(configs))]

    with trials_of(configs) as searches:
        began = time.monotonic()
        for _ in range(LocalScheduler().cores):
            searches.start(one_after_another())
        while searches.under_way:
            list(searches.poll())
    finals = {x.candidate: y.final for x, y in searches.outcomes.items() if y.final is not None}
    return configs[max(finals, key=finals.get)], len(configs)


def gains(*names):
    print("| Task | Defaults | Random search | tune | P(tune > random) | It reported | Seconds |")
    for name in names or TASKS:
        tuning = tune(**TASKS[name])
        drawn, count = random_search(TASKS[name], tuning.ranges)
        finals = [final_returns(x) for x in (tuning.default_config, drawn, tuning.config)]
        default, at_random, tuned = (with_interval(estimate(each)) for each in finals)
        test = mann_whitney(finals[2], finals[1])
        print(
            f"| {name} | {default} | {at_random}, of {count} | {tuned}, of {len(tuning.tried)} | "
            f"{test.probability:.2f}, p={test.p_value:.2g} | {with_interval(tuning.best)}, "
            f"{tuning.verdict} | {tuning.seconds:.0f} |",
            flush=True,
        )


def intervals():
    """Each tuning has seeds of its own, and 40 judges of its own."""
    held = np.zeros(2, int)
    for index in range(20):
        first, options = 1000 * index + 1, QUICK[index % len(QUICK)]
        tuning = tune(budget=6, seed=first, **options)
        pairs = (tuning.best, tuning.config), (tuning.default, tuning.default_config)
        for at, (reported, config) in enumerate(pairs):
            judged = estimate(final_returns(config, range(first + 100, first + 140))).iqm
            held[at] += (is_held := reported.low <= judged <= reported.high)
            words = f"{with_interval(reported)} of {reported.seeds}: {judged:.4g} {is_held}"
            print(options["env"], ("best", "default")[at], words, flush=True)
    print(f"Of 20, the winner's interval held {held[0]}, and the defaults' {held[1]}.")


def optuna(python):
    line = [python, HERE / "peers/sb3_optuna.py", 20 * BUDGET, TASKS["drone"]["total_steps"], 20]
    theirs = json.loads(subprocess.check_output([*map(str, line)]))
    ours = final_returns(tune(**TASKS["drone"]).config, JUDGES[:20])
    finals = theirs.pop("finals")
    print(f"Optuna: {with_interval(estimate(finals))}, {theirs}")
    print(f"tune: {with_interval(estimate(ours))}, {mann_whitney(ours, np.array(finals))}")


def presets(seconds, *envs):
    """From the preset that is there now, whose length stays. `scores.py tuned` uses other seeds."""
    for env in envs:
        tuning = tune(float(seconds), env=env, tuned=True, seed=1001)
        print(f"[{env}]  # {with_interval(tuning.best)}, from {with_interval(tuning.default)}")
        print(pgterm.to_toml(tuning.config), flush=True)


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
    what, *words = sys.argv[1:]
    {each.__name__: each for each in (gains, intervals, optuna, presets)}[what](*words)
