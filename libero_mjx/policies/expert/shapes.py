"""What the expert knows of a scene's geometry, read once from the compiled model."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.scene import panda
from libero_mjx.scene.categories import stock_kind
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.frames import WORLD, Frame, Frames
from libero_mjx.scene.layout import layout_of

_OUTLINE_POINTS = 20
_CORNERS_AND_EDGES = np.array(
    [p for p in itertools.product((-1, 0, 1), repeat=3) if p.count(0) < 2]
)
_CONTAINERS = ("basket", "wooden_tray", "white_storage_box")


class Obstacles(NamedTuple):
    frames: Frame
    half_size: Column
    body: Column  # 0 for padding


class Shapes:
    """The scene with every object and fixture at the world's origin, unturned."""

    def __init__(self, spec: TaskSpec, model: mujoco.MjModel) -> None:
        self.spec, self.model, self.frames = spec, model, Frames(model)
        self.categories = layout_of(spec).entities
        self.data = self.frames.data

    def kind(self, name: str) -> str:
        return stock_kind(self.spec.entity_categories[name])

    def root(self, entity: str) -> int:
        return self.model.body(root_body(entity)).id

    def geoms(self, entity: str | None) -> np.ndarray:
        """Those of an entity, or of the arena."""
        model = self.model
        roots = model.body_rootid[model.geom_bodyid]
        others = [model.body(panda.BASE_BODY).id, *map(self.root, self.categories)]
        chosen = roots == self.root(entity) if entity else ~np.isin(roots, others)
        return np.flatnonzero(chosen & ((model.geom_contype | model.geom_conaffinity) == 1))

    def points(self, entity: str) -> np.ndarray:
        boxes, data = self.model.geom_aabb, self.data
        return np.concatenate(
            [
                data.geom_xpos[geom]
                + (boxes[geom, :3] + boxes[geom, 3:] * _CORNERS_AND_EDGES)
                @ data.geom_xmat[geom].reshape(3, 3).T
                for geom in self.geoms(entity)
            ]
            or [np.zeros((1, 3))]
        )

    def bounds(self, entity: str) -> tuple[np.ndarray, np.ndarray]:
        points = self.points(entity)
        return points.min(0), points.max(0)

    def outline(self, entity: str) -> np.ndarray:
        """A few points spread over the shape, with its extremes along each axis among them."""
        points = self.points(entity)
        chosen = [*points[points.argmin(0)], *points[points.argmax(0)]]
        while len(chosen) < _OUTLINE_POINTS:
            gaps = np.linalg.norm(points[:, None] - np.array(chosen), axis=2).min(1)
            chosen.append(points[gaps.argmax()])
        return np.array(chosen)

    def ray(self, entity: str | None, point: np.ndarray, direction: np.ndarray) -> float:
        """How far it goes before it meets the entity, or infinity."""
        model, data = self.model, self.data
        hits = [
            mujoco.mju_rayGeom(
                data.geom_xpos[g], data.geom_xmat[g], model.geom_size[g], point, direction, kind
            )
            for g in self.geoms(entity)
            if (kind := model.geom_type[g]) != mujoco.mjtGeom.mjGEOM_MESH
        ]
        return min((hit for hit in hits if hit >= 0), default=np.inf)

    def obstacles(self) -> Obstacles:
        """Fixtures and containers box by box, and one box round each other object."""
        model, frames = self.model, self.frames
        boxes = [Obstacles(WORLD, np.zeros(3), 0)]
        for name, category in self.spec.entity_categories.items():
            if name not in self.categories:
                continue
            if name in self.spec.fixture_names or stock_kind(category) in _CONTAINERS:
                boxes += [
                    Obstacles(
                        frames.on_body(model.geom_bodyid[g], model.geom_pos[g], model.geom_quat[g]),
                        model.geom_aabb[g, 3:],
                        model.geom_bodyid[g],
                    )
                    for g in self.geoms(name)
                    if model.geom_rbound[g] > 0.04
                ]
            else:
                low, high = self.bounds(name)
                frame = frames.on_body(self.root(name), (low + high) / 2)
                boxes.append(Obstacles(frame, (high - low) / 2, self.root(name)))
        return stack_padded(boxes)
