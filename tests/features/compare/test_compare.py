import csv
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import pgterm
from pgterm.features.compare.choosing import Choice, chosen_curves
from pgterm.ui.curves import picture
from running import train, write_log


def variants(levels, seeds=5, length=10):
    for estimator, level in levels.items():
        for seed in range(seeds):
            rising = np.linspace(0, level + seed, length)
            write_log(
                f"runs/{estimator}-{seed}",
                solved=50.0,
                options={"estimator": estimator, "seed": seed},
                train_return=rising,
            )


def test_variants_are_grouped_scored_and_set_against_each_other(cli):
    variants({"reinforce": 48, "gae": 90, "ppo": 91})
    (found,) = cli("compare runs --json").records
    by_label = {each["label"]: each for each in found["variants"]}
    plain = by_label["reinforce"]
    assert (found["horizon"], found["target"]) == (10_000, 50)
    assert plain["finals"] == pytest.approx((48 + np.arange(5)) * 17 / 18)
    assert plain["area"]["iqm"] == pytest.approx(stats.trim_mean(plain["areas"], 0.25))
    assert (plain["reached"], plain["to_target"], by_label["gae"]["to_target"]) == (3, 10_000, 6000)
    verdicts = {(pair["first"], pair["second"]): pair["verdict"] for pair in found["pairs"]}
    assert verdicts == {
        ("ppo", "gae"): "cannot tell",
        ("ppo", "reinforce"): "better",
        ("gae", "reinforce"): "better",
    }
    assert "IQM, 95% interval" in cli("compare runs").out


def test_many_pairs_are_corrected_for_and_a_tie_says_how_many_seeds_would_tell(cli):
    variants({"reinforce": 48, "baseline": 50, "gae": 52, "ppo": 54}, seeds=6)
    pairs = {(x["first"], x["second"]): x for x in cli("compare runs --json").records[0]["pairs"]}
    alone = pairs["gae", "reinforce"]
    assert alone["p_value"] < 0.05 > pairs["ppo", "reinforce"]["p_corrected"]
    assert alone["p_corrected"] == pytest.approx(5 * alone["p_value"])
    assert pairs["ppo", "gae"]["verdict"] == "cannot tell"
    assert 15 < (needed := pairs["ppo", "gae"]["seeds_needed"]) < 40
    assert f"{needed} seeds" in " ".join(cli("compare runs").out.split())


def test_final_is_each_runs_own_end_and_area_is_over_what_they_share(cli):
    write_log("runs/short", options={"n_iter": 10}, train_return=np.arange(1, 11))
    write_log("runs/long", options={"n_iter": 40, "estimator": "gae"}, train_return=range(1, 41))
    found = {x["length"]: x for x in cli("compare runs --json").records[0]["variants"]}
    assert (found[10_000]["final"]["iqm"], found[40_000]["final"]["iqm"]) == (9.5, 38)
    assert found[40_000]["at_horizon"]["iqm"] == 9.5
    assert found[40_000]["area"] == found[10_000]["area"]


def test_every_label_names_its_value_of_each_varied_option(cli):
    for rate, discount in ((0.005, 1.0), (0.005, 0.9), (0.02, 1.0)):  # the first is the default
        options = {"learning_rate": rate, "discount": discount}
        write_log(f"runs/{rate}-{discount}", options=options, train_return=[1, 2])
    for each in cli("compare runs --json").records[0]["variants"]:
        assert each["label"].count("=") == 2


def test_a_figure_takes_a_size_labels_and_a_panel_for_each_environment(cli):
    labels = "--title Results --xlabel Frames --ylabel Score"
    assert cli(f"export examples --out a.svg --size 7x5 {labels}").status == 0
    drawn = Path("a.svg").read_text()
    assert 'width="504pt" height="360pt"' in drawn
    for words in ("Results", "Frames", "Score", "CartPole-v", "LunarLander", "InvertedPendulum"):
        assert words in drawn


def test_what_would_mislead_is_said(cli):
    variants({"reinforce": 48, "gae": 90}, seeds=3)
    shutil.copytree("runs/gae-0", "runs/again")
    cut = Path("runs/gae-1/log.jsonl")
    cut.write_text("".join(cut.read_text().splitlines(True)[:3]))
    Path("runs/reinforce-2/log.jsonl").write_text("broken\n")
    outcome = cli("compare runs")
    words = " ".join((outcome.out + outcome.err).split())
    for said in (
        "too few seeds to tell",
        "left out of the statistics: 1 unfinished",
        "count once",
        "Left out: ",
    ):
        assert said in words


def test_the_examples_compare_by_pattern_and_by_environment(cli):
    (one,) = cli("compare 'examples/cartpole*' --json").records
    assert [each["seeds"] for each in one["variants"]] == [3, 3]
    records = cli("compare examples --json").records
    assert [each["type"] for each in records].count("comparison") == 5


def test_homework_is_laid_over_runs_with_the_courseworks_conventions(cli):
    train("mine", n_iter=8, seed=99, estimator="reward-to-go")
    cli("export mine --out hw/log.csv")
    outcome = cli("compare hw --seeds 5 --json --against 'python run_hw2.py -n 8 -rtg --no_gpu'")
    (work,) = outcome.records[0]["homework"]
    assert (work["label"], work["seeds"]) == ("hw/log.csv", 5)
    assert 0 <= work["inside"] <= 1
    assert (
        pgterm.load(next(Path("sessions").glob("*/seed=1"))).header.config.time_limit == "terminal"
    )
    (both,) = cli("compare hw mine --y eval_averagereturn --json").records
    assert both["metric"] == "eval_return"
    assert both["variants"][0]["areas"] == both["variants"][1]["areas"]


def test_a_broken_run_is_called_far_outside_and_a_right_one_is_not(cli):
    for seed in range(1, 7):
        write_log(f"runs/{seed}", options={"seed": seed}, train_return=[100 + seed] * 5)
    for level, words in ((9, "far outside"), (107, "come first or last"), (103.5, "one more seed")):
        Path("mine.csv").write_text(f"steps,score\n1000,{level}\n5000,{level}\n")
        assert words in " ".join(cli("compare runs 'mi*.csv' --x steps --y score").out.split())


def test_runs_that_stop_at_a_target_are_judged_by_it(cli):
    cli("sweep -rtg -b 300 -n 50 --target 60 --vary lr=0.01,0.02 --seeds 2 --out study")
    (found,) = cli("compare study --json").records
    assert (found["metric"], found["target"]) == ("eval_return", 60)
    assert [(each["reached"], each["stopped_at_target"]) for each in found["variants"]] == [
        (2, 2)
    ] * 2


def test_a_variant_without_the_metric_is_left_out_and_named(cli):
    train("runs/a", n_iter=2)
    train("runs/b", n_iter=2, estimator="gae")
    outcome = cli("compare runs --metric baseline_loss --json")
    assert [each["label"] for each in outcome.records[0]["variants"]] == ["gae"]
    assert "Left out: reinforce, which logs no value loss" in outcome.err


def test_a_tidy_csv_holds_every_record_and_no_formula(cli):
    records = train("=cmd", n_iter=2, exp_name="=1+1", learning_rate=0.1)
    train("other", n_iter=1, exp_name="-x", env="Pendulum-v1")
    assert cli("export =cmd other --out out/all.csv").status == 0
    with Path("out/all.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["exp_name"] for row in rows] == ["'=1+1", "'=1+1", "'-x"]
    assert [float(row["eval_return"]) for row in rows[:2]] == [each.eval_return for each in records]
    assert rows[0]["config_learning_rate"] == "0.1"
    assert float(rows[2]["train_return"]) < 0


def test_tensorboards_own_reader_opens_the_events(cli):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    records = train("runs/a/x", n_iter=3)
    train("runs/b/x", n_iter=1)
    assert len(cli("export runs --format tensorboard --out tb --json").records[0]) == 2
    scalars = reading.EventAccumulator("tb/a/x").Reload().Scalars("eval/return")
    assert [(each.step, each.value) for each in scalars] == [
        (each.env_steps, pytest.approx(each.eval_return)) for each in records
    ]


@pytest.mark.parametrize(
    ("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_a_figure_keeps_names_as_text(cli, ending, start):
    train("run", n_iter=3, exp_name=r"_$\bad{$")
    assert cli(f"export run --out figure.{ending} --smooth 2").status == 0
    content = Path(f"figure.{ending}").read_bytes()
    assert content.startswith(start)
    assert ending != "svg" or rb"_$\bad{$" in content


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("export run --out mine.csv", "exists: choose another --out"),
        ("export run --out figure", "or give a --format"),
        ("export run --out a.png --size 900x2", "--size"),
        ("export examples --out log.csv", "make --out a folder"),
        ("export run --out log.csv --metric kl", "--metric is for figures"),
        ("export run --out mine.csv/a.csv", "cannot write"),
        ("compare run --metric baseline_loss", "none of those sessions logs"),
        ("compare run --metric score", "must be one of"),
        ("compare nothing*", "no session or file fits"),
        ("compare absent.csv", "cannot read absent.csv"),
        ("compare mine.csv --against '-n 1'", "--x and --y from precious"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_lost(cli, line, words):
    train("run", n_iter=1)
    Path("mine.csv").write_text("precious")
    outcome = cli(line)
    assert outcome.status == 2
    assert words in outcome.err
    assert sorted(each.name for each in Path().iterdir()) == ["mine.csv", "run"]
    assert Path("mine.csv").read_text() == "precious"


@pytest.mark.parametrize(
    "out", ["one/log.jsonl", "one/checkpoints/000000001.npz", "other/log.jsonl", "link.csv"]
)
def test_no_export_replaces_part_of_a_session(cli, out):
    train("one", n_iter=1)
    train("other", n_iter=1)
    Path("link.csv").symlink_to("one/log.jsonl")
    before = Path(out).read_bytes()
    outcome = cli(f"export one --out {out} --format csv --force")
    assert outcome.status == 2
    assert "is part of the session" in outcome.err
    assert Path(out).read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="it needs a named pipe")
def test_an_export_goes_through_a_link_or_a_pipe(cli):
    train("one", n_iter=1)
    Path("real.csv").touch(0o600)
    Path("link.csv").symlink_to("real.csv")
    os.mkfifo("pipe.csv")
    with os.fdopen(os.open("pipe.csv", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        for name in ("link.csv", "pipe.csv"):
            assert cli(f"export one --out {name} --force").status == 0
        assert pipe.read() == Path("real.csv").read_text() != ""
    assert Path("link.csv").is_symlink() and Path("pipe.csv").is_fifo()
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600


def test_a_later_releases_estimator_is_compared_too(cli):
    for name in ("ours", "later"):
        write_log(name, train_return=[1, 2, 3])
    log = Path("later/log.jsonl")
    log.write_text(log.read_text().replace('"reinforce"', '"newer"'))
    compared = cli("compare ours later --json").records[0]
    assert {each["label"] for each in compared["variants"]} == {"reinforce", "newer"}


def test_the_verdict_ranks_only_what_was_tested(cli):
    for rank, estimator in enumerate(["reinforce", "baseline", "gae"]):
        for seed in range(6):
            options = {"estimator": estimator, "seed": seed}
            write_log(
                f"study/{estimator}{seed}", options=options, train_return=[10 * rank + seed] * 3
            )
    Path("mine.csv").write_text("steps,return\n1000,99\n2000,99\n3000,99\n")
    said = " ".join(cli("compare study mine.csv").out.split())
    assert "gae (22.5) beats baseline (12.5), which beats reinforce (2.5)" in said


def test_a_branch_is_judged_from_where_it_left_its_parent(cli):
    options = "--from examples/pendulum-collapse --at 66 -n 12"
    assert cli(f"train {options} --out same").status == 0
    parent, branch = (pgterm.load(x).columns() for x in ("examples/pendulum-collapse", "same"))
    left_at = parent["env_steps"][65]

    compared = cli("compare examples/pendulum-collapse same --json").records[0]
    assert (compared["start"], compared["horizon"]) == (left_at, left_at + branch["env_steps"][-1])
    assert cli("export examples/pendulum-collapse B=same --out curves.csv").status == 0
    rows = csv.DictReader(Path("curves.csv").read_text().splitlines())
    assert min(float(x["env_steps"]) for x in rows if x["variant"] == "B") > left_at

    assert cli("train --from examples/pendulum-collapse -n 2 --out after").status == 0
    assert cli("compare examples/pendulum-collapse after --json").records[0]["start"] == 0


def test_an_interval_stays_within_what_a_return_can_be(cli):
    for seed, last in enumerate([500, 500, 499, 480, 20]):
        write_log(
            f"study/{seed}", options={"seed": seed}, train_return=[10 + seed, 500, last, last]
        )
    (found,) = cli("compare study --json").records[0]["variants"]
    assert 0 <= found["final"]["low"] < found["final"]["high"] == 500


def test_a_band_goes_no_further_than_any_seed_ever_did(cli):
    for seed, last in enumerate([-131, -140, -150, -480, -490]):
        write_log(f"study/{seed}", options={"seed": seed}, train_return=[-500, last, last])
    panels, axis, metric = chosen_curves(Choice(["study"]))
    (series,) = picture("", *panels["CartPole-v1"], axis, metric).series
    assert np.max(series.band) == -131
    assert cli("compare study --json").records[0]["variants"][0]["final"]["high"] == -131


def test_no_export_tells_where_on_the_disk_its_runs_are(cli, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("private")
    train(elsewhere / "parent", n_iter=1)
    cli(f"train --from {elsewhere}/parent -n 1 --out {elsewhere}/branch")
    for seed in "12":
        Path(elsewhere, "logs", seed).mkdir(parents=True)
        Path(elsewhere, "logs", seed, "log.csv").write_text("steps,return\n1,1\n2000,1\n")
    lines = {"a.csv": f"{elsewhere}/*t {elsewhere}/branch", "a.toml": f"{elsewhere}/branch"}
    lines |= {"b.csv": f"{elsewhere}/logs", "b.svg": f"{elsewhere}/logs {elsewhere}/branch"}
    for out, runs in lines.items():
        assert cli(f"export {runs} --out {out}").status == 0
        assert "private" not in Path(out).read_text()
    assert "parent" in Path("a.toml").read_text()


def test_panels_follow_the_figures_shape_or_it_is_refused(cli):
    def columns(size):
        assert cli(f"export examples --out a.svg --force --size {size}").status == 0
        corners = re.findall(r'<rect x="[\d.]+" y="([\d.]+)"', Path("a.svg").read_text())
        return corners.count(corners[0])

    assert [columns(size) for size in ("6.75x1.8", "6x5", "3x9")] == [5, 2, 1]
    assert "a larger --size" in cli("export examples --out b.svg --size 1.5x1.5").err
    assert not Path("b.svg").exists()
