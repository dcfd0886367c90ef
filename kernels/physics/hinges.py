"""Impulses that hold a hinge together, drive its motor, and keep it within its limits.

A pull P on the body, with −P on its carrier, changes the relative velocity of their two anchors,
on arms r, by K P. With r⊥ for an arm turned by a quarter,

    K = Σ (1 / m + r⊥ r⊥ᵀ / I).

At a limit, a torque τ must also stop the relative spin, and all three are solved together:

    K P + c τ = −slip        c = Σ r⊥ / I
    c·P + k τ = −spin        k = Σ 1 / I
"""

import math

from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.physics.bodies import (
    ANGLE_SLOP,
    SLOP,
    Body,
    Hinge,
    Leverage,
    cross,
    dot,
    kick,
    nudge,
    quarter_turn,
    times,
)

_LARGEST_CORRECTION = math.radians(8)
# A hinge nears the slop from outside, and never gets within it but for float32's rounding.
_ROUNDING = 1e-8


@helper
def leverage(hinge: Hinge, carrier: Body, body: Body) -> Leverage:
    """Bring a hinge's arms and masses up to date with how its bodies lie."""
    carrier_arm, arm = carrier.turn * hinge.on_carrier, body.turn * hinge.on_body
    a, b = quarter_turn(carrier_arm), quarter_turn(arm)
    ia, ib = carrier.inverse_inertia, body.inverse_inertia
    xx = carrier.inverse_mass + body.inverse_mass + ia * a.real**2 + ib * b.real**2
    yy = carrier.inverse_mass + body.inverse_mass + ia * a.imag**2 + ib * b.imag**2
    xy = ia * a.real * a.imag + ib * b.real * b.imag
    inverse = 1 / (xx * yy - xy * xy)
    c = times(a, ia) + times(b, ib)
    per_x, per_y = times(complex(yy, -xy), inverse), times(complex(-xy, xx), inverse)
    per_torque = times(per_x, c.real) + times(per_y, c.imag)
    levers = hinge.levers
    levers.carrier_arm, levers.arm = carrier_arm, arm
    levers.per_x, levers.per_y, levers.per_torque = per_x, per_y, per_torque
    levers.motor_mass = 1 / (ia + ib)
    levers.stop_mass = 1 / (ia + ib - dot(c, per_torque))
    return levers


@inline
def _pull_for(levers: Leverage, slip: complex) -> complex:
    """−K⁻¹ slip."""
    return -times(levers.per_x, slip.real) - times(levers.per_y, slip.imag)


@inline
def _apply(levers: Leverage, carrier: Body, body: Body, pull: complex, torque: float) -> None:
    kick(carrier, -pull, -cross(levers.carrier_arm, pull) - torque)
    kick(body, pull, cross(levers.arm, pull) + torque)


@helper
def prepare(hinge: Hinge, carrier: Body, body: Body) -> None:
    """See whether it is at a limit, and repeat the last step's impulses."""
    angle = body.angle - carrier.angle - hinge.zero
    levers = leverage(hinge, carrier, body)
    stop = 0
    if angle <= hinge.low:
        stop = 1
    elif angle >= hinge.high:
        stop = -1
    if stop != hinge.stop:
        hinge.stop, hinge.stop_impulse = stop, 0.0
    _apply(levers, carrier, body, hinge.pull, hinge.motor_impulse + hinge.stop_impulse)


@inline
def solve_velocities(hinge: Hinge, carrier: Body, body: Body, dt: float) -> float:
    """One pass, the motor first. Returns how much the impulses changed."""
    levers = hinge.levers
    lag = hinge.motor_speed - (body.spin - carrier.spin)
    most = dt * hinge.motor_torque
    driven = clamp(hinge.motor_impulse + levers.motor_mass * lag, -most, most)
    drive = driven - hinge.motor_impulse
    hinge.motor_impulse = driven
    carrier.spin -= drive * carrier.inverse_inertia
    body.spin += drive * body.inverse_inertia

    swing = times(levers.arm, body.spin) - times(levers.carrier_arm, carrier.spin)
    slip = body.velocity - carrier.velocity + quarter_turn(swing)
    pull = _pull_for(levers, slip)
    torque = 0.0
    if hinge.stop:
        torque = levers.stop_mass * (dot(levers.per_torque, slip) - (body.spin - carrier.spin))
        if hinge.stop * (hinge.stop_impulse + torque) < 0:  # a stop can only push
            torque = -hinge.stop_impulse
        pull -= times(levers.per_torque, torque)
    hinge.pull += pull
    hinge.stop_impulse += torque
    _apply(levers, carrier, body, pull, torque)
    return float(abs(drive) + abs(torque) + abs(pull.real) + abs(pull.imag))


@helper
def solve_positions(hinge: Hinge, carrier: Body, body: Body) -> bool:
    """Turn it back to its limit, then bring its anchors together. Returns whether all was well."""
    limit = hinge.low if hinge.stop > 0 else hinge.high
    past = hinge.stop * (limit - (body.angle - carrier.angle - hinge.zero))
    if past > ANGLE_SLOP:
        turn = hinge.stop * min(past - ANGLE_SLOP, _LARGEST_CORRECTION)
        torque = turn / (carrier.inverse_inertia + body.inverse_inertia)
        nudge(carrier, 0j, -torque)
        nudge(body, 0j, torque)
    levers = leverage(hinge, carrier, body)
    gap = body.position + levers.arm - carrier.position - levers.carrier_arm
    pull = _pull_for(levers, gap)
    nudge(carrier, -pull, -cross(levers.carrier_arm, pull))
    nudge(body, pull, cross(levers.arm, pull))
    return dot(gap, gap) <= SLOP * SLOP and past <= ANGLE_SLOP + _ROUNDING
