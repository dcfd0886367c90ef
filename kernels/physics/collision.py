"""Which edges a body is near, and the one or two points at which it touches each."""

import math
from typing import Any

from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.physics.bodies import (
    EDGES,
    SKIN,
    Body,
    Contact,
    Edge,
    World,
    dot,
    in_world,
    quarter_turn,
    times,
    unit,
)

_PADDING = 0.1
_STEPS_AHEAD = 2

End = tuple[complex, int]  # of a segment, with its feature: see `_feature`


@inline
def _least(a: complex, b: complex) -> complex:
    return complex(min(a.real, b.real), min(a.imag, b.imag))


@inline
def _most(a: complex, b: complex) -> complex:
    return complex(max(a.real, b.real), max(a.imag, b.imag))


@inline
def _is_near(body: Body, edge: Edge) -> bool:
    padding = (SKIN + _PADDING) * (1 + 1j)
    low, high = _least(edge.left, edge.right) - padding, _most(edge.left, edge.right) + padding
    gap = _most(low - body.high, body.low - high)
    return max(gap.real, gap.imag) <= 0


@helper
def find_near_edges(world: World, body: Body) -> None:
    """If a body's path has left its box, make a new box, and a contact for each edge in that.

    The box decides the order in which contacts are made, and so that in which they are solved.
    """
    low = high = body.position
    for i in range(body.sides):
        before = body.start + body.start_turn * body.corners[i]
        after = in_world(body, body.corners[i])
        low, high = _least(low, _least(before, after)), _most(high, _most(before, after))
    low, high = low - SKIN * (1 + 1j), high + SKIN * (1 + 1j)
    if _least(low, body.low) == body.low and _most(high, body.high) == body.high:
        return
    moved = in_world(body, body.origin) - (body.start + body.start_turn * body.origin)
    body.low = low - _PADDING * (1 + 1j) + _least(times(moved, _STEPS_AHEAD), 0j)
    body.high = high + _PADDING * (1 + 1j) + _most(times(moved, _STEPS_AHEAD), 0j)
    known = 0
    for i in range(body.near):
        known |= 1 << body.contacts[i].edge
    for edge in range(EDGES):
        if not known & (1 << edge) and _is_near(body, world.edges[edge]):
            contact = body.contacts[body.near]
            contact.edge, contact.count, contact.impacts, contact.missed = edge, 0, 0, 0
            body.near += 1


@inline
def _feature(first: int, second: int, face_first: bool) -> int:
    """A number for a pair of a corner and a side, from their indices, the ground's first."""
    return first + 8 * second + 64 * face_first


@inline
def _clipped(one: End, other: End, outwards: complex, limit: complex, cut: int) -> Any:
    """Whether any of a segment lies within a line, and the ends of that part, a new one last."""
    past_one, past_other = dot(outwards, one[0] - limit), dot(outwards, other[0] - limit)
    if past_one * past_other >= 0:
        return max(past_one, past_other) <= 0, one, other
    crossing = one[0] + times(other[0] - one[0], past_one / (past_one - past_other))
    inside = one if past_one < 0 else other
    return True, inside, (crossing, cut)


@helper
def _touch(body: Body, edge: Edge, contact: Contact) -> None:
    """Find the contact's points, by separating axes.

    The face is the edge, or the body's side, that the other shape overlaps least. The other's
    nearest segment is cut to that face's width, and its ends that are close enough are the points.
    """
    contact.count = 0
    left, right = edge.left, edge.right
    normal, first, ends = quarter_turn(unit(right - left)), 1, (right, left)
    if dot(normal, body.position - left) <= 0:
        normal, first, ends = -normal, 0, (left, right)

    gap = math.inf
    facing, most_opposed = 0, math.inf
    side, side_gap = 0, -math.inf
    for i in range(body.sides):
        corner, outwards = in_world(body, body.corners[i]), body.turn * body.normals[i]
        gap = min(gap, dot(normal, corner - left))
        if dot(normal, outwards) < most_opposed:
            facing, most_opposed = i, dot(normal, outwards)
        beyond = min(dot(outwards, left - corner), dot(outwards, right - corner))
        if beyond > side_gap:
            side, side_gap = i, beyond
    if max(gap, side_gap) > 2 * SKIN:
        return

    # A tie goes to the edge, so that the choice does not flicker.
    on_body = side_gap > 0.98 * gap + 0.001
    contact.on_body = on_body
    i = side if on_body else facing
    j = (i + 1) % body.sides
    corners = in_world(body, body.corners[i]), in_world(body, body.corners[j])
    if on_body:
        contact.face_corner, contact.face_normal = body.corners[i], body.normals[i]
        one, other = (left, _feature(i, 0, True)), (right, _feature(i, 0, True))
        normal, ends = body.turn * body.normals[i], corners
    else:
        contact.face_corner, contact.face_normal = ends[0], normal
        one, other = (corners[0], _feature(0, i, True)), (corners[1], _feature(0, j, True))
    for end in range(2):
        outwards = times(quarter_turn(normal), 2 * end - 1)
        if on_body:
            cut = _feature(i, j if end else i, True)
        else:
            cut = _feature(first ^ end, one[1] // 8 % 8, False)
        within, one, other = _clipped(one, other, outwards, ends[end], cut)
        if not within:
            return
    for at, feature in (one, other):
        if dot(normal, at - ends[0]) <= 2 * SKIN:
            point = contact.points[contact.count]
            point.at = at if on_body else (at - body.position) * body.turn.conjugate()
            point.feature = feature
            contact.count += 1


@helper
def update_contact(world: World, body: Body, contact: Contact) -> None:
    """Find a contact's points anew. One that was there before keeps its impulses."""
    count = contact.count
    one, other = contact.points[0], contact.points[1]
    before = (
        (one.feature, one.last_push, one.last_drag),
        (other.feature, other.last_push, other.last_drag),
    )
    _touch(body, world.edges[contact.edge], contact)
    for i in range(contact.count):
        point = contact.points[i]
        point.last_push = point.last_drag = 0.0
        for old in range(count - 1, -1, -1):
            if before[old][0] == point.feature:
                _, point.last_push, point.last_drag = before[old]
    contact.missed = False
    if (contact.count > 0) != (count > 0):
        body.grounded = contact.count > 0
        body.has_touched = True


@helper
def update_contacts(world: World, body: Body) -> None:
    """Drop the contacts that are no longer near, and list those that touch, newest first."""
    for i in range(body.near - 1, -1, -1):
        contact = body.contacts[i]
        if _is_near(body, world.edges[contact.edge]):
            update_contact(world, body, contact)
            continue
        if contact.count:
            body.grounded = False
        body.near -= 1
        for later in range(i, body.near):
            body.contacts[later] = body.contacts[later + 1]
    body.touching = 0
    for i in range(body.near - 1, -1, -1):
        if body.contacts[i].count:
            body.order[body.touching] = i
            body.touching += 1
