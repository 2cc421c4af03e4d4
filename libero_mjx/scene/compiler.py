"""Puts a task's arena, robot, objects and fixtures together, in upstream's order and names."""

import dataclasses
from collections.abc import Mapping

import mujoco
import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.control.settings import TIMESTEP
from libero_mjx.errors import LiberoError
from libero_mjx.scene import contacts, panda
from libero_mjx.scene.arenas import ARENAS, TABLE_HALF_SIZE, Arena, drawn_arena
from libero_mjx.scene.categories import CATEGORIES, Category
from libero_mjx.scene.layout import Layout, fixture_pose, layout_of, region_box, workspace_regions
from libero_mjx.scene.parts import Part, load_arena, load_parts, local_files

_BYTES_PER_CONTACT = 8192
LEAST_CONTACTS = 2000
_FREE_JOINT_DAMPING = 0.0005


def root_body(entity: str) -> str:
    return f"{entity}_main"


def compile_scene(
    spec: TaskSpec, max_contacts: int | None = None, softened: bool = True
) -> mujoco.MjModel:
    """The model that physics runs on: collision geoms only, with fixtures as mocap bodies.

    `softened` makes up for the box collider of today's MuJoCo. `fused` has upstream's own.
    """
    try:
        scene = build_scene(spec, visuals=False)
        if softened:
            if layout_of(spec).arena.workspace_name == "floor":
                contacts.pin_hand_on_floor(scene)
            contacts.soften_boxes(scene)
        # For the C engine. Memory that is never touched costs nothing, so the least is generous.
        scene.memory = _BYTES_PER_CONTACT * max(max_contacts or 0, LEAST_CONTACTS)
        return scene.compile()
    except LiberoError:
        raise
    except ValueError as error:  # such as two names that clash once they are joined
        problem = " ".join(str(error).split())
        raise spec.problem_location.error(f"MuJoCo refuses the scene. {problem}") from None


def compile_robot() -> mujoco.MjModel:
    """The arm and the gripper alone, at the origin."""
    scene, parts = mujoco.MjSpec(), load_parts([panda.ROBOT_FILE, panda.GRIPPER_FILE], False)
    robot, gripper = (part.to_spec() for part in parts)
    for spec in (scene, robot, gripper):
        _set_options(spec)
    panda.assemble(robot, gripper, None, scene)
    return scene.compile()


def stock_files(visuals: bool, categories: Mapping[str, Category] = CATEGORIES) -> set[str]:
    """The manifest paths of everything that `build_scene` can ask for."""
    everything = tuple(categories.items())
    parts = [
        part for arena in ARENAS.values() for part in _load(Layout(arena, everything, ()), visuals)
    ]
    return {file for part in parts for file in (part.file, *part.asset_files().values())}


def build_scene(spec: TaskSpec, visuals: bool) -> mujoco.MjSpec:
    layout = layout_of(spec)
    parts = _load(
        dataclasses.replace(layout, arena=drawn_arena(spec)) if visuals else layout, visuals
    )
    local_files(file for part in parts for file in part.asset_files().values())  # one progress bar
    scene, robot, gripper, *others = (part.to_spec() for part in parts)
    pedestal = others.pop(0) if layout.arena.robot_on_pedestal else None

    _set_options(scene)
    for child in filter(None, (robot, gripper, pedestal, *others)):
        _set_options(child)
    _furnish(scene, layout.arena, visuals)
    _add_regions(scene, layout.arena, spec)
    panda.assemble(robot, gripper, pedestal, scene).pos = layout.arena.robot_pos
    for name, part in zip(layout.entities, others, strict=True):
        body = _add_entity(scene, name, part)
        if name in spec.fixture_names:
            # Upstream moves fixtures at each reset. Warp moves a jointless body only as mocap.
            body.mocap = True
            body.pos, body.quat = np.split(fixture_pose(spec, name), [3])
        else:
            joint = body.add_joint(name=f"{name}_joint0", type=mujoco.mjtJoint.mjJNT_FREE)
            joint.damping[0] = _FREE_JOINT_DAMPING

    contacts.filter_pairs(scene)
    return scene


def _load(layout: Layout, visuals: bool) -> list[Part]:
    files = [panda.ROBOT_FILE, panda.GRIPPER_FILE]
    files += [panda.PEDESTAL_FILE] if layout.arena.robot_on_pedestal else []
    files += [category.file for category in layout.entities.values()]
    local_files([layout.arena.file, *files])  # in one go
    return [load_arena(layout.arena, visuals), *load_parts(files, visuals)]


def _set_options(scene: mujoco.MjSpec) -> None:
    option = scene.option
    option.timestep = TIMESTEP
    option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    option.impratio = 20
    option.density = 1.2
    option.viscosity = 2e-5
    # MuJoCo 2.3.7 had neither of these colliders on.
    option.disableflags = (
        mujoco.mjtDisableBit.mjDSBL_MULTICCD | mujoco.mjtDisableBit.mjDSBL_NATIVECCD
    )
    scene.visual.map.znear = 0.001


def _furnish(scene: mujoco.MjSpec, arena: Arena, visuals: bool) -> None:
    if arena.table_friction is not None:
        half_height = TABLE_HALF_SIZE[2]
        centre = arena.workspace_origin[2] - half_height
        scene.body("table").pos = (0, 0, centre)
        scene.site("table_top").pos = (0, 0, half_height)
        scene.geom("table_collision").size = TABLE_HALF_SIZE
        scene.geom("table_collision").friction = arena.table_friction
        # MuJoCo culls by bounding boxes only for a body of several geoms. With one, it would run
        # the mesh collider on the table and every link at every substep. This one touches nothing.
        scene.body("table").add_geom(size=(1e-4, 0, 0), group=3, contype=2, conaffinity=2)
        if visuals:
            scene.geom("table_visual").size = TABLE_HALF_SIZE
            for number, (x, y) in enumerate(((1, 1), (-1, 1), (-1, -1), (1, -1)), start=1):
                leg = scene.geom(f"table_leg{number}_visual")
                leg.pos = (
                    x * (TABLE_HALF_SIZE[0] - 0.1),
                    y * (TABLE_HALF_SIZE[1] - 0.1),
                    -centre / 2,
                )
                leg.size = (0.025, centre / 2, 0)
    if visuals:
        for name, (pos, quat) in arena.cameras.items():
            camera = scene.camera(name) or scene.worldbody.add_camera(name=name)
            camera.pos, camera.quat = pos, quat


def _add_regions(scene: mujoco.MjSpec, arena: Arena, spec: TaskSpec) -> None:
    for name, region in workspace_regions(spec).items():
        pos, size = region_box(arena, region)
        scene.body(arena.workspace_body).add_site(
            name=name, type=mujoco.mjtGeom.mjGEOM_BOX, pos=pos, size=size, rgba=region.rgba
        )


def _add_entity(scene: mujoco.MjSpec, name: str, part: mujoco.MjSpec) -> mujoco.MjsBody:
    body = part.body("object")
    body.name = "main"
    for index, inner in enumerate(body.find_all("body")):
        inner.name = inner.name or f"part{index}"
    body.add_site(name="default_site", size=(0.002,) * 3, rgba=(1, 0, 0, 0))
    return scene.worldbody.add_frame().attach_body(body, f"{name}_", "")
