"""One task as upstream's API needs it: states in NumPy, one env at a time or many together."""

import functools
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from libero_mjx import catalog
from libero_mjx._jax.devices import on_host
from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.adapters.episodes import scenario_for
from libero_mjx.adapters.upstream.pictures import RawCameras
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.starts.convert import Starts
from libero_mjx.starts.stored import load_starts, task_folder
from libero_mjx.state import State

# Scripts may have rounded a start to float32. Any two starts are millimetres apart.
_SAME_START = 1e-6
_in_use: weakref.WeakValueDictionary[Any, "UpstreamTask"] = weakref.WeakValueDictionary()


def task_for(bddl_file: Path) -> "UpstreamTask":
    engine = os.environ.get("LIBERO_MJX_ENGINE") or "auto"
    refuse_forked_child()
    spec = catalog.as_stock(catalog.resolve_task(bddl_file))
    key = spec, engine, os.environ.get("LIBERO_MJX_RENDERER") or "auto"
    task = _in_use[key] = _in_use.get(key) or _recent(*key)
    return task


class UpstreamTask:
    def __init__(self, spec: TaskSpec, engine: str, renderer: str) -> None:
        self.spec = spec
        settings = {"engine": engine, "protocol": "raw", "starts": "sampled"}
        scenario = scenario_for([spec], 1, settings)  # scripts' vector envs are small too
        self._simulator = simulator = scenario.simulator
        self._all_on_host = scenario.all_on_host
        self.model = simulator.scenes.models[0]
        self.cameras = RawCameras(simulator, renderer)
        weakref.finalize(self, self.cameras.release).atexit = False
        self._step = scenario.jit(jax.vmap(simulator.step, (0, 0, None, 0)), static_argnums=2)
        self._load = scenario.jit(lambda flat, poses: simulator.reset_from(flat, poses, 0))

    def sample(self, key: np.ndarray) -> State:
        with on_host(self._all_on_host):
            return _in_numpy(self._simulator.sample_start(jax.numpy.asarray(key), 0))

    def load(self, flat: np.ndarray, fixture_poses: Any) -> State:
        """With the controller as a reset leaves it."""
        refuse_forked_child()
        return _in_numpy(self._load(flat.astype(np.float32), np.asarray(fixture_poses, np.float32)))

    def checked_state(self, values: Any) -> np.ndarray:
        flat, width = np.array(values, np.float64), 1 + self.model.nq + self.model.nv
        if flat.shape != (width,):
            raise InvalidValueError(
                f"A state of {self.spec.name} has shape ({width},), not {flat.shape}."
            )
        if not np.isfinite(flat).all():
            raise InvalidValueError("The state holds NaN or an infinity.")
        return flat

    def official(self, flat: np.ndarray) -> State | None:
        """If `flat` is an official start: that start, corrected and with its fixtures."""
        if self.spec.suite_name is None:
            return None
        values, corrected = self._official
        gaps = abs(values[:, 1:] - flat[1:]).max(axis=1)
        if gaps[row := gaps.argmin()] > _SAME_START:
            return None
        start = np.hstack([flat[0], corrected.qpos[row], corrected.qvel[row]])
        return self.load(start, corrected.fixture_poses[row])

    def step(
        self, states: Sequence[State], actions: Sequence[np.ndarray], absolute: bool, size: int
    ) -> list[State]:
        """The batch is filled up to `size`, since each size compiles anew."""
        refuse_forked_child()
        count = len(states)
        rows = [*range(count), *[0] * (size - count)]
        batch = jax.tree.map(lambda *fields: np.array(fields), *(states[row] for row in rows))
        moved = self._step(batch, np.array(actions)[rows], absolute, np.arange(size) < count)
        fields, tree = jax.tree.flatten(_in_numpy(moved))
        return [jax.tree.unflatten(tree, [field[env] for field in fields]) for env in range(count)]

    @functools.cached_property
    def _official(self) -> tuple[np.ndarray, Starts]:
        load = functools.partial(load_starts, self.spec, self.model, task_folder(self.spec))
        return load(corrected=False).flat_states(), load(corrected=True)


# Scripts often close an env and make the same one again.
_recent = functools.lru_cache(maxsize=1)(UpstreamTask)


def _in_numpy(state: State) -> State:
    return jax.tree.map(np.asarray, state)
