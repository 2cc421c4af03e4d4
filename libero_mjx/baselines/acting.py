"""A network as a `Policy`.

Its `params` are `{"network": variables}`. PackNet adds `"owners"`, and with one network for each
task they are `{"skills": {number: variables}}`.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import Column, PyTree, take
from libero_mjx.baselines.architecture import POLICIES, Architecture
from libero_mjx.baselines.language import embed_instructions
from libero_mjx.baselines.networks.mixture import Mixture
from libero_mjx.baselines.networks.network import Inputs, Network, blank_inputs, variable_shapes
from libero_mjx.baselines.owners import weights_of_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.policies.policy import Policy
from libero_mjx.state import State


class _ForTasks(NamedTuple):
    networks: PyTree  # variables, stacked
    network_of_task: Column
    embeddings: Column


class Memory(NamedTuple):
    encoded: jax.Array  # the last steps, with the oldest first
    filled: jax.Array  # how many of them


def as_policy(architecture: Architecture, params: PyTree, learnt: Sequence[str]) -> Policy:
    """`learnt` names the tasks in the order that they were learnt."""
    act, init = _functions(architecture)
    return Policy(
        act,
        init,
        params=params,
        for_tasks=functools.partial(_for_tasks, tuple(learnt)),
        cameras=architecture.cameras,
        image_size=architecture.image_size,
        name=POLICIES[architecture.policy],
    )


def no_memory(architecture: Architecture) -> Memory:
    encode = functools.partial(Network(architecture).apply, method="encode")
    encoded = jax.eval_shape(encode, variable_shapes(architecture), blank_inputs(architecture))
    # When it acts, upstream's LSTM starts from zeros at every step. Its checkpoints were chosen so.
    steps = 1 if architecture.policy == "bc_resnet_rnn" else architecture.window
    return Memory(jnp.zeros((steps, *encoded.shape[2:]), encoded.dtype), jnp.int32(0))


def respond(
    architecture: Architecture, variables: PyTree, memory: Memory, inputs: Inputs
) -> tuple[Memory, Mixture]:
    """To one step. Its arrays have no leading axes."""
    apply: PyTree = functools.partial(Network(architecture).apply, variables)
    window = take(inputs, np.s_[None, None])._replace(embedding=inputs.embedding[None])
    is_full = memory.filled == len(memory.encoded)
    step = memory.filled - is_full
    encoded = jnp.where(is_full, jnp.roll(memory.encoded, -1, axis=0), memory.encoded)
    encoded = encoded.at[step].set(apply(window, method="encode")[0, 0])
    return Memory(encoded, step + 1), apply(encoded, step, method="decide")


@functools.cache  # evaluation compiles again for another function
def _functions(architecture: Architecture) -> tuple[PyTree, PyTree]:
    return functools.partial(_act, architecture), functools.partial(_init, architecture)


def _init(architecture: Architecture, params: _ForTasks, state: State, key: jax.Array) -> Memory:
    return no_memory(architecture)


def _act(
    architecture: Architecture, params: _ForTasks, memory: Memory, state: State, key: jax.Array
) -> tuple[Memory, jax.Array]:
    if not isinstance(params, _ForTasks):
        raise InvalidValueError("A baseline acts on policy.for_tasks(policy.params, tasks).")
    upright = jnp.stack([state.obs[f"{camera}_rgb"] for camera in architecture.cameras])
    inputs = Inputs(
        pictures=upright[:, ::-1].astype(jnp.float32) / 255,
        joints=state.obs["arm_joint_pos"],
        fingers=state.obs["gripper_joint_pos"],
        embedding=jnp.asarray(params.embeddings)[state.task_id],
    )

    def respond_with(networks: PyTree, number: PyTree, memory: Memory, inputs: Inputs) -> PyTree:
        return respond(architecture, take(networks, number), memory, inputs)

    if len(jax.tree.leaves(params.networks)[0]) == 1:
        memory, mixture = respond_with(params.networks, 0, memory, inputs)
    else:  # one env after another, since `vmap` would copy a whole network for each
        number = jnp.asarray(params.network_of_task)[state.task_id]
        in_turn = jax.custom_batching.sequential_vmap(respond_with)
        memory, mixture = in_turn(params.networks, number, memory, inputs)
    action = mixture.sample(key)
    return memory, action.at[-1].set(action[-1].round()) if architecture.rounds_gripper else action


def _for_tasks(learnt: tuple[str, ...], params: PyTree, tasks: Sequence[TaskSpec | None]) -> PyTree:
    running = {task_id: task for task_id, task in enumerate(tasks) if task}
    numbers = {task_id: _number_of(task, learnt, params) for task_id, task in running.items()}
    used = sorted(set(numbers.values()))
    networks = jax.tree.map(lambda *x: jnp.stack(x), *(network_for(params, k) for k in used))
    embeddings = embed_instructions([task.instruction for task in running.values()])

    def by_task_id(values: np.ndarray) -> np.ndarray:
        column = np.zeros((len(tasks), *values.shape[1:]), values.dtype)
        column[list(running)] = values
        return column

    places = np.searchsorted(used, list(numbers.values())).astype(np.int32)
    return _ForTasks(networks, by_task_id(places), by_task_id(embeddings))


def _number_of(task: TaskSpec, learnt: tuple[str, ...], params: PyTree) -> int:
    """That of the learnt task whose weights act on `task`. A fork's task takes its stock one's."""
    if params.keys() == {"network"}:
        return 0
    skills = params.get("skills")
    known = {name: k for k, name in enumerate(learnt) if skills is None or str(k) in skills}
    number = known.get(task.name, known.get((task.origin and task.origin.stock_task) or ""))
    if number is None:
        raise InvalidValueError(
            f"This policy has weights of its own for each task, and none for {task.name}. "
            f"It has learnt {len(known)}, such as {next(iter(known), 'none')}."
        )
    return number


def network_for(params: PyTree, number: int) -> PyTree:
    if "skills" in params:
        return params["skills"][str(number)]
    variables = params["network"]
    if "owners" in params:
        return variables | {
            "params": weights_of_task(variables["params"], params["owners"], number)
        }
    return variables
