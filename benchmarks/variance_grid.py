"""Whether the estimator that the exact lab predicts is the one that sampling finds best."""

import itertools
from collections import Counter

from pgterm.features.variance.exact import answer
from pgterm.features.variance.records import ExactRequest

# Fixed before any cell was run. All else is at `pgterm variance`'s defaults.
TASKS = "chain", "corridor", "FrozenLake-v1", "CliffWalking-v1"
HORIZONS = 10, 30, 100
EPISODES = 1, 8, 64, 512
CRITIC_ERRORS = 0.0, 0.1, 0.5

if __name__ == "__main__":
    outcomes, winners = Counter(), Counter()
    for cell in itertools.product(TASKS, HORIZONS, EPISODES, CRITIC_ERRORS):
        env, horizon, episodes, wrong = cell
        *_, found = answer(ExactRequest(env, {}, horizon, episodes=episodes, critic_error=wrong))
        if not set(found.predicted) & set(found.measured):
            outcome = "missed"
        elif len(found.measured) == 1:
            outcome = "the only winner"
        else:
            outcome = "first of a tie" if found.measured[0] in found.predicted else "in a tie"
        outcomes[outcome] += 1
        winners[" = ".join(found.predicted)] += 1
        print(*cell, found.predicted, found.measured, outcome, sep="\t", flush=True)
    print(f"the prediction, in {outcomes.total()} cells: {dict(outcomes)}")
    print(f"predicted winners: {dict(winners)}")
