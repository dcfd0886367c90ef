"""A planar robot's constants, and where its links are.

Each degree of freedom is a link. Slides come first, and carry the first hinge, whose place is the
origin of every `Motion` and `Load`. Hinges branch out from there as a tree.
"""

from typing import NamedTuple

from pgterm.kernels.physics.spatial import STILL, Load, Motion, Rotation, Vector, load_at, rotation
from pgterm.kernels.physics.tracer import Real


class Link(NamedTuple):
    """A joint, and the body that rides on it. Vectors are as they lie at the rest pose."""

    ancestors: tuple[int, ...]  # from the root down to its parent
    axis: Motion  # a slide's direction, or a hinge's spin of ±1
    anchor: Vector  # from its parent's anchor
    zero: float  # the joint's position at the rest pose
    mass: float
    centre: Vector  # of mass, from the anchor
    inertia: float  # about that centre
    armature: float
    damping: float
    stiffness: float
    spring_rest: float


class Softness(NamedTuple):
    """How a constraint gives way, from MuJoCo's `solref` and `solimp`. See `constraints.py`."""

    margin: float
    stiffness: float
    damping: float
    least_impedance: float
    most_impedance: float
    width: float
    inverse_mass: float  # of what it pushes on, roughly


class Motor(NamedTuple):
    """A motor on a joint. Its force is gear × its control, clipped to `low` and `high`."""

    link: int
    gear: float
    low: float
    high: float


class Limit(NamedTuple):
    link: int
    low: float
    high: float
    softness: Softness


class Capsule(NamedTuple):
    """All that is within `radius` of the segment middle ± half, on a link."""

    link: int
    middle: Vector
    half: Vector
    radius: float


class Foot(NamedTuple):
    """A sphere that can touch the floor. A capsule has one at each end."""

    link: int
    centre: Vector
    radius: float
    friction: float
    softness: Softness


class Pair(NamedTuple):
    """Two capsules that can touch, without friction. The first's link carries the second's."""

    upper: Capsule
    lower: Capsule
    softness: Softness


class Site(NamedTuple):
    """A point on a link, whose place a task reads."""

    link: int
    point: Vector


class Model(NamedTuple):
    """Everything that a robot's motion depends on."""

    timestep: float
    runge_kutta: bool  # otherwise Euler's method
    gravity: Vector
    origin: Vector  # the first hinge's place in the world, at the rest pose
    links: tuple[Link, ...]
    motors: tuple[Motor, ...]
    limits: tuple[Limit, ...]
    feet: tuple[Foot, ...]
    pairs: tuple[Pair, ...]
    sites: tuple[Site, ...]


class Pose(NamedTuple):
    """A link at one instant."""

    anchor: Vector
    angle: Real
    turn: Rotation
    axis: Motion  # its motion when only its own joint moves, at a rate of 1
    velocity: Motion
    # Its anchor's acceleration if no joint accelerates, less gravity: as if the world rose.
    drift: Vector

    def place(self, point: Vector) -> Vector:
        """Where one of the link's own points is now."""
        return self.anchor.plus(self.turn.of(point))

    def drift_at(self, arm: Vector) -> Vector:
        """The drift at this far from the anchor, with the centripetal −ω² r."""
        return self.drift.plus(arm, -(self.velocity.spin * self.velocity.spin))


def poses(model: Model, positions: list[Real], velocities: list[Real]) -> list[Pose]:
    """Every link's pose, from the root outwards."""
    nowhere, unturned = Vector(0.0, 0.0), Rotation(1.0, 0.0)
    world = Pose(nowhere, 0.0, unturned, STILL, STILL, nowhere.plus(model.gravity, -1))
    found: list[Pose] = []
    for link, position, velocity in zip(model.links, positions, velocities, strict=True):
        parent = found[link.ancestors[-1]] if link.ancestors else world
        arm = parent.turn.of(link.anchor)
        spin = link.axis.spin
        anchor, angle = parent.anchor.plus(arm), parent.angle + spin * (position - link.zero)
        axis = Motion(spin, -spin * anchor.z, spin * anchor.x) if spin else link.axis
        turn = rotation(angle) if spin else unturned
        moving = parent.velocity.plus(axis, velocity)
        found.append(Pose(anchor, angle, turn, axis, moving, parent.drift_at(arm)))
    return found


def origin_in_world(model: Model, positions: list[Real]) -> Vector:
    """Where the slides have carried the origin."""
    origin = model.origin
    for link, position in zip(model.links, positions, strict=True):
        origin = origin.plus(Vector(link.axis.x, link.axis.z), position - link.zero)
    return origin


def own_load(link: Link, pose: Pose) -> Load:
    """A link's inertia, with its weight and the centrifugal force on it."""
    arm = pose.turn.of(link.centre)
    mass = link.mass
    force = Vector(0.0, 0.0).plus(pose.drift_at(arm), -mass)
    load = load_at(pose.anchor.plus(arm), mass, 0.0, mass, force)
    return load._replace(ss=load.ss + link.inertia)
