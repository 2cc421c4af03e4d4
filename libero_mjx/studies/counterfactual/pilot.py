"""One task of the pilot, written in LIBERO-CF-Mini's layout."""

import dataclasses
import hashlib
import io
import json
from pathlib import Path
from typing import Any

import jax
import msgspec
import mujoco
import numpy as np
from PIL import Image

from libero_mjx._jax.machine import describe_machine
from libero_mjx._jax.tables import take
from libero_mjx._util.files import read_json, write_json
from libero_mjx.env.task import Env, make
from libero_mjx.errors import InvalidValueError, LiberoError
from libero_mjx.sim.snapshots import load_snapshot, save_snapshot
from libero_mjx.state import State
from libero_mjx.studies.counterfactual import artifacts
from libero_mjx.studies.counterfactual.experiment import (
    BRANCHES,
    PROTOCOL,
    Experiment,
    frames_of,
    metrics_of,
)
from libero_mjx.studies.counterfactual.manifest import LIBERO_REVISION, Context

ARTIFACT = "intervention_group.json"
_ACTION_SPACE = "libero-eef-delta-pose-gripper-v1"
_CAMERAS = {"agentview": "agentview", "wrist": "eye_in_hand"}
_SIZE = 256
_SNAPSHOT = "snapshots/state.npz"


@dataclasses.dataclass(frozen=True)
class Pilot:
    horizon: int
    engine: str
    renderer: str | None  # None draws nothing

    def cached(self, context: Context, folder: Path) -> dict[str, Any] | None:
        context.checked_spec()
        artifact = artifacts.read_sealed(folder / ARTIFACT) or {}
        try:
            group = artifact["group"]
            fits = (
                (group["context_id"], group["horizon"]) == (context.context_id, self.horizon)
                and group["snapshot"]["simulator_version"] == self._version
                and len(group["branches"]) == len(BRANCHES)
                and all(
                    read_json(folder / name) == copy for name, copy in _copies(artifact).items()
                )
            )
        except (LiberoError, LookupError, TypeError):
            return None
        return artifact if fits else None

    def generate(self, context: Context, folder: Path) -> dict[str, Any]:
        spec = context.checked_spec()
        env = make(
            spec,
            engine=self.engine,
            on_host=True,
            protocol=PROTOCOL,
            renderer=self.renderer or "auto",
        )
        experiment, camera = Experiment(env, self.horizon), _Camera(env, bool(self.renderer))
        start = take(jax.device_get(env.reset_to(context.init_state_index)), None)
        start = experiment.wait(start, context.wait_steps)
        save_snapshot(folder / _SNAPSHOT, take(start, 0))
        futures = experiment.run(
            start,
            lambda: take(jax.device_get(load_snapshot(folder / _SNAPSHOT)), None),
            camera.draw,
        )
        states = take(futures.states, 0)
        if states.fault.any():
            raise InvalidValueError(f"The simulation of {spec.name} faults.")

        numbers = frames_of(states, len(spec.object_names))
        snapshot = self._write_snapshot(env, take(start, 0), context, folder)

        def frame(index: int, step: int) -> dict[str, Any]:
            state, name = take(states, (index, step)), BRANCHES[index].branch_id
            stem = f"images/{name if step else 'initial'}/step-{step:03}"
            return {
                "step_index": step,
                **{name: values[index, step].tolist() for name, values in numbers.items()},
                "rgb_frames": camera.write(state, folder, stem),
                "simulator_state_sha256": _state_sha256(state),
            }

        first, branches = frame(0, 0), []
        shape = {"horizon": self.horizon, "action_dim": len(BRANCHES[0].action)}
        for index, (branch_id, family, action) in enumerate(BRANCHES):
            frames = [frame(index, step) for step in range(1, self.horizon + 1)]
            success = any(one["success"] for one in frames)
            branches.append(
                {
                    "branch_id": branch_id,
                    "action_family": family,
                    "initial_snapshot_sha256": snapshot["content_sha256"],
                    "action": {"action_space": _ACTION_SPACE, "values": [action] * self.horizon}
                    | shape,
                    "future": {
                        "context_id": context.context_id,
                        "branch_id": branch_id,
                        "initial_frame": first,
                        "frames": frames,
                        "horizon": self.horizon,
                        "cumulative_return": sum(one["reward"] for one in frames),
                        "success": success,
                        "termination_reason": "success" if success else "horizon",
                    },
                }
            )
        group = {"context_id": context.context_id, "task": context.task, "snapshot": snapshot}
        artifact = {
            "group": {**group, "action_space": _ACTION_SPACE, **shape, "branches": branches}
        }
        content: dict[str, Any] = {
            **artifact,
            "group_sha256": artifacts.json_sha256(artifact["group"]),
            "metrics": metrics_of(numbers),
            "validation": futures.validation[0],
        }
        for name, copy in _copies(content).items():
            write_json(folder / name, copy, indent=1)
        provenance = self._provenance(env, context)
        write_json(folder / "benchmark_provenance.json", provenance, indent=1)
        return artifacts.write_sealed(folder / ARTIFACT, content)

    @property
    def _version(self) -> str:
        return artifacts.simulator_version(self.engine, self.renderer)

    def _provenance(self, env: Env, context: Context) -> dict[str, Any]:
        return {
            "libero_revision": LIBERO_REVISION,
            **msgspec.structs.asdict(context),
            "action_space": _ACTION_SPACE,
            "engine": env.engine,
            "renderer": self.renderer and env.renderer,
            "machine": describe_machine(),
        }

    def _write_snapshot(
        self, env: Env, state: State, context: Context, folder: Path
    ) -> dict[str, Any]:
        """The published pair of files, for other tools. `state.npz` is the one that is restored."""
        vector = io.BytesIO()
        np.save(vector, _integration_state(env.mj_model, state))
        sidecar = {
            "snapshot": artifacts.reference(_SNAPSHOT, (folder / _SNAPSHOT).read_bytes()),
            "flat_state": np.hstack([state.time, state.qpos, state.qvel]).tolist(),
            "fixture_poses": dict(
                zip(env.fixture_names, state.fixture_poses.tolist(), strict=True)
            ),
            "gripper_command": float(state.gripper_command),
            "target_rotation": state.target_rot.tolist(),
        }
        text = json.dumps(sidecar, indent=1).encode()
        descriptor = {
            "snapshot_id": context.context_id,
            "context_id": context.context_id,
            "simulator": "libero_mjx",
            "simulator_version": self._version,
            "state_format": "numpy-npy-mujoco-mjSTATE_INTEGRATION-float64-v1",
            **artifacts.store(
                folder, "snapshots/integration_state.npy", vector.getvalue(), "state_"
            ),
            **artifacts.store(folder, "snapshots/runtime_state.json", text, "sidecar_"),
            "timestep": int(state.steps),
            "simulation_time_seconds": float(state.time),
            "restore_policy": f"libero_mjx.load_snapshot of {_SNAPSHOT}",
        }
        return descriptor | {"content_sha256": artifacts.json_sha256(descriptor)}


class _Camera:
    """Draws one state at a time, so that one program serves every batch."""

    def __init__(self, env: Env, is_on: bool) -> None:
        self._env = env
        self._cameras = _CAMERAS if is_on else {}
        self._last_drawn: dict[str, dict[str, bytes]] = {}

    def draw(self, states: State) -> np.ndarray:
        """Draws each state anew, and gives the hash of its pictures."""
        hashes = np.zeros((*states.steps.shape, 32), np.uint8)
        for index in np.ndindex(states.steps.shape):
            state = take(states, index)
            pictures = {name: self._png(state, camera) for name, camera in self._cameras.items()}
            self._last_drawn[_state_sha256(state)] = pictures
            hashes[index] = list(hashlib.sha256(b"".join(pictures.values())).digest())
        return hashes

    def write(self, state: State, folder: Path, stem: str) -> list[dict[str, Any]]:
        return [
            {"camera_name": name, "shape": [_SIZE, _SIZE, 3], "encoding": "png"}
            | artifacts.store(folder, f"{stem}-{name}.png", png)
            for name, png in self._last_drawn[_state_sha256(state)].items()
        ]

    def _png(self, state: State, camera: str) -> bytes:
        file = io.BytesIO()
        # robosuite's frames have the bottom row first.
        Image.fromarray(np.asarray(self._env.render(state, camera, _SIZE))[::-1]).save(file, "png")
        return file.getvalue()


def _copies(artifact: dict[str, Any]) -> dict[str, Any]:
    """The parts of the artifact that are also files of their own."""
    branches = {f"branches/{one['branch_id']}.json": one for one in artifact["group"]["branches"]}
    return branches | {"validation.json": artifact["validation"]}


def _state_sha256(state: State) -> str:
    leaves = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(state))
    return hashlib.sha256(b"".join(leaves)).hexdigest()


def _integration_state(model: mujoco.MjModel, state: State) -> np.ndarray:
    data, kind = mujoco.MjData(model), mujoco.mjtState.mjSTATE_INTEGRATION
    data.time, data.qpos, data.qvel = float(state.time), state.qpos, state.qvel
    data.qacc_warmstart = state.warm_start
    data.mocap_pos[:], data.mocap_quat[:] = np.hsplit(state.fixture_poses, [3])
    vector = np.zeros(mujoco.mj_stateSize(model, kind))
    mujoco.mj_getState(model, data, vector, kind)
    return vector
