"""Single steps of the compiled lander from Box2D's own states, beside Box2D's."""

from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

from pgterm.kernels.compiler.jit import kernel
from pgterm.kernels.envs import lander
from pgterm.kernels.rng import fill
from pgterm.kernels.rollout.acting import step_alone


@kernel
def _launch(states):
    lander.launch(states[0].world, 0j)


@kernel
def _take_stock(states):
    states[0].potential = lander.potential(states[0].world)


class Aimed:
    """Stands in for Gymnasium's generator, so that its engines scatter as the compiled ones do."""

    def __init__(self, key):
        draws = np.empty(4000)
        fill(key, False, draws)
        self._draws = iter(draws)

    def uniform(self, low, high):
        return next(self._draws)


def _copy_ground(theirs, world):
    world["edges"][0] = 0, lander.WIDTH, 0.2
    for edge, (left, right, *_) in zip(world["edges"][1:], theirs.sky_polys, strict=True):
        edge["left"], edge["right"], edge["friction"] = complex(*left), complex(*right), 0.1


def _copy_motion(theirs, world):
    """Box2D does not show its padded boxes or its time asleep, so those stay pgterm's own."""
    for ours, body in zip(world["bodies"], [theirs.lander, *theirs.legs], strict=True):
        ours["position"] = complex(*body.worldCenter)
        ours["velocity"] = complex(*body.linearVelocity)
        ours["angle"] = body.angle
        ours["turn"] = np.exp(1j * body.angle)
        ours["spin"] = body.angularVelocity
        ours["grounded"] = getattr(body, "ground_contact", False)
        contacts = {each["edge"]: each for each in ours["contacts"][: ours["near"]]}
        for near in body.contacts:
            manifold, (x, y) = near.contact.manifold, near.contact.fixtureA.shape.vertices[1]
            contact = contacts.get(round(x / 2) if y else 0)
            if contact is not None and contact["count"] == manifold.pointCount:
                for mine, point in zip(contact["points"], manifold.points, strict=False):
                    mine["last_push"] = point.normalImpulse
                    mine["last_drag"] = -point.tangentImpulse  # Box2D's points the other way
    for hinge, leg in zip(world["hinges"], theirs.legs, strict=True):
        hinge["pull"] = complex(*leg.joint.GetReactionForce(1))
        hinge["stop_impulse"] = leg.joint.GetReactionTorque(1)
        hinge["motor_impulse"] = leg.joint.GetMotorTorque(1)


class Errors(NamedTuple):
    """A row for each step."""

    observation: np.ndarray  # the largest, of all but the legs' flags
    reward: np.ndarray
    wrong_flags: np.ndarray
    wrong_ending: np.ndarray
    grounded: np.ndarray
    their_reward: np.ndarray


def one_step_errors(continuous, steps, policy=None):
    """Episodes are by turns the policy's (or Gymnasium's heuristic), partly random, and random."""
    theirs = gymnasium.make("LunarLander-v3", continuous=continuous).unwrapped
    env = lander.Lander(continuous)
    states = lander.new_states(1)
    world = states[0]["world"]
    seen = np.zeros(8, np.float32)
    random = np.random.default_rng(0)
    rows = []
    episode = 0
    theirs.action_space.seed(0)
    while len(rows) < steps:
        episode += 1
        observation, _ = theirs.reset(seed=episode)
        theirs.np_random = Aimed(episode)
        states["key"], states["draws"] = episode, 0
        _copy_ground(theirs, world)
        _launch(states)
        world["hinges"]["stop"] = 1, -1
        for _ in range(600):
            action = policy(observation) if policy else heuristic(theirs, observation)
            if random.random() < (1, 0, 0.3)[episode % 3]:
                action = theirs.action_space.sample()
            action = np.float32(action) if continuous else int(action)
            _copy_motion(theirs, world)
            _take_stock(states)
            ours, ending = step_alone(env, states, -1, np.float32(action).reshape(-1), seen)
            observation, reward, terminated, _, _ = theirs.step(action)
            gaps, flags = np.split(abs(seen - observation), [6])
            errors = gaps.max(), abs(ours - reward), flags.any(), ending != terminated
            rows.append((*errors, observation[6:].any(), reward))
            if terminated:
                break
    return Errors(*np.array(rows).T)
