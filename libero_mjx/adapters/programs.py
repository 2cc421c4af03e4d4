"""The compiled programs behind the adapters, whose envs are objects that change."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from libero_mjx.batching import select
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.env import make
from libero_mjx.errors import InvalidValueError
from libero_mjx.forks import refuse_forked_child
from libero_mjx.render.camera import Size
from libero_mjx.state import State
from libero_mjx.steppable import tasks_of
from libero_mjx.suite import make_suite

Pictures = dict[str, jax.Array]


class Programs:
    """Functions of a batch that leave alone the envs outside `mask`."""

    def __init__(self, specs: Sequence[TaskSpec], **settings: Any) -> None:
        self.env = make(specs[0], **settings) if len(specs) == 1 else make_suite(specs, **settings)
        self.tasks = tasks_of(self.env)
        self.starts = jax.jit(jax.vmap(self.tasks.reset_to))
        self.merge = jax.jit(select)
        self.step = jax.jit(self._step, static_argnames="absolute")
        self.draw = jax.jit(self._draw, static_argnames="size")

    def _step(self, mask: jax.Array, state: State, actions: jax.Array, absolute: bool) -> State:
        return jax.vmap(self.tasks.step, (0, 0, None, 0))(state, actions, absolute, mask)

    def _draw(self, mask: jax.Array, state: State, pictures: Pictures, size: Size) -> Pictures:
        """`pictures` are by camera, and upright."""

        def of_env(is_due: jax.Array, state: State, old: Pictures) -> Pictures:
            return jax.lax.cond(
                is_due,
                lambda: {camera: self.env.render(state, camera, size) for camera in old},
                lambda: old,
            )

        if self.env.renderer.startswith("opengl"):  # it draws one by one, so it can skip
            return jax.lax.map(lambda row: of_env(*row), (mask, state, pictures))
        return jax.vmap(of_env)(mask, state, pictures)


def programs_for(specs: Sequence[TaskSpec], settings: Mapping[str, Any]) -> Programs:
    """Callers make many envs of one task, in a row or side by side. They all compile once."""
    refuse_forked_child()
    hashable = {key: tuple(x) if isinstance(x, list) else x for key, x in sorted(settings.items())}
    return _recent(tuple(specs), **hashable)


# Few, since each may hold hundreds of megabytes of textures.
_recent = functools.lru_cache(maxsize=2)(Programs)


def on_host(values: Any) -> Any:
    """NumPy cannot read a PyTorch tensor that has a gradient, or that is on a GPU."""
    return values.detach().cpu() if hasattr(values, "detach") else values


def checked_actions(actions: Any, *count: int) -> np.ndarray:
    """From a list, or from an array of NumPy, JAX or PyTorch."""
    shape = (*count, ACTION_SIZE)
    try:
        array = np.asarray(on_host(actions), np.float32)
    except (TypeError, ValueError):
        raise InvalidValueError(f"Actions must be numbers of shape {shape}.") from None
    if array.shape != shape:
        raise InvalidValueError(f"Actions must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InvalidValueError("An action holds NaN or an infinity. Nothing was stepped.")
    return array
