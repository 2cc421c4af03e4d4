"""LIBERO-PRO's moves of objects, in a batch of states: at the start, and during an episode."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import only_where
from libero_mjx._jax.tables import Column, pad_to, row, stack_padded, take
from libero_mjx.bddl.perturbation import Perturbation
from libero_mjx.faults import Fault
from libero_mjx.scene.frames import locate
from libero_mjx.scene.rotations import length
from libero_mjx.scene.scenes import Scenes
from libero_mjx.starts.free_places import Move, Moves, Obstacles, make_move
from libero_mjx.state import State, with_fault


class _Plan(NamedTuple):
    """Those of one task."""

    at_start: Move  # several, in turn
    is_pinned: Column  # for each entry of qpos
    later: Move
    distance: Column
    step: Column


def moves_anything(perturbation: Perturbation) -> bool:
    return any((perturbation.occluder, perturbation.initial_shift, perturbation.runtime_move))


class Displacements:
    def __init__(self, scenes: Scenes) -> None:
        def key(task_id: int) -> tuple[int, str] | None:
            own = scenes.specs[task_id].perturbation
            return (scenes.of_task[task_id], own.config) if moves_anything(own) else None

        samples, self._of_task = scenes.distinct(key)
        self._plans, self._obstacles = stack_padded([_tables(scenes, i) for i in samples])
        # The two kinds of move mark the same obstacles, and may have been padded apart.
        self._width = self._obstacles.box_moves.shape[1]

    def at_start(self, state: State) -> State:
        for turn in range(self._plans.at_start.present.shape[1]):
            moves = take(self._plans.at_start, (slice(None), turn))
            if moves.present.any():
                state = self._moved(state, moves, ~state.fault)
        return state

    def pinned(self, before: State, qpos: jax.Array) -> jax.Array:
        """What is pinned goes back after each control step. PRO leaves it its velocity."""
        is_pinned = row(self._plans.is_pinned, row(self._of_task, before.task_id))
        return jnp.where(is_pinned, before.qpos, qpos)

    def during(self, state: State) -> State:
        """Takes observed states."""
        assert state.has_moved is not None
        plans, own = self._plans, row(self._of_task, state.task_id)
        mover = jax.vmap(locate)(row(plans.later.mover, own), state.qpos, state.fixture_poses)
        is_due = length(mover.pos - state.obs["eef_pos"]) <= row(plans.distance, own)
        is_due |= state.steps >= row(plans.step, own)
        is_due &= ~(state.has_moved | state.success | state.fault)
        return self._moved(state, plans.later, is_due).replace(has_moved=state.has_moved | is_due)

    def _moved(self, state: State, moves: Move, is_due: jax.Array) -> State:
        obstacles, own = self._obstacles, row(self._of_task, state.task_id)
        marks = pad_to(moves.is_obstacle, (len(moves.present), self._width))
        moves = moves._replace(is_obstacle=marks)

        def move(own: jax.Array, *poses: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            return make_move(*row((moves, obstacles), own), *poses)

        poses = jnp.asarray(state.qpos), jnp.asarray(state.fixture_poses)
        is_due = is_due & row(moves.present, own)
        unmoved = *poses, jnp.zeros_like(is_due)
        qpos, fixture_poses, is_stuck = jax.vmap(only_where(move))(is_due, unmoved, own, *poses)
        state = state.replace(qpos=qpos, fixture_poses=fixture_poses)
        return with_fault(state, is_stuck, Fault.NO_PLACEMENT)


def _tables(scenes: Scenes, task_id: int) -> tuple[_Plan, Obstacles]:
    spec = scenes.specs[task_id]
    moves, own = Moves(spec, scenes.model_of(task_id)), spec.perturbation
    at_start: list[Move] = []
    is_pinned = np.zeros(scenes.nq, bool)
    if own.occluder:
        at_start += moves.occlusion(own.occluder)
        is_pinned[at_start[-1].address + np.arange(7)] = own.occluder.is_pinned
    if own.initial_shift:
        at_start.append(moves.shift(own.initial_shift))
    plan = _Plan(stack_padded(at_start or [moves.none()]), is_pinned, moves.none(), 0.0, 0)
    if later := own.runtime_move:
        plan = plan._replace(
            later=moves.shift(later.shift), distance=later.distance, step=later.step
        )
    return plan, moves.obstacles()
