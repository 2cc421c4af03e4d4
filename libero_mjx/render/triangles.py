"""A geom's triangles, cut as MuJoCo's renderer cuts them, since OpenGL lights their corners."""

from typing import NamedTuple, Protocol

import mujoco
import numpy as np

_TYPE = mujoco.mjtGeom
# In a mesh with no texture coordinates, MuJoCo takes the face's normal where a vertex's has a lower
# cosine with it.
CREASE = 0.8


class Quality(Protocol):
    """As `MjVisual.quality`."""

    numslices: int
    numstacks: int
    numquads: int


class Triangles(NamedTuple):
    """Each field has an axis of triangles, and then one of their three corners."""

    positions: np.ndarray
    normals: np.ndarray
    texcoords: np.ndarray


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-30)


def area_vectors(positions: np.ndarray) -> np.ndarray:
    """Along each triangle's normal, and as long as its area."""
    return np.cross(positions[:, 1] - positions[:, 0], positions[:, 2] - positions[:, 0]) / 2


def mesh_triangles(model: mujoco.MjModel, mesh: int) -> Triangles:
    faces = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
    positions = model.mesh_vert[model.mesh_vertadr[mesh] + model.mesh_face[faces]]
    normals = model.mesh_normal[model.mesh_normaladr[mesh] + model.mesh_facenormal[faces]]
    if (start := model.mesh_texcoordadr[mesh]) >= 0:
        texcoords = model.mesh_texcoord[start + model.mesh_facetexcoord[faces]]
        return Triangles(positions, normals, texcoords)
    flat = unit(area_vectors(positions))[:, None]
    normals = np.where((normals * flat).sum(2, keepdims=True) < CREASE, flat, normals)
    return Triangles(positions, normals, np.zeros((len(positions), 3, 2), np.float32))


def primitive_triangles(kind: int, size: np.ndarray, quality: Quality) -> Triangles:
    """Of any shape but a plane."""
    slices, stacks = quality.numslices, quality.numstacks
    if kind == _TYPE.mjGEOM_BOX:
        return box(size, quality.numquads)
    if kind == _TYPE.mjGEOM_CYLINDER:
        radii, up = np.linspace(0, size[0], stacks + 1), np.array([0.0, 1.0])
        return joined(
            _turned(np.column_stack([radii, np.full_like(radii, -size[1])]), -up, slices),
            _tube(size, stacks, slices),
            _turned(np.column_stack([radii[::-1], np.full_like(radii, size[1])]), up, slices),
        )
    if kind == _TYPE.mjGEOM_CAPSULE:
        lower, upper = (_arc(start, start + 90, stacks // 2) for start in (-90, 0))
        return joined(
            _turned(size[0] * lower - (0, size[1]), lower, slices),
            _tube(size, stacks, slices),
            _turned(size[0] * upper + (0, size[1]), upper, slices),
        )
    arc, radii = _arc(-90, 90, stacks), half_extents(kind, size)
    ball = _turned(arc, arc, slices)
    return Triangles(ball.positions * radii, unit(ball.normals / radii), ball.texcoords)


def half_extents(kind: int, size: np.ndarray) -> np.ndarray:
    """The size by which MuJoCo stretches a shape of size one."""
    if kind == _TYPE.mjGEOM_SPHERE:
        return size[[0, 0, 0]]
    return size[[0, 0, 1]] if kind in (_TYPE.mjGEOM_CYLINDER, _TYPE.mjGEOM_CAPSULE) else size


def box(size: np.ndarray, cuts: int) -> Triangles:
    across = np.stack(np.meshgrid(*[np.linspace(-1, 1, cuts + 1)] * 2, indexing="ij"), -1)
    sides = []
    for normal_axis in range(3):
        first, second, normal = np.roll(np.eye(3), -1 - normal_axis, axis=0)
        for sign in (1, -1):
            points = sign * normal + across @ np.array([first, second][::sign])
            sides.append(_grid(points * size, sign * normal))
    return joined(*sides)


def joined(*parts: Triangles) -> Triangles:
    return Triangles(*map(np.concatenate, zip(*parts, strict=True)))


def plane(size: np.ndarray, horizon: float) -> Triangles:
    """Cut from its middle outward, at twice the spacing of its grid. A size of zero is endless."""

    def cuts(half: float) -> np.ndarray:
        spacing = 2 * max(size[2], half / (mujoco.mjMAXPLANEGRID - 2))
        outward = np.append(np.arange(0, half - 1e-6, spacing), half)
        return np.append(-outward[:0:-1], outward)

    x, y = np.meshgrid(*(cuts(half or horizon) for half in size[:2]), indexing="ij")
    return _grid(np.stack([x, y, np.zeros_like(x)], -1), np.array([0.0, 0.0, 1.0]))


def _arc(start: float, stop: float, steps: int) -> np.ndarray:
    angles = np.radians(np.linspace(start, stop, steps + 1))
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _tube(size: np.ndarray, stacks: int, slices: int) -> Triangles:
    heights = np.linspace(-size[1], size[1], stacks + 1)
    outline = np.column_stack([np.full_like(heights, size[0]), heights])
    return _turned(outline, np.array([1.0, 0.0]), slices)


def _turned(outline: np.ndarray, normals: np.ndarray, slices: int) -> Triangles:
    """The surface that points of (radius, height) sweep about z."""
    cos, sin = _arc(0, 360, slices).T[..., None]

    def swept(profile: np.ndarray) -> np.ndarray:
        radius, height = np.broadcast_to(profile, outline.shape).T
        return np.stack(np.broadcast_arrays(cos * radius, sin * radius, height), -1)

    return _grid(swept(outline), swept(normals))


def _grid(points: np.ndarray, normals: np.ndarray) -> Triangles:
    """Two triangles for each cell. They face the way of the first axis crossed with the second."""
    index = np.arange(points[..., 0].size).reshape(points.shape[:2])
    quads = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1)
    faces = quads[..., [0, 1, 3, 1, 2, 3]].reshape(-1, 3)
    positions, normals = (x.reshape(-1, 3)[faces] for x in np.broadcast_arrays(points, normals))
    return Triangles(positions, normals, np.zeros((len(faces), 3, 2)))
