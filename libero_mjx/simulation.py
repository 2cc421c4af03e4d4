"""Controller, engine, observations and goals, joined into pure functions of `State`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.batching import for_each_env, select
from libero_mjx.control.controller import Command, Controller
from libero_mjx.control.osc import Gains, Target
from libero_mjx.errors import InvalidValueError
from libero_mjx.faults import Fault
from libero_mjx.forks import refuse_forked_child
from libero_mjx.goals.check import Goals
from libero_mjx.goals.table import goal_table
from libero_mjx.observation import observe, observed_in
from libero_mjx.physics.engine import SKIPPED, SUBSTEPS, Physics, is_sound
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import TIMESTEP
from libero_mjx.scene.layout import layout_of
from libero_mjx.scene.scenes import Scenes
from libero_mjx.state import State, VariedState, with_fault
from libero_mjx.tables import pad_to, row, stack_padded

# Goes up whenever the same calls start to give other results.
BEHAVIOUR_VERSION = 2
_UNOBSERVED: dict[str, Any] = dict.fromkeys(
    ("obs", "goal", "success", "reward", "terminated", "truncated")
)
_NO_LIMIT = np.iinfo(np.int32).max


def check_one_env(scenes: Scenes, state: State) -> None:
    refuse_forked_child()
    if state.qpos.shape != (scenes.nq,):
        raise InvalidValueError(
            f"The state's qpos has shape {state.qpos.shape}, not ({scenes.nq},). "
            "It is a batch, which needs jax.vmap, or it is of another task."
        )


class Dynamics:
    """Moves states on, and leaves what the caller reads of them as it was."""

    def __init__(self, scenes: Scenes, settings: EngineSettings) -> None:
        self._scenes = scenes
        self._controller = Controller(scenes.models[0], Gains())
        self._engine = settings.build(scenes, self._controller)
        positions = [layout_of(spec).arena.robot_pos for spec in scenes.specs]
        self._robot_positions = np.array(positions, np.float32)

    def start(self, task_id: Any, time: Any, qpos: Any, qvel: Any, fixture_poses: Any) -> State:
        """One env as upstream's `set_init_state` leaves it, not yet observed."""
        scenes = self._scenes
        fields: dict[str, Any] = {
            "fault": np.False_,
            "fault_cause": np.int32(Fault.NONE),
            "steps": np.int32(0),
            "init_id": np.int32(-1),
            "task_id": task_id,
            "time": time,
            "qpos": pad_to(qpos, (scenes.nq,)),
            "qvel": pad_to(qvel, (scenes.nv,)),
            "fixture_poses": pad_to(fixture_poses, (scenes.nfixture, 7)),
            "warm_start": np.zeros(scenes.nv, np.float32),
            "sleep": np.zeros(scenes.ntree, np.int32),
            "sleep_stamp": np.uint32(0),
            "target_rot": self._controller.home_rot,
            "gripper_command": np.float32(0),
            "just_reset": np.True_,
        }
        return State(**_UNOBSERVED, **fields)

    def advance(
        self, state: State, action: jax.Array, is_due: Any = True, absolute: bool = False
    ) -> State:
        """One control step of a batch. The engine skips an env that is not due, or has faulted."""
        is_bad = ~_is_sound(state) | ~jnp.isfinite(action).all(axis=1)
        state = with_fault(state, is_due & is_bad, Fault.NOT_FINITE)
        # If the caller has moved something, what slept may now hang in the air.
        sleep = select(state.sleep_stamp == _stamp(state), state.sleep, 0)
        scales = jnp.zeros((len(action), 0))
        if isinstance(state, VariedState):
            scales = jnp.column_stack([state.friction_scale, state.mass_scale])
        physics = Physics(
            state.qpos, state.qvel, state.warm_start, sleep, scales, state.fixture_poses
        )
        if absolute:
            action = action.at[:, :3].subtract(row(self._robot_positions, state.task_id))
        command = Command(
            action=action.T,
            is_new_action=jnp.ones_like(state.fault),
            target=Target(jnp.zeros_like(action.T[:3]), jnp.moveaxis(state.target_rot, 0, -1)),
            gripper=state.gripper_command,
            just_reset=state.just_reset,
        )
        runs = is_due & ~state.fault
        scene = jnp.where(runs, row(self._scenes.of_task, state.task_id), SKIPPED)
        physics, command, cause = self._engine.advance(scene, physics, command, absolute)
        moved = dataclasses.replace(
            state,
            qpos=physics.qpos,
            qvel=physics.qvel,
            warm_start=physics.warm_start,
            sleep=physics.sleep,
            time=state.time + SUBSTEPS * TIMESTEP,
            target_rot=jnp.moveaxis(command.target.rot, -1, 0),
            gripper_command=command.gripper,
            just_reset=command.just_reset,
        )
        moved = dataclasses.replace(moved, sleep_stamp=_stamp(moved))
        cause = jnp.where((cause == Fault.NONE) & ~_is_sound(moved), Fault.NOT_FINITE.value, cause)
        state = with_fault(select(runs & (cause == Fault.NONE), moved, state), runs, cause)
        return dataclasses.replace(state, steps=state.steps + is_due)


class Judge:
    """Fills in what the caller reads of a batch of states."""

    def __init__(self, scenes: Scenes, max_steps: Sequence[int | None], mask_objects: bool) -> None:
        tasks = [(spec, scenes.model_of(task_id)) for task_id, spec in enumerate(scenes.specs)]
        self._goals = Goals([goal_table(*task) for task in tasks])
        self._observed = stack_padded([observed_in(*task) for task in tasks])
        self._max_steps = np.array([limit or _NO_LIMIT for limit in max_steps], np.int32)
        self._mask_objects = mask_objects
        self._observe = for_each_env(self._observe_env)

    def __call__(self, state: State) -> State:
        atoms, holds = self._goals(state.task_id, state.qpos, state.fixture_poses)
        obs = self._observe(state.task_id, state.qpos, state.qvel)
        # A quaternion of zeros shows only here.
        is_bad = ~_is_sound(state) | ~is_sound(obs["object_quat"])
        state = with_fault(state, is_bad, Fault.NOT_FINITE)
        success = holds & ~state.fault
        return dataclasses.replace(
            state,
            obs=obs,
            goal=atoms & ~state.fault[:, None],
            success=success,
            reward=success.astype(jnp.float32),
            terminated=success,
            truncated=(state.steps >= row(self._max_steps, state.task_id)) & ~success,
        )

    def _observe_env(
        self, task_id: jax.Array, qpos: jax.Array, qvel: jax.Array
    ) -> dict[str, jax.Array]:
        observed = row(self._observed, task_id)
        obs = observe(observed, qpos, qvel)
        if self._mask_objects:
            obs["object_mask"] = observed.object_present
        return obs


def unobserved(state: State) -> State:
    return dataclasses.replace(state, **_UNOBSERVED)


def _is_sound(state: State) -> jax.Array:
    physics = state.time, state.qpos, state.qvel, state.warm_start, state.fixture_poses
    return is_sound(*physics, state.target_rot, state.gripper_command)


def _stamp(state: State) -> jax.Array:
    """A checksum of how everything but the robot lies and moves. Padding does not change it."""
    others = slice(panda.ROBOT.stop, None)
    fields = state.qpos[:, others], state.qvel[:, others], state.fixture_poses
    total = jnp.zeros(len(state.qpos), jnp.uint32)
    for index, field in enumerate(fields):
        values = jax.vmap(jnp.ravel)(field).astype(jnp.float32)
        places = index + len(fields) * np.arange(values.shape[1], dtype=np.uint32)
        bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
        total += _scrambled(_scrambled(bits) * (2 * places + 1)).sum(1, jnp.uint32)
    return total


def _scrambled(bits: Any) -> Any:
    """MurmurHash3's finaliser, which keeps 0. In a plain sum, two changes of sign would cancel."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
