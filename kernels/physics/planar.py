"""The equations of motion of a planar robot, and their integration through time.

With inertia M, forces f from motors, springs, gravity and spin, and the constraints of
`constraints.py`, the joints' accelerations a satisfy

    M a = f + Σ Jᵀ weight max(0, wanted − J a).

Given which rows push, that is linear:

    (M + Σ weight JᵀJ) a = f + Σ weight Jᵀ wanted.

So `accelerate` guesses those rows from the last a, solves, and repeats until they stay the same.
This is Newton's method on MuJoCo's convex cost, and it ends at the exact answer.
"""

import itertools
from typing import Any, NamedTuple

from pgterm.kernels.physics import constraints, links, tracer
from pgterm.kernels.physics.links import Model, Pose
from pgterm.kernels.physics.spatial import STILL, Load, Motion
from pgterm.kernels.physics.tracer import Number, Real, Variable, clip, if_any, repeat, where

LANES = 4  # float64s in an AVX2 register

_BOLD_GUESSES = 8  # later ones change only one row at a time (Murty's rule), which cannot cycle
_MOST_GUESSES = 100

Matrix = dict[tuple[int, int], Real]  # by link, and then itself or an ancestor; the rest is zero


class State(NamedTuple):
    """One simulation, under MuJoCo's names. In memory, these lie end to end."""

    qpos: Any
    qvel: Any
    qacc: Any  # the first guess at the next
    ctrl: Any
    # As in MuJoCo, these two are from the last evaluation of the dynamics, before the step's end.
    qfrc_constraint: Any  # only of a robot that touches nothing
    site_xpos: Any


def sizes(model: Model) -> State:
    """How many numbers each part of a state has."""
    count = len(model.links)
    forces = 0 if model.feet or model.pairs else count
    return State(count, count, count, len(model.motors), forces, 3 * len(model.sites))


def _in_joint_space(
    model: Model, poses: list[Pose], loads: list[Load]
) -> tuple[Matrix, list[Real]]:
    """M and f, by the composite-rigid-body method: a joint moves all the links beyond it."""
    matrix, forces, carried = Matrix(), [0.0] * len(loads), list(loads)
    for i, link in reversed(list(enumerate(model.links))):
        momentum = carried[i].momentum(poses[i].axis)
        for j in (*link.ancestors, i):
            matrix[i, j] = momentum.along(poses[j].axis)
        matrix[i, i] += link.armature
        forces[i] = carried[i].force.along(poses[i].axis)
        for parent in link.ancestors[-1:]:
            carried[parent] = carried[parent].plus(carried[i])
    return matrix, forces


def _solve(model: Model, matrix: Matrix, forces: list[Real]) -> list[Real]:
    """Gaussian elimination from the leaves to the root, which leaves every zero a zero."""
    matrix, x, ratios = dict(matrix), list(forces), Matrix()
    for k, link in reversed(list(enumerate(model.links))):
        inverse = 1 / matrix[k, k]
        for i in link.ancestors:
            ratios[k, i] = matrix[k, i] * inverse
            for j in (*model.links[i].ancestors, i):
                matrix[i, j] -= ratios[k, i] * matrix[k, j]
            x[i] -= ratios[k, i] * x[k]
        x[k] *= inverse
    for k, link in enumerate(model.links):
        for i in link.ancestors:
            x[k] -= ratios[k, i] * x[i]
    return x


def _link_motions(model: Model, poses: list[Pose], rates: list[Real]) -> list[Motion]:
    motions: list[Motion] = []
    for link, pose, rate in zip(model.links, poses, rates, strict=True):
        parent = motions[link.ancestors[-1]] if link.ancestors else STILL
        motions.append(parent.plus(pose.axis, rate))
    return motions


class _Guess:
    """One turn's guess at which rows push. It counts, in each lane, how much that has changed."""

    def __init__(self, turn: Number) -> None:
        self._bold, self.change = turn < _BOLD_GUESSES, Variable[Real](0.0)

    def weight(self, last: Variable[Real], weight: Real, shortfall: Real) -> Real:
        """A row's weight if it pushes, and otherwise 0."""
        old, change = last.value, self.change.value
        last.value = where(self._bold | (change < 1e-300), where(shortfall > 0, weight, 0), old)
        self.change.value = change + abs(last.value - old)
        return last.value


class Dynamics:
    """A robot at one instant: its poses, its forces and its constraints."""

    def __init__(self, model: Model, qpos: list[Real], qvel: list[Real], drive: list[Real]) -> None:
        self._model, self._poses = model, links.poses(model, qpos, qvel)
        self._origin = links.origin_in_world(model, qpos)
        self._loads = list(map(links.own_load, model.links, self._poses))
        self._joint_forces = [
            driven - link.damping * velocity - link.stiffness * (position - link.spring_rest)
            for link, position, velocity, driven in zip(model.links, qpos, qvel, drive, strict=True)
        ]
        self._rows = list(constraints.joint_rows(model, self._poses, qpos, qvel))
        self._contacts = [
            constraints.floor_contact(foot, self._poses[foot.link], -self._origin.z)
            for foot in model.feet
        ]

    def accelerate(self, qacc: Variable[list[Real]]) -> None:
        """Turn a guess at the accelerations into the right ones."""
        model, poses = self._model, self._poses
        row_weights = [Variable[Real](0.0) for _ in self._rows]
        contact_weights = [[Variable[Real](0.0) for _ in range(3)] for _ in self._contacts]
        with repeat(_MOST_GUESSES) as loop:
            guess, loads = _Guess(loop.turn), [Variable(load) for load in self._loads]
            motions = _link_motions(model, poses, qacc.value)
            for row, last in zip(self._rows, row_weights, strict=True):
                guess.weight(last, row.weight, row.shortfall(qacc.value))
            for contact, lasts in zip(self._contacts, contact_weights, strict=True):
                with if_any(contact.touching):
                    link = contact.foot.link
                    rows = zip(lasts, contact.shortfalls(motions[link]), strict=True)
                    pushing = [guess.weight(last, contact.weight, short) for last, short in rows]
                    loads[link].value = loads[link].value.plus(contact.load(*pushing))
            loop.go_on_if_any((guess.change.value > 0) | (loop.turn < 1))

            touchable = {foot.link for foot in model.feet}
            totals = [loads[i].value if i in touchable else x for i, x in enumerate(self._loads)]
            matrix, forces = _in_joint_space(model, poses, totals)
            forces = [one + other for one, other in zip(forces, self._joint_forces, strict=True)]
            for row, weight in zip(self._rows, row_weights, strict=True):
                for i, entry in row.jacobian.items():
                    forces[i] += weight.value * entry * row.wanted
                    for j in (j for j in row.jacobian if j <= i):
                        matrix[i, j] += weight.value * entry * row.jacobian[j]
            qacc.value = _solve(model, matrix, forces)

    def implicitly_damped(self, qacc: list[Real]) -> list[Real]:
        """(M + hB)⁻¹ M a, with which a step of Euler's stays stable under any damping B."""
        model, h = self._model, self._model.timestep
        matrix, _ = _in_joint_space(model, self._poses, self._loads)
        for i, link in enumerate(model.links):
            matrix[i, i] += h * link.damping
        damping = [h * link.damping * a for link, a in zip(model.links, qacc, strict=True)]
        return _moved(qacc, _solve(model, matrix, damping), -1)

    def readings(self, qacc: list[Real]) -> tuple[list[Real], list[Real]]:
        """A state's `qfrc_constraint` and `site_xpos`."""
        forces = [0.0] * sizes(self._model).qfrc_constraint
        for row in self._rows if forces else ():
            shortfall = row.shortfall(qacc)
            for i, entry in row.jacobian.items():
                forces[i] += entry * where(shortfall > 0, row.weight * shortfall, 0)
        sites = (self._poses[link].place(at).plus(self._origin) for link, at in self._model.sites)
        return forces, [each for x, z in sites for each in (x, 0.0, z)]


def _moved(values: list[Real], rates: list[Real], time: Real) -> list[Real]:
    return [value + rate * time for value, rate in zip(values, rates, strict=True)]


def _euler(model: Model, now: State, drive: list[Real]) -> State:
    """Semi-implicit Euler: the new velocity moves the position."""
    dynamics, qacc = Dynamics(model, now.qpos, now.qvel, drive), Variable(now.qacc)
    dynamics.accelerate(qacc)
    qvel = _moved(now.qvel, dynamics.implicitly_damped(qacc.value), model.timestep)
    qpos = _moved(now.qpos, qvel, model.timestep)
    return State(qpos, qvel, qacc.value, now.ctrl, *dynamics.readings(qacc.value))


def _runge_kutta(model: Model, now: State, drive: list[Real]) -> State:
    """The classic four stages, at 0, ½, ½ and 1 of the step, weighted 1, 2, 2 and 1."""
    h, qacc = model.timestep, Variable(now.qacc)
    trial, total = Variable((now.qpos, now.qvel)), Variable((now.qpos, now.qvel))
    readings = Variable((now.qfrc_constraint, now.site_xpos))
    with repeat(4) as stage:
        qpos, qvel = trial.value
        dynamics = Dynamics(model, qpos, qvel, drive)
        dynamics.accelerate(qacc)
        readings.value = dynamics.readings(qacc.value)
        share = where((stage.turn > 0) & (stage.turn < 3), h / 3, h / 6)
        ahead = where(stage.turn < 2, h / 2, h)
        total.value = _moved(total.value[0], qvel, share), _moved(total.value[1], qacc.value, share)
        trial.value = _moved(now.qpos, qvel, ahead), _moved(now.qvel, qacc.value, ahead)
    return State(*total.value, qacc.value, now.ctrl, *readings.value)


def _simulate(model: Model, steps: int, first: State) -> State:
    drive: list[Real] = [0.0] * len(model.links)
    for motor, control in zip(model.motors, first.ctrl, strict=True):
        drive[motor.link] += motor.gear * clip(control, motor.low, motor.high)
    state = Variable(first)
    with repeat(steps):
        state.value = (_runge_kutta if model.runge_kutta else _euler)(model, state.value, drive)
    return state.value


def stepping(model: Model, steps: int) -> tracer.Traced:
    """The function that advances a state's row by that many time steps."""

    def simulate(row: list[Number]) -> list[Real]:
        bounds = itertools.pairwise(itertools.accumulate(sizes(model), initial=0))
        first = State(*(row[start:stop] for start, stop in bounds))
        return list(itertools.chain(*_simulate(model, steps, first)))

    return simulate


def compile_steps(model: Model, steps: int) -> list[int]:
    """The addresses of the CPU's code for `stepping`: on one state, and on LANES states."""
    size = sum(sizes(model))
    return tracer.compiled(stepping(model, steps), size, (1, LANES), repr((model, steps)))
