"""A run's networks and descents, as the GPU's kernels take them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.kernels.arrays import Ints
from pgterm.kernels.cuda.driver import Stream, zeros
from pgterm.kernels.cuda.layout import Layout, arithmetic_for, layout_of, stored_floats
from pgterm.kernels.cuda.state import ROLES, Networks
from pgterm.store.checkpoints import Arrays
from pgterm.training.devices import Descent
from pgterm.training.shapes import shapes

ROLE_NAMES = ("policy", "critic")

New = Callable[..., Any]  # makes an array as `zeros` does, or only counts its bytes


def layout_for(config: RunConfig, spaces: Spaces, **how: Any) -> Layout:
    """The layout of both networks. On a GPU, a one-hot observation is like any other."""
    shape = shapes(config, spaces)["policy"]._replace(one_hot=False, picture=None)
    return layout_of(shape, arithmetic_for(config.tf32), **how)


def most_steps(config: RunConfig) -> int:
    """How many Adam steps either network may take in an update."""
    if config.method.reuses_batch:
        return config.epochs * config.minibatches
    return config.baseline_gradient_steps if config.method.has_critic else 1


class NetworkRows:
    """Networks on the device, a row for each run, which convert to and from a checkpoint."""

    def __init__(self, layout: Layout, rows: int, new: New = zeros) -> None:
        self._count = layout.parameters
        last = layout.layers[-1]
        self.arrays = Networks(
            parameters=new(len(ROLES), rows, stored_floats(layout)),
            moments=new(len(ROLES), rows, 2, layout.parameters),
            scalers=new(rows, 3, layout.shape.inputs),
        )
        # The critic has the policy's layout, and uses only its first output's weights and bias.
        first_bias = last.parameters + last.outputs * last.inputs
        of_critic = np.append(np.arange(last.parameters + last.inputs), first_bias)
        self._places: tuple[slice, Ints] = slice(self._count), of_critic

    def write(self, row: int, role: int, saved: Arrays, stream: Stream) -> None:
        """Set one network's weights and Adam's moments."""
        name = ROLE_NAMES[role]
        laid_out = np.zeros((3, self._count), np.float32)
        laid_out[0, self._places[role]] = saved[name]
        laid_out[1:, self._places[role]] = saved[f"{name}_adam"]
        self.arrays.parameters[role][row].write(laid_out[0], stream)
        self.arrays.moments[role][row].write(laid_out[1:], stream)

    def read(self, row: int, role: int, adam_steps: int, stream: Stream) -> Arrays:
        """One network's part of a checkpoint."""
        name, places = ROLE_NAMES[role], self._places[role]
        moments = self.arrays.moments[role][row].read(stream)
        return {
            name: self.arrays.parameters[role][row].read(stream)[places],
            f"{name}_adam": np.ascontiguousarray(moments[:, places]),
            f"{name}_adam_steps": np.array([adam_steps], np.int64),
        }


def describe_descent(record: Any, descent: Descent) -> None:
    """Fill in a DESCENT, but for its key and its rows."""
    model, loss, samples, schedule = descent
    record.loss_kind, record.loss_clip = loss.kind, loss.clip
    record.kl_penalty = loss.kl_penalty
    record.entropy_bonus = loss.entropy_bonus
    record.epochs, record.minibatches = schedule.epochs, schedule.minibatches
    record.learning_rate = schedule.learning_rate
    record.epsilon = model.epsilon
    record.max_norm, record.max_kl = schedule.max_norm, schedule.max_kl
    record.samples = len(samples.targets)
    record.steps_before = model.steps
