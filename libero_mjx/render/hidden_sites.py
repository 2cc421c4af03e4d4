"""robosuite hides the gripper's sites by making them transparent, so they still cast shadows.

One is a rod of 20 m through the hand, whose shadow crosses the table under LIBERO-Plus's lights.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from libero_mjx.render.stage import drawn_geoms


class Caster(NamedTuple):
    """A site, with its pose in the frame of a drawn geom that it moves with."""

    type: int
    size: np.ndarray
    geom: int
    pos: np.ndarray
    rot: np.ndarray


def shadow_casters(model: mujoco.MjModel, data: mujoco.MjData) -> list[Caster]:
    """`data` may hold any pose."""
    drawn = drawn_geoms(model)

    def caster(site: int) -> Caster:
        welded = model.body_weldid[model.geom_bodyid[drawn]]
        geom = drawn[welded == model.body_weldid[model.site_bodyid[site]]][0]
        inverse = data.geom_xmat[geom].reshape(3, 3).T
        pos = inverse @ (data.site_xpos[site] - data.geom_xpos[geom])
        rot = inverse @ data.site_xmat[site].reshape(3, 3)
        return Caster(model.site_type[site], model.site_size[site], geom, pos, rot)

    sites = map(model.site, range(model.nsite))
    return [caster(x.id) for x in sites if x.name.startswith("gripper0_") and x.rgba[3]]


def add_shadow_casters(data: mujoco.MjData, casters: list[Caster], scene: mujoco.MjvScene) -> None:
    for kind, size, geom, pos, rot in casters:
        frame, added = data.geom_xmat[geom].reshape(3, 3), scene.geoms[scene.ngeom]
        place = data.geom_xpos[geom] + frame @ pos
        mujoco.mjv_initGeom(added, kind, size, place, (frame @ rot).ravel(), np.zeros(4, "f4"))
        added.transparent = True
        scene.ngeom += 1
