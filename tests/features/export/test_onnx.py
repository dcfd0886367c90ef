import gymnasium
import numpy as np
import pytest

import pgterm
from running import train

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
onnx_policy = pytest.importorskip("pgterm.features.export.onnx_policy")

PPO = {"estimator": "ppo", "batch_size": 64, "n_iter": 2, "eval_batch_size": 0, "init": "uniform"}


def spaced(actions):
    return {"env": "small_envs:Spaced-v0", "env_args": {"actions": actions}}


@pytest.mark.parametrize(
    "options",
    [
        {"env": "CartPole-v1", "normalize_observations": False, "n_layers": 0},
        {"env": "Pendulum-v1", "activation": "relu", "learning_rate": 0.05},
        {"env": "Pendulum-v1", "raw_actions": True, "learning_rate": 0.05},
        {"env": "Pendulum-v1", "wrappers": ["gymnasium.wrappers:RescaleAction(10.0, 500.0)"]},
        {"env": "Taxi-v4"},
        {"env": "small_envs:Picky-v0"},
        {"env": "small_envs:Picky-v0", "env_args": {"by": "tuple", "parts": [2, 3]}},
        *map(
            spaced,
            ["box", "scalar", "doubles", "unbounded", "integers", "multidiscrete", "multibinary"],
        ),
    ],
    ids=str,
)
def test_onnxruntime_takes_the_policys_greedy_actions(cli, options):
    train("run", **PPO | options)
    env, wrappers = options["env"], options.get("wrappers", [])
    flags = [word for each in wrappers for word in ("--wrapper", each)]
    assert cli(f"export run --out policy.onnx --at 1 --env {env}", *flags).status == 0
    onnx.checker.check_model("policy.onnx", full_check=True)
    policy = pgterm.load("run").policy(env, at=1, wrappers=wrappers)

    random, flat, mask = np.random.default_rng(0), policy.translator.spaces, {}
    seen = (
        random.integers(500, size=200) if "Taxi" in env else random.normal(0, 5, (200, flat.inputs))
    )
    seen = seen.reshape(200, 2, 3) if "Spaced" in env else seen
    if "Picky" in env:
        mask = {"action_mask": (random.random((200, 5)) < 0.5) | [0, 1, 0, 1, 0] > 0}
    rows = np.array([*map(policy.translator.flatten, seen)], np.float32)
    (found,) = onnxruntime.InferenceSession("policy.onnx").run(
        ["action"], {"observation": rows} | mask
    )
    expected = policy(seen, greedy=True, **mask)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


def test_a_small_change_in_a_large_number_reaches_the_exported_policy():
    def far():
        space = gymnasium.spaces.Box(0, 2e9, (4,), np.float64)
        env = gymnasium.make("CartPole-v1")
        return gymnasium.wrappers.TransformObservation(env, lambda x: np.float64(x) + 1e9, space)

    train("run", **PPO | {"env": far})
    policy = pgterm.load("run").policy(far)
    seen = 1e9 + np.random.default_rng(0).normal(0, 0.2, (200, 4))
    exported = onnxruntime.InferenceSession(onnx_policy.onnx_model(policy).SerializeToString())
    (found,) = exported.run(["action"], {"observation": seen})
    assert {*found} == {0, 1} and (found == policy(seen, greedy=True)).all()


def test_only_one_run_goes_in_a_file(cli):
    for name in "ab":
        train(name, n_iter=1, batch_size=10)
    assert "holds one run, and there are 2" in cli("export a b --out policy.onnx").err
    assert "--at chooses the policy" in cli("export a --out a.csv --at 1").err


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("shape", [[9, 7, 2], [2, 7, 9]])
def test_pictures_memory_and_mixed_actions_export(cli, shape, normalised):
    options = {"layers": "conv3k3s2-conv2k2-gru5-4-gru3", "normalize_observations": normalised}
    train("run", **PPO | options, env="small_envs:Console", env_args={"shape": shape})
    assert cli("export run --out policy.onnx --env small_envs:Console").status == 0
    onnx.checker.check_model("policy.onnx", full_check=True)
    policy, runtime = (
        pgterm.load("run").policy("small_envs:Console"),
        onnxruntime.InferenceSession("policy.onnx"),
    )
    space, state = policy.translator.observations, np.zeros((30, 8), np.float32)
    space.seed(0)
    for _ in range(4):
        seen = [space.sample() for _ in range(30)]
        rows = np.array([gymnasium.spaces.flatten(space, each) for each in seen], np.float32)
        names = ["action.gear", "action.throttle", "next_state"]
        gear, throttle, state = runtime.run(names, {"observation": rows, "state": state})
        expected = policy(seen, greedy=True)
        assert np.array_equal(gear, expected["gear"])
        np.testing.assert_allclose(throttle, expected["throttle"], atol=1e-4)
        np.testing.assert_allclose(state[:, :5], policy.networks.states["policy"][:, :5], atol=1e-5)
