import random
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATORS
from pgterm.features.lessons import theorem
from pgterm.features.lessons.diagram import draw_diagram
from pgterm.features.lessons.lesson import EXHIBITS, Lesson, find_lesson, lesson_files, read_lesson
from pgterm.features.sweep.commands import add_sweep_arguments
from pgterm.features.sweep.grid import grid, read_varied
from pgterm.ui.dials import read_number
from pgterm.ui.options import Parser, options_from
from pgterm.ui.render import RenderContext, spelt_out
from running import TESTS


def facts(name, **dials):
    return EXHIBITS[name](**dials).facts()


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        *((right, "Right") for right in ("0.3", "+.3", "3/10", "0,3", " 0.30 ", "30%", "3e-1")),
        *((right, "Right") for right in ("0.1*4*0.75", "0,1 × 4 (1 − 25%)", "e^0 * .09^.5")),
        *((wrong, "not a number") for wrong in ("9^9^9^9", "(-1)^.5", "2*", "a", "1 2", "1//2")),
        ("0.1", "multiplies by π"),
        ("−0.3", "the sign is not"),
        ("3", "step size"),
        ("0.4", "multiplied by the gradient"),
        ("0.31", "Close"),
        ("7", "Not 7"),
        ("1/0", "not a number"),
        ("", "The answer: 0.3"),
    ],
)
def test_the_exercise_reads_answers_and_knows_the_slips(typed, words):
    attempt = read_lesson(find_lesson("1")).attempt(2)
    attempt.answer(typed)
    assert words in attempt.answered + attempt.verdict
    assert (attempt.solution == "-0.3") == (words in ("Right", "The answer: 0.3"))


@given(st.text("0123456789.,/+-e% x*^()", max_size=12))
def test_any_typing_is_a_finite_number_or_a_message(text):
    try:
        assert abs(read_number(text)) < float("inf")
    except UsageError as error:
        assert "not a number" in str(error)


@pytest.mark.parametrize("file", lesson_files(), ids=lambda file: file.stem)
def test_every_page_accepts_its_answer_and_prints_in_ascii(cli, file):
    lesson = read_lesson(file)
    for index, page in enumerate(lesson.pages):
        attempt = lesson.attempt(index)
        attempt.answer(page.answer if page.choices else attempt.solution)
        if page.then:
            attempt.answer(attempt.solution)
        assert attempt.result == "right"
    printed = cli(f"learn {file.stem} --ascii").out
    assert printed.isascii() and "{" not in printed
    assert max(map(len, printed.splitlines())) <= 80


@pytest.mark.parametrize("name", EXHIBITS)
def test_no_turning_breaks_an_exhibit(name):
    exhibit, rng = EXHIBITS[name](), random.Random(0)
    for _ in range(3 if name == "corridor-runs" else 40):
        dial = rng.choice(exhibit.DIALS)
        turned = dial.turned(exhibit[dial.name], rng.choice([-1, 1]))
        exhibit.turn(
            dial.name,
            turned if name == "corridor-runs" else rng.choice([dial.low, dial.high, turned]),
        )
        for key in rng.choices([*exhibit.ACTIONS], k=3) if exhibit.ACTIONS else ():
            exhibit.act(key)
        assert spelt_out(
            exhibit.draw(RenderContext(*rng.choice([(78, 14), (130, 30), (5, 1)]), True)).plain
        ).isascii()


@given(st.floats(0.05, 0.95), st.integers(2, 6), st.floats(0.1, 0.9))
def test_the_claims_about_credit(prob, steps, discount):
    fork = facts("fork", prob=prob)
    terms = theorem.theorem_terms(theorem.FORK, prob).values()
    by_states = sum(probability * prob * (1 - prob) * (a - b) for probability, a, b in terms)
    assert [fork["mean_update"], by_states] == pytest.approx([fork["true_slope"]] * 2, abs=1e-8)

    plain = facts("delayed-credit", prob=prob, steps=steps)
    assert [plain["whole_mean"], plain["to_go_mean"]] == pytest.approx([plain["true_slope"]] * 2)
    assert plain["to_go_spread"] < plain["whole_spread"]
    faded = facts("delayed-credit", prob=prob, steps=steps + 1, discount=discount)
    assert [faded["whole_mean"], faded["weighted_mean"]] == pytest.approx([faded["true_slope"]] * 2)
    assert faded["to_go_mean"] > faded["true_slope"] * 1.01


@given(st.floats(0.05, 0.95), st.floats(-4, 24))
def test_the_claims_about_baselines(prob, baseline):
    fair = facts("baseline", prob=prob, baseline=baseline)
    assert fair["mean"] == pytest.approx(fair["true_slope"])
    best = facts("baseline", prob=prob, baseline=fair["best_baseline"])
    assert best["spread"] == pytest.approx(0, abs=1e-9)
    assert facts("baseline", prob=prob, baseline=baseline, after_a=3)["mean"] < 0


def test_the_lettered_answers_agree_with_the_figures():
    trap = facts("trap")
    assert trap["trapped"] >= trap["runs"] / 3 > 10 * trap["trapped_with_baseline"]
    assert facts("baseline", baseline=24)["spread"] > facts("baseline")["spread"]
    assert facts("gae", trace_decay=0)["advantage_1"] == facts("gae")["error_1"]
    assert facts("gae", trace_decay=1)["advantage_1"] == facts("gae")["monte_carlo_1"]
    assert facts("ppo", ratio=1.8)["penalised_good"] < facts("ppo", ratio=1.3)["penalised_good"]


def test_the_documented_lesson_is_listed_and_taken(cli, monkeypatch):
    page = (TESTS.parent / "docs/reference/lessons.md").read_text(encoding="utf-8")
    Path("mine.toml").write_text(
        re.search(r"```toml\n(.*?)```", page, re.S)[1], encoding="utf-8-sig"
    )
    monkeypatch.setenv("PGTERM_LESSONS", ".")
    assert cli("learn --json").records[0][-1]["number"] == 12
    assert cli("learn 12 --json").records[0]["pages"][0]["answer"] == "0.9"
    assert [name for name in EXHIBITS if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ('exhibit = "nope"', "page 1: no exhibit 'nope'; there are update"),
        ('exhibit = "update"\ndials = { p = 1 }', "no dial 'p'"),
        ('exhibit = "update"\ndials = { prob = 2 }', "π must be from"),
        ('exhibit = "update"\nafter = "{nope}"', "has no fact 'nope'"),
        ('exhibit = "update"\nask = "?"\nchoices = ["x"]\nanswer = "b"', "one of the letters a"),
        ('exhibit = "update"\nasks = "?"', "unknown field `asks`"),
        ("exhibit = update", "line 5"),
        ('ask = "?"\nchoices = ["x"]\nanswer = "a"\nwrong = { a = "" }', "not one of its wrong"),
        ('[run]\nsays = ""\nvary = { estimator = ["os:system"] }', "imports nothing"),
        ('[run]\nsays = ""\nvary = { discount = [2] }', "--discount must be"),
    ],
)
def test_a_teachers_mistake_is_named(cli, page, words):
    Path("mine.toml").write_text(f'title = "t"\n[[page]]\ntitle = "t"\ntext = ""\n{page}')
    outcome = cli("learn mine.toml")
    assert outcome.status == 2
    assert words in outcome.err


def test_a_teachers_page_needs_no_exhibit_and_prints_in_pure_ascii(cli):
    page = '[[page]]\ntitle = "Où"\ntext = "η ≈ ½, “∞” 中"\n'
    Path("mine.toml").write_text(f'title = "T"\n{page}', encoding="utf-8")
    assert cli("--ascii learn mine.toml").out.split("\n")[:3] == [
        "== Ou ==",
        "",
        'eta ~ 1/2, "inf" ?',
    ]
    Path("mine.toml").write_text(f'title = "T"\n{page}[[page]]\ntitle = "x"', encoding="utf-8")
    assert "`text` - at page 2" in cli("learn mine.toml").err


LESSONS = [read_lesson(file) for file in lesson_files()]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.title)
def test_every_question_knows_wrong_answers_and_every_problem_is_drawn(lesson):
    assert len(lesson.recap) >= 3 and lesson.run.says
    for index, page in enumerate(lesson.pages):
        attempt = lesson.attempt(index)
        assert page.diagram or page.shown_first
        if page.choices:
            wrong = sorted({*"abc"[: len(page.choices)]} - {page.answer})
        else:
            exact = abs(float(attempt.solution))
            wrong = [f"{x:.4g}" for x, _ in attempt.slips if abs(abs(x) - exact) > 0.02 * exact]
        assert wrong, page.title
        for typed in wrong:
            attempt.answer(typed)
            assert attempt.open and len(attempt.verdict) > 25, (page.title, attempt.verdict)


@pytest.mark.parametrize(
    "term",
    [
        *("policy", "return", "trajectory", "logit", "softmax", "gradient", "baseline", "variance"),
        *("advantage", "discount", "critic", "TD error", "KL", "bias", "batch", "Fisher", "group"),
        *("Gaussian", "local optimum", "average reward", "on-policy distribution"),
    ],
)
def test_a_term_is_defined_on_the_page_where_it_first_appears(term):
    def uses(page):
        return re.search(rf"\b{term}\b", " ".join(f"{page.text} {page.after}".split()))

    first = next(page for lesson in LESSONS for page in lesson.pages if uses(page))
    assert any(term in each for each in Lesson("", [first]).terms()), first.title


def test_a_lessons_run_is_the_sweep_that_it_prints():
    for lesson in (each for each in LESSONS if each.run.vary):
        parser = Parser("sweep", "")
        add_sweep_arguments(parser)
        typed = parser.parse(shlex.split(lesson.run.command())[2:])
        jobs = grid(options_from(typed), [*map(read_varied, typed.vary)], typed.seeds, None)
        assert [job.config for job in jobs] == lesson.run.configs()


@given(st.floats(0.01, 0.99), st.lists(st.integers(-9, 9), min_size=4, max_size=4))
def test_the_claims_about_trust_regions_and_groups(prob, returns):
    near = facts("trust-region", prob=prob, step=1e-3)
    assert near["kl"] == pytest.approx(near["fisher"] * 1e-6 / 2, rel=1e-2)
    group = facts("group", **{f"return_{n}": x for n, x in enumerate(returns, 1)})
    batch = SimpleNamespace(
        whole_return=lambda: np.array(returns, float), group_mean=np.mean, rounding=0
    )
    for name in ("rloo", "grpo"):
        trained = ESTIMATORS[name].estimate(batch, SimpleNamespace(group_size=4)).advantages
        assert [group[f"{name}_{n}"] for n in (1, 2, 3, 4)] == pytest.approx(trained)


def test_a_handout_has_the_corridors_curve_and_episodes(cli):
    page = cli("learn 2 --plain --ascii").out.split("== ")[2]
    assert "true mean" in page and "episode 300" in page
    assert page.count("*") > 40


@given(st.lists(st.tuples(*[st.text("ab|試 ", max_size=4)] * 3), min_size=1, max_size=6))
def test_any_diagram_shows_each_of_its_labels(arrows):
    drawn = draw_diagram(arrows, RenderContext(200, 60)).plain
    assert all(label.strip() in drawn for _, label, _ in arrows)
