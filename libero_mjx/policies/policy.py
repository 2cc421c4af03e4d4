"""A policy as pure JAX functions."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from libero_mjx._jax.tables import PyTree
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, users_code
from libero_mjx.state import State


def _no_memory(params: PyTree, state: State, key: jax.Array) -> None:
    """Gives an episode no memory."""
    return None


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    """Holds a policy as functions of one env, which are compiled together with the simulation.

    Attributes:
        act: `(params, memory, state, key) -> (memory, actions)`. The actions have shape (7,), or
            (H, 7) for a chunk. Under another controller, `action_size` takes the place of 7.
        init: `(params, state, key) -> memory`, at the start of an episode.
        params: Any pytree. It is an argument of the compiled program, not a constant in it.
        for_tasks: `(params, tasks) -> params`, on the host before a run. `act` and `init` get its
            result, such as an embedding of each instruction. `tasks[state.task_id]` is a
            `TaskSpec`, and the entry of a task that will not run is None.
        cameras: Whose upright pictures `act` finds in `state.obs`, as `<name>_rgb`.
        image_size: Of those pictures. None takes the protocol's.
        name: What results call the policy.
    """

    act: Callable[[PyTree, PyTree, State, jax.Array], tuple[PyTree, jax.Array]]
    init: Callable[[PyTree, State, jax.Array], PyTree] = _no_memory
    _: dataclasses.KW_ONLY
    params: PyTree = None
    for_tasks: Callable[[PyTree, Sequence[TaskSpec | None]], PyTree] | None = None
    cameras: Sequence[str] = ()
    image_size: int | None = None
    name: str | None = None


def params_for(policy: Policy, params: PyTree, tasks: Sequence[TaskSpec | None]) -> PyTree:
    """What `act` and `init` get."""
    if policy.for_tasks is None:
        return params
    with users_code():
        return policy.for_tasks(params, [None if not t or t.missing else t for t in tasks])


def checked_chunk(result: PyTree, size: int) -> tuple[PyTree, jax.Array]:
    """What `act` returned, with the actions in shape (H, size)."""
    if not isinstance(result, tuple) or len(result) != 2:
        raise InvalidValueError("A Policy's act must return (memory, actions).")
    chunk = jnp.atleast_2d(jnp.asarray(result[1], jnp.float32))
    if chunk.ndim != 2 or chunk.shape[1] != size or not chunk.size:
        raise InvalidValueError(
            f"A Policy acts for one env, so its actions have shape ({size},) or (H, {size}), "
            f"not {jnp.shape(result[1])}."
        )
    return result[0], chunk
