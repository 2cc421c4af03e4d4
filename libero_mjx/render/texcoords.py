"""Texture coordinates for a geom that brings none, as MuJoCo 2.3.7 has OpenGL generate them."""

import itertools

import numpy as np

from libero_mjx.render.triangles import Triangles

# OpenGL's six faces of a cube map: the direction of each, and those in which u and v grow on it.
_FACES = np.array(
    [
        [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[-1, 0, 0], [0, 0, 1], [0, -1, 0]],
        [[0, 1, 0], [1, 0, 0], [0, 0, 1]],
        [[0, -1, 0], [1, 0, 0], [0, 0, -1]],
        [[0, 0, 1], [1, 0, 0], [0, -1, 0]],
        [[0, 0, -1], [-1, 0, 0], [0, -1, 0]],
    ]
)
_MOST_SLANT = 1.1  # in a triangle, between the corners' distances along their face's direction
_MOST_HALVINGS = 8


def projected(
    triangles: Triangles, size: np.ndarray, repeats: np.ndarray, is_in_metres: bool
) -> Triangles:
    """For a 2D texture, which is cast along the geom's z axis."""
    points = triangles.positions[..., :2] / np.where(is_in_metres | (size[:2] <= 0), 1, size[:2])
    texcoords = points * np.where(repeats > 0, repeats, 1) * (0.5, -0.5) - 0.5
    return triangles._replace(texcoords=texcoords)


def on_cube(triangles: Triangles, directions: np.ndarray, height: int, width: int) -> Triangles:
    """For a texture that has one picture or six, one below the other.

    OpenGL finds the face and the place on it for each pixel. So here the triangles are cut where
    faces meet, and until the place is nearly linear over each.
    """
    corners = np.dstack([directions, *triangles[:2]])
    for first, second in itertools.combinations(np.eye(3), 2):
        for normal in (first + second, first - second):
            corners = _cut(corners, corners[..., :3] @ normal)
    for _ in range(_MOST_HALVINGS):
        distances = _on_faces(corners[..., :3])[1][..., 0]
        nearest, farthest = distances.min(1, keepdims=True), distances.max(1, keepdims=True)
        is_slanted = (farthest > _MOST_SLANT * nearest) & (nearest > 0)
        corners = _cut(corners, is_slanted * (distances - np.sqrt(abs(nearest * farthest))))

    face, local = _on_faces(corners[..., :3])
    texcoords = (local[..., 1:] / local[..., :1].clip(min=1e-9) + 1) / 2
    if height > width:
        margin = 0.5 / width
        texcoords = texcoords.clip(margin, 1 - margin)
        texcoords[..., 1] = (texcoords[..., 1] + face[:, None]) / len(_FACES)
    return Triangles(corners[..., 3:6], corners[..., 6:], texcoords)


def _on_faces(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's face of the cube, and its corners along that face's three directions."""
    face = (directions.sum(1) @ _FACES[:, 0].T).argmax(1)
    return face, directions @ _FACES[face].mT


def _cut(corners: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Cuts into three each triangle whose corners' heights differ in sign, along the zero line."""
    slack = 1e-6 * abs(heights).max()
    crosses = (heights.min(1) < -slack) & (heights.max(1) > slack)
    is_above = heights[crosses] > 0
    lone = (is_above == (is_above.sum(1, keepdims=True) == 1)).argmax(1)
    rows, order = np.flatnonzero(crosses), (lone + np.arange(3)[:, None]) % 3
    (a, b, c), (over_a, over_b, over_c) = corners[rows, order], heights[rows, order, None]
    ab, ac = a + (b - a) * over_a / (over_a - over_b), a + (c - a) * over_a / (over_a - over_c)
    pieces = [np.stack(piece, 1) for piece in ((a, ab, ac), (ab, b, c), (ab, c, ac))]
    return np.concatenate([corners[~crosses], *pieces])
