"""Pictures as robosuite returns them: bottom row first, with its depths and its labels."""

import functools

import jax
import mujoco
import numpy as np

from libero_mjx._jax.devices import on_host
from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.render.cameras import Cameras, CameraSettings
from libero_mjx.render.stage import drawn_geoms, untextured_model
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.layout import layout_of
from libero_mjx.sim.placement import place
from libero_mjx.sim.simulator import Simulator
from libero_mjx.state import State

SEGMENTATIONS = ("instance", "class")
_ROBOT_PREFIXES = ("robot0_", "mount0_", "gripper0_")


def upstream_instances(spec: TaskSpec) -> tuple[str, ...]:
    """Instance i has the label i + 1. The last three are the arm, its mount and its gripper."""
    on_pedestal = arena_of(spec).robot_on_pedestal
    arm = ("MountedPanda0", "RethinkMount0") if on_pedestal else ("OnTheGroundPanda0", "NullMount0")
    return (*layout_of(spec).entities, *arm, "PandaGripper0")


class RawCameras(Cameras):
    """Labels each geom apart, since upstream counts the robot as three instances."""

    def __init__(self, simulator: Simulator, renderer: str) -> None:
        settings, threads = CameraSettings(renderer=renderer), simulator.settings.engine.threads
        all_on_host = place(1, {"renderer": renderer}).all_on_host
        with on_host(all_on_host):
            super().__init__(simulator.scenes, settings, threads)
        render = jax.jit(self.render, static_argnums=(1, 2, 3), static_argnames="is_corrupted")
        self._upright = on_host(all_on_host)(render)

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """The scene with all that is drawn. Its extent, which scales depths, is upstream's."""
        return untextured_model(self._specs[0])

    def raw(
        self,
        state: State,
        camera: str,
        size: tuple[int, int],
        kind: str,
        is_corrupted: bool = False,
    ) -> np.ndarray:
        """`kind` is `rgb`, `depth` or one of `SEGMENTATIONS`."""
        refuse_forked_child()
        output = "geom_segmentation" if kind in SEGMENTATIONS else kind
        is_corrupted &= any(spec.perturbation.corruption for spec in self._scenes.specs)
        view = self.checked_name(camera), size, output
        picture = np.asarray(self._upright(state, *view, is_corrupted=is_corrupted))[::-1]
        if kind == "rgb":
            return picture.copy()
        if kind == "depth":
            clip, extent = self.model.vis.map, self.model.stat.extent
            near, far = clip.znear * extent, clip.zfar * extent
            metres = np.where(picture > 0, picture, far).astype(np.float64)
            return np.clip((1 - near / metres) / (1 - near / far), 0, 1).astype(np.float32)
        return self._upstream_labels[kind][picture]

    @functools.cached_property
    def _upstream_labels(self) -> dict[str, np.ndarray]:
        """By the index into `geom_names`."""
        model, spec = self.model, self._specs[0]
        names = upstream_instances(spec)
        by_root = {root_body(name): label for label, name in enumerate(names[:-3], start=1)}

        def label_of(index: int) -> int:
            body = model.body(index)
            for label, prefix in enumerate(_ROBOT_PREFIXES, start=len(names) - 2):
                if body.name.startswith(prefix):
                    return label
            return by_root.get(model.body(body.rootid[0]).name, 0)

        bodies = model.geom_bodyid[drawn_geoms(model)]
        instances = np.array([0, *map(label_of, bodies)], np.int32)
        kinds = [spec.entity_categories.get(name, name) for name in names]
        classes = [0, *(list(dict.fromkeys(kinds)).index(kind) + 1 for kind in kinds)]
        return {"instance": instances, "class": np.array(classes, np.int32)[instances]}
