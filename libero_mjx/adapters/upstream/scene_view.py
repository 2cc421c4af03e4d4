"""A task's scene as robosuite's `sim.model` and `sim.data` show it."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import unknown
from libero_mjx.render.stage import DRAWN_GROUP
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.layout import extent_of, layout_of
from libero_mjx.scene.objects import category_of
from libero_mjx.state import State

Edits = Mapping[str, np.ndarray]  # whole arrays of the model, by name

# robosuite's word for each kind of element, and MuJoCo's for their count.
_COUNTS = {
    "body": "nbody", "joint": "njnt", "site": "nsite", "actuator": "nu",
    "geom": "ngeom", "camera": "ncam", "light": "nlight", "mat": "nmat",
}  # fmt: skip
# Physics lacks some or all of these elements, so they are those of the scene as it is drawn.
_DRAWN = ("geom", "cam", "light", "mat", "ngeom", "ncam", "nlight", "nmat", "body_geom")
# The drawn scene collides with nothing.
_OF_COLLISIONS = ("geom_contype", "geom_conaffinity")
_CONTACT_FIELDS = ("dist", "pos", "frame", "friction", "dim", "includemargin")


class SceneView:
    def __init__(
        self, spec: TaskSpec, physical: mujoco.MjModel, drawn: Callable[[], mujoco.MjModel]
    ) -> None:
        """`drawn` is called only if it is needed, since it reads the meshes that are drawn."""
        self._spec, self._physical, self._load_drawn = spec, physical, drawn

    @functools.cached_property
    def drawn(self) -> mujoco.MjModel:
        """With the cameras where this task has them."""
        if (pose := self._spec.perturbation.camera) is None:
            return self._load_drawn()
        model = copy.copy(self._load_drawn())
        model.camera("agentview").pos, model.camera("agentview").quat = pose[:3], pose[3:]
        return model

    def model_field(self, name: str) -> Any:
        if name in _OF_COLLISIONS:
            values = np.zeros(self.drawn.ngeom, np.int32)
            values[self._drawn_ids] = getattr(self._physical, name)
            return values
        return copy.copy(getattr(self._model_of(name), name))

    def names(self, kind: str) -> tuple[str | None, ...]:
        model = self._model_of(kind)
        elements = map(getattr(model, kind), range(getattr(model, _COUNTS[kind])))
        names = [element.name or None for element in elements]
        if kind == "geom":  # robosuite numbers the arm's meshes, and scripts find it by that prefix
            bodies = self.names("body")
            unnamed = (index for index, name in enumerate(names) if not name)
            of_arm = [x for x in unnamed if str(bodies[model.geom_bodyid[x]]).startswith("robot0_")]
            for number, index in enumerate(of_arm):
                names[index] = f"robot0_g{number}_vis"
        return tuple(names)

    def id_of(self, kind: str, name: str) -> int:
        if name not in (names := self.names(kind)):
            raise unknown(kind, name, filter(None, names))
        return names.index(name)

    def entity(self, name: str) -> dict[str, Any]:
        model = self._physical
        is_own = model.body_rootid == model.body(root_body(name)).id
        radius, bottom, top = extent_of(category_of(self._spec, name))

        def named(kind: str, is_chosen: np.ndarray) -> list[str]:
            return [getattr(model, kind)(index).name for index in np.flatnonzero(is_chosen)]

        return {
            "category_name": self._spec.entity_categories[name],
            "root_body": root_body(name),
            "bodies": named("body", is_own),
            "joints": named("joint", is_own[model.jnt_bodyid]),
            "sites": named("site", is_own[model.site_bodyid]),
            "contact_geoms": named("geom", is_own[model.geom_bodyid] & (model.geom_group == 0)),
            "horizontal_radius": radius,
            "bottom_offset": np.array([0, 0, bottom]),
            "top_offset": np.array([0, 0, top]),
        }

    def regions(self) -> dict[str, dict[str, Any]]:
        """Those that are sites of the scene."""
        model, sites, regions = self._physical, self.names("site"), {}
        for name in (name for name in self._spec.regions if name in sites):
            site, target = model.site(name), self._spec.regions[name].target
            joints = np.flatnonzero(model.jnt_bodyid == site.bodyid[0])
            regions[name] = {
                "parent_name": target if target in layout_of(self._spec).entities else None,
                "size": site.size.copy(),
                "joints": [model.joint(joint).name for joint in joints],
            }
        return regions

    def visual_geoms(self, entity: str) -> list[str]:
        model = self.drawn
        is_own = model.body_rootid[model.geom_bodyid] == model.body(root_body(entity)).id
        shown = np.flatnonzero(is_own & (model.geom_group == DRAWN_GROUP))
        of_sites = {f"{site}_site" for site in self.names("site")}  # as a stove's glow is drawn
        return [name for geom in shown if (name := model.geom(geom).name) not in of_sites]

    def body_ids(self) -> dict[str, int]:
        entities = layout_of(self._spec).entities
        return {name: self._physical.body(root_body(name)).id for name in entities}

    def data_field(self, state: State, name: str, edits: Edits) -> Any:
        if name in ("contact", "touching"):
            return self._contacts(state, by_name=name == "touching")
        model = self._model_of(name)
        if edits := {key: x for key, x in edits.items() if key.startswith("cam_")}:
            return getattr(_posed(_edited(model, edits), state), name).copy()
        return getattr(_posed(model, state), name).copy()

    def jacobians(self, state: State, kind: str, index: int) -> np.ndarray:
        """Of translation, and of rotation."""
        model = self._model_of(kind)
        data, jacobians = _posed(model, state), np.zeros((2, 3, model.nv))
        point = getattr(data, kind)(index).xpos
        body = index if kind == "body" else getattr(model, kind)(index).bodyid[0]
        mujoco.mj_jac(model, data, *jacobians, point, body)
        return jacobians

    def _contacts(self, state: State, by_name: bool) -> Any:
        model = self._physical
        mujoco.mj_collision(model, data := _posed(model, state))
        if by_name:
            return [(model.geom(a).name, model.geom(b).name) for a, b in data.contact.geom]
        geoms = self._drawn_ids[data.contact.geom]
        fields = {name: getattr(data.contact, name).copy() for name in _CONTACT_FIELDS}
        return {"geom1": geoms[:, 0], "geom2": geoms[:, 1], **fields}

    def _model_of(self, name: str) -> mujoco.MjModel:
        return self.drawn if name.startswith(_DRAWN) else self._physical

    @functools.cached_property
    def _drawn_ids(self) -> np.ndarray:
        """Of each geom that physics has. Those without a name are told by their bodies."""
        drawn = {(x.bodyid[0], x.name): x.id for x in map(self.drawn.geom, range(self.drawn.ngeom))}
        geoms = map(self._physical.geom, range(self._physical.ngeom))
        return np.array([drawn[geom.bodyid[0], geom.name] for geom in geoms], np.int32)


def _edited(model: mujoco.MjModel, edits: Edits) -> mujoco.MjModel:
    model = copy.copy(model)
    for name, values in edits.items():
        getattr(model, name)[...] = values
    # The compiler does this to a file's quaternions.
    model.cam_quat /= np.linalg.norm(model.cam_quat, axis=1, keepdims=True)
    return model


def _posed(model: mujoco.MjModel, state: State) -> mujoco.MjData:
    data = _data_for(model)
    data.qpos, data.qvel = state.qpos, state.qvel
    data.mocap_pos, data.mocap_quat = np.hsplit(state.fixture_poses, [3])
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_comVel):
        stage(model, data)
    return data


_data_for = functools.lru_cache(maxsize=2)(mujoco.MjData)
