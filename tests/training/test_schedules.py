from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import pgterm
from pgterm.config.variants import labels
from running import results, train, trainer_for

PPO = {"estimator": "ppo", "batch_size": 64, "minibatches": 2, "epochs": 2, "eval_batch_size": 0}
EVERYTHING = {"lr": (0.01, 0.002), "ent_coef": (0.1, 0), "clip": (0.02, 0.01), "gae_lambda": (0, 1)}


def digests(records):
    return [each.policy_digest for each in records]


def test_each_setting_moves_in_a_line_and_is_logged():
    records = train(**PPO, n_iter=4, schedule=EVERYTHING)
    logged = {name: [x.schedule[name] for x in records] for name in records[0].schedule}
    assert logged == {
        "learning_rate": pytest.approx([0.01, 0.008, 0.006, 0.004]),
        "baseline_learning_rate": pytest.approx([0.01, 0.008, 0.006, 0.004]),
        "entropy_bonus": pytest.approx([0.1, 0.075, 0.05, 0.025]),
        "clip": pytest.approx([0.02, 0.0175, 0.015, 0.0125]),
        "gae_lambda": [0, 0.25, 0.5, 0.75],
    }
    assert [each.learning_rate for each in records] == logged["learning_rate"]


def test_an_update_is_that_of_a_run_with_the_logged_values():
    records = train(**PPO, n_iter=3, schedule=EVERYTHING)
    trainer = trainer_for(**PPO, n_iter=3)
    for record in records:
        trace = trainer.learn(trainer.collect(), replace(trainer.config, **record.schedule))
        assert trace.figures["policy_digest"] == record.policy_digest


@pytest.mark.parametrize("estimator", ["gae", "ppo"])
def test_annealing_is_a_schedule_to_zero(estimator):
    options = {"estimator": estimator, "batch_size": 64, "n_iter": 4}
    annealed = train(**options, learning_rate=0.01, anneal_lr=True)
    assert digests(train(**options, schedule="lr=0.01..0")) == digests(annealed)
    assert digests(train(**options, learning_rate=0.01, schedule={"lr": "..0"})) == digests(
        annealed
    )


def test_the_critic_may_have_its_own_and_a_warm_up_moves_both():
    (_, own) = train(**PPO, n_iter=2, schedule=["lr=0.01..0", "blr=0.1..0.3"])
    assert own.schedule == {"learning_rate": 0.005, "baseline_learning_rate": pytest.approx(0.2)}
    (_, warming) = train(**PPO, n_iter=2, schedule="lr=0..0.01")
    assert warming.schedule == {"learning_rate": 0.005, "baseline_learning_rate": 0.005}


@pytest.mark.parametrize("length", [{"n_iter": 6}, {"total_steps": 6 * 64}])
def test_it_survives_a_resume_a_branch_and_a_file(length):
    config = pgterm.configure(**PPO, **length, schedule=EVERYTHING)
    whole = list(pgterm.train(config, "whole"))
    for record in pgterm.train(config, "broken"):
        if record.iteration == 2:
            break
    assert results(pgterm.resume("broken")) == results(whole[3:])
    half = {name: value // 2 for name, value in length.items()}
    branch = train(start_from="whole", at=3, **half)
    assert digests(branch) == digests(whole[3:])
    assert [x.schedule for x in branch] == [x.schedule for x in whole[3:]]
    Path("it.toml").write_text(pgterm.to_toml(config))
    assert pgterm.configure("it.toml") == pgterm.configure("whole") == config


def test_a_branch_takes_a_new_schedule_or_drops_one_that_its_estimator_lacks():
    train("parent", **PPO, n_iter=4, schedule=EVERYTHING)
    first, second = train(start_from="parent", at=2, n_iter=2, schedule="lr=0.5..0.3")
    assert (first.learning_rate, second.learning_rate) == (0.5, 0.4)
    assert pgterm.configure(start_from="parent", estimator="trpo").schedule.keys() == {
        "entropy_bonus",
        "gae_lambda",
    }
    assert "learning_rate" not in pgterm.configure("parent", anneal_lr=True).schedule


def test_past_its_end_a_setting_stays_there_unless_that_would_stop_learning(cli):
    cli("train --estimator ppo -b 64 -n 2 --schedule clip=0.2..0 --schedule ent-coef=1..0 --out a")
    outcome = cli("resume a -n 3 --json")
    assert outcome.records[1]["schedule"] == {"clip": pytest.approx(0.02), "entropy_bonus": 0}
    assert "clip stays at 0.02 and entropy-bonus stays at 0" in outcome.err


@pgterm.estimator
def telling(batch, scale=1.0, count=1):
    batch.log |= {"scale": scale, "count": count, "nan": np.nan, "mean": batch.rewards.mean()}
    return scale * batch.reward_to_go()


def test_an_estimators_own_options_move_and_it_logs_its_own_figures(cli):
    schedule = {"scale": (1, 0), "count": (1, 9)}
    records = train("run", estimator=telling, n_iter=4, batch_size=20, schedule=schedule)
    assert records[1].estimator == {"scale": 0.75, "count": 3, "nan": None, "mean": 1}
    assert pgterm.load("run").columns()["estimator/scale"].tolist() == [1, 0.75, 0.5, 0.25]
    assert cli("compare run --metric estimator/count").status == 0


def test_a_figure_that_is_no_number_is_named():
    @pgterm.estimator
    def wordy(batch):
        batch.log["errors"] = batch.rewards
        return batch.reward_to_go()

    with pytest.raises(pgterm.RunError, match=r"batch.log\['errors'\]: give one number"):
        train(estimator=wordy, n_iter=1)


@pgterm.surrogate
def scaled(ratio, advantage, before=1.0, clip=0.2, after=1.0):
    return before * after * min(ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage)


def test_a_surrogates_option_moves_without_compiling_again():
    options = PPO | {"estimator": scaled, "n_iter": 2, "learning_rate": 0.05}
    options["estimator_args"] = {"before": 2.0, "after": 3.0}
    records = train(**options, schedule="clip=0.001..0.601")
    trainer = trainer_for(**options)
    for record in records:
        arguments = options["estimator_args"] | record.schedule
        trace = trainer.learn(trainer.collect(), replace(trainer.config, estimator_args=arguments))
        assert trace.figures["policy_digest"] == record.policy_digest
    assert records[1].schedule["clip"] == pytest.approx(0.301)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--schedule lr=0.01", "two numbers, as in 0.01..0.001"),
        ("--schedule lr=a..b", "two numbers"),
        ("--schedule lr=0.1...2", "two numbers"),
        ("--schedule lr=0.1..inf", "two numbers"),
        ("--schedule gamma=0.9..0.99", "cannot move gamma, only lr, blr"),
        ("--schedule clip=0.2..0.1", "reinforce has no clip"),
        ("--schedule clip=..0.1", "reinforce has no clip"),
        ("--estimator gae --schedule gae-lambda=0..2", "from 0 to 1"),
        ("--estimator gae --schedule gae-lambda=2..0", "from 0 to 1"),
        ("-lr 0.1 --schedule lr=0.2..0", "write --schedule lr=..0"),
        ("--anneal-lr --schedule lr=0.2..0", "give only one"),
    ],
)
def test_a_bad_schedule_is_refused(cli, flags, said):
    outcome = cli(f"train {flags}")
    assert outcome.status == 2 and said in outcome.err


def test_a_sweep_varies_schedules_and_gives_each_to_the_estimators_that_use_it(cli):
    line = "sweep -n 1 -b 64 --vary estimator=ppo,gae --schedule clip=0.3..0.1 --out s --json"
    rows = cli(line + " --vary schedule=lr=0.01..0,0.02..0").records
    assert sorted(labels([pgterm.load(x["path"]).header.config for x in rows], [""] * 4)) == [
        "gae lr=0.01..0",
        "gae lr=0.02..0",
        "ppo clip=0.3..0.1 lr=0.01..0",
        "ppo clip=0.3..0.1 lr=0.02..0",
    ]
