"""What is drawn for each geom of a compiled scene, and for its sky."""

from types import SimpleNamespace
from typing import NamedTuple

import mujoco
import numpy as np

from libero_mjx.render.stage import FLAT_GEOMS
from libero_mjx.render.texcoords import on_cube, projected
from libero_mjx.render.triangles import (
    Triangles,
    half_extents,
    mesh_triangles,
    plane,
    primitive_triangles,
)

_TYPE = mujoco.mjtGeom
_SKY_SIZE = 0.7  # of the far plane's distance


class Look(NamedTuple):
    """The defaults are MuJoCo's, for a geom with no material."""

    triangles: Triangles
    is_flat: bool
    texture: int | None = None
    specular: float = 0.5
    shininess: float = 0.5
    emission: float = 0.0


def sky(model: mujoco.MjModel, far: float) -> Look:
    """A cylinder around the camera, seen from inside. Its texture's y is up."""
    texture = model.tex_type.tolist().index(mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    quality = SimpleNamespace(numslices=model.vis.quality.numslices, numstacks=1, numquads=1)
    outside = primitive_triangles(_TYPE.mjGEOM_CYLINDER, np.full(3, _SKY_SIZE * far), quality)
    inside = Triangles(*(field[:, ::-1] for field in outside))
    directions = inside.positions[..., [0, 2, 1]] * (1, 1, -1)
    triangles = on_cube(inside, directions, model.tex_height[texture], model.tex_width[texture])
    return Look(triangles, is_flat=True, texture=texture, specular=0, emission=1)


def look_of(model: mujoco.MjModel, geom: int, far: float) -> Look:
    kind, size = _TYPE(model.geom_type[geom]), model.geom_size[geom]
    if kind == _TYPE.mjGEOM_MESH:
        triangles = mesh_triangles(model, model.geom_dataid[geom])
    elif kind == _TYPE.mjGEOM_PLANE:
        triangles = plane(size, far)
    else:
        triangles = primitive_triangles(kind, size, model.vis.quality)
    plain = triangles._replace(texcoords=np.zeros_like(triangles.texcoords))
    look = Look(plain, is_flat=int(kind) in FLAT_GEOMS)
    if (material := model.geom_matid[geom]) < 0:
        return look
    if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
        textured = _with_texcoords(model, geom, texture, triangles)
        look = look._replace(triangles=textured, texture=texture)
    return look._replace(
        specular=model.mat_specular[material],
        shininess=model.mat_shininess[material],
        emission=model.mat_emission[material],
    )


def _with_texcoords(
    model: mujoco.MjModel, geom: int, texture: int, triangles: Triangles
) -> Triangles:
    kind, material = _TYPE(model.geom_type[geom]), model.geom_matid[geom]
    if kind == _TYPE.mjGEOM_MESH and model.mesh_texcoordadr[model.geom_dataid[geom]] >= 0:
        return triangles
    size, is_in_metres = half_extents(kind, model.geom_size[geom]), model.mat_texuniform[material]
    if model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D:
        return projected(triangles, size, model.mat_texrepeat[material], is_in_metres)
    # A mesh or a plane is drawn at its own size, and other shapes are stretched from a size of one.
    own_size = 1 if kind in (_TYPE.mjGEOM_MESH, _TYPE.mjGEOM_PLANE) else size
    directions = triangles.positions / own_size * np.where(is_in_metres & (size > 0), size, 1)
    return on_cube(triangles, directions, model.tex_height[texture], model.tex_width[texture])
