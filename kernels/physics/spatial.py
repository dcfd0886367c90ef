"""Motion, force and inertia in the x-z plane, after Featherstone's spatial vectors.

Each is measured at one origin that all the links share, so those of different links simply add.
Angles are about +y, as in MuJoCo: a positive one takes z towards x.
"""

import math
from typing import NamedTuple

from pgterm.kernels.physics.tracer import Number, Real, nearest_integer

_PI_REMAINDER = math.sin(math.pi)  # what float64's π lacks


class Vector(NamedTuple):
    x: Real
    z: Real

    def plus(self, other: "Vector", times: Real = 1) -> "Vector":
        """self + other × times."""
        return Vector(self.x + other.x * times, self.z + other.z * times)

    def dot(self, other: "Vector") -> Real:
        return self.x * other.x + self.z * other.z


class Rotation(NamedTuple):
    cos: Real
    sin: Real

    def of(self, vector: Vector) -> Vector:
        """The vector, turned."""
        x, z = vector
        return Vector(self.cos * x + self.sin * z, self.cos * z - self.sin * x)


def rotation(angle: Number) -> Rotation:
    """Taylor series about the nearest multiple of π, which are exact to float64 within ±π/2."""
    half_turns = nearest_integer(angle / math.pi)
    rest = angle - half_turns * math.pi - half_turns * _PI_REMAINDER
    sign = 1 - 2 * abs(half_turns - 2 * nearest_integer(half_turns / 2))
    square = rest * rest
    cos = 0.0
    sinc = 0.0
    for term in range(10, -1, -1):
        cos = cos * square + (-1) ** term / math.factorial(2 * term)
        sinc = sinc * square + (-1) ** term / math.factorial(2 * term + 1)
    return Rotation(sign * cos, sign * rest * sinc)


class Motion(NamedTuple):
    """A body's velocity or acceleration: its spin, and that of its point at the origin."""

    spin: Real
    x: Real
    z: Real

    def plus(self, other: "Motion", times: Real = 1) -> "Motion":
        """self + other × times."""
        return Motion(*(mine + theirs * times for mine, theirs in zip(self, other, strict=True)))

    def at(self, point: Vector) -> Vector:
        """How the body's point there moves."""
        return Vector(self.x + self.spin * point.z, self.z - self.spin * point.x)


STILL = Motion(0.0, 0.0, 0.0)


class Wrench(NamedTuple):
    """A force, and its torque about the origin."""

    torque: Real
    x: Real
    z: Real

    def along(self, motion: Motion) -> Real:
        """Its power in that motion. For a joint's axis, that is the force which the joint feels."""
        return self.torque * motion.spin + self.x * motion.x + self.z * motion.z


class Load(NamedTuple):
    """What a body adds to the equations of motion: a symmetric 3×3 inertia, and a force.

    `s` names the row and column of spin.
    """

    ss: Real
    sx: Real
    sz: Real
    xx: Real
    xz: Real
    zz: Real
    torque: Real
    x: Real
    z: Real

    def plus(self, other: "Load") -> "Load":
        return Load(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def momentum(self, motion: Motion) -> Wrench:
        """inertia × motion."""
        rows = (self.ss, self.sx, self.sz), (self.sx, self.xx, self.xz), (self.sz, self.xz, self.zz)
        return Wrench(*(Wrench(*row).along(motion) for row in rows))

    @property
    def force(self) -> Wrench:
        return Wrench(self.torque, self.x, self.z)


def load_at(point: Vector, xx: Real, xz: Real, zz: Real, force: Vector) -> Load:
    """A force on a point, whose mass [[xx, xz], [xz, zz]] may depend on the direction."""
    x, z = point
    sx, sz = xx * z - xz * x, xz * z - zz * x
    return Load(sx * z - sz * x, sx, sz, xx, xz, zz, force.x * z - force.z * x, *force)
