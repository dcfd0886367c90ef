import csv
from pathlib import Path

import numpy as np
import pytest

import pgterm
from running import write_log

ENDS = {"CartPole-v1": (20, 420), "Pendulum-v1": (-1200, -200)}  # the first is solved at 420


def write_study(shares, envs=ENDS, seeds=5, **options):
    """A variant ends at its share of the way between a task's ends, and each seed a bit higher."""
    for env in envs:
        zero, one = ENDS[env]
        for estimator, share in shares.items():
            for seed in range(seeds):
                returns = [zero, *[zero + (share + seed / 100) * (one - zero)] * 19]
                own = {"env": env, "estimator": estimator, "seed": seed, **options}
                solved = 420.0 if env == "CartPole-v1" else None
                write_log(
                    f"study/{env}-{estimator}-{seed}", None, solved, own, train_return=returns
                )


def test_scores_run_from_untrained_to_solved_or_else_to_the_best_run(cli):
    write_study({"gae": 0.46, "ppo": 0.96})
    *each, across = cli("compare study --json").records
    assert [x["env"] for x in each] == [*ENDS]
    assert [(x["zero"], x["one"], x["one_is"]) for x in across["scales"]] == [
        (20, 420, "solved"),
        (-1200, pytest.approx(-200), "the best run"),
    ]
    assert [(x["label"], x["score"]["iqm"]) for x in across["variants"]] == [
        ("ppo", pytest.approx(0.98)),
        ("gae", pytest.approx(0.48)),
    ]
    assert all(
        x["score"]["low"] < x["score"]["iqm"] < x["score"]["high"] for x in across["variants"]
    )
    (pair,) = across["pairs"]
    assert (pair["first"], pair["probability"], pair["verdict"]) == (
        "ppo",
        pytest.approx(1),
        "better",
    )
    printed = " ".join(cli("compare study").out.split())
    assert "-1200.0 (untrained) -200.0 (the best run)" in printed
    assert "P(ppo > gae, on a random task) = 1.00" in printed


def test_the_user_gives_the_ends_in_the_command_or_in_python(cli):
    write_study({"ppo": 0.48})
    *_, across = cli(
        "compare study --json --normalize -1200..800 --normalize cartpole=20..820"
    ).records
    in_python = pgterm.compare(
        "study", normalize={"CartPole-v1": (20, 820), "Pendulum": (-1200, 800)}
    )
    assert (
        across["variants"][0]["score"]["iqm"]
        == in_python.variants[0].score.iqm
        == pytest.approx(0.25)
    )
    assert in_python.tasks["Pendulum-v1"].variants[0].final.iqm == pytest.approx(-700)
    for flags, said in (
        ("Hopper=0..1", "the runs are on"),
        ("5..5", "two different"),
        ("5", "two numbers"),
    ):
        outcome = cli(f"compare study --normalize {flags}")
        assert outcome.status == 2 and said in outcome.err


def test_a_variant_that_lacks_a_task_is_left_out_and_few_seeds_decide_nothing(cli):
    write_study({"gae": 0.1, "ppo": 0.9}, seeds=2)
    write_study({"trpo": 0.5}, envs=["CartPole-v1"])
    found = pgterm.compare("study")
    assert found.left_out == ["trpo"] and [x.verdict for x in found.pairs] == ["too few seeds"]
    assert "too narrow" in cli("compare study").out


def test_labels_that_differ_between_tasks_are_joined_by_a_name(cli):
    write_study({"gae": 0.5}, envs=["CartPole-v1"])
    write_study({"ppo": 0.5}, envs=["Pendulum-v1"])
    outcome = cli("compare study --json")
    assert len(outcome.records) == 2 and "NAME=PATTERN" in outcome.err
    assert [x.label for x in pgterm.compare("mine=study/*").variants] == ["mine"]


def test_tables_keep_a_users_text_as_text(cli):
    write_study({"gae": 0.46, "ppo": 0.96}, exp_name="[a_b] 5% | x")
    for name in ("t.md", "t.tex", "s.csv --scores", "s.png --scores"):
        assert cli(f"export study --out {name}").status == 0
    markdown, latex = (" ".join(Path(x).read_text().split()) for x in ("t.md", "t.tex"))
    assert r"| [a\_b] 5% \| x: ppo | 0.98 [" in markdown
    assert r"\midrule {}[a\_b] 5\% \textbar{} x: ppo & 0.98 [" in latex
    assert r"Pendulum-v1 & $-$1200.0 (untrained)" in latex and latex.count(r"\begin{table}") == 3
    rows = [*csv.DictReader(Path("s.csv").read_text().splitlines())]
    assert len(rows) == 20 and float(rows[0]["score"]) == pytest.approx(0.96)
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    assert cli("export study/Cart* --format latex --out one.txt").status == 0
    assert "final" in Path("one.txt").read_text()
    assert "several tasks" in cli("export study/Cart* --scores --out no.csv").err


def test_a_table_shows_a_variant_that_lacks_a_task_and_says_how_many_seeds(cli):
    write_study({"gae": 0.46, "ppo": 0.96})
    write_log("study/lone", options={"estimator": "trpo"}, train_return=[30] * 20)
    assert cli("export study --out t.md").status == 0
    markdown = Path("t.md").read_text()
    assert "lack of runs on some task: trpo" in markdown
    finals = [line for line in markdown.splitlines() if line.startswith(("| Cart", "| Pend"))]
    assert [line.split("|")[-2].split()[-1] for line in finals] == ["(1)", "-"]


def test_two_hundred_variants_print_a_screenful(cli):
    for index, rate in enumerate(np.geomspace(1e-4, 1e-1, 200).tolist()):
        write_log(f"study/{index}", options={"learning_rate": rate}, train_return=[0, index, index])
    printed = cli("compare study").out
    assert len(printed.splitlines()) < 55 and "lr=0.0966 " in printed
    assert "the best 8 of 200 variants" in printed
    assert len(cli("compare study --json").records[0]["variants"]) == 200
