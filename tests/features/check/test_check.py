import itertools

import numpy as np
import pytest

from pgterm.features.check.exercises import EXERCISES, Case, cases
from pgterm.features.check.marking import mark
from pgterm.kernels.rollout import scans

LIKE = {"total": "discounted-return", "to": "reward-to-go", "gae": "gae", "silent": "reward-to-go"}


def check(cli, name, *more):
    return cli(f"check student_answers:{name} --like {LIKE[name.split('_')[0]]}", *more)


@pytest.mark.parametrize(
    "name",
    [
        *("total", "total_at_each_step", "to_go", "to_go_in_arrays", "to_go_by_popping"),
        *("gae", "gae_as_in_the_course", "gae_in_another_order", "gae_of_one_path"),
        *("gae_as_in_cleanrl", "to_go_undiscounted", "to_go_like_its_rewards"),
    ],
)
def test_a_right_function_passes_however_it_takes_its_numbers(cli, name):
    outcome = check(cli, name, "--json")
    assert outcome.status == 0 and outcome.records[0]["agrees"], outcome.out
    assert bool(outcome.records[0]["advice"]) == (name == "to_go_like_its_rewards")


@pytest.mark.parametrize(
    ("name", "steps", "words"),
    [
        ("total_late", 1, "off by one"),
        ("to_go_from_the_start", 2, "discounting from the episode's start"),
        ("to_go_skipping", 1, "off by one"),
        ("to_go_leaking", 2, "leaking across episodes."),
        ("to_go_raising", 1, "IndexError"),
        ("to_go_odd", 3, "got       [4, 5, 5]"),
        ("silent", 1, "needs a return statement"),
        ("gae_bootstrapping", 2, "mistake: bootstrapping a terminal state"),
        ("gae_leaking", 2, "leaking across episodes."),
        ("gae_without_the_last", 1, "no bootstrapping"),
        ("gae_without_dones", 1, "terminal state, and leaking across episodes"),
    ],
)
def test_a_wrong_one_gets_its_smallest_failing_input_and_its_mistake(cli, name, steps, words):
    outcome, (report,) = check(cli, name), check(cli, name, "--json").records
    assert outcome.status == 1 and words in outcome.out and "expected" in outcome.out
    assert len(next(iter(report["input"].values()))) == steps
    assert bool(report["mistake"]) == (name not in ("to_go_raising", "to_go_odd", "silent"))


@pytest.mark.parametrize("like", EXERCISES)
def test_the_cases_tell_every_classic_mistake_from_the_rest(like):
    for mistake in (each for each in EXERCISES[like].mistakes if "\n" not in each.says):
        functions = {
            "discounted-return": lambda rewards, gamma: made(rewards, [0] * len(rewards), gamma),
            "reward-to-go": lambda rewards, dones, gamma: made(rewards, dones, gamma),
            "gae": lambda rewards, values, last_value, dones, gamma, lam: made(
                rewards, dones, gamma, [*values, last_value], lam
            ),
        }

        def made(rewards, dones, gamma, values=(), lam=1, compute=mistake.compute):
            return compute(Case([*rewards], [*map(bool, dones)], values, gamma, lam))

        assert mark(functions[like], "f", like).advice == mistake.says


def test_its_definition_of_reward_to_go_is_the_trainers():
    for case in cases(with_dones=True, with_last_value=False):
        out = np.zeros(len(case.rewards))
        scans.reward_to_go(
            np.array(case.rewards), np.array(case.dones, np.uint8), out.copy(), case.gamma, out
        )
        assert EXERCISES["reward-to-go"].compute(case) == pytest.approx(out)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("student_answers:total", "--like discounted-return or"),
        ("student_answers:nope --like gae", "has no function 'nope'"),
        ("student_answers.py:total --like gae", "takes (rewards, gamma), and --like needs"),
        ("nowhere:f --like gae", "no module nowhere"),
        ("--env Nope-v0", "doesn't exist"),
    ],
)
def test_bad_usage_is_explained(cli, line, words):
    outcome = cli(f"check {line}")
    assert outcome.status == 2 and words in outcome.err


def test_an_environment_gets_its_first_look_and_nothing_is_saved(cli, tmp_path):
    (look,) = cli("check --env small_envs:Picky-v0 --json").records
    assert look["masked"] and look["episodes"] and not look["fault"]
    assert "can train" in cli("check --env CartPole-v1").out
    raised = cli("check --env small_envs:Faulty-v0 --env-arg fault=raise")
    assert raised.status == 1 and "small_envs.py, line" in raised.out
    assert not [*tmp_path.iterdir()]


RIGHT_GAE = """
def gae(rewards, values, dones, gamma, lam):
    advantages, onward = [0.0] * len(rewards), 0.0
    for t in reversed(range(len(rewards))):
        delta = rewards[t] + gamma * values[t + 1] * (1 - dones[t]) - values[t]
        advantages[t] = onward = delta + gamma * lam * (1 - dones[t]) * onward
    return advantages
"""
BUGS = {
    "λ without γ": ("gamma * lam", "lam"),
    "leaking across episodes": ("(1 - dones[t]) * onward", "onward"),
    "summing the wrong way": ("reversed(range(len(rewards)))", "range(len(rewards))"),
    "returns, not advantages": ("return advantages", "return [*map(sum, zip(advantages, values))]"),
}


def marked(*edits):
    source, names = RIGHT_GAE, {}
    for old, new in edits:
        source = source.replace(old, new)
    exec(source, names)
    return mark(names["gae"], "gae", "gae")


@pytest.mark.parametrize("count", range(1, 5))
def test_several_mistakes_at_once_are_all_named(count):
    for bugs in itertools.combinations(BUGS, count):
        assert {*marked(*map(BUGS.get, bugs)).mistake.split(", and ")} == {*bugs}


def test_a_right_line_is_not_blamed_for_a_later_fault():
    assert "return statement" in marked(("return advantages", "pass")).got
    assert "line 7" in marked(("return advantages", "return advantage")).got
