"""An env for another process, over the JSON lines of Hylo's env server protocol."""

import inspect
import json
import traceback
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

import jax
import numpy as np

from libero_mjx import __version__, catalog
from libero_mjx.adapters import json_arrays
from libero_mjx.adapters.actions import checked_actions
from libero_mjx.adapters.episodes import scenario_for
from libero_mjx.adapters.robosuite_obs import joined, state_observation
from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidValueError, LiberoError, unknown, whole_number
from libero_mjx.policies.host import axis_angle
from libero_mjx.render.camera import height_and_width
from libero_mjx.state import State

GREETING = {"hello": "hylo.envserver/v0.1"}
_METHODS = ("spec", "reset", "step", "privileged_state", "close")
_CAMERAS = {"agentview": "agentview", "wrist": "eye_in_hand"}
_STATE = {"eef_pos": 3, "eef_axis_angle": 3, "gripper_qpos": 2, "eef_quat": 4, "joint_pos": 7}
_UNITS = {"eef_pos": "m", "eef_axis_angle": "rad", "gripper_qpos": "m", "joint_pos": "rad"}


class Session:
    """The protocol's methods. One that fails leaves the episode as it was."""

    def __init__(self, image_size: int | None, settings: Mapping[str, Any]) -> None:
        self._cameras = _CAMERAS if image_size else {}
        self._size = height_and_width(image_size or 1)
        self._settings = {"protocol": "lerobot", **settings}
        self._current: tuple[BaseEnv, State] | None = None

    def spec(self) -> dict[str, Any]:
        return {
            "name": "libero",
            "version": __version__,
            "observation": {
                "state": {name: [width] for name, width in _STATE.items()},
                "cameras": {name: [*self._size, 3] for name in self._cameras},
                "units": _UNITS,
                "has_instruction": True,
            },
            "action": {
                "shape": [ACTION_SIZE],
                "low": [-1.0] * ACTION_SIZE,
                "high": [1.0] * ACTION_SIZE,
                "dtype": "float64",
                "semantics": {
                    "control_mode": "eef_delta_pose",
                    "frame": "base",
                    "rotation_repr": "axis_angle",
                    "gripper": "binary_close_positive",
                    "dim_labels": ["dx", "dy", "dz", "drx", "dry", "drz", "gripper"],
                },
            },
            "control_hz": 20.0,
            "capabilities": {"seedable": True, "privileged_state": True},
        }

    def reset(self, task: Any) -> dict[str, Any]:
        name, seed = _name_and_seed(task)
        env = scenario_for([catalog.resolve_task(name)], 1, self._settings).env
        ids = env.simulator.init_ids[0]
        return self._move_to(env, env.simulator.reset_to(ids[seed % len(ids)], 0))

    def step(self, action: Any) -> dict[str, Any]:
        env, state = self._episode()
        if isinstance(action, dict) and "data" in action:
            action = action["data"]
        state = env.step(state, checked_actions(json_arrays.decode(action)))
        success, fault = bool(state.success), bool(state.fault)
        return {
            "observation": self._move_to(env, state),
            "reward": float(success),
            "terminated": success,
            "truncated": fault,  # the step limit is the client's to keep
            "success": success,
            "info": {"fault": True} if fault else {},
        }

    def privileged_state(self) -> dict[str, np.ndarray]:
        robot, objects = _robosuite_keys(*self._episode())
        return {"object_state": joined(objects), "eef_pos": robot["robot0_eef_pos"]}

    def close(self) -> None:
        self._current = None

    def _episode(self) -> tuple[BaseEnv, State]:
        if self._current is None:
            raise InvalidValueError("There is no episode yet. Send `reset` first.")
        return self._current

    def _move_to(self, env: BaseEnv, state: State) -> dict[str, Any]:
        robot, _ = _robosuite_keys(env, state)
        observation = {
            "state": {
                "eef_pos": robot["robot0_eef_pos"],
                "eef_axis_angle": axis_angle(robot["robot0_eef_quat"]),
                "gripper_qpos": robot["robot0_gripper_qpos"],
                "eef_quat": robot["robot0_eef_quat"],
                "joint_pos": robot["robot0_joint_pos"],
            },
            # robosuite's frames turned by 180 degrees are upright ones, mirrored.
            "images": {
                key: np.asarray(env.render(state, name, self._size))[:, ::-1]
                for key, name in self._cameras.items()
            },
            "instruction": env.simulator.specs[0].instruction,
            "time": round(float(state.time), 3),
        }
        self._current = env, state
        return observation


def serve(session: Session, requests: Iterable[bytes], replies: TextIO) -> None:
    """Answers each line with one, until `close` or the end of `requests`."""
    print(json.dumps(GREETING), file=replies, flush=True)
    for line in filter(bytes.strip, requests):
        request: dict[str, Any] = {}
        try:
            request = _parsed(line)
            reply = {"ok": True, "result": _answer(session, request)}
        except Exception as error:  # the client gets it, and may go on
            text = str(error) if isinstance(error, LiberoError) else repr(error)
            reply = {"ok": False, "error": text, "traceback": traceback.format_exc()}
        reply = {"id": request.get("id"), **reply}
        print(json.dumps(reply, default=json_arrays.encode), file=replies, flush=True)
        if reply["ok"] and request["method"] == "close":
            return


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        request = json.loads(line)
    except ValueError as error:
        raise InvalidValueError(f"A request is one line of JSON: {error}") from None
    if not isinstance(request, dict):
        raise InvalidValueError('A request is an object: {"id": 1, "method": "spec", "args": {}}')
    return request


def _answer(session: Session, request: Mapping[str, Any]) -> Any:
    name, args = request.get("method"), request.get("args") or {}
    if name not in _METHODS:
        raise unknown("method", name, _METHODS)
    method = getattr(session, name)
    expected = list(inspect.signature(method).parameters)
    if not isinstance(args, dict) or list(args) != expected:
        raise InvalidValueError(f"`args` of {name} must be an object with the keys {expected}.")
    return method(**args)


def _name_and_seed(task: Any) -> tuple[str, int]:
    """From Hylo's `{"spec": {"id": ...}, "seed": ...}`, from `{"id", "seed"}`, or from an id."""
    match task:
        case {"spec": {"id": str(name)}} | {"id": str(name)}:
            seed = task.get("seed", 0)
        case str(name):
            seed = 0
        case _:
            raise InvalidValueError(
                'A task looks like {"spec": {"id": "libero/libero_goal/turn_on_the_stove"}, '
                '"seed": 0}.'
            )
    stock = name if name.endswith(".bddl") else name.removeprefix("libero/")
    return stock, whole_number("seed", seed, least=0, most=2**64)


def _robosuite_keys(env: BaseEnv, state: State) -> tuple[dict[str, Any], dict[str, Any]]:
    obs = jax.device_get(state.obs)
    return state_observation(obs, env.simulator.specs[0].object_names)
