"""Sessions that earlier releases saved. The fixtures are never changed."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import pgterm
from pgterm.features.compare.variants import by_environment
from pgterm.store.columns import ColumnLog
from pgterm.ui.notes import notes_on
from running import TESTS, train

FIXTURES = TESTS / "fixtures"
BOILER = "boiler:Boiler-v0"


@pytest.fixture(autouse=True)
def boiler(monkeypatch):
    monkeypatch.syspath_prepend(FIXTURES / "format-1-users")


@pytest.mark.parametrize("format", [1, 2, 3])
def test_each_format_still_opens_whole(cli, format):
    shutil.copytree(FIXTURES / f"format-{format}", "old")
    lines = [json.loads(line) for line in Path("old/log.jsonl").read_text().splitlines()]
    env = lines[0]["config"]["env"]
    assert lines[0]["format"] == format
    for saved, read in zip(lines[1:], cli("replay old --json").records[1:], strict=True):
        assert saved.items() <= read.items()
    assert pgterm.load("old").policy(env).iterations == 4
    assert pgterm.load("old").policy(env, at="best").iterations in range(5)

    outcome = cli(f"resume old -n 5 --env {env} --json")
    assert (outcome.status, outcome.records[0]["format"]) == (0, format)
    assert "Recomputing" not in outcome.err
    assert [record.get("iteration") for record in outcome.records] == [None, 4, None]


@pytest.mark.parametrize("name", ["ppo", "gae"])
def test_a_users_task_of_format_1_acts_and_goes_on_as_it_did(name, caplog):
    """The expected figures are release 0.2.0's own. Another CPU may round differently."""
    shutil.copytree(FIXTURES / "format-1-users" / name, "old")
    expected = json.loads((FIXTURES / "format-1-users/expected.json").read_text())[name]
    policy = pgterm.load("old").policy(BOILER)
    seen = [{"kelvin": np.float32([290 - x]), "draught": np.array([3 * x])} for x in (0.1, 0.6)]
    assert [policy(each, greedy=True)[0] for each in seen] == pytest.approx(
        expected["actions"], 1e-4
    )
    assert policy.std[0] == pytest.approx(expected["std"])

    (record,) = pgterm.resume("old", n_iter=3, env=BOILER)
    found = {field: getattr(record, field) for field in expected["next"]}
    assert found == pytest.approx(expected["next"], rel=1e-3)
    assert "edited" not in caplog.text


def as_format_1(folder, *changes):
    log = Path(folder, "log.jsonl")
    text = log.read_text().replace('"format":3', '"format":1')
    text = re.sub(r',"built_in":.*?"layers":"[^"]*"}', "}", text)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    log.write_text(text)
    return ColumnLog(folder)


def test_a_solved_line_recorded_for_another_length_is_not_believed():
    train("run", env="MountainCar-v0", ep_len=100, n_iter=10)
    log = as_format_1("run", ('"solved":null', '"solved":-110.0'))
    assert "solved" not in [each.kind for each in notes_on(log)]


def test_runs_under_the_old_cap_are_not_pooled_with_new_ones():
    for seed in (1, 2):
        train(str(seed), env="CliffWalking-v1", seed=seed, n_iter=1, eval_batch_size=0)
    logs = [as_format_1("1", ('"time_limit":100000', '"time_limit":1000')), ColumnLog("2")]
    assert len(by_environment(logs)["CliffWalking-v1"]) == 2
    assert max(each.train_length for each in pgterm.resume("1", n_iter=3)) <= 1000


@pytest.mark.parametrize("origin", ["--from", "--config"])
def test_a_new_run_from_an_old_session_keeps_its_stepper(cli, origin):
    train("old", env="InvertedPendulum-v4", stepper="mujoco", n_iter=1, batch_size=50)
    log = Path("old/log.jsonl")
    log.write_text(log.read_text().replace(',"stepper":"mujoco"', "", 1))
    assert pgterm.load("old").header.config.stepper is None
    header = cli(f"train {origin} old --json").records[0]
    assert header["environment"]["stepper"] == "mujoco"
