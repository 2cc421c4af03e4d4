"""Coarser versions of a mesh, each with a measure of how far it strays.

`fast_simplification` chooses the edges to collapse. It knows only positions, so here the texture
and the normals are carried over, and the error that results is measured.
"""

from collections.abc import Iterator

import fast_simplification
import numpy as np
from scipy import sparse

from libero_mjx.render.raster.data import CLUSTER_SIZE
from libero_mjx.render.triangles import CREASE, Triangles, area_vectors, unit

_STEP = 0.45  # the share of its triangles that each level keeps
_LEAST_GAIN = 0.7
# The library takes all collapses under a limit that rises from a fixed start. At this size of mesh,
# the start is fine enough that the best go first.
_SPAN = 100
_TINY = 1e-30


def levels_of_detail(triangles: Triangles) -> Iterator[tuple[float, Triangles]]:
    """From the mesh itself to the coarsest, each with its error in metres."""
    yield 0.0, triangles
    # Vertices on the two sides of a seam in the texture stay apart.
    corners = np.concatenate([triangles.positions, triangles.texcoords], 2).reshape(-1, 5)
    vertices, faces = np.unique(corners.astype(float), axis=0, return_inverse=True)
    faces = faces.reshape(-1, 3)
    areas = np.linalg.norm(area_vectors(triangles.positions), axis=1)
    weights = np.bincount(faces.ravel(), areas.repeat(3)) + _TINY
    tile = metres_per_tile(triangles)
    in_metres = np.array([1, 1, 1, tile, tile])

    for kept, points, coarse in _collapsed(vertices[:, :3], faces):
        # A merged vertex stands on the nearest of its own, since the texture is known only there.
        order = np.lexsort((np.linalg.norm(vertices[:, :3] - points[kept], axis=1), kept))
        merged = vertices[order[np.searchsorted(kept[order], kept)]]
        if not tile:
            merged[:, :3] = points[kept]
        positions, texcoords = np.split(merged[coarse], [3], axis=2)
        normals = _normals(triangles, kept[faces], positions, coarse)
        gaps = _gaps(vertices * in_metres, merged * in_metres, kept, coarse)
        error = np.sqrt(np.average(gaps**2, weights=weights))
        yield float(error), Triangles(positions, normals, texcoords)


def metres_per_tile(triangles: Triangles) -> float:
    """The length of surface that one copy of the texture covers, or zero if there is none."""
    uv_area = abs(np.linalg.det(triangles.texcoords[:, 1:] - triangles.texcoords[:, :1])).sum() / 2
    area = np.linalg.norm(area_vectors(triangles.positions), axis=1).sum()
    return float(np.sqrt(area / uv_area)) if uv_area else 0.0


def _collapsed(points: np.ndarray, faces: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For each level: the vertex that each has merged into, where those are, and the faces left."""
    scale = np.ptp(points, axis=0).max() / _SPAN + _TINY
    moved, kept, keeps_borders = points / scale, np.arange(len(points)), True
    while len(faces := _without_slivers(faces)) > 2 * CLUSTER_SIZE:
        new_points, _, collapses = fast_simplification.simplify(
            moved, faces, 1 - _STEP, return_collapses=True, preserve_border=keeps_borders
        )
        root = np.arange(len(points))
        root[collapses[:, 1]] = collapses[:, 0]
        while (root != root[root]).any():
            root = root[root]
        left = _without_slivers(root[faces])
        if not 0 < len(left) <= _LEAST_GAIN * len(faces):
            if not keeps_borders:
                return
            keeps_borders = False  # which may open cracks, as the error will show
            continue
        faces, kept = left, root[kept]
        moved[np.unique(faces)] = new_points
        yield kept, moved * scale, faces


def _without_slivers(faces: np.ndarray) -> np.ndarray:
    return faces[(faces != np.roll(faces, 1, axis=1)).all(1)]


def _matches(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of places at which two arrays of indices hold the same one."""
    count = max(first.max(), second.max()) + 1
    one_hot = sparse.eye_array(count, dtype=bool, format="csr")
    return (one_hot[first.ravel()] @ one_hot[second.ravel()].T).nonzero()


def _normals(
    fine: Triangles, kept_faces: np.ndarray, positions: np.ndarray, coarse: np.ndarray
) -> np.ndarray:
    """At each corner, the mean of the normals that it merges, without those across a crease."""
    flat = unit(area_vectors(positions)).repeat(3, axis=0)
    corner, source = _matches(coarse, kept_faces)
    normals = fine.normals.reshape(-1, 3)
    areas = np.linalg.norm(area_vectors(fine.positions), axis=1)[source // 3]
    weights = areas * (np.einsum("px,px->p", normals[source], flat[corner]) > CREASE)
    summed = sparse.coo_array((weights, (corner, source)), (len(flat), len(normals))) @ normals
    return unit(summed + 1e-14 * flat).reshape(-1, 3, 3)


def _gaps(
    vertices: np.ndarray, merged: np.ndarray, kept: np.ndarray, coarse: np.ndarray
) -> np.ndarray:
    """How far each vertex is, in place and in texture, from the faces around where it went."""
    vertex, corner = _matches(kept, coarse)
    face, corners = corner // 3, merged[coarse]
    sides = corners[:, 1:] - corners[:, :1]
    offsets = vertices[vertex] - corners[face, 0]
    along = np.einsum("px,pxs->ps", offsets, np.linalg.pinv(sides)[face])
    above = np.linalg.norm(offsets - np.einsum("ps,psx->px", along, sides[face]), axis=1)
    distances = np.where((along.min(1) >= 0) & (along.sum(1) <= 1), above, np.inf)
    for start in range(3):
        edge = (corners[:, start - 1] - corners[:, start])[face]
        offsets = vertices[vertex] - corners[face, start]
        share = (np.vecdot(offsets, edge) / (np.vecdot(edge, edge) + _TINY)).clip(0, 1)
        distances = np.minimum(distances, np.linalg.norm(offsets - share[:, None] * edge, axis=1))
    gaps = np.linalg.norm(vertices - merged, axis=1)
    np.minimum.at(gaps, vertex, distances)
    return gaps
