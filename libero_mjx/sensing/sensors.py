"""The sensors of some scenes. Each is built and compiled when it is first asked for."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import for_each_env, over_envs
from libero_mjx._jax.tables import pad_to, row, stack_padded
from libero_mjx.control.controller import Controller
from libero_mjx.errors import InvalidTypeError, InvalidValueError, unknown
from libero_mjx.goals.touch import Boxes, boxes_around, touching
from libero_mjx.physics.engine import ACTING, FEELING, SKIPPED, ForceFinder, Forces, physics_of
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.scene import panda
from libero_mjx.scene.contacts import colliding_pairs
from libero_mjx.scene.frames import WORLD, locate
from libero_mjx.scene.scenes import Scenes
from libero_mjx.sensing.names import Names
from libero_mjx.sensing.wrist import hand_of, wrist_wrench
from libero_mjx.state import State, unobserved

Reading = TypeVar("Reading")


class Pose(NamedTuple):
    """Holds a position in metres, and a quaternion as xyzw, like those of `obs`."""

    pos: jax.Array
    quat: jax.Array


class Wrench(NamedTuple):
    """Holds a force in newtons and a torque in newton metres."""

    force: jax.Array
    torque: jax.Array


class Sensors:
    def __init__(self, scenes: Scenes, controller: Controller, engine: EngineSettings) -> None:
        self._scenes, self._controller, self._engine = scenes, controller, engine
        self._of_problems = [Names(*problem) for problem in scenes.problems]
        self._of_scenes = list(map(Names, scenes.samples, scenes.models))
        self._programs: dict[tuple[object, ...], Callable[[State], object]] = {}

    def pose(self, state: State, name: str) -> Pose:
        return self._read(state, self._pose, name)

    def touching(self, state: State, a: str, b: str) -> jax.Array:
        return self._read(state, self._touching, a, b)

    def is_grasped(self, state: State, name: str) -> jax.Array:
        left, right = (self.touching(state, pad, name) for pad in panda.PAD_GEOMS)
        return left & right

    def contact_force(self, state: State, on: str, by: str | None) -> jax.Array:
        return self._read(state, self._contact_force, *((on,) if by is None else (on, by)))

    def wrist_wrench(self, state: State) -> Wrench:
        return self._read(state, self._wrist_wrench)

    def _read(
        self, state: State, build: Callable[..., Callable[[State], Reading]], *names: str
    ) -> Reading:
        """`build(*names)` gives a function of a flat batch, which must not refer to `self`."""
        if not isinstance(state, State) or not all(isinstance(name, str) for name in names):
            raise InvalidTypeError("A sensor takes a State, and then names as plain text.")
        if state.qpos.shape[-1] != self._scenes.nq:
            raise InvalidValueError("The state is of another task.")
        if (key := (build.__name__, *names)) not in self._programs:
            self._programs[key] = jax.jit(_over_leading_axes(over_envs(build(*names))))
        return self._programs[key](unobserved(state))  # type: ignore[return-value]

    def _pose(self, name: str) -> Callable[[State], Pose]:
        frames = [names.frame(name) for names in self._of_problems]
        if not any(frames):
            known = set().union(*(names.of_frames for names in self._of_problems))
            raise unknown("object, body or site", name, sorted(known))
        table = stack_padded([(frame or WORLD, frame is not None) for frame in frames])
        problem_of_task = self._scenes.problem_of_task

        def pose(state: State) -> Pose:
            frame, exists = row(table, row(problem_of_task, state.task_id))
            pos, quat = locate(frame, state.qpos, state.fixture_poses)
            return Pose(exists * pos, exists * jnp.roll(quat, -1))

        return for_each_env(pose)

    def _touching(self, a: str, b: str) -> Callable[[State], jax.Array]:
        tables = []
        for names, own, other in zip(self._of_scenes, self._geoms(a), self._geoms(b), strict=True):
            boxes = (boxes_around(names.model, names.frames, geoms) for geoms in (own, other))
            shape = max(len(own), 1), max(len(other), 1)
            tables.append((*boxes, pad_to(colliding_pairs(names.model)[np.ix_(own, other)], shape)))
        first, second, pairs = stack_padded(tables)
        table = *_without_needless_solids(first, second), pairs
        scene_of_task = self._scenes.of_task

        def touch(state: State) -> jax.Array:
            first, second, pairs = row(table, row(scene_of_task, state.task_id))
            return touching(first, second, state.qpos, state.fixture_poses, pairs) & ~state.fault

        return for_each_env(touch)

    def _contact_force(self, on: str, by: str | None = None) -> Callable[[State], jax.Array]:
        forces = self._forces(on, by)
        return lambda state: forces(state).wrench[:, 3:]

    def _wrist_wrench(self) -> Callable[[State], Wrench]:
        forces = self._forces("gripper", None)
        at_wrist = for_each_env(functools.partial(wrist_wrench, hand_of(self._of_scenes[0])))

        def wrench(state: State) -> Wrench:
            parts = at_wrist(state.qpos, state.qvel, forces(state))
            return Wrench(*(jnp.where(state.fault[:, None], 0, part) for part in parts))

        return wrench

    def _forces(self, on: str, by: str | None) -> Callable[[State], Forces]:
        width = max(model.ngeom for model in self._scenes.models)
        roles = np.full((len(self._of_scenes), width), ACTING * (by is None), np.int32)
        for role, name in ((FEELING, on), (ACTING, by)):
            for scene, geoms in enumerate(self._geoms(name) if name is not None else ()):
                roles[scene, geoms] |= role
        find, scene_of_task = self._find_forces, self._scenes.of_task

        def forces(state: State) -> Forces:
            scene = jnp.where(state.fault, SKIPPED, row(scene_of_task, state.task_id))
            physics = physics_of(state, jnp.zeros_like(state.sleep))
            return find(scene, physics, state.joint_torques, state.gripper_command, roles)

        return forces

    @functools.cached_property
    def _find_forces(self) -> ForceFinder:
        return self._engine.build_force_finder(self._scenes, self._controller)

    def _geoms(self, name: str) -> list[np.ndarray]:
        """For each scene."""
        known = set().union(*(names.of_geoms for names in self._of_scenes))
        if name not in known:
            raise unknown("object, body or geom", name, sorted(known))
        return [names.geoms(name) for names in self._of_scenes]


def _without_needless_solids(*sides: Boxes) -> list[Boxes]:
    is_curved = any(side.solids and side.solids.is_curved.any() for side in sides)
    return [side if is_curved else side._replace(solids=None) for side in sides]


def _over_leading_axes(of_one_env: Callable[[State], Reading]) -> Callable[[State], Reading]:
    def of_any_batch(state: State) -> Reading:
        function = of_one_env
        for _ in state.qpos.shape[:-1]:
            function = jax.vmap(function)
        return function(state)

    return of_any_batch
