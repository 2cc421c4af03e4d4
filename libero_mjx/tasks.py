"""What `Env` and `Suite` share: some tasks, stepped by one program."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.batching import over_envs, select
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.compile_cache import enable_compilation_cache
from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from libero_mjx.faults import Fault
from libero_mjx.forks import refuse_forked_child
from libero_mjx.memory import collect_dropped_envs
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.protocols import Protocol, get_protocol
from libero_mjx.render.cameras import Cameras, CameraSettings
from libero_mjx.scene.fixtures import FixturePoses, fixture_array
from libero_mjx.scene.scenes import Scenes
from libero_mjx.simulation import Dynamics, Judge, check_one_env, unobserved
from libero_mjx.start_bank import StartBank, StartSettings
from libero_mjx.starts.sampler import Drawn, no_room
from libero_mjx.state import State, VariedState, with_fault
from libero_mjx.tables import random_index, row


class Tasks:
    def __init__(
        self,
        specs: Sequence[TaskSpec],
        protocol: str | Protocol,
        start_settings: StartSettings,
        settings: EngineSettings,
        camera_settings: CameraSettings,
        mask_objects: bool,
    ) -> None:
        refuse_forked_child()
        collect_dropped_envs()
        enable_compilation_cache()
        self.protocol = get_protocol(protocol)
        self.engine = settings.chosen_for(specs)
        self.scenes = scenes = Scenes(specs, settings.max_contacts)
        self.max_steps = tuple(self.protocol.max_steps(spec.suite_name) for spec in specs)
        self.is_on_gpu = settings.uses_gpu(specs)
        self.cameras = Cameras(scenes, camera_settings, prefer_device=self.is_on_gpu)
        judge = Judge(scenes, self.max_steps, mask_objects)
        self._dynamics = dynamics = Dynamics(scenes, settings)

        self.starts = StartBank(scenes, self.protocol, settings, start_settings)
        self.init_ids = self.starts.init_ids
        self._start_counts = np.array([len(ids) for ids in self.init_ids], np.int32)

        self._observe = self._compiled(judge)
        self._step = {
            absolute: self._compiled(functools.partial(_stepped, dynamics, judge, absolute))
            for absolute in (False, True)
        }
        self._settle = self._compiled(functools.partial(_settled, dynamics, judge, self.protocol))
        self._draw = jax.jit(self._draw)  # type: ignore[method-assign]
        self._look_up = jax.jit(self._look_up)  # type: ignore[method-assign]
        self._sample = jax.jit(self._sample)  # type: ignore[method-assign]

    def reset(self, key: chex.PRNGKey, task_id: Any) -> State:
        return self._draw(_one_key(key), self._checked_task_id(task_id))

    def sample_start(self, key: chex.PRNGKey, task_id: Any) -> State:
        state, unplaced = self._sample(_one_key(key), self._checked_task_id(task_id))
        if not isinstance(unplaced, jax.core.Tracer) and unplaced >= 0:
            raise no_room(self.scenes.specs[task_id], int(unplaced))
        return state

    def start_at(self, task_id: jax.Array, drawn: Drawn) -> State:
        qvel = np.zeros(self.scenes.nv, np.float32)
        state = self._dynamics.start(task_id, np.float32(0), drawn.qpos, qvel, drawn.fixture_poses)
        state = with_fault(state, (task_id < 0) | (task_id >= len(self.init_ids)), Fault.BAD_ID)
        return self._observe(with_fault(state, drawn.unplaced >= 0, Fault.NO_PLACEMENT))

    def settle(self, state: State) -> State:
        self._check_state(state, "settle takes a State")
        return self._settle(unobserved(state))

    def observe(self, state: State) -> State:
        """Brings what the caller reads up to date with a state that was edited."""
        return self._observe(unobserved(state))

    def restart(self, state: State) -> State:
        """`reset_from` of the state's own values: the solver and the controller forget."""
        fresh = self._dynamics.start(
            state.task_id, state.time, state.qpos, state.qvel, state.fixture_poses
        )
        return self._observe(
            dataclasses.replace(fresh, fault=state.fault, fault_cause=state.fault_cause)
        )

    def vary(self, state: State, mass: Any, friction: Any) -> State:
        self._check_state(state, "vary takes a State")
        count = len(state.obs["object_pos"])
        if mass is None:
            mass = state.mass_scale if isinstance(state, VariedState) else 1.0
        if friction is None:
            friction = state.friction_scale if isinstance(state, VariedState) else 1.0
        mass, friction = jnp.asarray(mass, jnp.float32), jnp.asarray(friction, jnp.float32)
        if mass.shape not in ((), (count,)) or friction.shape != ():
            raise InvalidValueError(
                f"mass is one factor or {count}, one for each object, and friction is one factor. "
                f"Their shapes are {mass.shape} and {friction.shape}."
            )
        is_valid = (mass > 0).all() & (friction > 0) & jnp.isfinite(mass.sum() + friction)
        if not isinstance(is_valid, jax.core.Tracer) and not is_valid:
            raise InvalidValueError("The factors on mass and friction must be finite and above 0.")
        changes = {"mass_scale": jnp.broadcast_to(mass, count), "friction_scale": friction}
        changes |= {"sleep": jnp.zeros_like(state.sleep)}
        return VariedState(**vars(with_fault(state, ~is_valid, Fault.BAD_FACTOR)) | changes)

    def reset_to(self, init_id: Any, task_id: Any) -> State:
        task_id, init_id = self._checked_task_id(task_id), _scalar_index("init_id", init_id)
        if isinstance(init_id, int) and isinstance(task_id, int):
            self.check_init_id(init_id, task_id)
        return self._look_up(init_id, task_id)

    def reset_from(self, flat_state: Any, fixture_poses: FixturePoses, task_id: int) -> State:
        task_id = self._checked_task_id(operator.index(task_id))
        spec, model = self.scenes.specs[task_id], self.scenes.model_of(task_id)
        flat = jnp.asarray(flat_state, jnp.float32)
        if flat.shape != (1 + model.nq + model.nv,):
            raise InvalidValueError(
                f"A flat state of {spec.name} is [time, {model.nq} qpos, {model.nv} qvel], so it "
                f"must have shape ({1 + model.nq + model.nv},), not {flat.shape}."
            )
        qpos, qvel = jnp.split(flat[1:], [model.nq])
        poses = fixture_array(spec, fixture_poses)
        state = self._dynamics.start(np.int32(task_id), flat[0], qpos, qvel, poses)
        # Here, since the padding of a suite's fixtures is zeros too.
        has_no_turn = (abs(poses[:, 3:]).sum(1) == 0).any()
        return self._observe(with_fault(state, has_no_turn, Fault.NOT_FINITE))

    def step(self, state: State, action: Any, absolute: bool = False, is_due: Any = None) -> State:
        """Where `is_due` is false, the state stays as it is, at almost no cost."""
        self._check_state(state, "step takes a State and then an action", one_env=False)
        action = jnp.asarray(action, jnp.float32)
        if action.shape != (ACTION_SIZE,):
            raise InvalidValueError(
                f"An action must have shape ({ACTION_SIZE},), not {action.shape}. "
                "`step` takes one env; use jax.vmap(env.step) for a batch."
            )
        check_one_env(self.scenes, state)
        step = self._step[bool(absolute)]
        if is_due is None:
            return step(unobserved(state), action, np.True_)
        is_due = jnp.asarray(is_due, bool)
        return select(is_due, step(unobserved(state), action, is_due), state)

    def flatten(self, state: State, task_id: int) -> jax.Array:
        model = self.scenes.model_of(self._checked_task_id(operator.index(task_id)))
        parts = [state.time[..., None], state.qpos[..., : model.nq], state.qvel[..., : model.nv]]
        return jnp.concatenate(parts, axis=-1)

    def check_init_id(self, init_id: int, task_id: int) -> None:
        ids = self.init_ids[task_id]
        if init_id not in ids:
            is_range = len(ids) == max(ids) - min(ids) + 1
            valid = f"{min(ids)} to {max(ids)}" if is_range else ", ".join(map(str, ids[:50]))
            raise OutOfRangeError(
                f"There is no start {init_id} of {self.scenes.specs[task_id].name}. "
                f"Its init ids are {valid}."
            )

    def _compiled(self, batched: Callable[..., State]) -> Callable[..., State]:
        """For one env, with its pictures. Jitted, so that calls outside `jit` compile once too."""
        of_one_env, cameras = over_envs(batched), self.cameras

        @jax.jit
        def observed(*args: Any) -> State:
            state = of_one_env(*args)
            return dataclasses.replace(state, obs=state.obs | cameras.observe(state))

        return observed

    def _draw(self, key: chex.PRNGKey, task_id: Any) -> State:
        return self._gather(task_id, random_index(key, row(self._start_counts, task_id)), True)

    def _look_up(self, init_id: Any, task_id: Any) -> State:
        ids = row(self.starts.settled.init_id, task_id)
        matches = (ids == init_id) & (np.arange(len(ids)) < row(self._start_counts, task_id))
        return self._gather(task_id, jnp.argmax(matches), matches.any())

    def _gather(self, task_id: Any, position: Any, exists: Any) -> State:
        state = row(self.starts.settled, (task_id, position))
        exists &= state.task_id == task_id
        return self._observe(with_fault(state, ~exists, Fault.BAD_ID))

    def _sample(self, key: chex.PRNGKey, task_id: Any) -> tuple[State, jax.Array]:
        task_id = jnp.asarray(task_id, jnp.int32)
        drawn = self.starts.draw(key, task_id)
        return self.start_at(task_id, drawn), drawn.unplaced

    def _check_state(self, state: State, rule: str, one_env: bool = True) -> None:
        refuse_forked_child()
        if not isinstance(state, State):
            raise InvalidTypeError(f"{rule}, not {type(state).__name__}.")
        if one_env:
            check_one_env(self.scenes, state)

    def _checked_task_id(self, task_id: Any) -> Any:
        refuse_forked_child()
        task_id, count = _scalar_index("task_id", task_id), len(self.scenes.specs)
        if isinstance(task_id, int) and task_id not in range(count):
            raise OutOfRangeError(f"Task ids run from 0 to {count - 1}, not {task_id}.")
        return task_id


def _stepped(
    dynamics: Dynamics,
    judge: Judge,
    absolute: bool,
    state: State,
    action: jax.Array,
    is_due: jax.Array,
) -> State:
    return judge(dynamics.advance(state, action, is_due, absolute))


def _settled(dynamics: Dynamics, judge: Judge, protocol: Protocol, state: State) -> State:
    action = jnp.tile(jnp.array(protocol.settle_action, jnp.float32), (len(state.qpos), 1))
    if count := protocol.settle_steps:
        state = jax.lax.fori_loop(0, count, lambda _, s: dynamics.advance(s, action), state)
    return judge(dataclasses.replace(state, steps=jnp.zeros_like(state.steps)))


def _one_key(key: chex.PRNGKey) -> jax.Array:
    refuse_forked_child()
    is_typed = jax.dtypes.issubdtype(jnp.asarray(key).dtype, jax.dtypes.prng_key)
    if jnp.ndim(key) != (0 if is_typed else 1):
        raise InvalidTypeError(
            "A reset takes one key from jax.random.key. Use jax.vmap for a batch."
        )
    return key


def _scalar_index(name: str, value: Any) -> Any:
    """A Python int, unless the value is being traced."""
    is_traced = isinstance(value, jax.core.Tracer)
    array = value if is_traced else np.asarray(value)
    if array.shape != () or not (array.dtype.kind in "iu" or type(value) is int):
        raise InvalidTypeError(
            f"{name} must be one integer, not {array.dtype} of shape {array.shape}. "
            "Use jax.vmap for a batch."
        )
    return value if is_traced else int(value)
