"""A user's estimator or surrogate gets all that a built-in one does."""

import functools
import re
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import pgterm
import users_estimators
from pgterm.config import plugins
from pgterm.features.compare.variants import by_environment, read_logs
from pgterm.features.sweep.grid import grid, options_of_plugins, read_varied
from pgterm.training.plugins import packed_memory
from pgterm.usercode.plain_data import unpacked
from running import SUPPORT, parameters_of, results, train, trainer_for
from tui_driver import piloted, tui

SMALL = {"batch_size": 96, "eval_batch_size": 0, "ep_len": 20, "discount": 0.9}
MINE = """import pgterm

@pgterm.estimator
def scaled(batch, factor: float = {}):
    \"""Reward-to-go, scaled.\"""
    return factor * batch.reward_to_go()
"""


@pytest.fixture
def mine(monkeypatch):
    """Writes mine.py in the current folder, as if before a new process."""

    def write(factor=1.0):
        Path("mine.py").write_text(MINE.format(factor))
        sys.modules.pop("mine", None)

    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    write()
    yield write
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_copy_of_gae_gives_the_built_in_ones_bits(env):
    options = SMALL | {"env": env, "n_iter": 5}
    copy = train(estimator="users_estimators:gae", estimator_args={"decay": 0.7}, **options)
    assert results(copy) == results(train(estimator="gae", gae_lambda=0.7, **options))


@pytest.mark.parametrize(
    ("own", "arguments"),
    [(users_estimators.gae_by_hand, {}), (users_estimators.clipped, {"clip": 0.02})],
)
def test_ppo_by_hand_takes_ppos_steps(own, arguments):
    options = SMALL | {"learning_rate": 0.01, "epochs": 2, "minibatches": 2}
    theirs = trainer_for(estimator=own, estimator_args=arguments, **options)
    ours = trainer_for(estimator="ppo", **arguments, **options)
    assert theirs.iterate().policy_loss == pytest.approx(ours.iterate().policy_loss, rel=1e-5)
    for role, weights in parameters_of(ours).items():
        np.testing.assert_allclose(parameters_of(theirs)[role], weights, atol=1e-6)


def test_a_surrogate_trains_groups_too():
    records = train(estimator=users_estimators.soft, n_iter=8, batch_size=400, eval_batch_size=0)
    assert records[-1].train_return > 2 * records[0].train_return


def test_the_batch_holds_what_the_environment_saw():
    seen = []

    @pgterm.estimator(critic=True)
    def spy(batch):
        seen.append(batch)
        return batch.discounted_sum(batch.rewards, batch.discount)

    trainer = trainer_for(estimator=spy, **SMALL | {"ep_len": 12})
    trainer.learn(played := trainer.collect())
    (batch,), rollout = seen, played.rollout
    assert batch.actions.tolist() == rollout.actions[:, 0].tolist()
    assert batch.log_probs.tolist() == rollout.log_probabilities.tolist()
    assert batch.observations.tolist() == rollout.observations.tolist()
    assert not batch.next_values[batch.terminated].any()
    assert batch.next_values[batch.ends & ~batch.terminated].all()
    assert 0 < batch.terminated.sum() < batch.ends.sum()
    errors = batch.rewards + 0.9 * batch.next_values - batch.values
    assert batch.discounted_sum(errors, 0.45) == pytest.approx(batch.gae(0.5))


def test_memory_and_random_draws_come_back_on_resuming_and_in_the_inspector(cli):
    name = "users_estimators:running_baseline"
    whole = train(estimator=name, n_iter=30, **SMALL)
    train("run", estimator=name, n_iter=20, **SMALL)
    assert f"--estimator {name}" in cli("resume run -n 30").err
    assert results(pgterm.resume("run", 30, estimator=name)) == results(whole[20:])

    (seen,) = cli(f"inspect run --update 7 --estimator {name} --json").records
    assert seen["matches_log"] and not seen["what_if"]
    (seen,) = cli(f"inspect run --estimator {name} --estimator reinforce --json").records
    assert seen["what_if"]["outcome"]["estimator"] == "reinforce"


def test_it_can_be_tried_and_measured_on_another_run(cli):
    train("run", estimator="gae", gae_lambda=0.5, n_iter=3, **SMALL)
    line = "run --estimator users_estimators:gae --json --estimator-arg decay="
    same, other = (cli(f"inspect {line}{x}").records[0]["what_if"]["angle"] for x in (0.5, 0))
    assert same < 0.01 < 1 < other
    (found,) = cli(f"variance {line}0.5 --batches 10 --no-race").records
    rows = {each["name"]: each["variance"] for each in found["estimators"]}
    assert rows["users_estimators:gae"] == rows["gae 0.5"]


def test_playing_and_replaying_need_no_import(cli, mine):
    train("run", estimator="mine:scaled", n_iter=3, **SMALL)
    Path("mine.py").unlink(), sys.modules.pop("mine")
    for line in ("replay run", "play run --episodes 1", "compare run", "export run --out a.csv"):
        assert cli(line).status == 0
    for line in (
        "resume run",
        "inspect run",
        "variance run",
        "train --config run",
        "train --from run",
    ):
        assert "name it again with --estimator mine:scaled" in cli(line).err
    assert pgterm.load("run").policy()(np.zeros(4)) in (0, 1)


def test_an_edit_makes_another_run(mine, caplog):
    for name, factor, seed in (("a", 1.0, 1), ("b", 1.0, 2), ("c", 2.0, 3)):
        mine(factor)
        train(name, estimator="mine:scaled", n_iter=2, seed=seed, **SMALL)
    (variants,) = by_environment(read_logs([*map(Path, "abc")])).values()
    assert [len(each.logs) for each in variants] == [2, 1]
    assert len({each.label for each in variants}) == 2

    list(pgterm.resume("a", 3, estimator="mine:scaled"))
    assert "mine:scaled has been edited" in caplog.text
    first, second = (pgterm.load(name).header.config.plugin.source for name in "bc")
    assert pgterm.load("a").header.config.plugin.source == f"{first}+{second}"


def test_a_closures_values_are_part_of_its_source():
    def scaled_by(factor):
        return pgterm.estimator(lambda batch: factor * batch.reward_to_go())

    one, again, two = (pgterm.configure(estimator=scaled_by(x)).plugin.source for x in (1, 1, 2))
    assert one == again != two


def test_a_sweep_varies_its_options_and_trains_again_after_an_edit(cli, mine):
    line = (
        "sweep --vary estimator=reinforce,mine:scaled --vary factor=1,2 -n 1 -b 10 --json --out s"
    )
    found = {str(each["options"].get("estimator_args")) for each in cli(line).records}
    assert found == {"None", "{'factor': 1}", "{'factor': 2}"}
    mine(3.0)
    assert "Already finished: 1 of 3" in cli(line).err
    assert "has no option facter; it has factor" in cli(line.replace("factor", "facter")).err


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (
            "users_estimators:faulty",
            1,
            "users_estimators:faulty returned nothing: return advantages with one number",
        ),
        (
            "users_estimators:faulty --estimator-arg fault=column",
            1,
            "faulty returned advantages of shape (",
        ),
        (
            "users_estimators:faulty --estimator-arg fault=short",
            1,
            "faulty returned advantages of shape (",
        ),
        (
            "users_estimators:faulty --estimator-arg fault=text",
            1,
            "faulty returned a str that is no array",
        ),
        (
            "users_estimators:faulty --estimator-arg fault=nan",
            1,
            "faulty returned advantages that are NaN",
        ),
        (
            "users_estimators:faulty --estimator-arg fault=targets",
            1,
            "@pgterm.estimator(critic=True)",
        ),
        (
            "users_estimators:faulty --estimator-arg fault=write",
            1,
            "users_estimators:faulty raised ValueError",
        ),
        (
            "users_estimators:stateful",
            1,
            "users_estimators:stateful keeps state in users_estimators.LEVEL",
        ),
        ("users_estimators:partial", 1, "users_estimators:partial gave NaN"),
        ("users_estimators:upside_down", 2, "drop its minus sign"),
        (
            "users_estimators:uncompilable",
            2,
            "Numba cannot compile users_estimators:uncompilable, at ",
        ),
        ("users_estimators:undecorated", 2, "put @pgterm.estimator or @pgterm.surrogate above"),
        ("users_estimators:missing", 2, "users_estimators has no missing"),
        ("nowhere:gae", 2, "--estimator: no module nowhere"),
        (
            "users_estimators:gae --estimator-arg decay=high",
            2,
            "decay must be like 0.95, not 'high'",
        ),
        (
            "users_estimators:gae --gae-lambda 0.5",
            2,
            "users_estimators:gae would ignore --gae-lambda",
        ),
        ("gae --estimator-arg decay=0.5", 2, "gae would ignore --estimator-arg"),
        ("users_estimators:clipped --device cuda", 2, "compiled for the CPU"),
        ("mine", 2, "your own is module:name"),
    ],
)
def test_a_fault_is_told_by_the_functions_name(cli, options, status, words):
    outcome = cli(f"train -n 1 -b 64 --estimator {options}")
    assert outcome.status == status
    assert words in outcome.err


def test_reading_a_file_finds_what_importing_it_does(monkeypatch):
    monkeypatch.chdir(SUPPORT)
    found = plugins.in_folder()
    assert len(found) == 10
    for name, plugin in found.items():
        assert plugin == replace(plugins.describe(name), source="")


@piloted
async def test_the_tui_offers_it_and_imports_it_only_in_workers(mine):
    async with tui(size=(120, 40)) as t:
        await t.press("l", "G", "k")
        await t.sees("Reward-to-go, scaled.")
        await t.press("l", *"jjjjjj")
        await t.sees("factor=1.0")
        await t.press("enter", *"factor=2", "enter", *"kkkkk", "3", "s", "G")
        await t.sees("Finished after 3 iterations", "mine:scaled")
        (run,) = t.app.trainers.runs
        await t.press("i", "shift+tab")
        await t.sees("lie 0.0° apart", "factor")
    assert run.config.estimator_args == {"factor": 2} and run.config.plugin.source
    assert "mine" not in sys.modules


def test_memory_comes_back_as_it_was_left():
    kept = {0: -np.inf, "array": np.eye(2, dtype=np.float32), "count": np.int64(3), (1, 2): [None]}
    back = unpacked(packed_memory("mine", kept))
    np.testing.assert_equal(back, kept)
    assert [*map(type, back.values())] == [*map(type, kept.values())]
    back["array"] *= 2


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, batch, shift=0.0):
        return self.factor * batch.rewards + shift


@pytest.mark.parametrize("made", [Scaled, lambda x: functools.partial(Scaled(1), shift=x)])
def test_what_an_object_or_a_partial_holds_is_part_of_its_source(made):
    sources = [
        pgterm.configure(estimator=pgterm.estimator(made(x))).plugin.source for x in (1, 1, 2)
    ]
    assert sources[0] == sources[1] != sources[2]


def test_an_option_named_like_one_of_pgterms_is_varied_in_both():
    own = options_of_plugins(["users_estimators:clipped"])
    varied = [
        read_varied(text, own)
        for text in ("estimator=ppo,users_estimators:clipped", "clip=0.1,0.3")
    ]
    configs = [job.config for job in grid({}, varied, 1, Path("out"))]
    assert [each.estimator_args.get("clip", each.clip) for each in configs] == [0.1, 0.3] * 2


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda batch: np.random.default_rng().normal(batch.rewards), "two results"),
        (lambda batch: batch.group_mean(batch.rewards), 'like="rloo"'),
    ],
)
def test_what_would_train_wrongly_in_silence_is_refused(function, words):
    with pytest.raises(pgterm.RunError, match=words):
        train(estimator=pgterm.estimator(function), n_iter=1, **SMALL)


def test_the_helps_estimator_trains_and_a_wrong_guess_at_the_interface_is_put_right(cli):
    example = re.search(r"  import pgterm.*0\.95\)", cli("train --help").out, re.S)[0]
    Path("from_help.py").write_text(textwrap.dedent(example))
    assert cli("train --estimator from_help:clipped -n 1 -b 64").status == 0

    @pgterm.estimator
    def guessing(batch):
        return batch.gamma

    with pytest.raises(pgterm.RunError, match=r"batch\.gamma; a batch has .* discount, "):
        train(estimator=guessing)
    with pytest.raises(pgterm.UsageError, match=r"is called with \(batch\)"):
        train(estimator=pgterm.estimator(lambda rewards, values: rewards))


def by_hand(batch):
    errors = batch.rewards + batch.discount * batch.next_values - batch.values
    return batch.discounted_sum(errors, batch.discount * 0.7)


@pytest.mark.parametrize(
    ("like", "advantages", "options"),
    [
        ("ppo", lambda batch: batch.gae(0.95), {}),
        ("ppo", by_hand, {"gae_lambda": 0.7}),
        ("trpo", lambda batch: batch.gae(0), {"gae_lambda": 0}),
        ("gae", lambda batch: batch.gae(0.5), {"gae_lambda": 0.5}),
        ("n-step", lambda batch: batch.n_step_return(3) - batch.values, {"n_step": 3}),
        ("actor-critic", lambda batch: batch.n_step_return(1) - batch.values, {}),
        ("reinforce-baseline", lambda batch: batch.whole_return() - batch.values, {}),
    ],
)
def test_one_that_gives_only_a_built_ins_advantages_trains_as_it_does(like, advantages, options):
    mine = pgterm.estimator(like=like)(lambda batch: advantages(batch))
    ours, theirs = train(estimator=mine, n_iter=3), train(estimator=like, n_iter=3, **options)
    assert [x.policy_digest for x in ours] == [x.policy_digest for x in theirs]


def test_advantages_on_another_scale_leave_the_critics_targets_as_they_were():
    mine = pgterm.estimator(like="ppo")(lambda batch: 100 + abs(batch.gae(0.95)))
    (ours,), (theirs,) = train(estimator=mine, n_iter=1), train(estimator="ppo", n_iter=1)
    assert ours.baseline_loss == theirs.baseline_loss
