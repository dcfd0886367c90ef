"""Reading a planar robot's constants from a model that MuJoCo has compiled."""

import itertools
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from packaging.version import Version

from pgterm.kernels.physics.links import (
    Capsule,
    Foot,
    Limit,
    Link,
    Model,
    Motor,
    Pair,
    Site,
    Softness,
)
from pgterm.kernels.physics.spatial import Motion, Vector

_FLAT = 1e-9  # how far from the x-z plane still counts as in it
# Before 3.5, MuJoCo gave a contact the larger of its two geoms' margins.
_joint_margin = np.sum if Version(mujoco.__version__) >= Version("3.5") else np.max
# The fields of a model that must be all zeros.
_UNSUPPORTED = """
    dof_frictionloss dof_dampingpoly jnt_actfrclimited jnt_stiffnesspoly body_gravcomp
    geom_gap geom_priority geom_adhesion geom_surfacevel
    actuator_trntype actuator_gaintype actuator_biastype actuator_forcelimited actuator_damping
"""


class NotPlanar(Exception):
    """The model has something that the planar engine lacks. The message names it."""


def _needs(holds: object, what: str) -> None:
    if not holds:
        raise NotPlanar(f"the planar engine needs {what}")


def _in_plane(point: Any) -> Vector:
    _needs(abs(point[1]) < _FLAT, "everything to lie in the x-z plane")
    return Vector(float(point[0]), float(point[2]))


def _check_features(model: Any) -> None:
    options, integrators = model.opt, mujoco.mjtIntegrator
    _needs(model.nq == model.nv == model.njnt, "every joint to be a slide or a hinge")
    _needs(model.body_dofnum[1:].all(), "every body to have a joint")
    _needs(options.integrator in (integrators.mjINT_EULER, integrators.mjINT_RK4), "Euler or RK4")
    _needs(options.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL, "pyramidal friction")
    switches = options.disableflags, options.enableflags, options.noslip_iterations
    _needs(not any(switches) and options.impratio == 1, "the default solver options")
    _needs(not (options.density or options.viscosity), "no air")
    extras = "ntendon", "neq", "npair", "nexclude", "nflex", "nplugin", "na"
    _needs(not any(getattr(model, name) for name in extras), "no tendons, equalities or the like")
    # Older versions of MuJoCo lack some of these.
    for name in _UNSUPPORTED.split():
        _needs(not np.any(getattr(model, name, 0)), f"the default {name}")
    for name in ("disableactuator", "fricmix"):
        _needs(not np.any(getattr(options, name, 0)), f"the default {name}")
    _needs(model.actuator_ctrllimited.all(), "a range for every control")


class _Reader:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._rest = mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._rest)
        hinges = model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE
        first = int(hinges.argmax())
        in_a_chain = (model.dof_parentid[: first + 1] == np.arange(-1, first)).all()
        beyond = hinges[first:].all() and (model.dof_parentid[first + 1 :] >= first).all()
        _needs(in_a_chain and beyond, "slides that carry one tree of hinges")
        about_y = abs(self._rest.xaxis[:, 1])
        _needs((about_y == hinges).all(), "hinges about y, and slides across it")
        self._anchors = self._rest.xanchor[np.maximum(np.arange(model.nv), first)]
        self._link_of = (model.body_dofadr + model.body_dofnum - 1).tolist()  # for each body
        self.origin = _in_plane(self._anchors[0])

    def _on_link(self, body: int, point: Any) -> tuple[int, Vector]:
        return self._link_of[body], _in_plane(point - self._anchors[self._link_of[body]])

    def _ancestors(self, link: int) -> tuple[int, ...]:
        parent = int(self._model.dof_parentid[link])
        return (*self._ancestors(parent), parent) if parent >= 0 else ()

    def link(self, index: int) -> Link:
        """A body with several joints rides on the last of them."""
        model, rest = self._model, self._rest
        body = model.dof_bodyid[index]
        mass = inertia = 0.0
        if self._link_of[body] == index:
            mass = float(model.body_mass[body])
            inertia = float(rest.ximat[body, 3:6] ** 2 @ model.body_inertia[body])  # about y
        x, spin, z = rest.xaxis[index].tolist()
        parent = max(model.dof_parentid[index], 0)
        return Link(
            ancestors=self._ancestors(index),
            axis=Motion(spin, x, z),
            anchor=_in_plane(self._anchors[index] - self._anchors[parent]),
            zero=float(model.qpos0[index]),
            mass=mass,
            centre=self._on_link(body, rest.xipos[body])[1],
            inertia=inertia,
            armature=float(model.dof_armature[index]),
            damping=float(model.dof_damping[index]),
            stiffness=float(model.jnt_stiffness[index]),
            spring_rest=float(model.qpos_spring[index]),
        )

    def motor(self, index: int) -> Motor:
        model = self._model
        gear = float(model.actuator_gear[index, 0] * model.actuator_gainprm[index, 0])
        low, high = model.actuator_ctrlrange[index].tolist()
        return Motor(int(model.actuator_trnid[index, 0]), gear, low, high)

    def site(self, index: int) -> Site:
        body = self._model.site_bodyid[index]
        _needs(body, "every site to be on the robot")
        return Site(*self._on_link(body, self._rest.site_xpos[index]))

    def _softness(self, solref: Any, solimp: Any, margin: float, inverse_mass: float) -> Softness:
        _needs(solref.min() > 0 and solimp[3:].tolist() == [0.5, 2], "the usual solref and solimp")
        least, most = solimp[:2].clip(mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
        time = max(float(solref[0]), 2 * self._model.opt.timestep)  # any faster would be unstable
        return Softness(
            margin=float(margin),
            stiffness=1 / (most * time * float(solref[1])) ** 2,
            damping=2 / (most * time),
            least_impedance=least,
            most_impedance=most,
            width=float(solimp[2]),
            inverse_mass=float(inverse_mass),
        )

    def limit(self, joint: int) -> Limit:
        model = self._model
        low, high = model.jnt_range[joint].tolist()
        solref, solimp = model.jnt_solref[joint], model.jnt_solimp[joint]
        margin = model.jnt_margin[joint]
        softness = self._softness(solref, solimp, margin, model.dof_invweight0[joint])
        return Limit(joint, low, high, softness)

    def _capsule(self, geom: int) -> Capsule:
        model, rest = self._model, self._rest
        is_capsule = model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_CAPSULE
        body = model.geom_bodyid[geom]
        _needs(is_capsule and body, "only a floor and the robot's capsules to touch")
        link, middle = self._on_link(body, rest.geom_xpos[geom])
        radius, length = model.geom_size[geom, :2].tolist()
        return Capsule(link, middle, _in_plane(length * rest.geom_xmat[geom, 2::3]), radius)

    def _can_touch(self, one: int, other: int) -> bool:
        """A body passes through itself and its parent, unless that is the world."""
        model = self._model
        upper, lower = model.geom_bodyid[[one, other]]
        kinds, affinities = model.geom_contype[[one, other]], model.geom_conaffinity[[other, one]]
        jointed = upper == lower or (upper and model.body_parentid[lower] == upper)
        return bool((kinds & affinities).any() and not jointed)

    def contacts(self) -> Iterator[Foot | Pair]:
        """Two geoms' springs are averaged, and the larger friction is kept."""
        model, rest = self._model, self._rest
        for one, other in itertools.combinations(range(model.ngeom), 2):
            if not self._can_touch(one, other):
                continue
            both = [one, other]
            lower = self._capsule(other)
            solref, solimp = model.geom_solref[both].mean(0), model.geom_solimp[both].mean(0)
            margin = _joint_margin(model.geom_margin[both])
            inverse_mass = model.body_invweight0[model.geom_bodyid[both], 0].sum()
            if model.geom_type[one] != mujoco.mjtGeom.mjGEOM_PLANE:
                upper = self._capsule(one)
                _needs(model.geom_condim[both].max() == 1, "no friction between its own parts")
                _needs(upper.link in self._ancestors(lower.link), "no contact between two limbs")
                yield Pair(upper, lower, self._softness(solref, solimp, margin, inverse_mass))
                continue
            level = rest.geom_xpos[one, 2] == 0 and rest.geom_xmat[one, 8] == 1
            _needs(level and model.geom_condim[both].max() == 3, "a floor at z = 0, of condim 3")
            friction = float(model.geom_friction[both, 0].max())
            inverse_mass *= 2 * friction**2 * (1 + friction**2)  # for the friction pyramid's edges
            softness = self._softness(solref, solimp, margin, inverse_mass)
            for side in (1, -1):
                end = lower.middle.plus(lower.half, side)
                yield Foot(lower.link, end, lower.radius, friction, softness)


def read_planar(model: Any) -> Model:
    """An MjModel as the planar engine takes it. Raises NotPlanar if it would not move the same."""
    _check_features(model)
    reader = _Reader(model)
    contacts = list(reader.contacts())
    return Model(
        timestep=model.opt.timestep,
        runge_kutta=model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4,
        gravity=_in_plane(model.opt.gravity),
        origin=reader.origin,
        links=tuple(map(reader.link, range(model.nv))),
        motors=tuple(map(reader.motor, range(model.nu))),
        limits=tuple(map(reader.limit, np.flatnonzero(model.jnt_limited).tolist())),
        feet=tuple(each for each in contacts if isinstance(each, Foot)),
        pairs=tuple(each for each in contacts if isinstance(each, Pair)),
        sites=tuple(map(reader.site, range(model.nsite))),
    )
