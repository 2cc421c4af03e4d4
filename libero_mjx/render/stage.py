"""A scene as it is drawn, and where its geoms are in a state."""

from collections.abc import Hashable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.perturbation import Paint
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.render.camera import Camera
from libero_mjx.scene import panda
from libero_mjx.scene.arenas import arena_of, drawn_arena
from libero_mjx.scene.categories import CATEGORIES, stock_kind
from libero_mjx.scene.compiler import build_scene, root_body
from libero_mjx.scene.frames import Frame, Frames, locate
from libero_mjx.scene.layout import layout_of, workspace_regions
from libero_mjx.scene.rotations import dot
from libero_mjx.variation import Variation

# The shape of a pixel and its type, for each kind of picture.
FORMATS = {"rgb": ((3,), np.uint8), "depth": ((), np.float32), "segmentation": ((), np.int32)}
DRAWN_GROUP = 1
# Only these can be mirrors.
FLAT_GEOMS = (int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_BOX))
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)
OUT_OF_SIGHT = np.array([0, 0, -1000], np.float32)


class Props(NamedTuple):
    """The drawn geoms of one scene."""

    frames: Frame
    rgba: Column
    own_rgb: Column  # the geom's, where `rgba` may be its material's
    instance: Column
    # A burner is drawn only while this joint is past the stove's threshold.
    is_burner: Column
    switch_address: Column


class Shot(NamedTuple):
    """Everything about one picture that can change."""

    geom_pos: jax.Array
    geom_quat: jax.Array
    geom_rgba: jax.Array
    camera: Camera
    light: jax.Array  # RGB factors on the scene's lights
    headlight: jax.Array


def instance_names(spec: TaskSpec) -> tuple[str, ...]:
    workspace, categories = arena_of(spec).workspace_category, spec.entity_categories
    fixtures = (x for x in categories if x in spec.fixture_names and categories[x] != workspace)
    return ("arena", "robot", *spec.object_names, *fixtures)


def appearance_of(spec: TaskSpec) -> Hashable:
    """Tasks for which this is equal are drawn from one model."""
    own = spec.perturbation
    regions = [(r.ranges[0], r.rgba) for r in workspace_regions(spec).values() if r.rgba[3] > 0]
    return (
        layout_of(spec),
        drawn_arena(spec),
        own.lights,
        own.paint,
        own.model_edits,
        tuple(regions),
    )


def visual_scene(spec: TaskSpec) -> mujoco.MjSpec:
    scene = build_scene(spec, visuals=True)
    for texture in scene.textures:
        # MuJoCo 2.3.7 knew no sRGB. With it, every textured surface would be darker.
        texture.colorspace = mujoco.mjtColorSpace.mjCOLORSPACE_LINEAR
    if lights := spec.perturbation.lights:
        for light in scene.lights:
            light.active = True
            light.ambient, light.diffuse, light.specular = np.outer(lights, np.ones(3))
    if paint := spec.perturbation.paint:
        _paint(scene, paint)
    # Upstream hides all sites but these, and the ray tracer draws only geoms.
    shown = {f"{stove}_burner" for stove in _stoves(spec)} | workspace_regions(spec).keys()
    for site in scene.sites:
        if site.name in shown and site.rgba[3] > 0:
            shape = {key: getattr(site, key) for key in ("type", "pos", "quat", "size", "rgba")}
            site.parent.add_geom(name=f"{site.name}_site", group=DRAWN_GROUP, **shape)
        site.group = 5
    for geom in scene.geoms:
        geom.contype = geom.conaffinity = 0
    for pair in list(scene.pairs):
        scene.delete(pair)
    for edit in spec.perturbation.model_edits:
        kind, _, name = edit.field.partition("_")
        elements = {"geom": scene.geoms, "light": scene.lights, "mat": scene.materials}[kind]
        setattr(elements[edit.row], name, edit.values if edit.values[1:] else edit.values[0])
    return scene


def _paint(scene: mujoco.MjSpec, paint: Paint) -> None:
    for entity in paint.entities:
        for geom in scene.body(root_body(entity)).find_all("geom"):
            geom.rgba = paint.rgba
            if geom.material:
                material = scene.material(geom.material)
                material.rgba, material.textures = paint.rgba, [""] * len(material.textures)


def _stoves(spec: TaskSpec) -> list[str]:
    return [
        name for name, kind in spec.entity_categories.items() if stock_kind(kind) == "flat_stove"
    ]


def untextured_model(spec: TaskSpec) -> mujoco.MjModel:
    """For its cameras, names and extent. Textures are most of a model's time and memory."""
    scene = visual_scene(spec)
    for material in scene.materials:
        material.textures = [""] * len(material.textures)
    for texture in list(scene.textures):
        scene.delete(texture)
    return scene.compile()


def drawn_geoms(model: mujoco.MjModel) -> np.ndarray:
    return np.flatnonzero(model.geom_group == DRAWN_GROUP)


def geom_names(model: mujoco.MjModel) -> tuple[str, ...]:
    """The sky, and then the drawn geoms. One with no name is called after its body."""

    def name_of(geom: int) -> str:
        body = model.body(model.geom_bodyid[geom])
        return model.geom(geom).name or f"{body.name}_geom{geom - body.geomadr[0]}"

    return ("sky", *map(name_of, drawn_geoms(model)))


def rgba_of(model: mujoco.MjModel, geom: int) -> np.ndarray:
    own, material = model.geom_rgba[geom], model.geom_matid[geom]
    return model.mat_rgba[material] if material >= 0 and tuple(own) == _DEFAULT_RGBA else own


def props_of(spec: TaskSpec, model: mujoco.MjModel) -> Props:
    frames = Frames(model)
    roots = [panda.BASE_BODY, *map(root_body, instance_names(spec)[2:])]
    instances = {model.body(root).id: index for index, root in enumerate(roots, start=1)}

    def prop(index: int) -> Props:
        geom = model.geom(index)
        stove = geom.name.removesuffix("_burner_site")
        is_burner = stove in _stoves(spec)
        return Props(
            frames.on_body(geom.bodyid[0], geom.pos, geom.quat),
            rgba_of(model, index),
            geom.rgba[:3],
            instances.get(model.body_rootid[geom.bodyid[0]], 0),
            is_burner,
            model.joint(f"{stove}_button").qposadr[0] if is_burner else 0,
        )

    return stack_padded(list(map(prop, drawn_geoms(model))))


def unlit_burners(props: Props, qpos: jax.Array) -> jax.Array:
    lowest_on, _ = CATEGORIES["flat_stove"].joint_states["turnon"]
    return props.is_burner & ~(qpos[props.switch_address] > lowest_on)


def compose(
    props: Props, qpos: jax.Array, fixture_poses: jax.Array, camera: Camera, variation: Variation
) -> Shot:
    pos, quat = locate(props.frames, qpos, fixture_poses)
    # In MuJoCo, a geom's colour overrides its material's once it is not the default grey.
    repainted = dot(props.own_rgb[:, None], variation.palette).clip(0, 1)
    rgb = props.rgba[:, :3] + variation.repaint * (repainted - props.rgba[:, :3])
    # The nudge keeps a grey from being read as that default.
    rgba = props.rgba.at[:, :3].set(rgb.clip(0) * (variation.tint[props.instance] * (1 - 1e-6)))
    pos = jnp.where(unlit_burners(props, qpos)[:, None], OUT_OF_SIGHT, pos)
    # A faulted env may hold NaN, which a ray tracer's search tree cannot take.
    shot = Shot(pos, quat, rgba, camera, variation.light * variation.lamps, variation.light)
    return jax.tree.map(jnp.nan_to_num, shot)
