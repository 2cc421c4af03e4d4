"""Draws demonstrations again from their recorded states. See docs/datasets.md."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from libero_mjx._jax.batching import in_batches
from libero_mjx._jax.tables import stack, take
from libero_mjx._util.names import camera_names
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidTypeError, InvalidValueError, whole_number
from libero_mjx.faults import Fault
from libero_mjx.render.camera import Size, height_and_width
from libero_mjx.sim.simulator import Randomise
from libero_mjx.state import State
from libero_mjx.training.collect import film, robot_obs
from libero_mjx.training.demonstrations import Demonstration, check_demonstration, task_id_of

_STATES_AT_ONCE = 64


def redraw_demonstrations(
    env: BaseEnv,
    demonstrations: Iterable[Demonstration],
    *,
    cameras: bool | Sequence[str] = True,
    image_size: Size = 128,
    randomise: Randomise | None = None,
    seed: int = 0,
) -> Iterator[Demonstration]:
    """Gives each demonstration with new pictures of its states, as soon as they are drawn.

    Nothing is simulated, so states and actions stay as they are. Row t of the new `obs` shows the
    state before action t, also where the old one was from after it.

    Args:
        env: It has the demonstrations' tasks, and decides the renderer.
        cameras: Whose pictures replace the old ones. True means `agentview` and `eye_in_hand`.
        image_size: One number, or (height, width).
        randomise: A function `(state, key) -> state`, as in `AutoReset`. It gets the first state of
            each demonstration, and what it gives to `Env.vary` holds for all of its pictures.
        seed: The keys follow from it, and from each demonstration's place among those given.
    """
    names = [env.simulator.cameras.checked_name(name) for name in camera_names(cameras)]
    size = height_and_width(image_size)
    key = jax.random.key(whole_number("seed", seed, least=0))
    if not (randomise is None or callable(randomise)):
        raise InvalidTypeError(f"randomise must be a function (state, key), not {randomise!r}.")

    def redrawn(index: int, demo: Demonstration) -> Demonstration:
        check_demonstration(index, demo)
        states = _restored(env, demo)
        if states.fault.any():
            raise InvalidValueError(
                f"Demonstration {index} cannot be drawn: its state {states.fault.argmax()} is not "
                "finite, or has a quaternion of zeros."
            )
        if randomise is not None:
            states = _varied(env, states, randomise, jax.random.fold_in(key, index))
        pictures = {f"{name}_rgb": film(env, states, name, size) for name in names}
        obs = _still_true(demo) | robot_obs(states) | pictures
        return dataclasses.replace(demo, obs=obs, obs_after_action=False)

    return (redrawn(index, demo) for index, demo in enumerate(demonstrations))


def _restored(env: BaseEnv, demo: Demonstration) -> State:
    task_id = task_id_of(env.simulator.specs, demo.task)
    restore = jax.vmap(lambda flat, _: env.simulator.reset_from(flat, demo.fixture_poses, task_id))
    states = stack(in_batches(restore, _STATES_AT_ONCE, np.asarray(demo.states, np.float32)))
    # A sensor's noise differs from step to step.
    return states.replace(steps=np.arange(len(demo.states), dtype=np.int32))


def _varied(env: BaseEnv, states: State, randomise: Randomise, key: jax.Array) -> State:
    first = take(states, 0)
    varied = env.simulator.randomised(jax.device_put(first), key, randomise)
    if varied.fault:
        raise InvalidValueError(f"randomise gave a fault: {Fault(int(varied.fault_cause)).name}.")
    if (varied.qpos != first.qpos).any() or (varied.fixture_poses != first.fixture_poses).any():
        raise InvalidValueError(
            "randomise has moved something, which the recorded actions would then miss. Here it "
            "may only change what `vary` takes."
        )
    return states.replace(variation=stack([jax.device_get(varied.variation)] * len(states.qpos)))


def _still_true(demo: Demonstration) -> dict[str, np.ndarray]:
    """The entries of `obs` that will agree with the new ones: no pictures, and none a step late."""
    return {} if demo.obs_after_action else {k: x for k, x in demo.obs.items() if np.ndim(x) < 3}
