import re
from pathlib import Path

import pytest

import pgterm
from pgterm.features.experiments.experiment import NAMES, Claim, judge, read_experiment
from pgterm.features.experiments.experiment import Test as Rule
from pgterm.features.experiments.report import markdown_report, picture_of
from pgterm.store.columns import ColumnLog
from running import write_log


def test_the_report_gives_the_commands_that_made_its_runs(cli):
    (found,) = cli("reproduce cartpole --seeds 1 --json").records
    assert {claim["verdict"] for claim in found["claims"]} == {"undecided"}
    assert all(Path(file).stat().st_size for file in found["files"])
    command = re.findall(r"^pgterm (train .*)\$SEED", Path(found["files"][-1]).read_text(), re.M)[3]
    saved = pgterm.load("reproduce-cartpole/rtg-na_seed=1").iterations[-1]
    assert cli(f"{command}1 --json").records[-2]["policy_digest"] == saved.policy_digest
    again = cli("reproduce cartpole --seeds 1")
    assert "to train" not in again.err and "undecided" in again.out


def runs_at(name, levels):
    columns = ("train_return", "baseline_loss")
    return [
        ColumnLog(write_log(f"{name}-{i}", **dict.fromkeys(columns, [level] * 12)))
        for i, level in enumerate(levels)
    ]


@pytest.mark.parametrize(
    ("rules", "verdict"),
    [
        ([Rule("mean", "high", above="low")], "held"),
        ([Rule("mean", "low", above="high")], "not held"),
        ([Rule("mean", "low", above="mixed")], "undecided"),
        ([Rule("mean", "few", above="low")], "undecided"),
        ([Rule("last", "low", within=(0, 9))], "held"),
        ([Rule("last", "low", within=(3, 9))], "undecided"),
        ([Rule("last", "low", within=(0, 9)), Rule("best", "high", within=(0, 9))], "not held"),
    ],
)
def test_the_rules(rules, verdict):
    levels = {
        "low": [1, 2, 3, 4, 5],
        "high": [11, 12, 13, 14, 15],
        "mixed": [0, 2, 4, 6, 8],
        "few": [99] * 4,
    }
    assert (
        judge(
            Claim("", rules), {name: runs_at(name, each) for name, each in levels.items()}
        ).verdict
        == verdict
    )


@pytest.mark.parametrize("name", NAMES)
def test_every_experiment_is_whole(name):
    experiment = read_experiment(name)
    jobs = [job for each in experiment.jobs(2).values() for job in each]
    assert len({job.folder for job in jobs}) == 2 * len(experiment.variants)
    assert all(job.config.time_limit == "terminal" and job.config.raw_actions for job in jobs)
    runs = dict.fromkeys(experiment.variants, runs_at("run", [1, 2, 3, 4, 5]))
    written = markdown_report(
        experiment, 5, [judge(claim, runs) for claim in experiment.claims], 0, ""
    )
    assert all(claim.says in written for claim in experiment.claims)
    assert all(
        len(picture_of(experiment, plot, runs).series) == len(plot.variants)
        for plot in experiment.plots
    )


@pytest.mark.slow
def test_fewer_seeds_leave_the_fuller_report_and_its_labels_carry_over(cli):
    cli("reproduce cartpole --seeds 2")
    markdown_report = Path("sessions/reproduce-cartpole/report.md")
    fuller = markdown_report.read_bytes()
    cli("reproduce cartpole --seeds 1")
    assert markdown_report.read_bytes() == fuller
    assert "-1-seeds.png" in markdown_report.with_name("report-1-seeds.md").read_text("utf-8")
    (found,) = cli("compare 'sessions/reproduce-cartpole/large*' --json").records
    assert found["variants"][0]["label"] == "reinforce, -b 4000"


@pytest.mark.slow
def test_only_its_own_unedited_report_is_replaced(cli):
    def report():
        (printed,) = cli("reproduce cartpole --seeds 1 --out r --json").records
        return Path(printed["files"][-1])

    Path("r/cartpole").mkdir(parents=True)
    Path("r/cartpole/report.md").write_text("my homework")
    assert report().name == report().name == "report-2.md"
    Path("r/cartpole/report-2.md").write_text("with my remarks")
    assert "cartpole-small-batches-3.png" in report().read_text()
    assert Path("r/cartpole/report.md").read_text() == "my homework"
    assert Path("r/cartpole/report-2.md").read_text() == "with my remarks"
