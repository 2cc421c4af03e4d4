"""Checks a goal table. The predicates keep upstream's oddities, since published scores hold them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx import catalog
from libero_mjx.errors import InvalidValueError
from libero_mjx.goals.table import Atom, GoalTable, Test, goal_table
from libero_mjx.goals.touch import touching
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.fixtures import FixturePoses, fixture_array
from libero_mjx.scene.frames import dot, locate, rotate
from libero_mjx.tables import row

_XY = np.array([True, True, False])
_EXTRA_DEPTH = np.float32([0, 0, 0.01])


class GoalResult(NamedTuple):
    atoms: jax.Array  # one flag for each predicate, in the file's order
    success: jax.Array


def compile_goal(task: catalog.Task) -> Callable[..., GoalResult]:
    """The task's goal as a pure function `goal(qpos, fixture_poses=None)`, for `jit` and `vmap`.

    `qpos` is in upstream's joint order, and `fixture_poses` is as in `Env.reset_from`.
    """
    spec = catalog.resolve_task(task)
    model = compile_scene(spec)
    table = goal_table(spec, model)

    @jax.jit
    def goal(qpos: jax.Array, fixture_poses: FixturePoses = None) -> GoalResult:
        qpos = jnp.asarray(qpos, jnp.float32)
        if qpos.shape != (model.nq,):
            raise InvalidValueError(f"qpos must have shape ({model.nq},), not {qpos.shape}.")
        return check_goal(table, qpos, fixture_array(spec, fixture_poses))

    return goal


def check_goal(table: GoalTable, qpos: jax.Array, fixture_poses: jax.Array) -> GoalResult:
    atoms = jax.lax.map(lambda atom: _holds(atom, qpos, fixture_poses), table.atoms)

    def settle_gate(index: jax.Array, gates: jax.Array) -> jax.Array:
        gate = row(table.gates, index)
        total = jnp.sum(gate.atom_weights * atoms) + jnp.sum(gate.gate_weights * gates)
        return jnp.where(np.arange(len(gates)) == index, total >= gate.level, gates)

    count = len(table.gates.level)
    gates = jax.lax.fori_loop(0, count, settle_gate, jnp.broadcast_to(atoms[0], count))
    is_sound = jnp.isfinite(qpos).all() & jnp.isfinite(fixture_poses).all()
    return GoalResult(atoms, gates[table.root] & is_sound)


def _holds(atom: Atom, qpos: jax.Array, fixture_poses: jax.Array) -> jax.Array:
    position, _ = locate(atom.subject, qpos, fixture_poses)
    target, target_quat = locate(atom.target, qpos, fixture_poses)
    offset = position - target

    # Upstream turns the offset by the region's rotation, where the inverse would be right.
    turned = rotate(target_quat, offset)
    height = turned[2] - atom.half_size[2]
    # Its box for In is aligned with the world's axes, and 1 cm deeper at the bottom.
    extent = abs(rotate(target_quat, atom.half_size))
    joints = qpos[atom.joint_addresses]
    inside = (atom.joint_interval[0] < joints) & (joints < atom.joint_interval[1])

    outcomes = {
        Test.ALWAYS: True,
        Test.NEVER: False,
        Test.ON_OBJECT: (offset[2] >= 0) & (dot(offset[:2], offset[:2]) < 0.03**2),
        Test.ON_REGION: (height > -0.005) & (height < 0.1) & jnp.all(abs(turned) < atom.half_size, where=_XY),
        Test.IN_REGION: jnp.all((offset > -extent - _EXTRA_DEPTH) & (offset < extent)),
        Test.UP: position[2] >= 1.0,
        Test.ANY_JOINT: jnp.any(inside, where=atom.joint_present),
        Test.EVERY_JOINT: jnp.all(inside, where=atom.joint_present),
    }
    holds = jnp.array([outcomes[test] for test in Test])[atom.test]
    return jax.lax.cond(
        holds & atom.needs_touch,
        lambda: touching(atom.subject_boxes, atom.target_boxes, qpos, fixture_poses),
        lambda: holds,
    )
