"""Some geoms as a grid of filled cells, which answers for any shape where there is room."""

import hashlib
import itertools
from collections.abc import Sequence
from functools import cached_property

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

_CELL, _MOST_CELLS = 0.002, 8e6
_GEOM = mujoco.mjtGeom
CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_ANGLES = np.arange(16) * np.pi / 8
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(16)])
_POLES = np.array([[0, 0, -1.0], [0, 0, 1.0]])
_BALL = np.vstack([np.cos(a) * _CIRCLE + np.sin(a) * _POLES[1] for a in _ANGLES[:9] - np.pi / 2])


def vertices_of(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """In the world. Every geom is convex, and a curved one is taken for a polytope."""
    kind, size = _GEOM(model.geom_type[geom]), model.geom_size[geom]
    if kind == _GEOM.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[geom])
        local = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    elif kind in (_GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_ELLIPSOID):
        local = _BALL * (size[0] if kind == _GEOM.mjGEOM_SPHERE else size)
    elif kind in (_GEOM.mjGEOM_CAPSULE, _GEOM.mjGEOM_CYLINDER):
        end = size[0] * (_BALL if kind == _GEOM.mjGEOM_CAPSULE else _CIRCLE)
        local = np.vstack([end + size[1] * pole for pole in _POLES])
    else:
        local = CORNERS * model.geom_aabb[geom, 3:]
    return data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T


class Volume:
    """Two of the same shape are equal, so what is found for one can be cached for both."""

    def __init__(self, solids: Sequence[np.ndarray]) -> None:
        """Each solid is the hull of its vertices."""
        self._solids = list(solids) or [CORNERS * 1e-4]
        self.vertices = np.vstack(self._solids)
        self.low, self.high = self.vertices.min(0), self.vertices.max(0)
        self.centre = (self.low + self.high) / 2
        self._key = hashlib.sha256((self.vertices.round(6) + 0.0).tobytes()).digest()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Volume) and self._key == other._key

    def holds(self, points: np.ndarray) -> np.ndarray:
        cell, origin, filled = self._grid
        at = ((points - origin) * np.float32(1 / cell)).astype(np.int32)
        return filled.take(
            np.ravel_multi_index(tuple(np.moveaxis(at, -1, 0)), filled.shape, "clip")
        )

    def distance(self, start: np.ndarray, direction: np.ndarray) -> float:
        """How far a ray goes before it enters a solid, or infinity."""
        nearest = np.inf
        for planes in self._planes:
            heights, rates = planes[:, :3] @ start + planes[:, 3], planes[:, :3] @ direction
            times = -heights / np.where(abs(rates) < 1e-12, 1e-12, rates)
            enters = times[rates < -1e-12].max()
            if 0 <= enters <= times[rates >= -1e-12].min():
                nearest = min(nearest, enters)
        return nearest

    def filled_points(self) -> np.ndarray:
        cell, origin, filled = self._grid
        return origin + cell * (np.argwhere(filled) + 0.5)

    def forget_grid(self) -> None:
        """For a volume that stays on as the key of a cache."""
        vars(self).pop("_grid", None)

    @cached_property
    def _planes(self) -> list[np.ndarray]:
        hulls = (ConvexHull(solid).equations for solid in self._solids)
        return [np.unique(planes.round(9), axis=0) for planes in hulls]

    @cached_property
    def _grid(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The outermost cells are empty, and stand for all that lies beyond."""
        cell = max(_CELL, float(np.prod(self.high - self.low) / _MOST_CELLS) ** (1 / 3))
        origin = (self.low - 2.5 * cell).astype(np.float32)
        filled = np.zeros(np.ceil((self.high - origin) / cell).astype(int) + 3, bool)
        for solid, planes in zip(self._solids, self._planes, strict=True):
            first, last = (
                ((end - origin) / cell).astype(int) for end in (solid.min(0), solid.max(0))
            )
            block = tuple(map(slice, first, last + 1))
            centres = [
                start + cell * (x + 0.5) for start, x in zip(origin, np.ogrid[block], strict=True)
            ]
            inside = np.ones(last + 1 - first, bool)
            for *normal, offset in planes:  # half a cell thicker, so that no thin wall is lost
                inside &= sum(map(np.multiply, normal, centres)) + offset <= cell / 2
            filled[block] |= inside
        return cell, origin, filled
