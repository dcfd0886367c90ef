"""The long versions of three tests. Run them by name: pytest -s tests/robustness.py"""

import collections
import random

import gymnasium
from hypothesis import given, settings

import damaged_logs
import random_kills
from running import finish, launch


def test_a_hundred_kills():
    moments, left = random.Random(0), collections.Counter()
    for kill in range(100):
        simulator = list(random_kills.EVERY_RUN)[kill % len(random_kills.EVERY_RUN)]
        left[simulator, random_kills.kill_and_resume(simulator, f"run-{kill}", moments)] += 1
    print(left)


@settings(max_examples=15_000)
@given(content=damaged_logs.logs())
def test_minutes_of_fuzzing(cli, content):
    damaged_logs.shows_or_refuses(cli, content)


def test_every_registered_environment_trains_or_is_refused():
    ids, trained = list(gymnasium.registry), []
    for id in ids:
        outcome = finish(launch(f"train --env {id} -n 2 -b 100 -eb 0 --ep-len 100 --json"))
        assert "Traceback" not in outcome.err
        if outcome.status == 0:
            assert len(outcome.records) == 4
            trained.append(id)
        else:
            assert outcome.status == 2
            print(outcome.err.strip())
    print(f"{len(trained)} of {len(ids)} train: {' '.join(trained)}")
