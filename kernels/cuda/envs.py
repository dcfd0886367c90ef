"""The CPU's compiled environments, as device code from the same source.

A copy's state is a short vector. A table's arrays are a kernel's argument, and any other
environment's constants are compiled in.
"""

import ctypes
import functools
import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import types

from pgterm.kernels.compiler import foreign
from pgterm.kernels.cuda.driver import SIMULATED, Stream, uploaded
from pgterm.kernels.cuda.intrinsics import Array, inline, intrinsic
from pgterm.kernels.cuda.twins import Swaps, namespace, twin
from pgterm.kernels.envs import robot
from pgterm.kernels.envs.robot import FIELDS, Engine
from pgterm.kernels.envs.table import CELL, Table
from pgterm.kernels.nn import softmax
from pgterm.kernels.physics import planar, tracer
from pgterm.kernels.physics.links import Model

_mask = twin(softmax.mask)


@dataclass(frozen=True)
class DeviceEnv:
    """An environment that can run on the device. `planar` has a robot's model."""

    dynamics: Any = field(compare=False)
    planar: Model | None = field(compare=False)
    state_size: int
    identity: str = field(init=False)  # all else that shapes its code

    def __post_init__(self) -> None:
        if self.planar:  # without the addresses of the CPU's code
            engine = Engine(planar.sizes(self.planar).qvel, state_size=self.state_size)
            object.__setattr__(self, "dynamics", self.dynamics._replace(engine=engine))
        with np.printoptions(floatmode="unique"):
            identity = "table" if self.is_table else repr((self.dynamics, self.planar))
        object.__setattr__(self, "identity", identity)

    @property
    def is_table(self) -> bool:
        """Whether it is a toy-text task, whose state is whole numbers."""
        return isinstance(self.dynamics, Table)

    def tables(self, stream: Stream) -> Any:
        """The first argument of each of its `functions`."""
        return Table._make(uploaded(x, stream) for x in self.dynamics) if self.is_table else 0

    @functools.cached_property
    def functions(self) -> Any:
        """`reset`, `observe`, `step` and `mask`, for kernels to call."""
        owner = self.dynamics
        view, swaps = self._adapters()

        def bound(name: str) -> Any:
            method = twin(getattr(type(owner), name), swaps)
            if self.is_table:
                return method
            return inline(lambda _, state, argument: method(owner, view(state), argument))

        mask = _mask_by_table if self.is_table else inline(lambda _, state, logits: None)
        return namespace(mask=mask, **{name: bound(name) for name in ("reset", "observe", "step")})

    def _adapters(self) -> tuple[Any, Swaps]:
        """On the CPU a robot's state is addresses of its fields. Here it is views of its row."""
        if not self.planar:
            return inline(lambda row: row), ()
        starts = itertools.accumulate(planar.sizes(self.planar), initial=0)
        known = dict(zip(planar.State._fields, starts, strict=False))
        offsets = [known.get(name, 0) for name in FIELDS]
        offsets += [0, 0]  # for the warning counters, and the whole simulation
        views = functools.reduce(_and_view, offsets, _no_views)
        advance = _physics(self.planar, self.dynamics.frame_skip)
        return views, (
            (foreign.pointer, _the_view),
            (foreign.call, _no_call),  # the rest are MuJoCo's, and are never reached
            (robot.simulate, inline(lambda _, state: advance(state[0]))),
        )


@inline
def _mask_by_table(table: Table, state: Array, logits: Array) -> None:
    _mask(0, table.legal[state[CELL]], logits)


_no_views = inline(lambda row: ())
_the_view = inline(lambda view, dtype: view)
_no_call = inline(lambda function, arguments: None)


def _and_view(earlier: Any, start: int) -> Any:
    """A device function that gives the earlier one's views of a row, and then row[start:]."""
    return inline(lambda row: earlier(row) + (row[start:],))  # noqa: RUF005


def _physics(model: Model, steps: int) -> Any:
    """A device function that advances a row, traced from the CPU's source for a single lane."""
    if SIMULATED:  # which runs Python, and so can call the CPU's code
        compiled = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(planar.compile_steps(model, steps)[0])
        return lambda row: compiled(row.ctypes.data)

    def definition(_: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            numbers = context.make_array(row)(context, builder, arguments[0]).data
            size = sum(planar.sizes(model))
            tracer.emit_scalar(builder, planar.stepping(model, steps), size, numbers)

        return types.none(row), emit

    return intrinsic(definition)
