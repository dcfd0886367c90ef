import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv

import pgterm
from pgterm.envs.robot_tasks import TASKS
from pgterm.kernels.rollout.buffer import TERMINATED
from running import finish, launch, train, trainer_for
from small_envs import SPACES

TINY = {"n_iter": 2, "batch_size": 16, "eval_batch_size": 4}
ACTIONS = "box scalar doubles unbounded integers discrete only multidiscrete multibinary"
INPUTS = {"scalar": 1, "pixels": 48, "discrete": 3, "multidiscrete": 11, "multibinary": 4}
INPUTS |= {"tuple": 3, "dict": 3, "oneof": 3, "text": 4}


@pytest.mark.parametrize("actions", ACTIONS.split())
def test_every_action_lies_in_its_space(actions):
    """The environment asserts that, and the saved policy is held to it too."""
    records = train(
        "run", env="small_envs:Spaced-v0", env_args={"actions": actions}, estimator="ppo", **TINY
    )
    assert [record.env_steps for record in records] == [16, 32]
    policy = pgterm.load("run").policy("small_envs:Spaced-v0", seed=0)
    for greedy in (False, True):
        assert SPACES[actions].contains(policy(np.zeros((2, 3)), greedy))


@pytest.mark.parametrize(("space", "inputs"), INPUTS.items())
def test_every_observation_that_flattens_trains(space, inputs):
    assert (
        len(train("run", env="small_envs:Spaced-v0", env_args={"observations": space}, **TINY)) == 2
    )
    assert pgterm.load("run").header.environment.inputs == inputs


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--env small_envs:Spaced-v0 --env-arg observations=sequence", "do not flatten"),
        ("--env small_envs:Spaced-v0 --env-arg observations=graph", "do not flatten"),
        ("--env small_envs:Spaced-v0 --env-arg actions=oneof", "are not Discrete"),
        ("--env small_envs:Spaced-v0 --env-arg colour=red", "check --env-arg"),
        ("--env CartPole-v1 --env-arg colour=red", "check --env-arg"),
        ("--env cartpole-v1", "Did you mean: `CartPole`"),
        ("--env CartPole-v7", "CartPole"),
        ("--env Pendulum-v0", "Pendulum-v1"),
        ("--env HalfCheetah-v3", "use HalfCheetah-v5"),
        ("--env phys2d/CartPole-v1", "jax"),
        ("--env nowhere:Thing-v0", "no module nowhere"),
        ("--env ./mine.py:Thing-v0", "write mine:Id-v0"),
        (
            "--env small_envs:Missing-v0",
            "small_envs.py does not register Missing-v0; there are Constant-v0",
        ),
    ],
)
def test_what_cannot_train_is_refused_with_the_mend(cli, options, words):
    outcome = cli(f"train {options}")
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err
    assert not Path("sessions").exists()


def test_a_module_in_the_current_folder_gets_typed_arguments(cli, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("my_own_env.py").write_text(
        "import gymnasium, small_envs\n"
        "def make(**arguments):\n"
        "    print(arguments)\n"
        "    return small_envs.Constant()\n"
        "gymnasium.register('Own-v0', make, max_episode_steps=5)\n"
    )
    arguments = "--env-arg a=1 --env-arg b=.5 --env-arg c=False --env-arg d=4x4 --env-arg e=[1,2]"
    outcome = cli(f"train --env my_own_env:Own-v0 {arguments} -n 1 -b 10 --json")
    assert "{'a': 1, 'b': 0.5, 'c': False, 'd': '4x4', 'e': [1, 2]}" in outcome.err
    assert outcome.records[1]["train_return"] == 5


def test_all_that_the_api_allows_an_environment_to_do(cli):
    rollout = trainer_for(env="small_envs:Quirky-v0", batch_size=6).collect().rollout
    np.testing.assert_allclose(rollout.observations[:, 0], [0, 0.1, 0.2] * 2)
    assert np.isfinite(rollout.actions).all()
    assert rollout.endings.tolist() == [0, 0, TERMINATED] * 2
    printed = cli("train --env small_envs:Quirky-v0 -n 1 -b 6 --json").records
    assert [record["type"] for record in printed] == ["header", "iteration", "end"]


@pytest.mark.parametrize("estimator", ["reinforce", "ppo --num-envs 1"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("nan", "episode 2, the environment gave an observation that is not a finite"),
        ("huge", "not a finite float32"),
        ("reward", "at step 2 of training episode 2, the environment gave a reward"),
        ("shape", "does not fit its observation_space"),
        ("raise", "raised ZeroDivisionError in step()"),
        ("exit", "raised SystemExit in step()"),
    ],
)
def test_a_fault_ends_the_run_and_keeps_the_session(cli, fault, words, estimator):
    options = f"--env-arg fault={fault} --env-arg after=21 --ep-len 4 -b 8 -eb 0 --out run --json"
    outcome = cli(f"train --env small_envs:Faulty-v0 --estimator {estimator} {options}")
    assert outcome.status == 1
    assert words in outcome.err
    assert ("small_envs.py" in outcome.err) == (fault in ("raise", "exit")), (
        "only their own traceback shows"
    )
    assert "\x1b" not in outcome.err + outcome.out
    session = pgterm.load("run")
    assert (session.status(), len(session.iterations)) == ("failed", 2)
    assert session.end.error.startswith("iteration 2: ")
    assert outcome.records[-1]["error"] == session.end.error
    assert session.policy("small_envs:Faulty-v0").iterations == 2


def test_a_fault_in_the_constructor_shows_its_traceback(cli):
    outcome = cli("train --env small_envs:Unbuildable-v0")
    assert outcome.status == 1
    assert "len(1, 2)" in outcome.err


@pytest.mark.parametrize(
    ("space", "value"),
    [
        ("discrete", -2),
        ("multidiscrete", [[2, 1], [-2, 0]]),
        ("dict", {"a": -1, "b": {"c": [0.0]}}),
    ],
)
def test_a_discrete_observation_out_of_range_is_not_taken_for_another(space, value):
    with pytest.raises(pgterm.UsageError, match="out of range"):
        train(env="small_envs:OffByOne-v0", env_args={"space": space, "value": value})


@pytest.mark.skipif(sys.platform == "win32", reason="the environment forks")
def test_an_environment_may_move_print_fork_seed_numpy_and_fail_to_close():
    outcome = finish(launch("train --env small_envs:Untidy-v0 --ep-len 5 -b 10 -n 3 --json"))
    assert (outcome.status, len(outcome.records)) == (0, 5)
    assert "the window is gone" in outcome.err
    assert pgterm.load(*Path("sessions").iterdir()).status() == "finished"


def test_a_simulation_that_is_made_anew_at_each_reset_is_checked_too():
    class Remade(InvertedPendulumEnv):
        def reset_model(self):
            self.data = mujoco.MjData(self.model)
            self.data.qvel[0] = 1e12
            return np.zeros(4)

    with pytest.raises(pgterm.RunError, match="became unstable"):
        train(env=Remade, ep_len=5, batch_size=5)


@pytest.mark.parametrize("stepper", ["compiled", "mujoco", "gymnasium"])
def test_an_unstable_simulation_is_never_trained_on(stepper, monkeypatch, capfd):
    """A time step of 10 s makes the cheetah blow up."""
    model = Path(gymnasium.__file__).parent / "envs/mujoco/assets/half_cheetah.xml"
    coarse = Path("coarse.xml").absolute()
    coarse.write_text(model.read_text().replace('timestep="0.01"', 'timestep="10"'))
    monkeypatch.setitem(
        TASKS, "HalfCheetah-v5", replace(TASKS["HalfCheetah-v5"], model_file=coarse)
    )
    arguments = {"xml_file": str(coarse)} if stepper == "gymnasium" else {}
    with pytest.raises(pgterm.RunError, match=r"iteration 0: .* became unstable"):
        train("run", env="HalfCheetah-v5", env_args=arguments, stepper=stepper, ep_len=50)
    assert pgterm.load("run").header.environment.stepper == stepper
    assert sorted(path.name for path in Path().iterdir()) == ["coarse.xml", "run"]
    assert capfd.readouterr() == ("", "")


def test_the_removed_lunar_lander_runs_as_its_successor(cli):
    pytest.importorskip("Box2D")
    outcome = cli("train --env_name LunarLander-v2 -n 1 -b 50 -eb 50 --json")
    assert outcome.records[0]["config"]["env"] == "LunarLander-v3"
    assert "running LunarLander-v3" in outcome.err
