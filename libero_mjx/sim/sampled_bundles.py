"""Samples and settles new starts, and stores them as bundles."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from libero_mjx._jax.tables import take
from libero_mjx.bddl.perturbation import Perturbation
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, whole_number
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.protocols import get_protocol
from libero_mjx.render.cameras import CameraSettings
from libero_mjx.scene.scenes import refuse_missing
from libero_mjx.sim.settings import SimulatorSettings
from libero_mjx.sim.simulator import Simulator
from libero_mjx.sim.start_bank import StartSettings
from libero_mjx.starts.bundle import save_state_bundle
from libero_mjx.starts.convert import Starts, to_bundle


def write_sampled_bundles(
    specs: Sequence[TaskSpec], folders: Sequence[Path], count: int, seed: int, settle_steps: int
) -> None:
    settle_steps = whole_number("settle_steps", settle_steps, least=0)
    protocol = dataclasses.replace(get_protocol("upstream"), settle_steps=settle_steps)
    refuse_missing(*specs)
    # A task's moves and its home pose act on a start each time that it is loaded.
    specs = [
        dataclasses.replace(spec, perturbation=Perturbation(scenery=spec.perturbation.scenery))
        for spec in specs
    ]
    sampled = StartSettings(None, "sampled", count, seed)
    simulator = Simulator(
        SimulatorSettings(
            tuple(specs), protocol, sampled, EngineSettings(on_host=True), CameraSettings()
        )
    )
    scenes, settled = simulator.scenes, simulator.settled
    for task_id, (spec, folder) in enumerate(zip(specs, folders, strict=True)):
        model = scenes.model_of(task_id)
        own = take(settled, simulator.starts.group_of_task[task_id])
        if own.fault.any():
            raise InvalidValueError(f"The simulation of {spec.name} faults while it settles.")
        starts = Starts(
            np.arange(count),
            np.array(own.qpos[:, : model.nq], np.float64),
            np.array(own.qvel[:, : model.nv], np.float64),
            np.array(own.fixture_poses[:, : model.nmocap], np.float64),
        )
        save_state_bundle(to_bundle(spec, model, starts), folder / "state-bundle")
