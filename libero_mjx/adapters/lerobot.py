"""The hooks of a LeRobot EnvHub repository. Its `env.py` is `from <this module> import *`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from libero_mjx import catalog
from libero_mjx.adapters.episodes import Episodes, scenario_for
from libero_mjx.adapters.robosuite_obs import grip_matrix
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.control.settings import ControlSettings
from libero_mjx.errors import InvalidValueError, require_extra, unknown, whole_number
from libero_mjx.policies.host import state_vector
from libero_mjx.protocols import IMAGE_CONVENTIONS, get_protocol
from libero_mjx.render.camera import height_and_width
from libero_mjx.scene.scenes import refuse_missing, warn_of_missing

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require_extra("gymnasium", "gym")

__all__ = ["make_env", "sim_settings", "vector_env_fns"]

_DEFAULT_SUITE = "libero_10"
_FIXED = {"init_states": True, "camera_name": "agentview_image,robot0_eye_in_hand_image"}
_CAMERAS = {"image": "agentview", "image2": "eye_in_hand"}
_POSE = ("x", "y", "z", "axis_angle.x", "axis_angle.y", "axis_angle.z")
_ROBOT_STATE: dict[str, dict[str, tuple[int, ...]]] = {
    "eef": {"pos": (3,), "quat": (4,), "mat": (3, 3)},
    "gripper": {"qpos": (2,), "qvel": (2,)},
    "joints": {"pos": (7,), "vel": (7,)},
}


@dataclasses.dataclass(frozen=True)
class _Options:
    """Under the names and defaults of LeRobot's LIBERO config."""

    task_ids: Sequence[int] | None = None
    episode_length: int | None = None
    obs_type: str = "pixels_agent_pos"
    observation_height: int = 360
    observation_width: int = 360
    control_mode: str = "relative"
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # for `make`

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "_Options":
        own = {field.name for field in dataclasses.fields(cls)} - {"settings"}
        settings = {name: keywords[name] for name in keywords.keys() - own}
        return cls(**{name: keywords[name] for name in keywords.keys() & own}, settings=settings)

    def __post_init__(self) -> None:
        if self.obs_type not in (types := ("pixels", "pixels_agent_pos")):
            raise unknown("obs_type", self.obs_type, types)
        if self.control_mode not in (modes := ("relative", "absolute")):
            raise unknown("control_mode", self.control_mode, modes)
        if self.episode_length is not None:
            whole_number("episode_length", self.episode_length)


class _TaskEnvs(gymnasium.vector.VectorEnv):
    """The envs of one task. An env that has finished stands still until the next `reset`.

    With `is_processed`, observations are as policies see them. Without, they are those of LeRobot's
    `LiberoEnv`, which its LIBERO processor turns into the former.
    """

    def __init__(
        self, spec: TaskSpec, task_id: int, count: int, options: _Options, is_processed: bool
    ) -> None:
        self.num_envs, self.task_id = whole_number("n_envs", count), task_id
        self._spec, self.task, self.task_description = spec, spec.name, spec.instruction
        limit = get_protocol("lerobot").max_steps(spec.suite_name)
        self._max_episode_steps = options.episode_length or limit
        self._options, self._is_processed = options, is_processed
        self._size = height_and_width((options.observation_height, options.observation_width))
        self._resets, control = 0, ControlSettings.among(options.settings)
        self.render_mode = "rgb_array"
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": control.control_freq,
            "autoreset_mode": gymnasium.vector.AutoresetMode.DISABLED,
        }
        box = functools.partial(gymnasium.spaces.Box, -np.inf, np.inf)
        picture = gymnasium.spaces.Box(0, 255, (*self._size, 3), np.uint8)
        spaces: dict[str, Any] = {"pixels": dict.fromkeys(_CAMERAS, picture)}
        if options.obs_type == "pixels_agent_pos" and is_processed:
            spaces["agent_pos"] = box((8,), np.float32)
        elif options.obs_type == "pixels_agent_pos":
            spaces["robot_state"] = {
                part: {name: box(shape, np.float64) for name, shape in shapes.items()}
                for part, shapes in _ROBOT_STATE.items()
            }
        self.single_observation_space = _nested(spaces)
        self.single_action_space = gymnasium.spaces.Box(-1, 1, (control.action_size,), np.float32)
        batch_space = gymnasium.vector.utils.batch_space
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)

    @functools.cached_property
    def _episodes(self) -> Episodes:
        """Built on first use: LeRobot makes the envs of every task before it runs one."""
        settings = {"protocol": "lerobot", **self._options.settings}
        count, family = self.num_envs, catalog.family_of(self._spec)
        scenario, cameras = scenario_for(family, count, settings), list(_CAMERAS.values())
        task_ids = [family.index(self._spec)] * count
        return Episodes(scenario, task_ids, [None] * count, cameras, self._size)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Env i of the k-th reset has start `i + k * num_envs`, modulo their count."""
        if options:
            raise InvalidValueError(f"LeRobot's envs take no reset options, not {options!r}.")
        ids, first = self._episodes.init_ids(0), self._resets * self.num_envs
        starts = [ids[(first + env) % len(ids)] for env in range(self.num_envs)]
        self._episodes.reset(np.ones(self.num_envs, bool), starts)
        self._resets += 1
        return self._observation(), self._info(np.zeros(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        is_absolute = self._options.control_mode == "absolute"
        reward, terminated, truncated = self._episodes.act(actions, is_absolute)
        return self._observation(), reward, terminated, truncated, self._info(terminated)

    def render(self) -> tuple[Any, ...]:
        return tuple(np.array(self._episodes.draw("agentview"))[:, :, ::-1])

    def call(self, name: str) -> tuple[Any, ...]:
        """As Gymnasium's own vector envs, which LeRobot asks for each env's attributes."""
        return self.render() if name == "render" else (getattr(self, name),) * self.num_envs

    get_attr = call

    def close_extras(self, **_: Any) -> None:
        vars(self).pop("_episodes", None)

    def _observation(self) -> dict[str, Any]:
        pictures = self._episodes.pictures()
        axis = IMAGE_CONVENTIONS["rot180" if self._is_processed else "raw"]
        pixels = {key: np.flip(np.asarray(pictures[x]), axis).copy() for key, x in _CAMERAS.items()}
        if self._options.obs_type == "pixels":
            return {"pixels": pixels}
        obs = jax.tree.map(lambda x: np.array(x, np.float64), self._episodes.batch.state.obs)
        if self._is_processed:
            return {"pixels": pixels, "agent_pos": state_vector(obs).astype(np.float32)}
        state = {
            "eef": {
                "pos": obs["eef_pos"],
                "quat": obs["eef_quat"],
                "mat": grip_matrix(obs["eef_quat"]),
            },
            "gripper": {"qpos": obs["gripper_joint_pos"], "qvel": obs["gripper_joint_vel"]},
            "joints": {"pos": obs["arm_joint_pos"], "vel": obs["arm_joint_vel"]},
        }
        return {"pixels": pixels, "robot_state": state}

    def _info(self, success: np.ndarray) -> dict[str, Any]:
        return {
            "task": np.full(self.num_envs, self.task, object),
            "task_id": np.full(self.num_envs, self.task_id),
            "init_id": np.array(self._episodes.batch.state.init_id),
            "done": success.copy(),
            "is_success": success.copy(),
        }


def make_env(
    n_envs: int = 1,
    use_async_envs: bool = False,
    cfg: Any = None,
    task: str | None = None,
    **options: Any,
) -> dict[str, dict[int, gymnasium.vector.VectorEnv]]:
    """Makes vector envs by suite and task id, with the observations of LeRobot's `LiberoEnv`.

    Args:
        use_async_envs: Changes nothing: the envs of a task are one batch.
        cfg: LeRobot's config, of which `task` and the options below are read.
        task: Suites or folders, separated by commas.
        **options: `task_ids`, `episode_length`, `obs_type`, `observation_height`,
            `observation_width` and `control_mode`, as in LeRobot; and settings of `make`.
    """
    for name, usual in _FIXED.items():
        if getattr(cfg, name, usual) != usual:
            raise InvalidValueError(f"Only {name}={usual!r} is supported.")
    named = (field.name for field in dataclasses.fields(_Options))
    options = {name: getattr(cfg, name) for name in named if hasattr(cfg, name)} | options
    suites, is_plus = task or getattr(cfg, "task", None), getattr(cfg, "type", "") == "libero_plus"
    makers = _makers(suites, n_envs, options, is_processed=False, fork="plus:" * is_plus)
    return {suite: {i: make() for i, make in tasks.items()} for suite, tasks in makers.items()}


def vector_env_fns(
    task: str, n_envs: int, **options: Any
) -> dict[str, dict[int, Callable[[], gymnasium.vector.VectorEnv]]]:
    """Serves LeRobot 0.7, which has no LIBERO processor. So the observations come processed."""
    return _makers(task, n_envs, options, is_processed=True)


def sim_settings(task: str, **options: Any) -> dict[str, Any]:
    """Says what the state and the actions mean, in the words of LeRobot's own LIBERO env."""
    is_absolute = _Options.from_keywords(options).control_mode == "absolute"
    moves = "eef" if is_absolute else "eef.delta"
    return {
        "fps": 20,
        "control_mode": "eef_pose" if is_absolute else "delta",
        "semantics": f"libero-{'eef-pose' if is_absolute else 'delta'}-v1",
        "robot_type": "panda",
        "state_names": [*(f"eef.{x}" for x in _POSE), "gripper.left.pos", "gripper.right.pos"],
        "action_names": [*(f"{moves}.{x}" for x in _POSE), "gripper.command"],
    }


def _makers(
    suites: str | None, count: int, keywords: Mapping[str, Any], is_processed: bool, fork: str = ""
) -> dict[str, dict[int, Callable[[], gymnasium.vector.VectorEnv]]]:
    options = _Options.from_keywords(keywords)
    makers: dict[str, dict[int, Callable[[], gymnasium.vector.VectorEnv]]] = {}
    for suite in map(str.strip, (suites or _DEFAULT_SUITE).split(",")):
        specs = catalog.resolve_tasks(suite if ":" in suite else fork + suite)
        specs = catalog.with_language(specs, options.settings.get("language"))
        if options.task_ids is None:
            warn_of_missing(specs, "They get no env, so LeRobot's rates leave them out.")
            ids = [task_id for task_id, spec in enumerate(specs) if not spec.missing]
        else:
            ids = [
                whole_number("A task id", i, 0, len(specs) - 1) for i in np.ravel(options.task_ids)
            ]
        refuse_missing(*(specs[task_id] for task_id in ids))
        makers[suite] = {
            i: functools.partial(_TaskEnvs, specs[i], i, count, options, is_processed)
            for i in sorted(ids)
        }
    return makers


def _nested(spaces: Any) -> Any:
    if not isinstance(spaces, dict):
        return spaces
    return gymnasium.spaces.Dict({key: _nested(space) for key, space in spaces.items()})
