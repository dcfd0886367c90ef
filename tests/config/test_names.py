import re
from pathlib import Path

import pytest

import pgterm
from pgterm.config.names import SYNONYMS
from pgterm.config.variants import labels
from running import TESTS

OURS = {
    "env": "Acrobot-v1",
    "estimator": "ppo",
    "total_steps": 2048,
    "discount": 0.9,
    "learning_rate": 0.01,
    "entropy_bonus": 0.02,
    "num_envs": 4,
    "epochs": 3,
    "clip": 0.1,
    "normalize_advantages": False,
}


@pytest.mark.parametrize(
    "flags",
    [
        "--env Acrobot-v1 --algo ppo --n-timesteps 2048 --gamma 0.9 --learning_rate 0.01 "
        "--ent_coef 0.02 --n-envs 4 --n_epochs 3 --clip-range=0.1 --no-normalize-advantage",
        "--env-id Acrobot-v1 --estimator ppo --total-timesteps 2048 --gamma 0.9 --lr 0.01 "
        "--ent-coef 0.02 --num-envs 4 --update-epochs 3 --clip-coef 0.1 --no-norm-adv",
    ],
)
def test_other_programs_flags_make_the_same_run(cli, flags):
    assert cli(f"train {flags} --out run").status == 0
    assert pgterm.load("run").header.config == pgterm.configure(**OURS)


def test_they_work_in_python_in_a_file_and_in_vary(cli):
    expected = pgterm.configure(estimator="ppo", discount=0.9, clip=0.1)
    assert pgterm.configure(algo="ppo", gamma=0.9, clip_range=0.1) == expected
    Path("it.toml").write_text('algo = "ppo"\ngamma = 0.9\nclip_range = 0.1')
    assert pgterm.configure("it.toml") == expected
    (row,) = cli("sweep -n 1 --vary gamma=0.5 --json").records
    assert row["options"]["discount"] == 0.5
    with pytest.raises(pgterm.UsageError, match="given twice"):
        pgterm.configure(gamma=0.9, discount=0.8)


def test_a_name_that_means_something_else_says_what_to_write(cli):
    for line in ("train --n-steps 128", "train --num_steps 128", "sweep --vary n-steps=1,2"):
        outcome = cli(line)
        assert outcome.status == 2 and "--num-envs 8 -b 1024" in outcome.err
    with pytest.raises(pgterm.UsageError, match="-blr is its rate"):
        pgterm.configure(vf_coef=0.5)
    assert "--minibatches 32" in cli("train --algo ppo --batch-size 64 -n 1").err
    assert "batch_size" not in cli("train --algo ppo --batch-size 64 --minibatches 2 -n 1").err


def test_the_docs_list_every_name():
    page = (TESTS.parent / "docs/reference/commands.md").read_text("utf-8")
    listed = re.findall(r"`--([a-z-]+)`", page)
    assert SYNONYMS.keys() <= {*listed}


def test_a_varied_wrapper_goes_outside_the_given_one(cli):
    rows = cli(
        "sweep -n 1 -b 20 --json --wrapper gymnasium.wrappers:TimeAwareObservation "
        "--vary 'wrapper=none,gymnasium.wrappers:ClipReward(min_reward=0, max_reward=0.5)'"
    ).records
    names = sorted([x.partition("(")[0][19:] for x in row["options"]["wrappers"]] for row in rows)
    assert names == [["TimeAwareObservation"], ["TimeAwareObservation", "ClipReward"]]


@pytest.mark.parametrize(
    ("name", "values", "shown"),
    [
        ("learning_rate", [10**-3.5, 10**-2.5], ["lr=0.000316", "lr=0.00316"]),
        ("learning_rate", [0.10001, 0.100024], ["lr=0.10001", "lr=0.10002"]),
        ("discount", [1 - 10**-3.5, 0.5], ["discount=0.999684", "discount=0.5"]),
    ],
)
def test_labels_round_their_numbers_but_stay_apart(name, values, shown):
    configs = [pgterm.configure(**{name: each}) for each in values]
    assert labels(configs, ["", ""]) == [f"reinforce {each}" for each in shown]
