"""For a run whose environment is on the CPU, the GPU takes only the gradient steps."""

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
    workspace = new_workspace(layout, 1, minibatch, most_steps(config), new)
    samples = GroupSamples(
        observations=new(rows, spaces.inputs),
        actions=new(rows, spaces.action_size),
        outputs=new(rows, spaces.outputs),
        log_probabilities=new(rows),
        stds=new(1, 2, spaces.outputs),
        values=new(rows, 1),
        targets=new(len(ROLES), rows, dtype=np.float64),
    )
    return NetworkRows(layout, 1, new), samples, workspace


class CudaDevice(Device):
    """Each update copies the batch and the networks over, and the networks back."""

    takes_cuts = False

    def __init__(self, config: RunConfig, spaces: Spaces) -> None:
        self._config = config
        self._spaces = spaces
        self._capacity = 0  # rows

    def shuffled(self, key: int, epochs: int, samples: int) -> KeyedOrder:
        return KeyedOrder(key)

    def _make_room(self, rows: int) -> None:
        if rows <= self._capacity:
            return
        config, spaces = self._config, self._spaces
        self._capacity = rows + rows // 8  # batches of whole episodes vary in length
        self._networks, self._batch, self._work = new_arrays(config, spaces, self._capacity)
        layout = layout_for(config, spaces, learns=True)
        choices = tuple(spaces.choices.tolist())
        self._launch = descend(layout, choices, self._networks.arrays, self._batch, self._work)
        self._stream = gpu().new_stream(self._networks)

    def descend(self, descents: Sequence[Descent]) -> list[Doubles]:
        self._make_room(len(descents[0].samples.targets))
        stream = self._stream
        batch = self._batch
        records = np.zeros(len(ROLES), DESCENT)
        roles = {CRITIC if each.loss.kind == SQUARED_ERROR else POLICY: each for each in descents}
        batch.observations.write(self._spaces.unpacked(descents[0].samples.observations), stream)
        self._networks.arrays.scalers.write(descents[0].model.network.scaler, stream)
        for role, descent in roles.items():
            model, _, samples, schedule = descent
            describe_descent(records[role], descent)
            if isinstance(schedule.order, KeyedOrder):
                records[role].key = schedule.order.key
            self._networks.write(0, role, model.state(ROLE_NAMES[role]), stream)
            batch.targets[role].write(np.ascontiguousarray(samples.targets, np.float64), stream)
            if role == CRITIC:
                batch.values.write(samples.outputs, stream)
            else:
                batch.actions.write(samples.actions, stream)
                batch.outputs.write(samples.outputs, stream)
                batch.log_probabilities.write(samples.log_probabilities, stream)
                batch.stds.write(samples.stds, stream)
        self._work.descents.write(records, stream)
        self._launch(stream)

        records = self._work.descents.read(stream)[0]
        reports = self._work.reports.read(stream)[0]
        for role, descent in roles.items():
            steps = descent.model.steps + records[role].steps_taken
            descent.model.restore(ROLE_NAMES[role], self._networks.read(0, role, steps, stream))
        return [reports[role, : records[role].steps_reported] for role in roles]
