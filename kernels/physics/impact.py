"""When, along its path in one step, a body first comes within reach of an edge.

This is conservative advancement. The nearest features of the two shapes give an axis that parts
them. Time moves on to where the deepest corner along that axis comes within reach, and from there
the search starts again with a new axis. Box2D's loose tolerance is part of the physics, so the
roots are found by the same turns of bisection and the secant.
"""

import math
from typing import NamedTuple

from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.physics.bodies import (
    SLOP,
    Body,
    Edge,
    dot,
    in_world,
    quarter_turn,
    times,
    turn_of,
    unit,
)

_REACH, _TOLERANCE = SLOP, SLOP / 4  # between the shapes without their skins
NEVER = 1.0


class _Axis(NamedTuple):
    """A direction from the edge to the body. That of one of the body's sides turns with it."""

    direction: complex
    side: int  # or −1


@helper
def pose_at(body: Body, time: float) -> tuple[complex, float]:
    """Its position and angle, at that share of the way along its path."""
    position = body.start + times(body.position - body.start, time)
    return position, body.start_angle + (body.angle - body.start_angle) * time


@inline
def _from_segment(point: complex, start: complex, end: complex) -> tuple[complex, bool]:
    """The shortest way from a segment to a point, and whether that starts between its ends."""
    along = dot(point - start, end - start) / dot(end - start, end - start)
    return point - start - times(end - start, clamp(along, 0.0, 1.0)), 0 < along < 1


@helper
def _nearest(body: Body, edge: Edge, time: float) -> tuple[float, _Axis]:
    """The distance between the shapes, which is 0 if they overlap, and the axis along it."""
    position, angle = pose_at(body, time)
    turn = turn_of(angle)
    normal = quarter_turn(edge.right - edge.left)
    least = math.inf
    axis = _Axis(0j, -1)
    lowest, highest = math.inf, -math.inf
    apart = False
    for i in range(body.sides):
        corner = position + turn * body.corners[i]
        following = position + turn * body.corners[(i + 1) % body.sides]
        height, outwards = dot(normal, corner - edge.left), turn * body.normals[i]
        lowest, highest = min(lowest, height), max(highest, height)
        apart |= min(dot(outwards, edge.left - corner), dot(outwards, edge.right - corner)) > 0
        way, _ = _from_segment(corner, edge.left, edge.right)
        if dot(way, way) < least:
            least, axis = dot(way, way), _Axis(unit(way), -1)
        for end in (edge.left, edge.right):
            way, facing = _from_segment(end, corner, following)
            if facing and dot(way, way) < least:
                least, axis = dot(way, way), _Axis(-body.normals[i], i)
    if apart or lowest > 0 or highest < 0:
        return math.sqrt(least), axis
    return 0.0, axis


@helper
def _gap(body: Body, edge: Edge, axis: _Axis, time: float, pair: int) -> tuple[float, int]:
    """Along an axis, between one pair of an end and a corner, or with −1 the deepest pair."""
    position, angle = pose_at(body, time)
    turn = turn_of(angle)
    least = math.inf
    deepest = 0
    direction = axis.direction if axis.side < 0 else turn * axis.direction
    for each in range(2 * body.sides):
        if each == pair or (pair < 0 and (axis.side < 0 or axis.side == each // 2)):
            end = edge.right if each % 2 else edge.left
            gap = dot(direction, position + turn * body.corners[each // 2] - end)
            if gap < least:
                least, deepest = gap, each
    return least, deepest


@inline
def _stays_above(body: Body, edge: Edge) -> bool:
    """A quick test that settles most cases: both ends of its path are clear of the edge's line."""
    normal = quarter_turn(unit(edge.right - edge.left))
    lowest = math.inf
    for i in range(body.sides):
        before = body.start + body.start_turn * body.corners[i]
        after = in_world(body, body.corners[i])
        lowest = min(lowest, dot(normal, before - edge.left), dot(normal, after - edge.left))
    return lowest > _REACH + _TOLERANCE


@helper
def time_of_impact(body: Body, edge: Edge) -> float:
    """The share of its path after which the body hits the edge, or NEVER."""
    if _stays_above(body, edge):
        return NEVER
    now = 0.0
    for _ in range(20):
        distance, axis = _nearest(body, edge, now)
        if distance < _REACH + _TOLERANCE:
            return now if distance else NEVER
        later = 1.0
        for _ in range(16):
            late_gap, pair = _gap(body, edge, axis, later, -1)
            if late_gap > _REACH + _TOLERANCE:
                return NEVER
            if late_gap > _REACH - _TOLERANCE:
                now = later
                break
            early, early_gap = now, _gap(body, edge, axis, now, pair)[0]
            if early_gap <= _REACH + _TOLERANCE:
                return now if early_gap >= _REACH - _TOLERANCE else NEVER
            late = later
            for turn in range(50):
                share = (_REACH - early_gap) / (late_gap - early_gap) if turn % 2 else 0.5
                time = early + (late - early) * share
                gap = _gap(body, edge, axis, time, pair)[0]
                if abs(gap - _REACH) < _TOLERANCE:
                    later = time
                    break
                if gap > _REACH:
                    early, early_gap = time, gap
                else:
                    late, late_gap = time, gap
    return NEVER
