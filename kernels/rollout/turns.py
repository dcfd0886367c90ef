"""The rollout's kernels for an environment in Python, which calls them at every step.

Numba takes microseconds to unpack thirty arrays from Python objects, which is as long as a simple
environment's step. So they are unpacked once, into a `Table`, and a call passes only its address.
With it goes the network's `any_kind`, which decides the table's type.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types

from pgterm.kernels.arrays import aligned_zeros
from pgterm.kernels.compiler.jit import instruction, kernel
from pgterm.kernels.nn.building import new_network
from pgterm.kernels.nn.network import new_workspace
from pgterm.kernels.nn.shape import Shape
from pgterm.kernels.rollout import acting
from pgterm.kernels.rollout.acting import Actor, Copies, Slots
from pgterm.kernels.rollout.buffer import RolloutBuffer, new_rollout


class _Parts(NamedTuple):
    actor: Actor
    slots: Slots
    copies: Copies
    rollout: RolloutBuffer


def _type_of_parts(any_kind: bool | None) -> Any:
    network = new_network(Shape(1, (), 1))[0]._replace(any_kind=any_kind)
    choices, bounds = np.zeros(1, np.int64), aligned_zeros(2, 1)
    actor = Actor(network, choices, bounds, 0.0, new_workspace(network, 1), aligned_zeros(1))
    slots, copies = acting.new_slots(1, actor, 1), acting.new_copies(1, 1, 1, 0)
    return typeof(_Parts(actor, slots, copies, new_rollout(1, 1, 1, 1)))


_BYTES = 4096


@instruction
def _store(_: Any, address: Any, parts: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        assert context.get_abi_sizeof(args[1].type) <= _BYTES
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()))

    assert parts in (_type_of_parts(None), _type_of_parts(True))
    return types.none(types.int64, parts), emit


@instruction
def _load(_: Any, address: Any, any_kind: Any) -> Any:
    parts = _type_of_parts(None if any_kind == types.none else True)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], context.get_value_type(parts).as_pointer()))

    return parts(types.int64, any_kind), emit


@kernel
def _write_table(address: int, parts: _Parts) -> None:
    _store(address, parts)


class Table:
    """A policy, its slots, their copies and a buffer. They live for as long as this does."""

    def __init__(self, actor: Actor, slots: Slots, copies: Copies, rollout: RolloutBuffer) -> None:
        self._parts = _Parts(actor, slots, copies, rollout)
        self._memory = aligned_zeros(_BYTES // 4)
        self.address = int(self._memory.ctypes.data)
        self.any_kind = actor.network.any_kind
        _write_table(self.address, self._parts)


@kernel
def load_copy(table: int, any_kind: bool | None, slot: int, copy: int, row: int, stop: int) -> None:
    parts = _load(table, any_kind)
    acting.load_copy(parts.slots, slot, parts.copies, copy, row, stop)


@kernel
def reset_key(table: int, any_kind: bool | None, slot: int) -> int:
    """The key that this slot's episode starts from, or −1 if it is under way."""
    place = _load(table, any_kind).slots.places[slot]
    return -1 if place.age else acting.reset_key(place)


@kernel
def advance(table: int, any_kind: bool | None, count: int, stepped: bool) -> bool:
    """Record the slots' steps, if they have `stepped`, and choose their next actions.

    If any step has an ending, it brings the copies up to date instead of acting, and returns False.
    """
    actor, slots, copies, rollout = _load(table, any_kind)
    if stepped:
        acting.remember_actions(slots, count, copies)
        if acting.record_steps(slots, count, rollout):
            for slot in range(count):
                acting.store_copy(slots, slot, copies)
            return False
    acting.act(actor, slots, count, rollout)
    return True
