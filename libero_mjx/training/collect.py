"""Records the expert's successes, from sampled starts."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import in_batches
from libero_mjx._jax.devices import on_cpu
from libero_mjx._jax.tables import PyTree, concatenate, take
from libero_mjx._util.interrupts import uninterrupted
from libero_mjx._util.names import camera_names
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidValueError, UnavailableError, whole_number
from libero_mjx.policies.expert import expert
from libero_mjx.policies.host import state_vector
from libero_mjx.render.camera import Size
from libero_mjx.scene.layout import layout_of
from libero_mjx.state import State, unobserved
from libero_mjx.training.demonstrations import Demonstration

ATTEMPTS_AT_ONCE, _STEPS_AT_ONCE, _NO_LIMIT = 32, 20, 600
_ATTEMPTS_PER_SUCCESS = 10
# Few on a CPU, which pays in full for the pictures that fill up an episode's last batch.
_PICTURES_ON_CPU, _PICTURES_ON_GPU = 16, 64
# Noise is held for a few steps, since the arm would average out any that is faster.
_NOISE_STEPS = 4
_NOISE_SCALE = np.array([1, 1, 1, 0.15, 0.15, 0.15, 0], np.float32)
_Attempt = tuple[State, PyTree, jax.Array]  # with the expert's memory, and a key
_Log = tuple[State, PyTree, PyTree]  # the states before each step, the actions and the labels


def collect_demonstrations(
    env: BaseEnv,
    count: int,
    *,
    seed: int = 0,
    noise: float = 0.0,
    cameras: bool | Sequence[str] = False,
    image_size: int = 128,
    on_success: Callable[[], None] = lambda: None,
) -> list[Demonstration]:
    """Records `count` of the expert's successes in each task. No official start is used.

    Args:
        noise: The deviation of what is added to each move, so that the expert shows how to recover.
        cameras: Whose pictures are kept. True means `agentview` and `eye_in_hand`.
        on_success: Called after each, for a progress bar.
    """
    names = camera_names(cameras)
    return list(expert_demonstrations(env, count, seed, noise, names, image_size, on_success))


def expert_demonstrations(
    env: BaseEnv,
    count: int,
    seed: int,
    noise: float,
    cameras: Sequence[str],
    size: int,
    on_success: Callable[[], None],
) -> Iterator[Demonstration]:
    """Each is drawn when it is asked for. A task that is too hard fails before it gives any."""
    whole_number("count", count)
    whole_number("seed", seed, least=0)
    if not 0 <= noise <= 1:
        raise InvalidValueError(f"noise must be from 0 to 1, not {noise}.")
    for name in cameras:
        env.simulator.cameras.checked_name(name)
    recorder = _Recorder(env, noise)
    for task_id in env.simulator.scenes.loaded_ids:
        spec = env.simulator.specs[task_id]
        successes = recorder.successes(jax.random.key(seed), task_id, count)
        for states, actions, labels in list(itertools.islice(successes, count)):
            pictures = {f"{name}_rgb": film(env, states, name, size) for name in cameras}
            yield demonstration(env, spec, states, actions, pictures, labels if noise else None)
            on_success()


def film(env: BaseEnv, states: State, camera: str, size: Size) -> np.ndarray:
    """In batches of one size, so that episodes of any length share one compiled program."""
    draw = jax.vmap(lambda state, _: env.render(state, camera, size))
    at_once = _PICTURES_ON_CPU if on_cpu() else _PICTURES_ON_GPU
    return np.stack(list(in_batches(draw, at_once, unobserved(states))))


def robot_obs(states: State) -> dict[str, Any]:
    """What LIBERO's files hold of the robot, from a batch of NumPy arrays."""
    fingers, vector = states.obs["gripper_joint_pos"], state_vector(states.obs)
    return {
        "ee_pos": vector[:, :3],
        "ee_ori": vector[:, 3:6],
        "ee_states": vector[:, :6],
        "gripper_states": fingers,
        "joint_states": states.obs["arm_joint_pos"],
        "robot_states": np.hstack([fingers, states.obs["eef_pos"], states.obs["eef_quat"]]),
    }


def demonstration(
    env: BaseEnv,
    spec: TaskSpec,
    states: State,
    actions: np.ndarray,
    pictures: dict[str, np.ndarray],
    labels: np.ndarray | None = None,
) -> Demonstration:
    """From the states before each action, as NumPy arrays."""
    model = env.simulator.scenes.model_of(int(states.task_id[0]))
    flat = np.column_stack([states.time, states.qpos[:, : model.nq], states.qvel[:, : model.nv]])
    fixtures = zip(layout_of(spec).fixture_names, np.asarray(states.fixture_poses[0]), strict=False)
    poses = {name: (pose[:3], pose[3:]) for name, pose in fixtures}
    control = vars(env.simulator.settings.control)
    obs = robot_obs(states) | pictures
    return Demonstration(spec, actions, flat, poses, obs, labels, **control)


class _Recorder:
    def __init__(self, env: BaseEnv, noise: float) -> None:
        self._simulator, self._policy, self._noise = env.simulator, expert(env), noise
        self._begin = jax.jit(jax.vmap(self._first, (0, None)))
        self._continue = jax.jit(jax.vmap(self._some_steps))

    def successes(self, key: jax.Array, task_id: int, wanted: int) -> Iterator[_Log]:
        """Attempt i is the same whatever else is asked."""
        limit, found = self._simulator.max_steps[task_id] or _NO_LIMIT, 0
        self._simulator.sample_start(key, task_id)  # raises if the task has no room for an object
        for first in range(0, _ATTEMPTS_PER_SUCCESS * wanted, ATTEMPTS_AT_ONCE):
            keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + np.arange(ATTEMPTS_AT_ONCE))
            carry = self._begin(keys, task_id)
            parts: list[_Log] = []
            while len(parts) * _STEPS_AT_ONCE < limit:
                with uninterrupted():
                    carry, part = jax.block_until_ready(self._continue(carry))
                parts.append(jax.device_get(part))
                # The attempts that are still needed have all ended.
                is_over, is_won = np.asarray(carry[0].success | carry[0].fault), carry[0].success
                if is_over[np.cumsum(is_won) - is_won < wanted - found].all():
                    break
            log = concatenate(parts, axis=1)
            steps, is_won = jax.device_get((carry[0].steps, carry[0].success))
            for env in np.flatnonzero(is_won & (steps > 0) & (steps <= limit)):
                found += 1
                yield take(log, np.s_[env, : steps[env]])
        raise UnavailableError(
            f"The expert solved {self._simulator.specs[task_id].name} in only {found} of "
            f"{first + ATTEMPTS_AT_ONCE} attempts, and {wanted} demonstrations were asked for."
        )

    def _first(self, key: jax.Array, task_id: int) -> _Attempt:
        start_key, key = jax.random.split(key)
        settled = self._simulator.settle(self._simulator.sample_start(start_key, task_id))
        # As a replay will begin, which has only the flat state to go by.
        state = self._simulator.restart(settled)
        return state, self._policy.init(None, state, key), key

    def _some_steps(self, carry: _Attempt) -> tuple[_Attempt, _Log]:
        def step(carry: _Attempt, _: None) -> tuple[_Attempt, _Log]:
            state, memory, key = carry
            memory, label = self._policy.act(None, memory, state, key)
            noise_key = jax.random.fold_in(key, state.steps // _NOISE_STEPS)
            noise = jax.random.normal(noise_key, (7,), jnp.float32)
            action = jnp.clip(label + self._noise * _NOISE_SCALE * noise, -1, 1)
            after = self._simulator.step(state, action, is_due=~state.success)
            return (after, memory, key), (state, action, label)

        return jax.lax.scan(step, carry, length=_STEPS_AT_ONCE)
