"""Single steps of the planar engine from MuJoCo's own states, beside Gymnasium's."""

import warnings
from typing import NamedTuple

import gymnasium
import numpy as np

import pgterm
from pgterm.envs.catalogue import CATALOGUE
from pgterm.envs.opening import open_environment
from pgterm.kernels.physics import planar
from pgterm.kernels.rollout.acting import step_alone
from pgterm.kernels.rollout.buffer import TERMINATED

PLANAR = [x.id for x in CATALOGUE.values() if (x.family, x.simulator) == ("robot", "compiled")]


class Errors(NamedTuple):
    """A row for each step."""

    qvel: np.ndarray
    observation: np.ndarray
    reward: np.ndarray
    wrong_ending: np.ndarray
    terminated: np.ndarray


def one_step_errors(id, steps, policy=None, falling=False):
    """Under a policy, or random actions. With `falling`, episodes go on well past their end."""
    env = open_environment(pgterm.configure(env=id, stepper="compiled"))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        theirs = gymnasium.make(id).unwrapped
    states, data = env.new_states(1), theirs.data
    stops = np.cumsum(planar.sizes(env.planar))
    ours = planar.State(*np.split(env.numbers_of(states)[0], stops[:-1]))
    (observation, _), rows, age = theirs.reset(seed=0), [], 0
    theirs.action_space.seed(0)
    seen = np.empty(env.spaces.inputs, np.float32)
    for _ in range(steps):
        action = np.float32(policy(observation) if policy else theirs.action_space.sample())
        ours.qpos[:], ours.qvel[:] = data.qpos, data.qvel
        my_reward, ending = step_alone(env.dynamics, states, -1, action, seen)
        observation, reward, terminated, _, _ = theirs.step(action.astype(np.float64))
        gaps = abs(ours.qvel - data.qvel).max(), abs(seen - observation).max()
        rows.append(
            (*gaps, abs(my_reward - reward), (ending == TERMINATED) != terminated, terminated)
        )
        age += 1
        if age == (250 if falling else 1000) or (terminated and not falling):
            (observation, _), age = theirs.reset(), 0
    return Errors(*np.array(rows).T)
