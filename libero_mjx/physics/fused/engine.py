"""The engine `fused`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco

from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.control.controller import Controller
from libero_mjx.physics.engine import Advanced, Physics
from libero_mjx.physics.fused.kernel import control_step
from libero_mjx.physics.fused.launch import Launcher
from libero_mjx.physics.fused.tables import build_tables


class FusedEngine:
    def __init__(
        self,
        models: Sequence[mujoco.MjModel],
        controller: Controller,
        *,
        max_contacts: int,
        sleep: bool,
        threads: int,
        on_host: bool,
    ) -> None:
        """`on_host` keeps the work on CPU threads where JAX's device is a GPU."""
        quieten_warp()
        substeps = controller.settings.substeps
        tables = build_tables(
            models, controller, max_contacts=max_contacts, sleep=sleep, substeps=substeps
        )
        self._launch = Launcher(control_step, tables, threads, on_host)

    def advance(self, scene: jax.Array, physics: Physics, commands: jax.Array) -> Advanced:
        fields = self._launch(scene, physics, commands)
        moved = physics._replace(
            qpos=fields["qpos"],
            qvel=fields["qvel"],
            warm_start=fields["warm_start"],
            sleep=fields["sleep"].astype(jnp.int32),
        )
        return Advanced(moved, fields["command"], fields["fault"][:, 0].astype(jnp.int32))
