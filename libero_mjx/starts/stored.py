"""A task's stored starts: where its bundle lies, and the corrections beside it."""

import io
from pathlib import Path

import mujoco
import numpy as np

from libero_mjx import catalog
from libero_mjx._jax.tables import take
from libero_mjx._util.files import read_versioned_json, shipped, validated, write_json
from libero_mjx.assets.pruned_init import read_pruned_init
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of
from libero_mjx.starts.bundle import FORMAT_VERSION, load_state_bundle, save_state_bundle
from libero_mjx.starts.convert import Starts, from_bundle, from_flat_states, to_bundle
from libero_mjx.starts.placements import start_table

# For each object, the position and wxyz to start it at, by init id.
Corrections = dict[str, dict[int, list[float]]]


def task_folder(spec: TaskSpec, bundle_root: str | Path | None = None) -> Path:
    """`<root>/<suite>/<task>`. A task file of the user's own counts as of the suite `custom`."""
    if Path(spec.name).name != spec.name or spec.name in ("", ".."):
        raise InvalidValueError(f"The task's name {spec.name!r} cannot name a folder. Rename it.")
    root = shipped("bundles") if bundle_root is None else Path(bundle_root).expanduser()
    return root / (spec.suite_name or "custom") / spec.name


def load_starts(spec: TaskSpec, model: mujoco.MjModel, folder: Path, corrected: bool) -> Starts:
    bundle_folder = folder / "state-bundle"
    bundle = load_state_bundle(bundle_folder, spec.name)
    starts = from_bundle(spec, model, bundle, str(bundle_folder))
    if corrected:
        corrections, path = load_corrections(folder), folder / "corrections.json"
        try:
            apply_corrections(starts, model, corrections)
        except (OverflowError, ValueError) as error:
            raise InvalidValueError(f"{path} does not fit the bundle beside it: {error}") from None
    return starts


def official_starts(spec: TaskSpec, model: mujoco.MjModel, corrected: bool) -> Starts:
    """Those that come with a task: with the package, or from a fork or a folder."""
    origin = spec.origin
    if origin and origin.starts:
        return from_flat_states(spec, model, np.load(io.BytesIO(origin.starts)))
    stock = catalog.get_task_spec(origin.stock_task) if origin and origin.stock_task else spec
    if layout_of(stock) == layout_of(spec):
        return load_starts(stock, model, task_folder(stock), corrected)
    stock_model = compile_scene(stock)
    starts = load_starts(stock, stock_model, task_folder(stock), corrected)
    return _carried_over(starts, stock_model, spec, model)


def _carried_over(
    starts: Starts, old: mujoco.MjModel, spec: TaskSpec, model: mujoco.MjModel
) -> Starts:
    """By the joints' names. An object that the old model lacks is in the middle of its region."""
    table, count = start_table(spec, model), len(starts.init_ids)
    qpos, qvel = np.tile(table.lowest_qpos, (count, 1)), np.zeros((count, model.nv))
    for one in (take(table.placements, i) for i in np.flatnonzero(~table.placements.is_fixture)):
        middle = one.offset + np.append(one.rectangles[0].reshape(2, 2).mean(axis=0), [0])
        qpos[:, one.address : one.address + 7] = *middle, *one.upright
    for before in map(old.joint, range(old.njnt)):
        if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, before.name) < 0:
            raise InvalidValueError(f"{spec.name} has no {before.name}, which its starts hold.")
        joint, is_free = model.joint(before.name), before.type[0] == mujoco.mjtJoint.mjJNT_FREE
        places, dofs = (np.arange(7), np.arange(6)) if is_free else (0, 0)
        qpos[:, joint.qposadr + places] = starts.qpos[:, before.qposadr + places]
        qvel[:, joint.dofadr + dofs] = starts.qvel[:, before.dofadr + dofs]
    if model.nmocap != old.nmocap:
        raise InvalidValueError(f"{spec.name} has other fixtures than its starts hold.")
    return Starts(starts.init_ids, qpos, qvel, starts.fixture_poses)


def convert_init_file(spec: TaskSpec, model: mujoco.MjModel, source: Path, folder: Path) -> Starts:
    """Writes the states of a `.pruned_init` file as the task's bundle."""
    starts = from_flat_states(spec, model, read_pruned_init(source))
    save_state_bundle(to_bundle(spec, model, starts), folder / "state-bundle")
    return starts


def apply_corrections(starts: Starts, model: mujoco.MjModel, corrections: Corrections) -> None:
    for name, poses in corrections.items():
        if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, f"{name}_joint0") < 0:
            raise ValueError(f"the task has no object {name!r}")
        joint = model.joint(f"{name}_joint0")
        for init_id, pose in poses.items():
            if not abs(np.linalg.norm(pose[3:]) - 1) < 1e-3 or not np.isfinite(pose).all():
                raise ValueError(f"{name!r} has no valid pose in start {init_id}")
            rows = starts.init_ids == init_id
            starts.qpos[rows, joint.qposadr[0] : joint.qposadr[0] + 7] = np.reshape(pose, 7)
            starts.qvel[rows, joint.dofadr[0] : joint.dofadr[0] + 6] = 0


def load_corrections(folder: Path) -> Corrections:
    path = folder / "corrections.json"
    if not path.is_file():
        return {}
    objects = read_versioned_json(path, FORMAT_VERSION).get("objects")
    return validated(objects, Corrections, f"{path} is damaged")


def save_corrections(folder: Path, corrections: Corrections) -> None:
    path = folder / "corrections.json"
    if corrections:
        content = {"format_version": FORMAT_VERSION, "objects": corrections}
        write_json(path, content)
    else:
        path.unlink(missing_ok=True)
