"""Joint limits and contacts, which are soft, as in MuJoCo (Todorov, 2014).

A constraint is a row J, such that J v is how fast its gap opens. Once it is violated by a `depth`,
it asks for the acceleration of a damped spring, and pushes in proportion to any shortfall:

    wanted = stiffness × impedance × depth − damping × J v
    force  = weight × max(0, wanted − J a)
    weight = impedance / (1 − impedance) / inverse mass

The impedance rises smoothly with depth. A constraint that is not violated has a weight of zero.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pgterm.kernels.physics.links import Foot, Limit, Model, Pair, Pose, Softness
from pgterm.kernels.physics.spatial import Load, Motion, Vector, load_at
from pgterm.kernels.physics.tracer import Mask, Number, Real, Variable, clip, if_any, sqrt, where


def _spring(softness: Softness, gap: Number) -> tuple[Real, Real]:
    """The weight, and the acceleration that is wanted at rest."""
    depth = softness.margin - gap
    x = clip(depth / softness.width, 0, 1)
    rise = where(x < 0.5, 2 * x * x, 1 - 2 * (1 - x) * (1 - x))
    least, most = softness.least_impedance, softness.most_impedance
    impedance = least + (most - least) * rise
    weight = impedance / (1 - impedance) / softness.inverse_mass
    return where(depth > 0, weight, 0), softness.stiffness * impedance * depth


class Row(NamedTuple):
    """A constraint on some of the joints. It matters only in the lanes where it is `near`."""

    near: Mask
    jacobian: dict[int, Real]
    weight: Real
    wanted: Real

    def shortfall(self, accelerations: list[Real]) -> Real:
        """wanted − J a."""
        return self.wanted - sum(j * accelerations[link] for link, j in self.jacobian.items())


def _limit_row(limit: Limit, position: Number, velocity: Number) -> Row:
    """A joint can be past only the nearer end of its range."""
    at_low = position < (limit.low + limit.high) / 2
    gap, side = where(at_low, position - limit.low, limit.high - position), where(at_low, 1, -1)
    weight, spring = _spring(limit.softness, gap)
    wanted = spring - limit.softness.damping * side * velocity
    return Row(gap < limit.softness.margin, {limit.link: side}, weight, wanted)


def _pair_row(model: Model, pair: Pair, poses: list[Pose], velocities: list[Real]) -> Row:
    """Two capsules touch between the nearest points of their segments, u s and w t from middles."""
    upper, lower, softness = pair
    between = [j for j in (*model.links[lower.link].ancestors, lower.link) if j > upper.link]
    middle = poses[upper.link].place(upper.middle)
    offset = poses[lower.link].place(lower.middle).plus(middle, -1)
    uu, ww = upper.half.dot(upper.half), lower.half.dot(lower.half)
    radii = upper.radius + lower.radius
    near = offset.dot(offset) < (uu**0.5 + ww**0.5 + radii + softness.margin) ** 2
    found = Variable[tuple[list[Real], Real, Real]](([0.0] * len(between), 0.0, 0.0))
    with if_any(near):
        u, w = poses[upper.link].turn.of(upper.half), poses[lower.link].turn.of(lower.half)
        uw, along_u, along_w = u.dot(w), u.dot(offset), w.dot(offset)
        s = clip((ww * along_u - uw * along_w) / clip(uu * ww - uw * uw, 1e-15, 1e15), -1, 1)
        t = clip((uw * s - along_w) / ww, -1, 1)
        s = clip((uw * t + along_u) / uu, -1, 1)
        across = offset.plus(w, t).plus(u, -s)
        point = middle.plus(u, s)
        distance = sqrt(across.dot(across) + 1e-30)
        normal = Vector(0.0, 0.0).plus(across, 1 / distance)
        entries = [normal.dot(poses[link].axis.at(point)) for link in between]
        opening = sum(j * velocities[link] for link, j in zip(between, entries, strict=True))
        weight, spring = _spring(softness, distance - radii)
        found.value = entries, weight, spring - softness.damping * opening
    entries, weight, wanted = found.value
    return Row(weight > 0, dict(zip(between, entries, strict=True)), weight, wanted)


def joint_rows(
    model: Model, poses: list[Pose], positions: list[Real], velocities: list[Real]
) -> Iterator[Row]:
    """The joints' limits, and the contacts between the robot's own capsules."""
    for limit in model.limits:
        yield _limit_row(limit, positions[limit.link], velocities[limit.link])
    for pair in model.pairs:
        yield _pair_row(model, pair, poses, velocities)


class FloorContact(NamedTuple):
    """A foot on the floor.

    Friction is a pyramid of four rows, n ± μ t, for two tangents t. Those whose tangent leaves the
    plane both act as n, so three rows are left: back, middle at twice the weight, and ahead.
    """

    foot: Foot
    touching: Mask
    point: Vector
    weight: Real
    wanted: Vector  # along the floor, and up

    def shortfalls(self, acceleration: Motion) -> tuple[Real, Real, Real]:
        """wanted − J a for each row, given its link's acceleration."""
        lacking = self.wanted.plus(acceleration.at(self.point), -1)
        sideways = self.foot.friction * lacking.x
        return lacking.z - sideways, lacking.z, lacking.z + sideways

    def load(self, back: Real, middle: Real, ahead: Real) -> Load:
        """Rows that push with these weights act on the link as one more mass, Σ weight JᵀJ."""
        friction = self.foot.friction
        along, up = self.wanted
        xx, xz = friction**2 * (ahead + back), friction * (ahead - back)
        zz = ahead + back + 2 * middle
        return load_at(self.point, xx, xz, zz, Vector(xx * along + xz * up, xz * along + zz * up))


def floor_contact(foot: Foot, pose: Pose, floor: Real) -> FloorContact:
    """The contact lies midway between the floor and the foot's lowest point."""
    centre = pose.place(foot.centre)
    damping = foot.softness.damping
    gap = centre.z - floor - foot.radius
    touching = gap < foot.softness.margin
    point = Vector(centre.x, floor + gap / 2)
    found = Variable[tuple[Vector, Real, Vector]]((Vector(0, 0), 0, Vector(0, 0)))
    with if_any(touching):
        weight, spring = _spring(foot.softness, gap)
        found.value = point, weight, Vector(0.0, spring).plus(pose.velocity.at(point), -damping)
    return FloorContact(foot, touching, *found.value)
