"""A run's networks in host memory: the part of a learner that every device shares."""

import math

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.kernels import losses
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.losses import Samples
from pgterm.kernels.network import Network
from pgterm.kernels.tape import Tape
from pgterm.kernels.team import Team
from pgterm.learn.cpu_model import CpuModel
from pgterm.learn.initial import first_parameters, shapes
from pgterm.store.checkpoints import Arrays

# The KL moved is a mean over states, so evenly spaced ones estimate it for a fraction of a pass.
KL_STATES = 256


class HostNetworks:
    def __init__(self, config: RunConfig, spaces: Spaces, team: Team) -> None:
        epsilon = 1e-5 if config.method.is_ppo else 1e-8  # as in CleanRL, and in PyTorch
        self._models = {}
        for role, shape in shapes(config, spaces).items():
            self._models[role] = CpuModel(shape, team, epsilon)
            self._models[role].set_parameters(first_parameters(config, role, shape))
        self._actor, self._critic = self._models["policy"], self._models.get("critic")
        self._choices, self._team = spaces.choices, team

    @property
    def policy(self) -> Network:
        return self._actor.network

    def samples(self, tape: Tape, advantages: Doubles) -> Samples:
        played = tape.observations, tape.actions, tape.outputs, tape.log_probabilities
        return Samples(*played, self.policy.spread.copy(), self._choices, advantages)

    def _kl_moved(self, samples: Samples) -> float:
        count = len(samples.observations)
        rows = np.arange(0, count, math.ceil(count / KL_STATES))
        outputs = self._actor.predict(samples.observations, rows)
        scratch = np.empty(outputs.shape[1], np.float32)
        kl = losses.mean_divergence(self.policy, samples, rows, outputs, scratch)
        return 0.0 if kl < 0 else kl  # rounding can take a tiny one below zero

    def set_scaler(self, scaler: Floats) -> None:
        for model in self._models.values():
            model.network.scaler[:] = scaler

    def parameters(self) -> dict[str, Floats]:
        return {role: model.parameters() for role, model in self._models.items()}

    def state(self) -> Arrays:
        states = [model.state(role) for role, model in self._models.items()]
        return {name: array for state in states for name, array in state.items()}

    def restore(self, saved: Arrays) -> None:
        for role, model in self._models.items():
            model.restore(role, saved)
