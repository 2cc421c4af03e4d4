"""What a name stands for in one scene: a frame, or some geoms."""

import functools

import mujoco
import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.contacts import colliding_pairs
from libero_mjx.scene.frames import Frame, Frames
from libero_mjx.scene.layout import layout_of, region_box, workspace_regions


class Names:
    def __init__(self, spec: TaskSpec, model: mujoco.MjModel) -> None:
        self.model, self._spec, self._layout = model, spec, layout_of(spec)
        self.frames = Frames(model)
        arena = self._layout.arena
        self._bodies = {model.body(body).name: body for body in range(1, model.nbody)}
        self._bodies |= {
            "robot": model.body(panda.BASE_BODY).id,
            "gripper": model.body(panda.GRIPPER_BODY).id,
            arena.workspace_name: model.body(arena.workspace_body).id,
            **{name: model.body(root_body(name)).id for name in self._layout.entities},
        }
        # Those on the table are of the task that the scene was compiled for, and not of this one.
        sites = map(model.site, range(model.nsite))
        table = self._bodies[arena.workspace_name]
        self._sites = {
            site.name
            for site in sites
            if site.name and not (site.bodyid[0] == table and arena.workspace_name in site.name)
        }

    @property
    def of_frames(self) -> set[str]:
        return {*self._bodies, *self._sites, *workspace_regions(self._spec)}

    def frame(self, name: str) -> Frame | None:
        if region := workspace_regions(self._spec).get(name):
            arena = self._layout.arena
            return self.frames.on_body(
                self._bodies[arena.workspace_name], region_box(arena, region)[0]
            )
        if name in self._bodies:
            return self.frames.on_body(self._bodies[name])
        return self.frames.site(name) if name in self._sites else None

    @property
    def of_geoms(self) -> set[str]:
        return {*self._bodies, *self._geoms}

    def geoms(self, name: str) -> np.ndarray:
        """The ids of those that collide. A body stands for all that it carries."""
        if name in self._bodies:
            is_under = self.bodies_under(self._bodies[name])[self.model.geom_bodyid]
            is_under |= np.arange(self.model.ngeom) == self._geoms.get(name, -1)  # the floor
            return np.flatnonzero(is_under & self._collides)
        return np.array([self._geoms[name]] if name in self._geoms else [], int)

    def bodies_under(self, root: int) -> np.ndarray:
        is_under = np.arange(self.model.nbody) == root
        for body in range(root + 1, self.model.nbody):
            is_under[body] = is_under[self.model.body_parentid[body]]
        return is_under

    @functools.cached_property
    def _collides(self) -> np.ndarray:
        return np.asarray(colliding_pairs(self.model).any(axis=1))

    @functools.cached_property
    def _geoms(self) -> dict[str, int]:
        named = {
            self.model.geom(geom).name: geom for geom in np.flatnonzero(self._collides).tolist()
        }
        return {name: geom for name, geom in named.items() if name}
