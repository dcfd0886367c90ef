"""No run changes what is said of another."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgterm.features.compare.choosing import Choice, chosen_curves
from pgterm.stats.horizon import FAR_SHORT, Extent, reasons_to_leave_out
from pgterm.ui.curves import picture
from running import write_log
from tui_driver import piloted, tui


def study():
    for estimator, level in (("reinforce", 48), ("gae", 90)):
        for seed in range(5):
            rising = np.linspace(0, level + seed, 40)
            options = {"estimator": estimator, "seed": seed}
            write_log(f"runs/{estimator}{seed}", solved=50.0, options=options, train_return=rising)


def short_run(name, ending, length=2, **options):
    log = Path(write_log(f"runs/{name}", options=options, train_return=[999] * length), "log.jsonl")
    lines = log.read_text().splitlines(True)[:-1]
    end = [json.dumps({"type": "end", "status": ending})] if ending != "unfinished" else []
    log.write_text("".join(lines + end))


def said_of(found, *labels):
    variants = [each for each in found["variants"] if each["label"] in labels]
    figures = [{k: x for k, x in each.items() if not k.startswith("left_out")} for each in variants]
    return figures, found["pairs"], found["horizon"], found["longest"], found["target"]


def table(name, ends, level):
    rows = [
        f"{seed},{x},{level * x / 1e5 + seed}"
        for seed, end in enumerate(ends)
        for x in range(1000, end + 1, 1000)
    ]
    Path(name).write_text("\n".join(["seed,steps,return", *rows]))


@pytest.mark.parametrize("ending", ["failed", "stopped", "unfinished", "finished"])
def test_a_short_variant_changes_nothing_of_the_others_and_is_marked(cli, ending):
    study()
    (before,) = cli("compare runs --json").records
    short_run("odd", ending, estimator="ppo", target=None if ending == "finished" else 5)
    (after,) = cli("compare runs --json").records
    assert said_of(after, "gae", "reinforce") == said_of(before, "gae", "reinforce")
    (odd,) = (each for each in after["variants"] if each["label"].startswith("ppo"))
    reason = FAR_SHORT if ending == "finished" else ending
    assert (odd["seeds"], odd["left_out_as"]) == (0, {reason: 1})


def test_a_variant_that_failed_is_listed_last_with_its_mark(cli):
    study()
    for seed in range(5):
        short_run(f"odd{seed}", "failed", estimator="ppo", seed=seed)
    short_run("brief", "finished", estimator="trpo")
    rows = [x.split() for x in cli("compare runs").out.splitlines() if x.startswith(("ppo", "gae"))]
    assert rows[0][0] == "gae" and rows[1][:4] == ["ppo", "0", "5", "failed"]
    assert "1 far short" in cli("compare runs").out


def test_a_stopped_seed_is_drawn_apart_from_its_variants_band(cli):
    def drawn():
        panels, axis, metric = chosen_curves(Choice(["runs"]))
        return picture("", *panels["CartPole-v1"], axis, metric).series

    study()
    before = drawn()
    short_run("odd", "stopped", length=30, estimator="gae", seed=9)
    short, band, _ = drawn()
    assert short.ends_short and short.x[-1] == 30_000
    assert np.array_equal([band.y, *band.band], [before[0].y, *before[0].band])
    assert band.label == "gae (5 seeds; left out: 1 stopped)"

    for name, options in (("tidy", ""), ("curves", "--metric train_return")):
        cli(f"export runs --out {name}.csv {options}")
        read = cli(f"compare {name}.csv --json").records[0]
        assert (read["horizon"], read["variants"][0]["left_out_as"]) == (40_000, {"stopped": 1})
    marks = {row["left_out"] for row in csv.DictReader(Path("curves.csv").read_text().splitlines())}
    assert marks == {"", "stopped"}
    assert cli("export runs --out a.svg").status == 0 and "ended short" in Path("a.svg").read_text()


def test_one_short_seed_in_a_file_does_not_make_the_worse_variant_win(cli):
    table("good.csv", [100_000] * 11 + [3000], level=500)
    table("bad.csv", [100_000] * 12, level=100)
    (found,) = cli("compare good.csv bad.csv --json").records
    assert found["horizon"] == 100_000 and found["variants"][0]["left_out_as"] == {FAR_SHORT: 1}
    assert [(x["first"], x["verdict"]) for x in found["pairs"]] == [("good.csv", "better")]


def test_runs_that_are_all_unfinished_are_judged_so_far_and_said_to_be(cli):
    for seed, length in enumerate([20, 19, 2]):
        short_run(str(seed), "unfinished", length, seed=seed)
    (found,) = cli("compare runs --json").records
    assert (found["horizon"], found["variants"][0]["unfinished"]) == (19_000, {"unfinished": 2})
    assert "No run has finished" in " ".join(cli("compare runs").out.split())


def test_as_many_episodes_or_iterations_are_a_whole_run_however_few_their_steps():
    seeds = [Extent(reach, True, 1000, by_episode=True) for reach in (2e4, 3e5, 4e5, 4e5)]
    session = Extent(1e3, True, 1000, "finished")
    assert reasons_to_leave_out([seeds, [session]]) == [[""] * 4, [""]]
    sampled = [Extent(reach, True, 100) for reach in (3e3, 1e5, 1e5)]
    assert reasons_to_leave_out([sampled]) == [[FAR_SHORT, "", ""]]


@pytest.mark.parametrize(
    ("thousands", "left_out"),
    [
        ([[40] * 5, [100] * 5, [200] * 5], [0, 0, 0]),
        ([[40] * 5, [40] * 5, [500] * 4], [0, 0, 0]),
        ([[100] * 5, [100] * 5, [10] * 5], [0, 0, 5]),
        ([[100] * 5, [100] * 5, [55]], [0, 0, 1]),
        ([[100] * 12, [3] * 12], [0, 12]),
        ([[100] * 5, [100, 5, 7, 9, 11]], [0, 4]),
        ([[100] * 5, [100] * 4 + [1000]], [0, 0]),
    ],
)
def test_lengths_that_were_meant_are_told_from_those_that_were_not(thousands, left_out):
    variants = [[Extent(1000 * each, True, each) for each in runs] for runs in thousands]
    assert [each.count(FAR_SHORT) for each in reasons_to_leave_out(variants)] == left_out


def test_a_faster_program_is_not_short_in_seconds():
    assert reasons_to_leave_out([[Extent(1, False, 50)], [Extent(99, False, 9)] * 5])[0] == [""]


EXTENTS = st.builds(
    Extent,
    st.floats(1, 1e7),
    st.booleans(),
    st.integers(1, 50),
    st.sampled_from(["", "finished", "failed", "stopped", "unfinished"]),
)


@given(st.lists(st.lists(EXTENTS, min_size=1, max_size=6), min_size=1, max_size=4), EXTENTS)
def test_some_run_always_counts_and_one_that_failed_changes_no_other(variants, extra):
    reasons = reasons_to_leave_out(variants)
    assert any("" in each for each in reasons)
    if any(run.status != "failed" for runs in variants for run in runs):
        more = reasons_to_leave_out([*variants, [extra._replace(status="failed")]])
        assert more == [*reasons, ["failed"]]


@piloted
async def test_the_tui_leaves_it_out_of_the_table_and_the_verdict():
    study()
    short_run("odd", "stopped", estimator="gae", seed=9)
    short_run("other", "failed", estimator="ppo")
    async with tui(*sorted(Path("runs").iterdir())) as t:
        await t.press("G")
        await t.sees("gae (44.9) beats reinforce (24.4)", "From 5 seeds each, over 40k steps")
        await t.sees("1 stopped, 1 failed", "× ended short", "1 stopped 92.0")
