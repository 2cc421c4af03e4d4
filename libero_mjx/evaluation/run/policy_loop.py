"""A JAX policy and the simulation, compiled into one loop."""

import jax
import jax.numpy as jnp

from libero_mjx._jax.batching import for_each_env
from libero_mjx._jax.tables import PyTree, take
from libero_mjx.errors import InvalidValueError, users_code
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.slots import Scenario, Slot, typed_key
from libero_mjx.policies.policy import Policy, checked_chunk
from libero_mjx.state import State


def first_memory(
    job: Job, scenario: Scenario, policy: Policy, params: PyTree, slots: Slot
) -> PyTree:
    """Zeros in the shape of the policy's memory, for each slot."""

    def init(slots: Slot) -> PyTree:
        own, state = take((params, _with_pictures(job, scenario, slots)), 0)
        with users_code():
            return policy.init(own, state, jax.random.key(0))

    shapes = jax.eval_shape(init, slots)
    return jax.tree.map(lambda x: jnp.zeros((len(slots.running), *x.shape), x.dtype), shapes)


def run(
    job: Job,
    scenario: Scenario,
    policy: Policy,
    params: PyTree,
    slots: Slot,
    least_trials: int,
    most_steps: int,
) -> Slot:
    """Queries and steps, until too few trials are running."""

    def query(carry: tuple[Slot, jax.Array]) -> tuple[Slot, jax.Array]:
        slots, steps = carry
        memory, chunks = _ask(job, policy, params, _with_pictures(job, scenario, slots), slots)
        slots = jax.lax.fori_loop(
            0,
            chunks.shape[1],
            lambda index, slots: scenario.step(
                slots, chunks[:, index], index == 0, absolute=job.options.absolute
            ),
            slots.replace(memory=memory),
        )
        return slots, steps + chunks.shape[1]

    def goes_on(carry: tuple[Slot, jax.Array]) -> jax.Array:
        trials = carry[0].running.reshape(-1, len(scenario.arms)).any(axis=1)
        return (trials.sum() >= least_trials) & (carry[1] < most_steps)

    return jax.lax.while_loop(goes_on, query, (slots, jnp.int32(0)))[0]


def _with_pictures(job: Job, scenario: Scenario, slots: Slot) -> State:
    if not job.cameras:
        return slots.state
    views = job.cameras, job.protocol.image_size
    pictures = scenario.draw(
        slots.running, slots.state, scenario.blank(slots.state, *views), *views
    )
    obs = slots.state.obs | {f"{name}_rgb": picture for name, picture in pictures.items()}
    return slots.state.replace(obs=obs)


def _ask(
    job: Job, policy: Policy, params: PyTree, states: State, slots: Slot
) -> tuple[PyTree, jax.Array]:
    """The batch is in equal blocks, one for each checkpoint on the first axis of `params`."""

    def ask(params: PyTree, slot: Slot) -> tuple[PyTree, jax.Array]:
        init_key, act_key = jax.random.split(jax.random.fold_in(typed_key(slot.key), slot.queries))
        memory = jax.lax.cond(
            slot.is_new,
            lambda: _like(slot.memory, policy.init(params, slot.state, init_key)),
            lambda: slot.memory,
        )
        with users_code():
            result = policy.act(params, memory, slot.state, act_key)
        after, chunk = checked_chunk(result, job.control.action_size)
        return _like(memory, after), chunk[: job.actions_to_run(len(chunk))]

    def ask_block(block: tuple[PyTree, Slot]) -> tuple[PyTree, jax.Array]:
        return for_each_env(lambda slot: ask(block[0], slot))(block[1])

    slots = slots.replace(state=states, extra=None, log=None)
    blocks = len(jax.tree.leaves(params)[0]) if jax.tree.leaves(params) else 1
    count = len(slots.running)
    slots = jax.tree.map(lambda x: x.reshape(blocks, count // blocks, *x.shape[1:]), slots)
    result = jax.lax.map(ask_block, (params, slots))
    return jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), result)


def _like(memory: PyTree, new: PyTree) -> PyTree:
    shapes = [jax.tree.map(jnp.shape, tree) for tree in (memory, new)]
    if len({jax.tree.structure(memory), jax.tree.structure(new)}) > 1 or shapes[0] != shapes[1]:
        raise InvalidValueError(
            f"A Policy's act must return a memory shaped as init's: {shapes[0]}, not {shapes[1]}."
        )
    for old, x in zip(*map(jax.tree.leaves, (memory, new)), strict=True):
        is_float = jnp.issubdtype(jnp.asarray(x).dtype, jnp.floating)
        if is_float and not jnp.issubdtype(old.dtype, jnp.floating):
            raise InvalidValueError(
                f"A Policy's act put floats in a memory that init made of {old.dtype}."
            )
    return jax.tree.map(lambda old, x: jnp.asarray(x, old.dtype), memory, new)
