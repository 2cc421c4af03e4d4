"""A mesh as an asset: the clusters of all its levels of detail, their bounds, then the levels."""

import numpy as np

from libero_mjx._warp.packing import dtype_of, records
from libero_mjx.render.raster.clusters import clustered
from libero_mjx.render.raster.data import Detail
from libero_mjx.render.raster.decimation import levels_of_detail
from libero_mjx.render.triangles import Triangles

_DETAIL_WORDS = dtype_of(Detail).itemsize // 4


def curved_mesh(*triangles: np.ndarray) -> np.ndarray:
    return _packed(list(levels_of_detail(Triangles(*triangles))))


def flat_mesh(*triangles: np.ndarray) -> np.ndarray:
    """With one level: a box or a plane has its triangles only to catch the light."""
    return _packed([(0.0, Triangles(*triangles))])


def details_of(mesh: np.ndarray) -> np.ndarray:
    return np.array(mesh[-1 - _DETAIL_WORDS * mesh[-1] : -1]).view(dtype_of(Detail))


def _packed(levels: list[tuple[float, Triangles]]) -> np.ndarray:
    errors, meshes = zip(*levels, strict=True)
    clusters, bounds = zip(*map(clustered, meshes), strict=True)
    counts = list(map(len, bounds))
    firsts = np.cumsum(counts) - counts
    details = records(Detail, len(levels), error=errors, first_cluster=firsts, cluster_count=counts)
    parts = *clusters, *bounds, details, np.array([len(levels)], np.int32)
    return np.concatenate([part.view(np.int32) for part in parts])
