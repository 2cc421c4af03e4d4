"""Makes OpenGL lay 2D textures on as upstream's MuJoCo 2.3.7 does.

MuJoCo 4.2 wraps one around a primitive, where 2.3.7 casts it along the z axis. It also scales a
mesh's own texture coordinates by `texrepeat` and `texuniform`, which 2.3.7 ignores for those.
"""

import mujoco
import numpy as np

from libero_mjx.render.stage import DRAWN_GROUP, FLAT_GEOMS, drawn_geoms
from libero_mjx.render.texcoords import projected
from libero_mjx.render.triangles import half_extents, primitive_triangles

_TYPE = mujoco.mjtGeom
_RGB = mujoco.mjtTextureRole.mjTEXROLE_RGB
_KEEP_THEIR_TYPE = (_TYPE.mjGEOM_PLANE, _TYPE.mjGEOM_MESH)


def compile_with_legacy_textures(scene: mujoco.MjSpec) -> mujoco.MjModel:
    flat = {x.name for x in scene.textures if x.type == mujoco.mjtTexture.mjTEXTURE_2D}
    materials = {x.name: x for x in scene.materials if x.textures[_RGB] in flat}
    for geom in scene.geoms:
        if geom.group == DRAWN_GROUP and (material := materials.get(geom.material)):
            may_reflect = material.reflectance and int(geom.type) in FLAT_GEOMS  # a mesh cannot
            knows_its_size = np.isnan(geom.fromto[0]) and not geom.meshname
            if knows_its_size and not may_reflect and geom.type not in _KEEP_THEIR_TYPE:
                _turn_into_mesh(scene, geom, material)
    model = scene.compile()
    geoms = drawn_geoms(model)
    has_texcoords = np.append(model.mesh_texcoordadr, [-1])[model.geom_dataid[geoms]] >= 0
    used = model.geom_matid[geoms]
    unscaled = np.setdiff1d(used[has_texcoords & (used >= 0)], used[~has_texcoords])
    model.mat_texrepeat[unscaled], model.mat_texuniform[unscaled] = 1, False
    return model


def _turn_into_mesh(
    scene: mujoco.MjSpec, geom: mujoco.MjsGeom, material: mujoco.MjsMaterial
) -> None:
    shape = primitive_triangles(geom.type, geom.size, scene.visual.quality)
    size = half_extents(geom.type, geom.size)
    textured = projected(shape, size, material.texrepeat, bool(material.texuniform))
    geom.type, geom.meshname = _TYPE.mjGEOM_MESH, f"primitive_{len(scene.meshes)}"
    scene.add_mesh(
        name=geom.meshname,
        uservert=textured.positions.ravel(),
        usernormal=textured.normals.ravel(),
        usertexcoord=textured.texcoords.ravel(),
        userface=np.arange(3 * len(textured.positions)),
    )
