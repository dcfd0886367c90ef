"""One step of hinged polygons on the ground, by Erin Catto's sequential impulses, as in Box2D.

1. Find the contacts (`collision.py`), and add gravity to the velocities.
2. Pass over the hinges (`hinges.py`) and the contacts (`contacts.py`) many times. Each applies the
   impulse that would satisfy it alone, and so disturbs the others a little less each time.
3. Move the bodies, then pass again, on positions, to undo what drift has built up.
4. Take any body that went into the ground back to its moment of impact (`impact.py`), and on.

The passes have not converged when they end, so their number and their order are part of the task.
A step is `begin_step`, `take_pass` while any are left, and `end_step`. Each pass waits on the one
before, so a caller that has several worlds takes their passes in turn, and the CPU overlaps them.
"""

import math

import numpy as np

from pgterm.kernels.compiler.jit import apart, helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.physics import collision, contacts, hinges, impact
from pgterm.kernels.physics.bodies import ANGLE_SLOP, BODIES, SLOP, Body, World, dot, place, times

_VELOCITY_PASSES, _POSITION_PASSES, _POSITION_PASSES_AT_IMPACT = 180, 60, 20
_SETTLED = 1e-7  # passes that change the impulses by less than this are not worth finishing
_MOST_IMPACTS = 9  # of one contact in a step
_FASTEST, _FASTEST_SPIN = 2.0, math.pi / 2  # in a step
_STILL_SPEED, _STILL_SPIN, _SECONDS_TO_SLEEP = 0.01, ANGLE_SLOP, 0.5


@helper
def begin_step(world: World, gravity: float, dt: float) -> None:
    """Find the contacts, add gravity, and make ready for the passes."""
    for i in range(BODIES):
        collision.update_contacts(world, world.bodies[i])
        world.bodies[i].velocity += complex(0, gravity * dt)
    for i in range(BODIES):
        contacts.prepare(world.bodies[i], True)
    for i in range(BODIES - 2, -1, -1):
        hinges.prepare(world.hinges[i], world.bodies[0], world.bodies[i + 1])
    world.passes_left = _VELOCITY_PASSES


@apart
def take_pass(world: World, dt: float) -> None:
    """One pass over the velocities. Call it while there are `passes_left`."""
    carrier, first, second = world.bodies[0], world.bodies[1], world.bodies[2]
    change = hinges.solve_velocities(world.hinges[1], carrier, second, dt)
    change += hinges.solve_velocities(world.hinges[0], carrier, first, dt)
    for i in range(BODIES - 1, -1, -1):
        change += contacts.solve_velocities(world, world.bodies[i])
    world.passes_left = 0 if change < _SETTLED else world.passes_left - 1


@helper
def _move(body: Body, dt: float) -> None:
    """Start a new path from where the body is."""
    distance = dt * math.sqrt(dot(body.velocity, body.velocity))
    if distance > _FASTEST:
        body.velocity = times(body.velocity, _FASTEST / distance)
    body.spin = clamp(body.spin, -_FASTEST_SPIN / dt, _FASTEST_SPIN / dt)
    body.start, body.start_angle, body.start_turn = body.position, body.angle, body.turn
    place(body, body.position + times(body.velocity, dt), body.angle + body.spin * dt)


@inline
def _solve_positions(world: World) -> bool:
    """Returns whether all came within the slop."""
    for _ in range(_POSITION_PASSES):
        solved = True
        for i in range(BODIES):
            solved &= contacts.solve_positions(world.bodies[i], 0.2) <= 3 * SLOP
        for i in range(BODIES - 2, -1, -1):
            solved &= hinges.solve_positions(world.hinges[i], world.bodies[0], world.bodies[i + 1])
        if solved:
            return True
    return False


@inline
def _first_impact(world: World, body: Body) -> tuple[int, float]:
    first, soonest = -1, impact.NEVER - 1e-6
    for i in range(body.near - 1, -1, -1):
        contact = body.contacts[i]
        if not contact.missed and contact.impacts < _MOST_IMPACTS:
            time = impact.time_of_impact(body, world.edges[contact.edge])
            if time < soonest:
                first, soonest = i, time
    return first, soonest


@apart
def _resolve_impacts(world: World, body: Body, dt: float) -> None:
    """Each impact is solved for this body alone. Its hinge is left to the next step."""
    for i in range(body.near):
        body.contacts[i].impacts = 0
    while True:
        first, time = _first_impact(world, body)
        if first < 0:
            return
        contact = body.contacts[first]
        end, end_angle = body.position, body.angle
        position, angle = impact.pose_at(body, time)
        place(body, position, angle)
        collision.update_contact(world, body, contact)
        contact.impacts += 1
        if not contact.count:
            contact.missed = True
            place(body, end, end_angle)
            continue

        body.order[0] = first
        body.touching = 1
        for i in range(body.near - 1, -1, -1):
            if i != first:
                collision.update_contact(world, body, body.contacts[i])
                if body.contacts[i].count:
                    body.order[body.touching] = i
                    body.touching += 1
        for _ in range(_POSITION_PASSES_AT_IMPACT):
            if contacts.solve_positions(body, 0.75) <= 1.5 * SLOP:
                break
        contacts.prepare(body, False)
        for _ in range(_VELOCITY_PASSES):
            if contacts.solve_velocities(world, body) < _SETTLED / 100:
                break
        dt *= 1 - time
        _move(body, dt)
        collision.find_near_edges(world, body)


@helper
def end_step(world: World, dt: float) -> bool:
    """Move the bodies. Returns whether the world has been still for long enough to fall asleep."""
    for i in range(BODIES):
        contacts.keep_impulses(world.bodies[i])
    still = True
    for i in range(BODIES):
        body = world.bodies[i]
        _move(body, dt)
        still &= dot(body.velocity, body.velocity) <= _STILL_SPEED**2
        still &= abs(body.spin) <= _STILL_SPIN
    solved = _solve_positions(world)
    world.still_for = world.still_for + np.float32(dt) if still else 0  # rounded as Box2D rounds
    asleep = solved and world.still_for >= _SECONDS_TO_SLEEP
    for i in range(BODIES):
        body = world.bodies[i]
        collision.find_near_edges(world, body)
        if asleep:
            body.velocity, body.spin = 0j, 0.0
        else:
            _resolve_impacts(world, body, dt)
    return bool(asleep)
