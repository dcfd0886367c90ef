"""The rollout's kernels for an environment in Python, which calls them at every step.

Numba takes microseconds to unpack thirty arrays from Python objects, which is as long as a simple
environment's step. So they are unpacked once, into a `Table`, and a call passes only its address.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types

from pgterm.kernels.arrays import aligned_zeros
from pgterm.kernels.compiler.jit import instruction, kernel
from pgterm.kernels.nn.mlp import new_activations
from pgterm.kernels.nn.network import Shape, new_network
from pgterm.kernels.rollout import acting
from pgterm.kernels.rollout.acting import Actor, Lanes, Seats
from pgterm.kernels.rollout.tape import Tape, new_tape


class _Parts(NamedTuple):
    actor: Actor
    seats: Seats
    lanes: Lanes
    tape: Tape


def _type_of_parts() -> Any:
    network = new_network(Shape(1, 1, 1, 1))
    choices, bounds, room = np.zeros(1, np.int64), aligned_zeros(2, 1), aligned_zeros(1)
    actor = Actor(network, choices, bounds, 0.0, new_activations(network), room)
    seats, lanes = acting.new_seats(1, 1, 1, 1, 1), acting.new_lanes(1, 1, 1)
    return typeof(_Parts(actor, seats, lanes, new_tape(1, 1, 1, 1)))


_PARTS, _BYTES = _type_of_parts(), 4096


@instruction
def _store(_: Any, address: Any, parts: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        assert context.get_abi_sizeof(args[1].type) <= _BYTES
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()))

    return types.none(types.int64, _PARTS), emit


@instruction
def _load(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], context.get_value_type(_PARTS).as_pointer()))

    return _PARTS(types.int64), emit


@kernel
def _lay(address: int, parts: _Parts) -> None:
    _store(address, parts)


class Table:
    """A policy, its seats, their lanes and a tape. They live for as long as this does."""

    def __init__(self, actor: Actor, seats: Seats, lanes: Lanes, tape: Tape) -> None:
        self._parts, self._memory = _Parts(actor, seats, lanes, tape), aligned_zeros(_BYTES // 4)
        self.address = int(self._memory.ctypes.data)
        _lay(self.address, self._parts)


@kernel
def load_lane(table: int, seat: int, lane: int, row: int, stop: int) -> None:
    """Seat a lane, to play on the tape from `row` to `stop`."""
    parts = _load(table)
    acting.load_lane(parts.seats, seat, parts.lanes, lane, row, stop)


@kernel
def reset_key(table: int, seat: int) -> int:
    """The key that this seat's episode starts from, or −1 if it is under way."""
    place = _load(table).seats.places[seat]
    return -1 if place.age else acting.reset_key(place)


@kernel
def advance(table: int, count: int, stepped: bool) -> bool:
    """Record the seats' steps, if they have `stepped`, and choose their next actions.

    If any step has an ending, it brings the lanes up to date instead of acting, and returns False.
    """
    actor, seats, lanes, tape = _load(table)
    if stepped:
        acting.remember_actions(seats, count, lanes)
        if acting.record_steps(seats, count, tape):
            for seat in range(count):
                acting.store_lane(seats, seat, lanes)
            return False
    acting.act(actor, seats, count, tape)
    return True
