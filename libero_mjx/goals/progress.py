"""How much of a goal holds, and how near its other atoms are. Both follow from the goal alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.spec import Formula, Predicate, TaskSpec
from libero_mjx.goals.table import UP_HEIGHT, Atom, Test, goal_table
from libero_mjx.scene.frames import Frame, Frames, locate
from libero_mjx.scene.rotations import length

# What an unmet atom can earn: for being at the thing to move, and for having moved it all the way.
_REACH, _MOVE = 0.3, 0.5
_REACH_METRES, _MOVE_METRES = 0.2, 0.3


class Junction(NamedTuple):
    """An And or an Or of a goal whose every Not is moved down to the atoms."""

    atom_weights: Column
    junction_weights: Column  # of earlier ones
    is_or: Column


class ProgressTable(NamedTuple):
    atoms: Atom
    is_negated: Column
    handles: Frame  # for each joint of each atom
    joint_spans: Column
    junctions: Junction
    root: Column


def progress_table(spec: TaskSpec, model: mujoco.MjModel) -> ProgressTable:
    unneeded: Any = None
    atoms = goal_table(spec, model).atoms._replace(subject_boxes=unneeded, target_boxes=unneeded)
    joints = np.searchsorted(model.jnt_qposadr, atoms.joint_addresses)
    frames = Frames(model)
    handles = [stack_padded([_handle(model, frames, joint) for joint in own]) for own in joints]
    spans = np.where(model.jnt_limited[joints], np.ptp(model.jnt_range[joints], axis=-1), 1.0)
    junctions = _junctions(spec.goal)
    return ProgressTable(
        atoms=atoms,
        is_negated=np.array(list(_negations(spec.goal))),
        handles=stack_padded(handles),
        joint_spans=spans,
        junctions=stack_padded(junctions),
        root=len(junctions) - 1,
    )


def share_met(table: ProgressTable, holds: jax.Array, credit: Any = 0.0) -> jax.Array:
    """From 0 to 1. An And gives the mean of its parts, and an Or the best of them.

    Args:
        holds: One flag for each atom. An atom under a Not is met while it does not hold.
        credit: What each unmet atom counts, from 0 to below 1.
    """
    atoms = jnp.where(holds != table.is_negated, 1, credit).astype(jnp.float32)

    def join(earlier: jax.Array, item: tuple[jax.Array, Junction]) -> tuple[jax.Array, None]:
        index, junction = item
        values = jnp.hstack([atoms, earlier])
        weights = jnp.hstack([junction.atom_weights, junction.junction_weights])
        mean = (weights * values).sum() / jnp.maximum(weights.sum(), 1).astype(jnp.float32)
        best = values.max(where=weights > 0, initial=0)
        return earlier.at[index].set(jnp.where(junction.is_or, best, mean)), None

    count = len(table.junctions.is_or)
    joined, _ = jax.lax.scan(
        join, jnp.zeros(count, jnp.float32), (jnp.arange(count), table.junctions)
    )
    return joined[table.root]


def partial_credit(
    table: ProgressTable, qpos: jax.Array, fixture_poses: jax.Array, hand: jax.Array
) -> jax.Array:
    """For each atom: it grows as the hand nears what must move, and as that moves the right way."""
    atoms, is_negated = table.atoms, table.is_negated

    def credit(grasp: jax.Array, moved: jax.Array) -> jax.Array:
        return _REACH * (1 - jnp.tanh(length(grasp - hand) / _REACH_METRES)) + _MOVE * moved

    subject, target, handles = (
        locate(frames, qpos, fixture_poses)[0]
        for frames in (atoms.subject, atoms.target, table.handles)
    )
    apart = jnp.tanh(length(subject - target) / _MOVE_METRES)
    placed = credit(subject, jnp.where(is_negated, apart, 1 - apart))
    lifted = credit(subject, 1 - jnp.tanh(abs(UP_HEIGHT - subject[:, 2]) / _MOVE_METRES))

    # Negative inside the interval in which the atom holds.
    joints, (low, high) = qpos[atoms.joint_addresses], jnp.unstack(atoms.joint_intervals, axis=-1)
    outside = jnp.maximum(low - joints, joints - high)
    left = jnp.where(is_negated[:, None], -outside, outside) / table.joint_spans
    turned = jnp.where(left < 0, _REACH + _MOVE, credit(handles, 1 - jnp.tanh(left)))
    one_is_enough = (atoms.test == Test.ANY_JOINT) != is_negated
    best = turned.max(1, where=atoms.joint_present, initial=0)
    mean = turned.mean(1, where=atoms.joint_present)

    is_constant = (atoms.test == Test.ALWAYS) | (atoms.test == Test.NEVER)
    is_joint = (atoms.test == Test.ANY_JOINT) | (atoms.test == Test.EVERY_JOINT)
    is_constant |= is_joint & ~atoms.joint_present.any(1)
    return jnp.select(
        [is_constant, is_joint, atoms.test == Test.UP],
        [jnp.zeros_like(placed), jnp.where(one_is_enough, best, mean), lifted],
        placed,
    )


def _handle(model: mujoco.MjModel, frames: Frames, joint: int) -> Frame:
    """The geom of a joint's body that leads as a drawer opens, or is farthest from a hinge."""
    body, data = model.jnt_bodyid[joint], frames.data
    geoms = np.flatnonzero(model.geom_bodyid == body)
    if not len(geoms):
        return frames.on_body(body)
    offsets, axis = data.geom_xpos[geoms] - data.xanchor[joint], data.xaxis[joint]
    if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE:
        leads = offsets @ axis * np.sign(model.jnt_range[joint].sum())
    else:
        leads = np.linalg.norm(np.cross(offsets, axis), axis=1)
    return frames.on_body(body, model.geom_pos[geoms[leads.argmax()]])


def _negations(formula: Formula, is_negated: bool = False) -> Iterator[bool]:
    if isinstance(formula, Predicate):
        yield is_negated
    else:
        for operand in formula.operands:
            yield from _negations(operand, is_negated != (formula.operator == "not"))


def _junctions(goal: Formula) -> list[Junction]:
    """Inner ones first. A part weighs as many atoms as it takes to meet it."""
    junctions: list[Junction] = []
    atom_count = 0

    def add(operands: tuple[Formula, ...], is_or: bool, is_negated: bool) -> int:
        nonlocal atom_count
        atoms, inner = [], {}
        for operand in operands:
            if isinstance(operand, Predicate):
                atoms.append(atom_count)
                atom_count += 1
            else:
                negated = is_negated != (operand.operator == "not")
                weight = add(operand.operands, (operand.operator == "or") != negated, negated)
                inner[len(junctions) - 1] = weight
        junctions.append(
            Junction(
                atom_weights=np.isin(np.arange(atom_count), atoms).astype(int),
                junction_weights=np.array([inner.get(i, 0) for i in range(len(junctions) + 1)]),
                is_or=is_or,
            )
        )
        weights = [1] * len(atoms) + list(inner.values())
        return min(weights) if is_or else sum(weights)

    add((goal,), is_or=False, is_negated=False)
    return junctions
