"""The statistics across tasks beside rliable's, on the same matrices.

python benchmarks/aggregates.py PYTHON    a Python that has rliable
"""

import json
import subprocess
import sys

import numpy as np

from pgterm.stats import tasks

THEIRS = """
import json, sys
import numpy as np
from rliable import library, metrics

first, second, thresholds = map(np.array, json.load(sys.stdin))
names = "iqm", "mean", "median", "optimality_gap"
summed = lambda x: np.array([getattr(metrics, f"aggregate_{name}")(x) for name in names])
chance = metrics.probability_of_improvement
found = [
    library.get_interval_estimates({"": first}, summed, reps=20_000),
    library.create_performance_profile({"": first}, thresholds, reps=5000),
    library.get_interval_estimates({"": (first, second)}, chance, reps=1000),
]
rows = [[np.ravel(x[""]).tolist(), *np.reshape(y[""], (2, -1)).tolist()] for x, y in found]
print(json.dumps(rows))
"""

if __name__ == "__main__":
    random, thresholds = np.random.default_rng(0), np.linspace(0, 1.5, 16)
    for seeds, count in ((5, 3), (10, 7)):
        first, second = random.gamma(4, random.uniform(0.1, 0.3, count), (2, seeds, count)).round(2)
        given = json.dumps([each.tolist() for each in (first, second, thresholds)])
        theirs = json.loads(
            subprocess.check_output([sys.argv[1], "-c", THEIRS], input=given.encode())
        )
        profile = tasks.profile(first.T, thresholds)
        intervals = tasks.aggregates(first.T), [tasks.improvement(first.T, second.T)]
        summed, chance = (
            np.array([(x.value, x.low, x.high) for x in each]).T for each in intervals
        )
        ours = {
            "aggregates": summed,
            "profile": [profile.share, profile.low, profile.high],
            "improvement": chance,
        }
        for (name, own), other in zip(ours.items(), theirs, strict=True):
            gaps = abs(np.array(own) - other)
            print(
                f"{seeds} seeds of {count} tasks, {name}: the figures differ by "
                f"{gaps[0].max():.0e}, and the intervals' ends by {gaps[1:].max():.3f}"
            )
