"""How far from upstream's place each object is, once an official start has settled."""

import dataclasses
from pathlib import Path

import mujoco
import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.suite import make_suite
from libero_mjx.protocols import PROTOCOLS
from libero_mjx.scene.scenes import Scenes
from libero_mjx.sim.settling import settled_starts
from libero_mjx.starts.convert import Starts

# Upstream's qpos for each task and start after this protocol's settling, with our fixture poses.
UPSTREAM_SETTLED = Path(__file__).parents[1] / "tests/data/settled.npz"
PROTOCOL = PROTOCOLS["openpi"]


@dataclasses.dataclass(frozen=True)
class Errors:
    """Each is (starts, objects)."""

    metres: np.ndarray
    degrees: np.ndarray


def object_poses(spec: TaskSpec, model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    addresses = [model.joint(f"{name}_joint0").qposadr[0] for name in spec.object_names]
    return qpos[:, np.add.outer(addresses, np.arange(7))].astype(float)


def upstream_poses(scenes: Scenes, task_id: int) -> np.ndarray:
    spec = scenes.specs[task_id]
    with np.load(UPSTREAM_SETTLED) as settled:
        return object_poses(spec, scenes.model_of(task_id), settled[spec.name])


def settling_errors(scenes: Scenes, starts: dict[int, Starts]) -> dict[int, Errors]:
    errors = {}
    banks = settled_starts(make_suite(scenes.specs, protocol=PROTOCOL.name).simulator, starts)
    for task_id, bank in zip(starts, banks, strict=True):
        ours = object_poses(scenes.specs[task_id], scenes.model_of(task_id), np.asarray(bank.qpos))
        theirs = upstream_poses(scenes, task_id)
        chord = np.min(
            [np.linalg.norm(ours[..., 3:] - s * theirs[..., 3:], axis=-1) for s in (1, -1)], axis=0
        )
        errors[task_id] = Errors(
            np.linalg.norm(ours[..., :3] - theirs[..., :3], axis=-1),
            np.degrees(4 * np.arcsin(chord / 2)),
        )
    return errors
