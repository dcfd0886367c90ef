"""Impulses that keep a body out of the ground, one contact at a time.

At a point on an arm r from the centre, an impulse λ along a direction n changes the point's speed
that way by λ / mass, where

    1 / mass = 1 / m + (r × n)² / I.

So λ = −mass × speed stops it. What is limited is the total of a step's impulses: the push is never
negative, and the drag of friction is within ± μ × the push.
"""

import math

from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.physics.bodies import (
    SKIN,
    SLOP,
    Body,
    Contact,
    World,
    cross,
    dot,
    in_world,
    kick,
    nudge,
    quarter_turn,
    times,
)

_LARGEST_CORRECTION = 0.2
_WORST_CONDITION = 1000.0


@inline
def _geometry(body: Body, contact: Contact, index: int) -> tuple[complex, complex, float]:
    """The normal out of the ground, a point, and its height above the face."""
    at = contact.points[index].at
    if contact.on_body:
        outwards = body.turn * contact.face_normal
        return -outwards, at, dot(at - in_world(body, contact.face_corner), outwards)
    at = in_world(body, at)
    return contact.face_normal, at, dot(at - contact.face_corner, contact.face_normal)


@inline
def _coupling(body: Body, lever: float, other_lever: float) -> float:
    """The change in speed at one lever, for a unit of impulse the same way at another."""
    return float(body.inverse_mass + body.inverse_inertia * lever * other_lever)


@helper
def prepare(body: Body, warm: bool) -> None:
    """Find each point's levers and masses. A `warm` start repeats the last step's impulses."""
    for i in range(body.touching):
        contact = body.contacts[body.order[i]]
        for j in range(contact.count):
            point = contact.points[j]
            normal, at, height = _geometry(body, contact, j)
            midway = at + times(normal, height / 2 if contact.on_body else -height / 2)
            arm = midway - body.position
            contact.normal = normal
            push_lever = cross(arm, normal)
            drag_lever = cross(arm, quarter_turn(normal))
            point.push_lever, point.drag_lever = push_lever, drag_lever
            point.push_mass = 1 / _coupling(body, point.push_lever, point.push_lever)
            point.drag_mass = 1 / _coupling(body, point.drag_lever, point.drag_lever)
        contact.solved = contact.count
        one, other = contact.points[0], contact.points[1]
        if contact.count == 2:  # two that are almost one would make the solver's 2×2 singular
            shared = _coupling(body, one.push_lever, other.push_lever)
            determinant = 1 / (one.push_mass * other.push_mass) - shared * shared
            if one.push_mass**2 * determinant * _WORST_CONDITION <= 1:
                contact.solved = 1
        for j in range(contact.solved):
            point = contact.points[j]
            point.push, point.drag = warm * point.last_push, warm * point.last_drag
            torque = point.push * point.push_lever + point.drag * point.drag_lever
            kick(body, contact.normal * complex(point.push, point.drag), torque)


@inline
def _pushes(body: Body, contact: Contact, speed: float, other_speed: float) -> tuple[float, float]:
    """Two points' total pushes at once: each is zero, or else leaves its point at rest."""
    one, other = contact.points[0], contact.points[1]
    k11 = _coupling(body, one.push_lever, one.push_lever)
    k22 = _coupling(body, other.push_lever, other.push_lever)
    k12 = _coupling(body, one.push_lever, other.push_lever)
    b1 = speed - (k11 * one.push + k12 * other.push)  # the speeds with no push at all
    b2 = other_speed - (k12 * one.push + k22 * other.push)
    inverse = 1 / (k11 * k22 - k12 * k12)
    first, second = (k12 * b2 - k22 * b1) * inverse, (k12 * b1 - k11 * b2) * inverse
    if min(first, second) >= 0:
        return first, second
    first, second = -one.push_mass * b1, -other.push_mass * b2
    if min(first, k12 * first + b2) >= 0:
        return first, 0.0
    if min(second, k12 * second + b1) >= 0:
        return 0.0, second
    return (0.0, 0.0) if min(b1, b2) >= 0 else (one.push, other.push)


@inline
def solve_velocities(world: World, body: Body) -> float:
    """One pass over a body's contacts, friction first. Returns how much the impulses changed."""
    change = 0.0
    for i in range(body.touching):
        contact = body.contacts[body.order[i]]
        normal = contact.normal
        tangent = quarter_turn(contact.normal)
        friction = math.sqrt(body.friction * world.edges[contact.edge].friction)
        for j in range(contact.solved):
            point = contact.points[j]
            sliding = dot(body.velocity, tangent) + body.spin * point.drag_lever
            most = friction * point.push
            drag = clamp(point.drag - point.drag_mass * sliding, -most, most)
            more = drag - point.drag
            point.drag = drag
            kick(body, times(tangent, more), more * point.drag_lever)
            change += abs(more)

        one, other = contact.points[0], contact.points[1]
        rising = dot(body.velocity, normal)
        speed = rising + body.spin * one.push_lever
        if contact.solved == 1:
            push = max(one.push - one.push_mass * speed, 0.0)
            more = push - one.push
            one.push = push
            kick(body, times(normal, more), more * one.push_lever)
            change += abs(more)
        else:
            first, second = _pushes(body, contact, speed, rising + body.spin * other.push_lever)
            more, other_more = first - one.push, second - other.push
            one.push, other.push = first, second
            torque = more * one.push_lever + other_more * other.push_lever
            kick(body, times(normal, more + other_more), torque)
            change += abs(more) + abs(other_more)
    return change


@inline
def keep_impulses(body: Body) -> None:
    """Save the impulses, for the next step to start from."""
    for i in range(body.touching):
        contact = body.contacts[body.order[i]]
        for j in range(contact.solved):
            point = contact.points[j]
            point.last_push, point.last_drag = point.push, point.drag


@helper
def solve_positions(body: Body, share: float) -> float:
    """Take away that share of each overlap beyond the slop. Returns the deepest that it found."""
    deepest = 0.0
    for i in range(body.touching):
        contact = body.contacts[body.order[i]]
        for j in range(contact.count):
            normal, at, height = _geometry(body, contact, j)
            overlap = 2 * SKIN - height
            lever = cross(at - body.position, normal)
            deepest = max(deepest, overlap)
            if overlap > SLOP:
                lift = min(share * (overlap - SLOP), _LARGEST_CORRECTION)
                impulse = lift / _coupling(body, lever, lever)
                nudge(body, times(normal, impulse), impulse * lever)
    return deepest
