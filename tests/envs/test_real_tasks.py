"""Action masks, the numbers in `info`, and --wrapper."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import pgterm
from pgterm.envs.infos import mean_info, numbers_in
from pgterm.kernels.nn import softmax
from running import results, train, trainer_for
from small_envs import Picky
from tui_driver import piloted, tui

PICKY = {"env": "small_envs:Picky-v0", "batch_size": 64, "eval_batch_size": 8}


@pytest.mark.parametrize("estimator", ["gae", "ppo", "trpo", "grpo"])
@pytest.mark.parametrize(
    "arguments", [{}, {"by": "method"}, {"by": "tuple", "parts": [2, 3]}], ids=str
)
def test_an_illegal_action_is_never_sent(cli, estimator, arguments):
    """The mask is hidden from the policy, and the task raises on an illegal action."""
    train("run", estimator=estimator, env_args=arguments | {"hidden": True}, n_iter=3, **PICKY)
    for more in ("", "--greedy"):
        assert cli(f"play run --env small_envs:Picky-v0 --episodes 20 {more}").status == 0


def test_a_sum_that_falls_short_of_one_picks_no_illegal_action():
    action, short = np.zeros(1, np.float32), np.float32([0.1, 0.1, 0, 0])
    with np.errstate(over="ignore"):
        for step in range(20):
            softmax.sample(0, np.array([4]), short, 1, step, action)
            assert action[0] < 2


def test_a_saved_policy_needs_the_mask_and_keeps_to_it(cli):
    train("run", n_iter=2, env_args={"hidden": True}, **PICKY)
    policy, seen = pgterm.load("run").policy(Picky.__module__ + ":Picky-v0"), np.zeros(5)
    assert {policy(seen, action_mask=[1, 0, 0, 1, 0]) for _ in range(50)} == {1, 4}
    assert policy(np.zeros((5, 5)), action_mask=np.eye(5)).tolist() == [1, 2, 3, 4, 5]
    assert policy.distribution([seen], [[0, 1, 0, 0, 0]]).tolist() == [[0, 1, 0, 0, 0]]
    for mask, words in ((None, "pass action_mask="), ([0] * 5, "no legal"), ([1], "5 ones")):
        with pytest.raises(pgterm.UsageError, match=words):
            policy(seen, action_mask=mask)
    (seen,) = cli("inspect run --env small_envs:Picky-v0 --json").records
    forced = [each for each in seen["steps"] if each["probability"] == 1]
    assert forced and all(each["probability_after"] == 1 for each in forced)


@pytest.mark.parametrize(("by", "words"), [("empty", "no legal action"), ("short", "5 ones and")])
def test_a_mask_that_cannot_be_used_is_refused(cli, by, words):
    outcome = cli(f"train --env small_envs:Picky-v0 --env-arg by={by}")
    assert outcome.status == 2 and words in outcome.err


@pytest.mark.parametrize("stepper", ["compiled", "gymnasium"])
def test_taxi_keeps_to_its_mask_unless_told_not_to(stepper):
    task, options = gymnasium.make("Taxi-v4").unwrapped, {"env": "Taxi-v4", "stepper": stepper}

    def legal_share(**more):
        rollout = trainer_for(batch_size=300, **options, **more).collect().rollout
        steps = zip(rollout.observations.argmax(axis=1), rollout.actions[:, 0], strict=True)
        return np.mean([task.action_mask(state)[int(action)] for state, action in steps])

    assert legal_share(action_masks=False) < 0.8 < legal_share() == 1
    train("run", n_iter=1, batch_size=10, eval_batch_size=0, **options)
    actions = pgterm.load("run").policy()(np.arange(500))
    assert all(task.action_mask(state)[action] for state, action in enumerate(actions))


def test_which_of_an_info_counts_as_a_number():
    info = {
        "a": True,
        "b": np.float32([2]),
        "c": {"d": 3, "e": {"f": 1}},
        7: 1,
        "episode": {"t": 1},
    }
    info |= {"text": "1", "nan": np.nan, "vector": np.ones(2), "none": None, "vast": 10**400}
    assert numbers_in(info) == {"a": 1, "b": 2, "c.d": 3, "7": 1}
    assert numbers_in(None) == {} and mean_info([{}]) is None
    assert mean_info([{"a": 1, "b": 5}, {"a": 0}]) == {"a": 0.5, "b": 5}


@pytest.mark.parametrize(
    "more", [{}, {"estimator": "ppo", "num_envs": 2, "batch_size": 14}], ids=str
)
def test_the_log_has_the_mean_of_each_episodes_last_info(more):
    for record in train(n_iter=4, **PICKY | more):
        assert record.info.keys() == {"is_success", "total"}
        assert record.info["total"] == pytest.approx(record.train_return)
        assert record.eval_info["total"] == pytest.approx(record.eval_return)


@piloted
async def test_any_logged_figure_can_be_plotted(cli):
    records = train("run", n_iter=5, **PICKY)
    rates = [each.info["is_success"] for each in records]
    for name, column in (
        ("is_success", "info/is_success"),
        ("eval_info.total", "eval_info/total"),
        ("policy_loss",) * 2,
    ):
        assert cli(f"compare run --metric {name} --json").records[0]["metric"] == column
    assert "info/is_success" in cli("compare run --metric success").err
    assert (
        cli("export run --out a.svg --metric is_success").status
        == cli("export run --out a.csv").status
        == 0
    )
    with Path("a.csv").open() as file:
        assert [float(row["info/is_success"]) for row in csv.DictReader(file)] == rates
    assert pgterm.load("run").columns()["info/is_success"].tolist() == rates
    async with tui("run") as t:
        while t.app.board.metric.column != "info/is_success":
            await t.press("tab")
        await t.sees("is_success")
        assert "policy_loss" in [each.column for each in t.app.board.every_metric()]


def test_wrappers_apply_in_order_and_are_named_again_to_run(cli):
    stack, flat = (
        "gymnasium.wrappers:FrameStackObservation",
        "gymnasium.wrappers:TimeAwareObservation",
    )
    line = (
        f"train -b 50 -eb 0 --wrapper {flat} --wrapper '{stack}(3, padding_type=\"zero\")' --json"
    )
    header, *whole, _ = cli(f"{line} -n 3").records
    assert (header["environment"]["inputs"], header["environment"]["stepper"]) == (15, "gymnasium")
    cli(f"{line} -n 2 --out run")
    permit = f"--wrapper {flat} --wrapper {stack}"
    for command in ("resume run -n 3", "play run", "inspect run", "train --from run -n 1"):
        refused = cli(command)
        assert refused.status == 2 and f"name it again with {permit}" in refused.err
        assert cli(f"{command} {permit}").status == 0
    assert pgterm.load("run").iterations[-1].policy_digest == whole[-1]["policy_digest"]


def test_a_wrapper_from_python_may_be_any_function():
    def halved(env):
        return gymnasium.wrappers.TransformReward(env, lambda reward: reward / 2)

    options = {"batch_size": 50, "eval_batch_size": 0, "wrappers": [halved]}
    (plain,) = train(n_iter=1, stepper="gymnasium", **options | {"wrappers": []})
    whole = train(n_iter=2, **options)
    assert (whole[0].train_return, whole[0].advantage_std) == (
        plain.train_return,
        plain.advantage_std / 2,
    )
    train("run", n_iter=1, **options)
    with pytest.raises(pgterm.UsageError, match="pass it again as wrappers="):
        pgterm.resume("run", 2)
    assert results(pgterm.resume("run", 2, wrappers=[halved])) == results(whole[1:])


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("FlattenObservation", "needs module:Name"),
        ("a:B(x=open('f'))", "needs module:Name"),
        ("nowhere:B", "--wrapper: no module nowhere"),
        ("gymnasium.wrappers:FlatenObservation", "did you mean FlattenObservation?"),
        ("gymnasium.wrappers:FrameStackObservation", "stack_size"),
        ("gymnasium.wrappers:ClipAction", "refused this environment"),
        ("builtins:repr", "must return an environment"),
    ],
)
def test_a_wrong_wrapper_is_explained(cli, wrapper, words):
    outcome = cli("train --wrapper", wrapper)
    assert outcome.status == 2 and words in outcome.err


def test_naming_wrappers_again_changes_nothing_unsaid(caplog):
    name = "gymnasium.wrappers:ClipReward"
    wrappers = [f"{name}(max_reward = 5)", f"{name}(max_reward=2)"]
    train("run", wrappers=wrappers, n_iter=1, batch_size=20, eval_batch_size=0)
    assert pgterm.configure("run", wrappers=[name]).wrappers == [
        f"{name}(max_reward={x})" for x in (5, 2)
    ]
    pgterm.configure(start_from="run", env="CartPole-v0")
    assert f"now without the --wrapper {name}" in caplog.text
    with pytest.raises(pgterm.UsageError, match="not one of this session's"):
        pgterm.evaluate("run", wrappers=[f"{name}(max_reward=1)"])


def test_a_wrappers_mask_narrows_the_environments():
    class NoPickup(gymnasium.Wrapper):
        def action_masks(self):
            return [1, 1, 1, 1, 0, 1]

    trainer = trainer_for(env="Taxi-v4", wrappers=[NoPickup], batch_size=2000)
    assert {*trainer.collect().rollout.actions[:, 0]} == {0, 1, 2, 3}


def test_success_is_kept_among_too_many_infos_and_an_exact_name_wins(cli, caplog):
    class Talkative(gymnasium.Wrapper):
        def step(self, action):
            info = {f"a{i}": i for i in range(200)} | {"is_success": True}
            return *self.env.step(action)[:4], info | {"Score": 1, "a0": 2, "A0": 3}

    train("run", wrappers=[Talkative], n_iter=2, batch_size=20)
    assert caplog.text.count("The log keeps 100") == 1
    for metric, value in (("is_success", 1), ("a0", 2), ("A0", 3), ("score", 1)):
        (found,) = cli(f"compare run --metric {metric} --json").records[0]["variants"]
        assert found["finals"] == [pytest.approx(value)]
