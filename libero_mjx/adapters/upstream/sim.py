"""`env.sim` and `env.robots`: robosuite's views of the simulation, for reading."""

import functools
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx.adapters.robosuite_obs import grip_matrix
from libero_mjx.adapters.upstream.coverage import Sealed, not_covered
from libero_mjx.errors import InvalidValueError, unknown
from libero_mjx.render.camera import height_and_width
from libero_mjx.scene import panda
from libero_mjx.state import State

if TYPE_CHECKING:
    from libero_mjx.adapters.upstream.problem import Problem

# robosuite's word for each kind of element, and MuJoCo's for their count.
_COUNTS = {"body": "nbody", "joint": "njnt", "site": "nsite", "geom": "ngeom", "camera": "ncam"}
_DATA_FIELDS = {
    **{f"body_{field}": field for field in ("xpos", "xquat", "xmat")},
    **{name: name for name in ("qpos", "qvel", "xpos", "xquat", "xmat", "site_xpos", "site_xmat")},
    **{name: name for name in ("geom_xpos", "geom_xmat")},
}
_MODEL_FIELDS = {
    "nq", "nv", "nu", "nbody", "njnt", "nsite", "ngeom", "body_parentid", "body_rootid",
    "body_mass", "jnt_qposadr", "jnt_dofadr", "jnt_type", "jnt_range", "jnt_bodyid",
    "site_bodyid", "site_size", "geom_bodyid", "geom_type", "geom_size",
}  # fmt: skip
# These come from the scene as it is drawn, which is compiled only if one is asked for.
_CAMERA_FIELDS = {"ncam", "cam_pos", "cam_quat", "cam_bodyid", "cam_fovy"}


def _reading(values: Any) -> Any:
    """Upstream's arrays are the simulation's own memory. A write to this copy would be lost."""
    if isinstance(values, np.ndarray):
        values = values.copy()
        values.flags.writeable = False
    return values


class SimState(NamedTuple):
    time: float
    qpos: np.ndarray
    qvel: np.ndarray

    def flatten(self) -> np.ndarray:
        return np.hstack(self)


class Sim(Sealed):
    _known_as = "env.sim"

    def __init__(self, problem: "Problem") -> None:
        self._problem = problem
        model = Model(problem)
        vars(self).update(model=model, data=Data(problem, model))

    def get_state(self) -> SimState:
        state = self._problem.state
        return SimState(float(state.time), np.array(state.qpos, float), np.array(state.qvel, float))

    def set_state(self, value: SimState) -> None:
        self._problem.set_state(value.flatten())

    def set_state_from_flattened(self, value: Any) -> None:
        self._problem.set_state(value)

    def forward(self) -> None:
        """Every read is up to date already."""

    def render(
        self, width: int, height: int, *, camera_name: str, depth: bool = False, **others: Any
    ) -> Any:
        if others.get("segmentation"):
            raise not_covered("env.sim.render(segmentation=True)")
        cameras, size = self._problem.task.cameras, height_and_width((height, width))
        raw = functools.partial(cameras.raw, self._problem.state, camera_name, size)
        return (raw("rgb"), raw("depth")) if depth else raw("rgb")


class Model(Sealed):
    """Bodies and joints have upstream's ids. Geoms do not: those only drawn are left out."""

    _known_as = "env.sim.model"

    def __init__(self, problem: "Problem") -> None:
        self._problem = problem
        self._physical = problem.task.model

    def __getattr__(self, name: str) -> Any:
        if name in _MODEL_FIELDS:
            return _reading(getattr(self._physical, name))
        if name in _CAMERA_FIELDS:
            return _reading(getattr(self._drawn, name))
        kind, _, what = name.partition("_")
        if kind in _COUNTS and what == "names":
            return self._names(kind)
        if kind in _COUNTS and what == "id2name":
            return self._names(kind).__getitem__
        if kind in _COUNTS and what == "name2id":
            return functools.partial(self.id_of, kind)
        return super().__getattr__(name)

    @property
    def body_pos(self) -> np.ndarray:
        return self._with_fixtures(self._physical.body_pos, slice(0, 3))

    @property
    def body_quat(self) -> np.ndarray:
        return self._with_fixtures(self._physical.body_quat, slice(3, 7))

    @property
    def stat(self) -> Any:
        return SimpleNamespace(extent=self._drawn.stat.extent)

    @property
    def vis(self) -> Any:
        clip = self._drawn.vis.map
        return SimpleNamespace(map=SimpleNamespace(znear=clip.znear, zfar=clip.zfar))

    def id_of(self, kind: str, name: str) -> int:
        try:
            return getattr(self._model_of(kind), kind)(str(name)).id
        except KeyError:
            raise unknown(kind, name, filter(None, self._names(kind))) from None

    def get_joint_qpos_addr(self, name: str) -> int | tuple[int, int]:
        return self._address(name, self._physical.jnt_qposadr, 7)

    def get_joint_qvel_addr(self, name: str) -> int | tuple[int, int]:
        return self._address(name, self._physical.jnt_dofadr, 6)

    @property
    def _drawn(self) -> mujoco.MjModel:
        return self._problem.task.drawn_model

    def _model_of(self, kind: str) -> mujoco.MjModel:
        return self._drawn if kind == "camera" else self._physical

    def _names(self, kind: str) -> tuple[str | None, ...]:
        model = self._model_of(kind)
        elements = map(getattr(model, kind), range(getattr(model, _COUNTS[kind])))
        return tuple(element.name or None for element in elements)

    def _address(self, name: str, addresses: np.ndarray, free_width: int) -> int | tuple[int, int]:
        joint = self.id_of("joint", name)
        start = int(addresses[joint])
        is_free = self._physical.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE
        return (start, start + free_width) if is_free else start

    def _with_fixtures(self, values: np.ndarray, columns: slice) -> np.ndarray:
        values = values.copy()
        values[self._physical.body_mocapid >= 0] = self._problem.state.fixture_poses[:, columns]
        return _reading(values)


class Data(Sealed):
    """Worked out from the state when it is read, so a script that never looks pays nothing."""

    _known_as = "env.sim.data"

    def __init__(self, problem: "Problem", model: Model) -> None:
        self._problem, self._model = problem, model
        self._physical = problem.task.model
        self._last: tuple[State, mujoco.MjData] | None = None

    def __getattr__(self, name: str) -> Any:
        if name in _DATA_FIELDS:
            return _reading(getattr(self._forward(), _DATA_FIELDS[name]))
        if name in ("time", "ncon", "contact"):
            return getattr(self._forward(), name)
        match name.split("_"):
            case ["get", "body" | "site" | "geom" as kind, "xvelp" | "xvelr" as field]:
                return functools.partial(self._velocity, kind, field)
            case ["get", kind, field] if f"{kind}_{field}" in _DATA_FIELDS:
                return functools.partial(self._row, kind, f"{kind}_{field}")
            case ["get", "camera", "xpos" | "xmat" as field]:
                return functools.partial(self._row, "camera", f"cam_{field}")
        return super().__getattr__(name)

    @property
    def cam_xpos(self) -> np.ndarray:
        drawn, data = self._problem.task.drawn_model, self._forward()
        turns = data.xmat[drawn.cam_bodyid].reshape(-1, 3, 3)
        return _reading(data.xpos[drawn.cam_bodyid] + np.einsum("cij,cj->ci", turns, drawn.cam_pos))

    @property
    def cam_xmat(self) -> np.ndarray:
        drawn, data = self._problem.task.drawn_model, self._forward()
        on_body = Rotation.from_quat(drawn.cam_quat, scalar_first=True).as_matrix()
        return _reading((data.xmat[drawn.cam_bodyid].reshape(-1, 3, 3) @ on_body).reshape(-1, 9))

    def get_joint_qpos(self, name: str) -> Any:
        return self.qpos[_index(self._model.get_joint_qpos_addr(name))]

    def get_joint_qvel(self, name: str) -> Any:
        return self.qvel[_index(self._model.get_joint_qvel_addr(name))]

    def set_joint_qpos(self, name: str, value: Any) -> None:
        self._write(name, "qpos", self._model.get_joint_qpos_addr(name), value)

    def set_joint_qvel(self, name: str, value: Any) -> None:
        self._write(name, "qvel", self._model.get_joint_qvel_addr(name), value)

    def _write(self, name: str, field: str, address: int | tuple[int, int], value: Any) -> None:
        state = self._problem.sim.get_state()
        values, index = getattr(state, field), _index(address)
        if np.size(value) != (width := values[index].size):
            raise InvalidValueError(f"The {field} of {name} is {width} numbers, not {value!r}.")
        values[index] = np.reshape(value, values[index].shape)
        self._problem.set_state(state.flatten())

    def _row(self, kind: str, field: str, name: str) -> np.ndarray:
        values = getattr(self, field)[self._model.id_of(kind, name)]
        return values.reshape(3, 3) if field.endswith("xmat") else values

    def _velocity(self, kind: str, field: str, name: str) -> np.ndarray:
        element = mujoco.mju_str2Type("xbody" if kind == "body" else kind)
        turn_and_move, index = np.zeros(6), self._model.id_of(kind, name)
        mujoco.mj_objectVelocity(self._physical, self._forward(), element, index, turn_and_move, 0)
        return turn_and_move[3:] if field == "xvelp" else turn_and_move[:3]

    def _forward(self) -> mujoco.MjData:
        state = self._problem.state
        if self._last is None or self._last[0] is not state:
            data = mujoco.MjData(self._physical) if self._last is None else self._last[1]
            data.time, data.qpos, data.qvel = state.time, state.qpos, state.qvel
            data.mocap_pos, data.mocap_quat = np.hsplit(state.fixture_poses, [3])
            mujoco.mj_fwdPosition(self._physical, data)
            mujoco.mj_comVel(self._physical, data)
            self._last = state, data
        return self._last[1]


def _index(address: int | tuple[int, int]) -> int | slice:
    return slice(*address) if isinstance(address, tuple) else address


class Controller(Sealed):
    _known_as = "env.robots[0].controller"
    _settable = ("use_delta",)
    name = "OSC_POSE"

    def __init__(self, problem: "Problem") -> None:
        self._problem = problem
        self.use_delta = True

    @property
    def ee_pos(self) -> np.ndarray:
        return np.array(self._problem.state.obs["eef_pos"], float)

    @property
    def ee_ori_mat(self) -> np.ndarray:
        return grip_matrix(np.asarray(self._problem.state.obs["eef_quat"]))


class Robot(Sealed):
    _known_as = "env.robots[0]"
    action_dim = 7

    def __init__(self, problem: "Problem") -> None:
        self._problem = problem
        vars(self).update(controller=Controller(problem))

    @property
    def eef_site_id(self) -> int:
        return self._problem.sim.model.id_of("site", panda.GRIP_SITE)

    @property
    def _joint_positions(self) -> np.ndarray:
        return self._problem.sim.get_state().qpos[panda.ARM]

    @property
    def _joint_velocities(self) -> np.ndarray:
        return self._problem.sim.get_state().qvel[panda.ARM]
