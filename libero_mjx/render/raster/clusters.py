"""Sorts triangles into clusters that are small and face one way, so that each is culled as one."""

import numpy as np

from libero_mjx._warp.packing import records
from libero_mjx.render.raster.data import CLUSTER_SIZE, ClusterBounds
from libero_mjx.render.triangles import Triangles, area_vectors, unit


def clustered(triangles: Triangles) -> tuple[np.ndarray, np.ndarray]:
    """The clusters' words, as `data.py` lays them out, and their bounds."""
    facing = unit(area_vectors(triangles.positions))
    order = _cluster_order(triangles.positions.mean(1), facing)
    # The last cluster is filled up with triangles that have no area.
    order = np.pad(order, (0, -len(order) % CLUSTER_SIZE), "edge")
    positions, normals, texcoords = (field[order] for field in triangles)
    positions[len(facing) :] = positions[len(facing) :, :1]

    ten_bits_each = np.array([1, 1 << 10, 1 << 20], np.int32)
    steps = np.rint(unit(normals) * 511 + 512).astype(np.int32) @ ten_bits_each
    columns = np.float32(positions).view(np.int32).reshape(-1, CLUSTER_SIZE, 9).mT
    rows = np.hstack([steps, np.float32(texcoords).view(np.int32).reshape(-1, 6)])
    words = np.hstack([part.reshape(len(columns), -1) for part in (columns, rows)]).ravel()

    facing = facing[order].reshape(-1, CLUSTER_SIZE, 3)
    axis = unit(facing.sum(1))
    cosine = np.einsum("ctx,cx->ct", facing, axis).min(1)
    bounds = records(
        ClusterBounds,
        len(axis),
        sphere=sphere_around(positions.reshape(len(axis), -1, 3)),
        axis=axis,
        sine=np.where(cosine > 0, np.sqrt(1.0001 - cosine**2), 2),
    )
    return words, bounds


def sphere_around(points: np.ndarray) -> dict[str, np.ndarray]:
    """The fields of a `Sphere`, for points along the last axis but one."""
    centre = (points.min(-2) + points.max(-2)) / 2
    distances = np.linalg.norm(points - centre[..., None, :], axis=-1)
    return {"centre": centre, "radius": distances.max(-1)}


def _cluster_order(centres: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Halves the triangles again and again, across the place or the facing that varies most."""
    features = np.hstack([centres, 0.5 * facing * centres.std(0).max()])
    parts, order = [np.arange(len(centres))], []
    while parts:
        part = parts.pop()
        if len(part) <= CLUSTER_SIZE:
            order.append(part)
            continue
        own = features[part]
        part = part[np.argsort(own[:, own.var(0).argmax()], kind="stable")]
        half = CLUSTER_SIZE * max(1, len(part) // (2 * CLUSTER_SIZE))
        parts += [part[half:], part[:half]]
    return np.concatenate(order)
