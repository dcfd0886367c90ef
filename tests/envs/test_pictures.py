"""Pictures, and actions that mix discrete and continuous parts."""

import shutil

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import pgterm
from pgterm.config import RunConfig
from pgterm.config.layers import read_layers, spell_layers
from pgterm.config.spelling import fewest_options
from pgterm.envs.gym.own_tasks import Crumbs
from pgterm.envs.gym.spaces import Translator
from pgterm.features.play.bitmaps import bitmap_of, draw_bitmap
from pgterm.store.columns import ColumnLog
from pgterm.store.records import USERS
from pgterm.training.shapes import hidden_layers
from pgterm.ui.curves import source_of
from pgterm.ui.render import RenderContext
from running import TESTS, results, train, trainer_for

CONSOLE = {"env": "small_envs:Console", "eval_batch_size": 0, "batch_size": 20, "n_iter": 2}


def spaces_for(observations, actions=None, **options):
    return Translator(RunConfig(**options), observations, actions or spaces.Discrete(2), USERS)


@pytest.mark.parametrize(
    ("shape", "kind", "sides", "layers"),
    [
        ((84, 84, 4), "u1", (4, 84, 84), "conv32k8s4-conv64k4s2-conv64k3"),
        ((4, 84, 84), "u1", (4, 84, 84), "conv32k8s4-conv64k4s2-conv64k3"),
        ((4, 96, 96, 3), "u1", (12, 96, 96), "conv32k8s4-conv64k4s2-conv64k3"),
        ((480, 640, 3), "u1", (3, 480, 640), "conv32k8s4-conv64k4s2-conv64k3" + "-conv64k3s2" * 2),
        ((3, 24, 32), "f4", (3, 24, 32), "conv16k3s2-conv16k3s2"),
        ((7, 7, 20), "u1", (20, 7, 7), "conv16k3"),
        ((9, 11, 26), "u1", (26, 9, 11), "conv16k3"),
        ((17, 9, 9), "?", (17, 9, 9), "conv16k3"),
        ((10, 10), "u1", (1, 10, 10), "conv16k3"),
        ((8, 17), "f4", None, "linear"),
        ((4, 128), "u1", None, "linear"),
        ((128,), "u1", None, "linear"),
    ],
)
def test_a_picture_gets_convolutions_that_suit_it(shape, kind, sides, layers):
    flat = spaces_for(spaces.Box(0, 1, shape, np.dtype(kind))).spaces
    assert (flat.picture and flat.picture.sides) == sides
    assert spell_layers(hidden_layers(RunConfig(n_layers=0), flat)) == layers


def test_any_grid_is_a_picture_if_convolutions_are_asked_for():
    assert spaces_for(spaces.Box(0, 1, (5, 6)), layers="conv4k2").spaces.picture.sides == (1, 5, 6)


@given(st.integers(0, 3), st.integers(7, 9), st.integers(0, 3))
def test_a_stored_observation_keeps_its_bytes_and_all_its_numbers(before, side, after):
    parts = [spaces.Box(-1, 1, (size,)) for size in (before, after)]
    space = spaces.Tuple([parts[0], spaces.Box(0, 255, (7, side), np.uint8), parts[1]], seed=0)
    translator = spaces_for(space)
    flat = np.array([translator.flatten(space.sample()) for _ in range(3)])
    stored = translator.spaces.packed(flat)
    assert stored[0].nbytes < 7 * side + 4 * (before + after + 1)
    assert np.array_equal(translator.spaces.unpacked(stored), np.float32(flat))


@pytest.mark.parametrize("estimator", ["gae", "ppo"])
def test_bytes_train_as_the_same_numbers_do(estimator):
    options = CONSOLE | {"estimator": estimator, "batch_size": 24}
    assert trainer_for(**options).collect().rollout.observations[0].nbytes == 52 + 12
    assert results(train(**options)) == results(train(**options, env_args={"kind": "float32"}))


def test_a_picture_that_is_said_to_be_bytes_and_is_not_is_kept_as_it_is():
    seen = trainer_for(**CONSOLE, env_args={"lit": 0.5}).collect().rollout.observations
    assert {*seen[:, 1:50].flat} == {0, 0.5}


def test_a_channels_pixels_share_their_statistics():
    trainer = trainer_for(env="Crumbs-v0", estimator="ppo", batch_size=64)
    trainer.learn(batch := trainer.collect())
    pixels = batch.rollout.observations.view(np.uint8).reshape(-1, 3)
    centres, gains, _ = trainer.policy.network.scaler.reshape(3, -1, 3)
    np.testing.assert_allclose(centres, np.tile(pixels.mean(axis=0), (100, 1)), rtol=1e-6)
    np.testing.assert_allclose(1 / gains, np.tile(pixels.std(axis=0), (100, 1)), rtol=1e-6)


def test_a_picture_a_vector_and_mixed_actions_learn_together():
    train(
        "run",
        env="small_envs:Console",
        estimator="ppo",
        batch_size=512,
        learning_rate=3e-3,
        n_iter=25,
    )
    policy = pgterm.load("run").policy("small_envs:Console")
    for gear, dial in [(1, 0.2), (2, 0.8)]:
        screen = np.uint8(255 * ((np.arange(49) > 24) == gear - 1)).reshape(7, 7, 1)
        action = policy({"dial": [dial], "screen": screen, "switch": 1}, greedy=True)
        assert action["gear"] == gear
        assert action["throttle"] == pytest.approx([50 * dial], abs=5)


def test_a_mask_of_one_part_of_an_action_is_obeyed(cli):
    train("run", **CONSOLE, env_args={"masked": True})
    assert cli("play run --env small_envs:Console --episodes 5").status == 0


def test_the_parts_of_an_action_are_drawn_independently():
    rollout = trainer_for(**CONSOLE | {"batch_size": 4000, "init": "orthogonal"}).collect().rollout
    throttle, gear = rollout.actions.T
    assert abs(np.corrcoef([throttle, abs(throttle), gear])[2, :2]).max() < 0.06


def test_nested_actions_come_back_in_their_own_shape():
    inner = spaces.Dict(b=spaces.MultiBinary(2), a=spaces.Box(0, 10, (1, 2), np.int32))
    space = spaces.Tuple([spaces.Discrete(3, start=-1), inner, spaces.Box(-2, 2, ())])
    translator = spaces_for(spaces.Discrete(1), space)
    assert translator.spaces.output_names[:7] == (
        "1.a[0]",
        "1.a[1]",
        "2",
        "0=-1",
        "0=0",
        "0=1",
        "1.b[0]=0",
    )
    action = translator.unflatten(np.float32([-1, 0.4, 0.5, 2, 1, 0]))
    np.testing.assert_equal(action, (1, {"b": [1, 0], "a": [[0, 7]]}, 1))
    assert space.contains(action)


def test_a_compiled_environment_may_show_a_picture():
    records = train("run", env="compiled_envs:Spot", estimator="ppo", learning_rate=3e-3, n_iter=6)
    facts = pgterm.load("run").header.environment
    assert (facts.stepper, facts.picture, facts.layers) == ("compiled", (2, 8, 9), "conv16k3-64-64")
    assert records[-1].eval_return > 4.5


def test_crumbs_keeps_its_rules():
    env, random = Crumbs(), np.random.default_rng(0)
    picture, _ = env.reset(seed=0)
    for action in random.integers(4, size=500):
        assert (picture // 255).sum(axis=(0, 1)).tolist() == [12, 12, 1]
        assert (picture // 255).sum(axis=2).max() == 1
        (mouse,) = np.argwhere(picture[..., 2])
        cell = tuple(np.clip(mouse + [(-1, 0), (0, 1), (1, 0), (0, -1)][action], 1, 8))
        trap, crumb, _ = picture[cell] / 255
        picture, reward, *_ = env.step(action)
        assert reward == crumb - trap and picture[cell][2]


def test_convolutions_learn_crumbs_sooner_than_dense_layers():
    options = {"env": "Crumbs-v0", "tuned": True, "total_steps": 150_000}
    assert (
        train(**options)[-1].train_return > 10 + train(**options, layers="64-64")[-1].train_return
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--layers conv8k3", "CartPole-v1 shows no picture, which is a Box"),
        (
            "--env Crumbs-v0 --layers conv8k2s2-conv4k3s2-conv4k3",
            "the picture is 10x10x3, conv8k2s2 gives 5x5x8, conv4k3s2 gives 2x2x4, and conv4k3 "
            "needs at least 3x3",
        ),
        ("--layers lstm64", "no layer 'lstm64': write 64 for a dense one, gru64 for memory"),
        ("--layers 64-conv8k3", "convolutions first"),
        ("--layers 0", "from 1 to 8,192 units"),
        ("--layers conv8k0", "size and stride must be from 1 to 64"),
        ("--layers 64 -s 32", "the layers are 64, so -s/--layer-size would be ignored"),
        ("--env CartPoleNoVel-v1 --tuned -l 2", "the layers are gru64-64, so -l"),
        ("--layers gru8192", "past the limit of 50,000,000: give --layers with fewer units"),
    ],
)
def test_layers_that_cannot_be_are_refused(cli, flags, words):
    outcome = cli(f"train {flags}")
    assert outcome.status == 2 and words in " ".join(outcome.err.split())


@pytest.mark.parametrize("given", ["256-128", "256,128", " 256 128", [256, 128], (256, 128)])
def test_layers_have_one_spelling(given):
    assert pgterm.configure(layers=given).layers == "256-128"
    assert read_layers("CONV8k3s1-GRU4") == read_layers("conv8k3-gru4")


def test_a_session_that_flattened_its_picture_goes_on_so(cli, monkeypatch):
    """The expected figures are release 0.3.0's own."""
    monkeypatch.syspath_prepend(TESTS / "fixtures" / "format-2-picture")
    shutil.copytree(TESTS / "fixtures" / "format-2-picture" / "ppo", "old")
    assert pgterm.load("old").header.environment.layers == "3-3"
    branch = cli("train --from old --env lamp:Lamp -n 1 --json").records[1]
    resumed = cli("resume old --env lamp:Lamp -n 3 --json").records[1]
    expected = {"train_return": 2.25, "entropy": 0.693067, "value_mean": -0.19037}
    for record in (branch, resumed):
        assert {name: record[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert cli("train --config old --env lamp:Lamp --out new").status == 0
    assert source_of(ColumnLog("new")) != source_of(ColumnLog("old"))


@pytest.mark.parametrize("ascii_only", [False, True])
def test_a_picture_is_drawn_in_its_colours(ascii_only):
    planes = np.zeros((3, 2, 3))
    planes[0, 0, 0] = planes[2, 1, 2] = 255
    context = RenderContext(6, 2)._replace(ascii_only=ascii_only)
    drawn = draw_bitmap(bitmap_of(planes, False, 255), context)
    assert drawn.plain == ("--    \n    --" if ascii_only else "▀▀▀▀▀▀\n▀▀▀▀▀▀")
    lit = [(x.start, x.end, x.style[:7]) for x in drawn.spans if not x.style.startswith("#000000")]
    assert lit == [(0, 2, "#ff0000"), (11, 13, "#0000ff")]


@pytest.mark.parametrize("layers", [None, "gru64-64", "8"])
def test_a_runs_command_has_its_layers_whatever_the_presets_are(layers):
    config = replace(pgterm.configure(env="CartPoleNoVel-v1", tuned=True), layers=layers)
    assert pgterm.configure(**fewest_options(config)) == config


def test_a_policy_refuses_a_transposed_picture():
    train("run", env="Crumbs-v0", n_iter=1, batch_size=1)
    with pytest.raises(pgterm.UsageError, match=r"its shape is \(3, 10, 10\)"):
        pgterm.load("run").policy()(np.zeros((3, 10, 10), np.uint8))
