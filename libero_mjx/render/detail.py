"""Takes out of a compiled scene the detail that a small picture cannot show."""

import mujoco
import numpy as np
from PIL import Image

from libero_mjx.render.stage import drawn_geoms

# Grid sizes in metres. The wrist camera comes close to objects, but not to the arm or the room.
_OBJECT_CELL, _ARM_CELL, _BACKDROP_CELL = 0.003, 0.01, 0.015
_TEXEL_AT_ONE_ROW = 0.55  # metres; a picture of n rows gets texels of 1/n of this


def compile_coarse(scene: mujoco.MjSpec) -> mujoco.MjModel:
    """The scene without most of its triangles: nearly all of them are smaller than a pixel."""
    model = scene.compile()
    geom_of_mesh = {model.geom_dataid[geom]: geom for geom in drawn_geoms(model)}
    geom_of_mesh.pop(-1, None)
    for mesh, geom in geom_of_mesh.items():
        body = model.body(model.geom_bodyid[geom]).name
        cell = _ARM_CELL if body.startswith(("robot0", "mount0")) else _OBJECT_CELL
        _coarsen(model, mesh, _BACKDROP_CELL if body == "world" else cell)
    model.mat_reflectance[:] = 0  # a mirror makes OpenGL draw the whole scene twice
    return model


def _coarsen(model: mujoco.MjModel, mesh: int, cell: float) -> None:
    """Collapses the corners in each cell of a grid onto one, and drops triangles that vanish."""
    faces = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
    vertices, normals, texcoords = (
        table[faces].flatten()
        for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord)
    )
    corners = model.mesh_vert[model.mesh_vertadr[mesh] + vertices]
    grid = ((corners - corners.min(0)) // cell).astype(np.int64) @ (1, 2**20, 2**40)
    _, cluster, sizes = np.unique(grid, return_inverse=True, return_counts=True)
    centres = np.column_stack([np.bincount(cluster, axis) / sizes for axis in corners.T])
    by_distance = np.lexsort((np.linalg.norm(corners - centres[cluster], axis=1), cluster))
    survivor = by_distance[np.cumsum(sizes) - sizes][cluster]

    if model.mesh_texcoordadr[mesh] >= 0:
        # The texture moves with the corner, unless the survivor lies across a seam.
        uv = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + texcoords]
        apart = np.linalg.norm(uv - uv[survivor], axis=1) * _metres_per_uv(model, mesh)
        texcoords = np.where(apart < 3 * cell, texcoords[survivor], texcoords)
    a, b, c = cluster.reshape(-1, 3).T
    kept = np.flatnonzero((a != b) & (b != c) & (c != a))
    for table, column in (
        (model.mesh_face, vertices[survivor]),
        (model.mesh_facenormal, normals),
        (model.mesh_facetexcoord, texcoords),
    ):
        table[faces][: len(kept)] = column.reshape(-1, 3)[kept]
    model.mesh_facenum[mesh] = len(kept)


def prefilter_textures(model: mujoco.MjModel, picture_height: int) -> None:
    """Shrinks each texture until a texel is about a pixel. Warp has no mipmaps, and would alias."""
    texel = _TEXEL_AT_ONE_ROW / picture_height
    spans = np.zeros(model.ntex)
    for geom in drawn_geoms(model):
        material = model.geom_matid[geom]
        texture = (
            -1 if material < 0 else model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]
        )
        if texture >= 0:
            spans[texture] = max(spans[texture], _metres_per_tile(model, geom))
    for texture in np.flatnonzero(spans):
        height, width, channels = (
            getattr(model, f"tex_{key}")[texture] for key in ("height", "width", "nchannel")
        )
        if model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_CUBE:
            # Warp would stretch the strip of six faces over each side. These have one picture.
            height, model.tex_type[texture] = width, mujoco.mjtTexture.mjTEXTURE_2D
        stored = model.tex_data[model.tex_adr[texture] :][: height * width * channels]
        side = max(4, round(spans[texture] / texel))
        shape = min(width, side), min(height, side)
        small = np.asarray(
            Image.fromarray(stored.reshape(height, width, channels)).resize(
                shape, Image.Resampling.BOX
            )
        )
        stored[: small.size] = small.ravel()
        model.tex_width[texture], model.tex_height[texture] = shape


def _metres_per_tile(model: mujoco.MjModel, geom: int) -> float:
    """The length of surface that one copy of the geom's texture covers."""
    material, mesh = model.geom_matid[geom], model.geom_dataid[geom]
    repeats = model.mat_texrepeat[material].max()
    if mesh < 0 or model.mesh_texcoordadr[mesh] < 0:
        return (
            2 * (1.0 if model.mat_texuniform[material] else model.geom_size[geom].max()) / repeats
        )
    return _metres_per_uv(model, mesh) / repeats


def _metres_per_uv(model: mujoco.MjModel, mesh: int) -> float:
    faces = model.mesh_facetexcoord[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    uv = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + faces]
    uv_area = abs(np.linalg.det(uv[:, 1:] - uv[:, :1])).sum() / 2
    return float(np.sqrt(triangle_areas(model, mesh).sum() / max(uv_area, 1e-9)))


def triangle_areas(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    a, b, c = model.mesh_vert[model.mesh_vertadr[mesh] + faces.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
