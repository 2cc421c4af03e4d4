"""What the expert knows of a scene's geometry, read once from the compiled model."""

import copy
import functools
from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.policies.expert.volume import Volume, vertices_of
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.frames import WORLD, Frame, Frames
from libero_mjx.scene.layout import layout_of

_BOXES_PER_OBJECT = 8
_LEAST_OBSTACLE = 0.04  # the radius of a fixture's geom


class Obstacles(NamedTuple):
    frames: Frame
    half_size: Column
    body: Column  # 0 for padding


class Surroundings(NamedTuple):
    obstacles: Obstacles
    robot_pos: Column
    ground: Column  # the height of the table or floor


class Shapes:
    """The scene with every object and fixture at the world's origin, unturned."""

    def __init__(self, spec: TaskSpec, model: mujoco.MjModel) -> None:
        self.spec, self.model, self.frames = spec, model, Frames(model)
        self.categories = layout_of(spec).entities
        self.data = self.frames.data

    def root(self, entity: str) -> int:
        return self.model.body(root_body(entity)).id

    def geoms(self, entity: str | None) -> np.ndarray:
        """Those of an entity, or of the arena."""
        model = self.model
        roots = model.body_rootid[model.geom_bodyid]
        others = [model.body(panda.BASE_BODY).id, *map(self.root, self.categories)]
        chosen = roots == self.root(entity) if entity else ~np.isin(roots, others)
        chosen &= model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE
        return np.flatnonzero(chosen & ((model.geom_contype | model.geom_conaffinity) & 1 != 0))

    def is_moved_by(self, joint: int) -> np.ndarray:
        """For each body."""
        moved = np.arange(self.model.nbody) == self.model.jnt_bodyid[joint]
        for body in range(1, self.model.nbody):
            moved[body] |= moved[self.model.body_parentid[body]]
        return moved

    def posed(self, joints: Mapping[int, float]) -> mujoco.MjData:
        """With some joints at these values."""
        if not joints:
            return self.data
        data = copy.copy(self.data)
        data.qpos[self.model.jnt_qposadr[list(joints)]] = list(joints.values())
        mujoco.mj_kinematics(self.model, data)
        return data

    def volume(self, geoms: np.ndarray, data: mujoco.MjData | None = None) -> Volume:
        return Volume([vertices_of(self.model, data or self.data, geom) for geom in geoms])

    def frame_at(self, body: int, point: np.ndarray) -> Frame:
        """It moves with the body, and has the axes of its entity while the joints are at zero."""
        return self.frames.on_body(body)._replace(rest_pos=point, rest_quat=np.eye(4)[0])

    def obstacles(self) -> Obstacles:
        """Fixtures and objects with regions, geom by geom. One box round each other object."""
        model, frames = self.model, self.frames
        owners = {region.target for region in self.spec.regions.values()}
        boxes = [Obstacles(WORLD, np.zeros(3), 0)]
        for name in self.categories:
            geoms = self.geoms(name)
            large = geoms[model.geom_rbound[geoms] > _LEAST_OBSTACLE]
            if len(large) and (name in self.spec.fixture_names or name in owners):
                boxes += [
                    Obstacles(
                        frames.on_body(model.geom_bodyid[g], model.geom_pos[g], model.geom_quat[g]),
                        model.geom_aabb[g, 3:],
                        model.geom_bodyid[g],
                    )
                    for g in large
                ]
            else:
                shape = self.volume(geoms)
                frame = frames.on_body(self.root(name), shape.centre)
                boxes.append(Obstacles(frame, shape.high - shape.centre, self.root(name)))
        return stack_padded(boxes)


@functools.lru_cache(maxsize=256)
def boxes_round(shape: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Centres and half sizes. One box is cut again and again, where that saves the most room."""

    def room(points: np.ndarray) -> float:
        return float(np.prod(np.ptp(points, axis=0) + 0.004))

    def best_cut(points: np.ndarray) -> tuple[float, list[np.ndarray]]:
        places = points.min(0) + np.outer([0.25, 0.5, 0.75], np.ptp(points, axis=0))
        sides = (points[:, axis] <= place[axis] for place in places for axis in range(3))
        cuts = [[points[side], points[~side]] for side in sides if not side.all()]
        savings = ((room(points) - sum(map(room, cut)), cut) for cut in cuts)
        return max(savings, key=lambda pair: pair[0], default=(-np.inf, [points]))

    points = shape.filled_points()
    shape.forget_grid()
    groups = [(points := points[:: 1 + len(points) // 5000 * 2], *best_cut(points))]
    for _ in range(_BOXES_PER_OBJECT - 1):
        _, _, halves = groups.pop(int(np.argmax([saving for _, saving, _ in groups])))
        groups += [(half, *best_cut(half)) for half in halves]
    low, high = np.array([(x.min(0), x.max(0)) for x, _, _ in groups]).swapaxes(0, 1)
    low, high = np.maximum(low - 0.001, shape.low), np.minimum(high + 0.001, shape.high)
    return (low + high) / 2, (high - low) / 2
