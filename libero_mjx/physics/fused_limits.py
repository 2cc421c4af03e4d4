"""What a scene may hold for `fused` to run it. This loads no Warp."""

from collections.abc import Sequence

import mujoco
import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of

_GEOM = mujoco.mjtGeom


def refusal_of_fused(specs: Sequence[TaskSpec]) -> str | None:
    """Why it cannot run one of these tasks, as a sentence."""
    scenes = {layout_of(spec): spec for spec in specs if not spec.missing}
    for spec in (spec for layout, spec in scenes.items() if not layout.is_stock):
        if problem := beyond_fused(compile_scene(spec, softened=False)):
            return f"The engine 'fused' cannot run {spec.name}, since {problem}."
    return None


def beyond_fused(model: mujoco.MjModel) -> str | None:
    """Names the first thing in a model that the kernel has no equation for."""

    def of_joints(flags: np.ndarray) -> np.ndarray:
        return np.bincount(model.dof_jntid, flags, model.njnt) > 0

    collides = (model.geom_contype | model.geom_conaffinity) != 0
    is_plane = model.geom_type == _GEOM.mjGEOM_PLANE
    can_move = model.body_weldid[model.geom_bodyid] != 0
    is_mesh = model.geom_type == _GEOM.mjGEOM_MESH
    has_no_hull = is_mesh & (np.append(model.mesh_graphadr, [0])[model.geom_dataid] < 0)
    needs = {
        "geom": {
            "is a height field": collides & (model.geom_type == _GEOM.mjGEOM_HFIELD),
            "is a signed distance field": collides & (model.geom_type == _GEOM.mjGEOM_SDF),
            "is a plane that can move": collides & is_plane & can_move,
            "has no convex hull": collides & has_no_hull,
            "has rolling friction (condim 6)": collides & (model.geom_condim == 6),
            "is adhesive": model.geom_adhesion != 0,
            "has a surface velocity": model.geom_surfacevel.any(axis=1),
            "has the ellipsoid fluid model": model.geom_fluid[:, 0] != 0,
        },
        "joint": {
            "is a ball joint": model.jnt_type == mujoco.mjtJoint.mjJNT_BALL,
            "has a polynomial spring": model.jnt_stiffnesspoly.any(axis=1),
            "has a plastic spring": model.jnt_plasticadr >= 0,
            "has polynomial damping": of_joints(model.dof_dampingpoly.any(axis=1)),
        },
        "body": {"has gravity compensation": model.body_gravcomp != 0},
        "actuator": {"is not the robot's": np.arange(model.nu) >= panda.ROBOT.stop},
        "tendon": {"is a tendon": np.ones(model.ntendon, bool)},
        "equality": {"is an equality": np.ones(model.neq, bool)},
    }
    for kind, problems in needs.items():
        for problem, flags in problems.items():
            for index in np.flatnonzero(flags).tolist():
                return f"{_name(model, kind, index)} {problem}"
    return "it has a flex" if model.nflex else None


def _name(model: mujoco.MjModel, kind: str, index: int) -> str:
    if name := getattr(model, kind)(index).name:
        return f"the {kind} {name!r}"
    if kind in ("geom", "joint"):
        body = (model.geom_bodyid if kind == "geom" else model.jnt_bodyid)[index]
        return f"a {kind} of {model.body(body).name!r}"
    return f"{kind} {index}"
