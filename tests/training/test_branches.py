"""A run that starts from another's networks."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pgterm
from pgterm.store import checkpoints
from pgterm.store.checkpoints import saved_in
from running import FORMAT_1, train
from tui_driver import piloted, tui

SMALL = {"batch_size": 96, "eval_batch_size": 20, "ep_len": 20, "n_iter": 8}
PPO = {"estimator": "ppo", "epochs": 2, "minibatches": 2, "num_envs": 3}


def outcomes(records):
    return [(x.policy_digest, x.train_return, x.eval_return, x.learning_rate) for x in records]


def only_first_checkpoint(session):
    for path in [*saved_in(Path(session)).values()][1:]:
        path.unlink()


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "gae", "anneal_lr": True},
        PPO | {"estimator": "ppo-kl", "env": "Pendulum-v1"},
        PPO | {"env": "small_envs:Picky-v0", "ep_len": None},
        {"estimator": "users_estimators:running_baseline"},
    ],
    ids=str,
)
def test_with_nothing_changed_it_repeats_its_parents_future(options):
    whole = train("parent", **SMALL | options)
    only_first_checkpoint("parent")
    named = {name: options[name] for name in ("env", "estimator") if name in options}
    assert outcomes(train("child", start_from="parent", at=3, n_iter=3, **named)) == outcomes(
        whole[3:6]
    )
    assert outcomes(train(start_from="child", at=2, n_iter=3, **named)) == outcomes(whole[5:])


def test_a_branch_is_a_session_that_needs_no_parent(cli):
    train("parent", **SMALL | PPO)
    whole = train(start_from="parent", learning_rate=0.01, seed=5, n_iter=6)
    assert whole[0].learning_rate == 0.01
    assert cli("train --from parent -lr 0.01 --seed 5 -n 4 --out child").status == 0
    assert outcomes(train(config="child")) == outcomes(whole[:4])
    shutil.rmtree("parent")
    only_first_checkpoint("child")
    assert cli("inspect child --update 2 --json").records[0]["matches_log"]
    assert outcomes(pgterm.resume("child", 6)) == outcomes(whole[4:])
    shutil.rmtree("child/checkpoints")
    assert "this branch began from the weights in" in cli("play child --at 1").err


def test_its_first_checkpoint_is_never_thinned_out(monkeypatch):
    train("parent", **SMALL)
    monkeypatch.setattr(checkpoints, "MOST_KEPT", 2)
    train("child", start_from="parent", n_iter=30)
    assert 0 in saved_in(Path("child"))


@pytest.mark.parametrize(
    "change",
    [
        {"estimator": "trpo"},
        {"estimator": "reward-to-go"},
        {"env_args": {"g": 3.0}},
        {"wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"]},  # which changes the units
        {"normalize_rewards": False},
    ],
    ids=str,
)
def test_under_other_settings_it_starts_as_the_same_policy(change):
    train("parent", env="Pendulum-v1", **SMALL | PPO)
    train("child", start_from="parent", at="best", n_iter=1, **change)
    before = pgterm.load("parent").policy(at="best")
    after = pgterm.load("child").policy(at=0, wrappers=change.get("wrappers", ()))
    seen = np.random.default_rng(0).normal(size=(9, 3))
    np.testing.assert_allclose(after.distribution(seen), before.distribution(seen), atol=1e-5)
    np.testing.assert_allclose(after.std, before.std, rtol=1e-5)
    assert pgterm.load("child").header.config.batch_size == 96


def test_a_session_of_format_1_can_be_a_parent():
    train("child", start_from=FORMAT_1, n_iter=1)
    seen = np.zeros((1, pgterm.load(FORMAT_1).header.environment.inputs))
    child, parent = pgterm.load("child").policy(at=0), pgterm.load(FORMAT_1).policy()
    np.testing.assert_array_equal(child.distribution(seen), parent.distribution(seen))


def test_a_sweep_plays_several_futures_out(cli):
    whole = train("parent", **SMALL)
    line = "sweep --from parent --at 4 -n 4 --vary lr=0.005,0.1 --seeds 2 --out futures --json"
    digests = [each["policy_digest"] for each in cli(line).records]
    assert len(set(digests)) == 4 and whole[-1].policy_digest in digests
    (found,) = cli("compare futures --json").records
    assert {(x["label"], x["seeds"]) for x in found["variants"]} == {
        ("reinforce lr=0.005 from=4", 2),
        ("reinforce lr=0.1 from=4", 2),
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--from parent -s 32", "its -s/--layer-size stays 64"),
        ("--from parent --at 9", "0 to 8 updates"),
        ("--from parent --env Acrobot-v1", "branch onto a task with the same spaces"),
        ("--from nowhere", "no session at nowhere"),
        ("--at 3", "no effect without --from"),
        ("--from parent --config parent", "drop --config"),
    ],
)
def test_what_cannot_branch_is_refused_before_anything_is_written(cli, options, words):
    train("parent", **SMALL)
    outcome = cli(f"train {options} --out child")
    assert (outcome.status, Path("child").exists()) == (2, False)
    assert words in outcome.err


@piloted
async def test_a_key_branches_at_the_playhead_and_the_curve_leaves_from_there():
    whole = train("parent", **SMALL)
    async with tui("parent", size=(120, 40)) as t:
        await t.press("G", "h", "h", "f")
        await t.sees("pgterm train --from parent --at 5", "A branch after 5 updates")
        await t.press(*"jjjj", *"0.1", "s", "G")
        await t.sees("Finished after 8 iterations", "lr=0.1 from=5")
        parent, child = (run.log for run in t.app.board.runs)
        assert child.along("iteration")[0] == 5
        assert child.along("env_steps")[0] == whole[5].env_steps
        assert child["train_return"][0] == parent["train_return"][5]


def test_branches_of_several_seeds_are_the_seeds_of_one_variant():
    for seed in (1, 2):
        train(f"parent{seed}", n_iter=2, seed=seed, batch_size=40, eval_batch_size=0)
        list(pgterm.train(pgterm.configure(start_from=f"parent{seed}", seed=7), f"branches/{seed}"))
    assert [each.seeds for each in pgterm.compare("branches").variants] == [2]
