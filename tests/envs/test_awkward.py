"""The shared cases of users' code, each with the result that its docstring gives."""

import json
import subprocess
import sys

import pytest

from running import SHARED, finish, launch

CASES = SHARED / "cases"
pytestmark = pytest.mark.skipif(not CASES.exists(), reason="the shared files are not here")


@pytest.fixture
def returns(cli, monkeypatch):
    monkeypatch.syspath_prepend(CASES)

    def of(line):
        outcome = cli(f"train --env awkward:{line} --json")
        assert outcome.status == 0, outcome.err
        return [each["train_return"] for each in outcome.records[1:-1]]

    return of


@pytest.mark.parametrize("name", ["Market", "ClassInAList", "SeedOnly", "Stamped"])
def test_what_runs_under_gymnasium_trains(returns, name):
    assert len(returns(f"{name} -n 2 -b 50")) == 2


@pytest.mark.parametrize("name", ["MaskInObservation", "MaskAsProperty"])
def test_no_illegal_action_is_taken(returns, name):
    assert returns(f"{name} -n 2") == [0, 0]


@pytest.mark.parametrize("bound", [100, 1e10])
def test_nominal_bounds_learn(returns, bound):
    assert returns(f"NominalBounds --env-arg bound={bound} --estimator ppo -n 30")[-1] > -15


@pytest.mark.parametrize(
    ("name", "words"), [("Halving", "0.5"), ("Joined", "4.0"), ("Stocked", "")]
)
def test_a_compiled_class_that_means_something_else_is_refused(returns, cli, name, words):
    outcome = cli(f"train --env awkward:{name} -n 1")
    assert outcome.status == 2
    assert f"reward from step, at step 1 of episode 1, is {words}" in outcome.err


def test_a_flat_list_of_counts_is_several_discrete_actions(returns):
    assert returns("FlatList -n 1")[0] == pytest.approx(20, abs=2)


def test_a_helper_that_overruns_ends_the_run(returns, cli):
    outcome = cli("train --env awkward:Overrun -n 1")
    assert outcome.status == 1 and "at step 401" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("way", ["command", "script"])
def test_workers_with_other_string_hashes_do_not_play_another_task(way):
    options = "train --env awkward:Shop -rtg -na -lr 0.02 -n 15 --threads 2 --json"
    if way == "command":
        out = finish(launch(options, {"PYTHONPATH": str(CASES)})).out
    else:
        script = f"import sys; sys.path.append({str(CASES)!r}); from pgterm.cli import main; main()"
        command = [sys.executable, "-c", script, *options.split()]
        out = subprocess.run(command, capture_output=True, text=True).stdout
    assert json.loads(out.splitlines()[-2])["train_return"] > 9.5
