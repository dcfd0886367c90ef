"""The GPU as the device of a run that the host plays. It takes the gradient steps, and no more."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.cuda.descent import descend, new_workspace
from pgterm.kernels.cuda.driver import gpu, zeros
from pgterm.kernels.cuda.state import CRITIC, DESCENT, POLICY, ROLES, GroupSamples, Workspace
from pgterm.kernels.nn.losses import SQUARED_ERROR
from pgterm.training.cuda.networks import (
    ROLE_NAMES,
    NetworkRows,
    New,
    describe_descent,
    layout_for,
    most_steps,
    new_samples,
)
from pgterm.training.devices import Descent, Device


class KeyedOrder(NamedTuple):
    """The kernel works out each sample's place from the key, so no order is ever written down."""

    key: int


def new_arrays(
    config: RunConfig, spaces: Spaces, rows: int, new: New = zeros
) -> tuple[NetworkRows, GroupSamples, Workspace]:
    """Room for batches of up to that many rows."""
    layout = layout_for(config, spaces, learns=True)
    minibatch = math.ceil(config.batch_size / config.steps_in_a_pass)
    room = new_workspace(layout, 1, minibatch, most_steps(config), new)
    return NetworkRows(layout, 1, new), new_samples(spaces, 1, rows, new), room


class CudaDevice(Device):
    """Each update copies the batch and the networks over, and the networks back."""

    takes_cuts = False

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        self._config, self._spaces, self._room_for = config, spaces, 0

    def shuffled(self, key: int, epochs: int, samples: int) -> KeyedOrder:
        return KeyedOrder(key)

    def _make_room(self, rows: int) -> None:
        if rows <= self._room_for:
            return
        self._room_for = rows + rows // 8  # batches of whole episodes vary in length
        self._networks, self._samples, self._room = new_arrays(
            self._config, self._spaces, self._room_for
        )
        layout, choices = layout_for(self._config, self._spaces, learns=True), self._spaces.choices
        arrays = self._networks.arrays, self._samples, self._room
        self._launch = descend(layout, (*choices.tolist(),), *arrays)
        self._stream = gpu().new_stream(self._networks)

    def descend(self, descents: Sequence[Descent]) -> list[Doubles]:
        self._make_room(len(descents[0].samples.targets))
        stream, there = self._stream, self._samples
        records = np.zeros(len(ROLES), DESCENT)
        roles = {CRITIC if each.loss.kind == SQUARED_ERROR else POLICY: each for each in descents}
        there.observations.write(self._spaces.unpacked(descents[0].samples.observations), stream)
        self._networks.arrays.scalers.write(descents[0].model.network.scaler, stream)
        for role, descent in roles.items():
            model, _, samples, schedule = descent
            describe_descent(records[role], descent)
            records[role].key = getattr(schedule.order, "key", 0)
            self._networks.write(0, role, model.state(ROLE_NAMES[role]), stream)
            there.targets[role].write(np.ascontiguousarray(samples.targets, np.float64), stream)
            if role == CRITIC:
                there.values.write(samples.outputs, stream)
            else:
                for name in ("actions", "outputs", "log_probabilities", "stds"):
                    getattr(there, name).write(getattr(samples, name), stream)
        self._room.descents.write(records, stream)
        self._launch(stream)

        records, reports = self._room.descents.read(stream)[0], self._room.reports.read(stream)[0]
        for role, (model, *_) in roles.items():
            steps = model.steps + records[role].steps_taken
            model.restore(ROLE_NAMES[role], self._networks.read(0, role, steps, stream))
        return [reports[role, : records[role].steps_reported] for role in roles]
