"""Takes starts through a protocol's settling steps, once, and caches the result."""

import dataclasses
import functools
import hashlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import mujoco
import numpy as np

from libero_mjx._jax.batching import in_batches
from libero_mjx._jax.devices import on_cpu
from libero_mjx._jax.tables import concatenate, pad_to, stack, stack_padded, take
from libero_mjx._util.archives import npz_bytes, read_npz
from libero_mjx._util.files import cache_dir, write_atomically
from libero_mjx.errors import LiberoError
from libero_mjx.physics.fused_limits import refusal_of_fused
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.scene.compiler import LEAST_CONTACTS
from libero_mjx.scene.layout import layout_of
from libero_mjx.sim.settings import BEHAVIOUR_VERSIONS
from libero_mjx.starts.convert import Starts
from libero_mjx.state import State

if TYPE_CHECKING:
    from libero_mjx.sim.simulator import Simulator

_SETTLED_AT_ONCE = 64


def settled_starts(simulator: "Simulator", starts: Mapping[int, Starts]) -> list[State]:
    """For each task in `starts`, its settled states as NumPy arrays, not yet observed.

    `fused` settles them whichever engine steps them later, so all begin where upstream does.
    """
    scenes, protocol = simulator.scenes, simulator.protocol
    name = "cpu" if refusal_of_fused(scenes.samples) else "auto"
    settings = dataclasses.replace(simulator.settings.engine, engine=name, on_host=True)
    banks = {task_id: _unsettled(simulator, task_id, own) for task_id, own in starts.items()}
    paths, ready = {}, {}
    if protocol.settle_steps:
        version = BEHAVIOUR_VERSIONS[settings.chosen_for(scenes.samples)]
        paths = {i: _cache_file(simulator, i, starts[i], settings, version) for i in banks}
        ready = {i: bank for i in banks if (bank := _load(paths[i], banks[i]))}
    elif not simulator.displacements:
        ready = banks
    if left := [task_id for task_id in banks if task_id not in ready]:
        # All in one row, since a task may have a single start.
        settled = _settle(simulator, settings, concatenate(banks[task_id] for task_id in left))
        ends = np.cumsum([len(banks[task_id].qpos) for task_id in left])
        for task_id, end in zip(left, ends, strict=True):
            ready[task_id] = take(settled, slice(end - len(banks[task_id].qpos), end))
            if paths:
                _save(paths[task_id], ready[task_id], scenes.model_of(task_id))
    return [ready[task_id] for task_id in banks]


def _unsettled(simulator: "Simulator", task_id: int, starts: Starts) -> State:
    values, count = (starts.qpos, starts.qvel, starts.fixture_poses), len(starts.qpos)
    one = stack_padded([simulator.new_state(task_id, 0.0, *take(values, 0))])
    bank = take(one, np.zeros(count, int))
    padded = {
        name: pad_to(value.astype(np.float32), getattr(bank, name).shape)
        for name, value in zip(("qpos", "qvel", "fixture_poses"), values, strict=True)
    }
    return bank.replace(**padded, init_id=starts.init_ids.astype(np.int32))


def _settle(simulator: "Simulator", settings: EngineSettings, bank: State) -> State:
    protocol, displacements = simulator.protocol, simulator.displacements
    engine = settings.build(simulator.scenes, simulator.controller)
    advance = jax.jit(functools.partial(simulator.advance, engine=engine))
    arrange = jax.jit(displacements.at_start) if displacements else lambda state: state
    action = np.tile(simulator.settle_action, (_SETTLED_AT_ONCE, 1))

    def settle(state: State, is_real: np.ndarray) -> State:
        state = arrange(state)
        for _ in range(protocol.settle_steps):
            state = advance(state, action, is_real)
        return state

    return stack(in_batches(settle, _SETTLED_AT_ONCE, bank)).replace(steps=bank.steps)


def _cache_file(
    simulator: "Simulator", task_id: int, starts: Starts, settings: EngineSettings, version: int
) -> Path:
    scenes, protocol = simulator.scenes, simulator.protocol
    recipe = (
        version,
        mujoco.__version__,
        jax.__version__,
        on_cpu(),
        layout_of(scenes.specs[task_id]),
        protocol.settle_steps,
        protocol.settle_action,
        simulator.settings.control,
        settings.engine,
        max(settings.max_contacts or 0, LEAST_CONTACTS),
        settings.sleep,
        scenes.specs[task_id].perturbation.home,
        scenes.specs[task_id].perturbation.config,
    )
    digest = hashlib.sha256(repr(recipe).encode())
    if not layout_of(scenes.specs[task_id]).is_stock:
        # Users' files can change, even after the scene is built from them.
        compiled = np.zeros(mujoco.mj_sizeModel(scenes.model_of(task_id)), np.uint8)
        mujoco.mj_saveModel(scenes.model_of(task_id), None, compiled)
        digest.update(compiled.tobytes())
    for values in dataclasses.astuple(starts):
        digest.update(values.tobytes())
    return cache_dir() / "settled" / f"{digest.hexdigest()}.npz"


def _save(path: Path, bank: State, model: mujoco.MjModel) -> None:
    """Saves without the padding and the task's position, which depend on the other tasks."""
    widths = {"qpos": model.nq, "qvel": model.nv, "warm_start": model.nv}
    widths |= {"sleep": model.ntree, "fixture_poses": model.nmocap}
    fields = {name: value for name, value in vars(bank).items() if value is not None}
    fields |= {name: fields[name][:, :width] for name, width in widths.items()}
    for name in ("task_id", "variation", "has_moved"):
        fields.pop(name, None)
    try:
        write_atomically(path, npz_bytes(fields))
    except OSError as error:
        warnings.warn(
            f"Cannot cache settled starts in {path.parent}: {error.strerror}.", stacklevel=1
        )


def _load(path: Path, like: State) -> State | None:
    try:
        fields = read_npz(path)
    except LiberoError:  # missing or damaged
        return None
    padded = {name: pad_to(value, getattr(like, name).shape) for name, value in fields.items()}
    return like.replace(**padded)
