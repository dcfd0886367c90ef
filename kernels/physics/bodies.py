"""The records of a small world: convex polygons, hinged together, over a ground of fixed edges.

Points are complex numbers, so that multiplying by a body's `turn` rotates one. A body's own points
are measured from its centre of mass. The tolerances are Box2D's, as the task's physics is theirs.
"""

import math
from typing import Any

import numpy as np

from pgterm.kernels.arrays import record
from pgterm.kernels.compiler.jit import inline

BODIES, EDGES, MOST_CORNERS = 3, 11, 6  # the first body carries the others, each on a hinge

SLOP = 0.005  # an overlap that is left alone, so that resting contacts stay in touch
ANGLE_SLOP = math.radians(2)
SKIN = 2 * SLOP  # around every shape

# One record of the types below.
World = Any
Body = Any
Contact = Any
Edge = Any
Hinge = Any
Leverage = Any

_POINT = record(
    at=complex,  # on the shape that does not own the contact's face
    feature=int,  # which corner and side made it, by which the next step knows it again
    last_push=float,  # the impulses that the last step ended with
    last_drag=float,
    # The rest are the solver's.
    push=float,
    drag=float,
    push_lever=float,
    drag_lever=float,
    push_mass=float,
    drag_mass=float,
)
_CONTACT = record(
    edge=int,
    count=int,  # of points; with none, the shapes are only near each other
    points=(_POINT, 2),
    on_body=int,  # whether the face is a side of the body, and not the edge
    face_corner=complex,
    face_normal=complex,
    impacts=int,  # in this step
    missed=int,  # whether an impact that was predicted in this step did not happen
    normal=complex,  # out of the ground
    solved=int,  # how many of the points the solver uses
)
BODY = record(
    position=complex,
    angle=float,
    turn=complex,
    velocity=complex,
    spin=float,
    inverse_mass=float,
    inverse_inertia=float,
    friction=float,
    origin=complex,  # what Box2D calls its position
    start=complex,  # of its path in this step
    start_angle=float,
    start_turn=complex,
    low=complex,  # a box that it will stay within for a while
    high=complex,
    grounded=int,  # whether its last change of contact was a touch
    has_touched=int,
    sides=int,
    corners=(complex, MOST_CORNERS),  # anticlockwise
    normals=(complex, MOST_CORNERS),  # of the side that starts at each corner
    near=int,  # how many contacts it has, oldest first
    touching=int,  # how many of those `order` lists for the solver
    order=(int, EDGES),
    contacts=(_CONTACT, EDGES),
)
# What stays the same about a hinge while its bodies do not move. `hinges.py` has the symbols.
_LEVERAGE = record(
    carrier_arm=complex,
    arm=complex,
    per_x=complex,  # the columns of K⁻¹
    per_y=complex,
    per_torque=complex,  # K⁻¹ c
    motor_mass=float,  # 1 / k
    stop_mass=float,  # 1 / (k − c·K⁻¹ c)
)
HINGE = record(
    on_carrier=complex,
    on_body=complex,
    zero=float,  # the angle between the two that `low` and `high` are measured from
    low=float,
    high=float,
    motor_speed=float,
    motor_torque=float,
    stop=int,  # the way that a limit can push: 1 at `low`, −1 at `high`, and 0 between
    pull=complex,  # impulses, kept from one step to the next
    stop_impulse=float,
    motor_impulse=float,
    levers=_LEVERAGE,
)
_EDGE = record(left=complex, right=complex, friction=float)
WORLD = record(
    bodies=(BODY, BODIES),
    hinges=(HINGE, BODIES - 1),  # hinge i holds body i + 1
    edges=(_EDGE, EDGES),
    passes_left=int,  # over the velocities, in this step
    still_for=np.float32,  # seconds
)


def is_in_bounds(bodies: Any) -> bool:
    """Whether saved bodies are safe to step. The kernels index by their counts without checking."""
    contacts, near = bodies["contacts"], bodies["near"]
    ranges = (
        (bodies["sides"], 3, MOST_CORNERS),
        (near, 0, EDGES),
        (bodies["touching"], 0, EDGES),
        (bodies["order"], 0, EDGES - 1),
        (contacts["edge"], 0, EDGES - 1),
        (contacts["count"], 0, 2),
        (contacts["solved"], 0, 2),
    )
    if not all(least <= each.min() and each.max() <= most for each, least, most in ranges):
        return False
    # With two contacts on one edge, those with the other edges would not all fit.
    in_use = np.arange(EDGES) < near[..., np.newaxis]
    edges = np.bitwise_or.reduce(np.where(in_use, 1 << contacts["edge"], 0), axis=-1)
    return bool((np.bitwise_count(edges) == near).all())


@inline
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inline
def cross(a: complex, b: complex) -> float:
    """The torque of a force b on an arm a."""
    return a.real * b.imag - a.imag * b.real


@inline
def times(vector: complex, factor: float) -> complex:
    """Half the work of `*`, which would first make the factor complex."""
    return complex(vector.real * factor, vector.imag * factor)


@inline
def quarter_turn(vector: complex) -> complex:
    """The vector turned anticlockwise. Times a spin, that is the velocity at the end of an arm."""
    return complex(-vector.imag, vector.real)


@inline
def unit(vector: complex) -> complex:
    return times(vector, 1 / math.sqrt(dot(vector, vector)))


@inline
def turn_of(angle: float) -> complex:
    """exp(i angle)."""
    return complex(math.cos(angle), math.sin(angle))


@inline
def place(body: Body, position: complex, angle: float) -> None:
    body.position, body.angle, body.turn = position, angle, turn_of(angle)


@inline
def in_world(body: Body, point: complex) -> complex:
    """Where one of a body's own points is."""
    return complex(body.position + body.turn * point)


@inline
def kick(body: Body, impulse: complex, torque: float) -> None:
    """Change a body's momentum, and its angular momentum."""
    body.velocity += times(impulse, body.inverse_mass)
    body.spin += torque * body.inverse_inertia


@inline
def nudge(body: Body, impulse: complex, torque: float) -> None:
    """Move a body as that kick would in a unit of time, and leave its velocity alone."""
    position = body.position + times(impulse, body.inverse_mass)
    place(body, position, body.angle + torque * body.inverse_inertia)


def new_body(outline: list[complex], density: float, friction: float) -> Any:
    """A solid polygon. Its mass, centre and inertia are sums over a fan of triangles."""
    a = np.array(outline)
    b = np.roll(a, -1)
    body = np.zeros((), BODY)
    masses = density * (a.conj() * b).imag / 2
    mass = masses.sum()
    centre = masses @ (a + b) / 3 / masses.sum()
    about_origin = masses @ (abs(a) ** 2 + (a.conj() * b).real + abs(b) ** 2) / 6
    body["inverse_mass"] = 1 / mass
    body["inverse_inertia"] = 1 / (about_origin - mass * abs(centre) ** 2)
    body["friction"] = friction
    body["origin"] = -centre
    body["sides"] = len(a)
    body["corners"][: len(a)] = a - centre
    body["normals"][: len(a)] = -1j * (b - a) / abs(b - a)
    return body
