from pathlib import Path

import numpy as np

from pgterm.features.variance import knockout
from pgterm.jobs.search import halving, trials_in
from running import train


def judged(means, noise, seed):
    dice, scores = np.random.default_rng(seed), {name: [] for name in means}
    names, rounds = [*means], knockout.rounds()
    for trials in halving(range(len(names)), rounds, lambda x, _: np.mean(scores[names[x]])):
        for name in (names[each.candidate] for each in sorted(trials)):
            scores[name].append(dice.normal(means[name], noise))
    assert sum(map(len, scores.values())) == sum(trials_in(rounds, len(means)))
    return knockout.verdict(scores)


def test_a_clear_best_wins_and_its_equal_is_named():
    verdict = judged({"a": 0, "b": 10, "c": 0, "d": 3, "e": 1}, 1, 0)
    assert (verdict.winner, verdict.tied, verdict.decisive) == ("b", [], True)
    assert verdict.runner_up == "d" and abs(verdict.lead - 7) < verdict.margin < 2
    twins = [judged({"a": 0, "b": 10, "c": 10}, 1, seed) for seed in range(100)]
    assert np.mean([{x.winner, *x.tied} == {"b", "c"} for x in twins]) > 0.85


def test_among_equals_it_declines_nine_times_in_ten():
    equals = dict.fromkeys("abcdefg", 0)
    assert np.mean([judged(equals, 1, seed).decisive for seed in range(200)]) < 0.1
    assert not judged(equals, 0, 0).decisive


def test_the_lab_recommends_what_learns_and_not_the_least_error(cli):
    train("run", estimator="gae", n_iter=12, batch_size=300, normalize_advantages=True)
    (found,) = cli("variance run --update 0 --gae-lambda 0,1 --batches 10 --race --json").records
    scores = found["race"]["scores"]
    assert found["recommended"] == "gae 1"
    assert min(scores["gae 1"]) > max(scores["gae 0"])
    assert [each.name for each in Path().iterdir()] == ["run"]
