"""One task as upstream's API needs it: states in NumPy, one env at a time or many together."""

import contextlib
import copy
import dataclasses
import functools
import os
import warnings
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np

from libero_mjx import catalog
from libero_mjx._jax.devices import on_host
from libero_mjx._util.files import cache_dir
from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.adapters.episodes import scenario_for
from libero_mjx.adapters.upstream.other_checkouts import served_fork
from libero_mjx.adapters.upstream.pictures import RawCameras
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.perturbation import Perturbation
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.perturbations import plus_names
from libero_mjx.perturbations.plus import Plus
from libero_mjx.perturbations.pro import Pro
from libero_mjx.starts.convert import Starts
from libero_mjx.starts.stored import official_starts
from libero_mjx.state import State

# Scripts may have rounded a start to float32. Any two starts are millimetres apart.
_SAME_START = 1e-6
_in_use: weakref.WeakValueDictionary[Any, "UpstreamTask"] = weakref.WeakValueDictionary()


def task_for(bddl_file: Path) -> "UpstreamTask":
    engine = os.environ.get("LIBERO_MJX_ENGINE") or "auto"
    refuse_forked_child()
    key = _spec_in(bddl_file), engine, os.environ.get("LIBERO_MJX_RENDERER") or "auto"
    task = _in_use[key] = _in_use.get(key) or _recent(*key)
    return task


def _spec_in(file: Path) -> TaskSpec:
    suite, name = file.parent.name, file.name.removesuffix(".bddl")
    stock_task = plus_names.stock_part(name)
    is_plus = suite in plus_names.SUITES and stock_task in catalog.get_suite_task_names(suite)
    # Plus's names end in a view, a robot start and a noise, which no file's name has.
    if is_plus and stock_task != name and (served_fork() == "plus" or not file.exists()):
        real = file.with_name(f"{stock_task}{plus_names.parse_name(name).edit}.bddl")
        return Plus().task(suite, name, real if real.is_file() else None)
    is_stock_suite = suite in catalog.get_suite_names()
    if served_fork() and is_stock_suite and not file.exists():
        return catalog.get_task_spec(f"{suite}/{name}")
    # Scripts look for PRO's files where `get_libero_path` points, which may not be at its copy.
    if not is_stock_suite and (not file.exists() or file.is_relative_to(cache_dir())):
        with contextlib.suppress(MissingFileError, InvalidValueError):
            file = Pro().path("bddl_files", f"{suite}/{file.name}")
    spec = read_task(file.expanduser(), applies_config=False)
    if problem := catalog.misleading_name(spec):
        warnings.warn(problem, stacklevel=1)
    if spec.perturbation.config:
        warnings.warn(
            f"Like LIBERO-PRO's own env, this one ignores the :perturbation_config of {file}. "
            "libero_mjx.make and libero-mjx eval apply it.",
            stacklevel=1,
        )
    return catalog.as_stock(dataclasses.replace(spec, perturbation=Perturbation()))


class _Programs:
    """What is compiled for some tasks that have one scene and one look."""

    def __init__(self, specs: tuple[TaskSpec, ...], engine: str, renderer: str) -> None:
        settings = {"engine": engine, "protocol": "raw", "starts": "sampled"}
        scenario = scenario_for(specs, 1, settings)  # scripts' vector envs are small too
        self.simulator = simulator = scenario.simulator
        self.all_on_host = scenario.all_on_host
        self.cameras = RawCameras(simulator, renderer)
        weakref.finalize(self, self.cameras.release).atexit = False
        self.step = scenario.jit(jax.vmap(simulator.step, (0, 0, None, 0)), static_argnums=2)

        def load(flat: jax.Array, poses: jax.Array, task_id: jax.Array) -> State:
            return simulator.restart(simulator.reset_from(flat, poses, 0).replace(task_id=task_id))

        self.load = scenario.jit(load)


class UpstreamTask:
    def __init__(self, spec: TaskSpec, engine: str, renderer: str) -> None:
        self.spec, family = spec, catalog.family_of(spec)
        self._id = np.int32(family.index(spec))
        self._programs = _recent_programs(family, engine, renderer)
        self.model = self._programs.simulator.scenes.models[0]
        self.cameras = self._programs.cameras

    @functools.cached_property
    def drawn_model(self) -> mujoco.MjModel:
        """With the cameras where this task has them."""
        if (pose := self.spec.perturbation.camera) is None:
            return self.cameras.model
        model = copy.copy(self.cameras.model)
        model.camera("agentview").pos, model.camera("agentview").quat = pose[:3], pose[3:]
        return model

    def sample(self, key: np.ndarray) -> State:
        with on_host(self._programs.all_on_host):
            return _in_numpy(
                self._programs.simulator.sample_start(jax.numpy.asarray(key), self._id)
            )

    def load(self, flat: np.ndarray, fixture_poses: Any) -> State:
        """With the controller as a reset leaves it."""
        refuse_forked_child()
        poses = np.asarray(fixture_poses, np.float32)
        return _in_numpy(self._programs.load(flat.astype(np.float32), poses, self._id))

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
        origin = self.spec.origin
        if not (self.spec.is_stock or (origin and not origin.starts)):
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
        moved = self._programs.step(
            batch, np.array(actions)[rows], absolute, np.arange(size) < count
        )
        fields, tree = jax.tree.flatten(_in_numpy(moved))
        return [jax.tree.unflatten(tree, [field[env] for field in fields]) for env in range(count)]

    @functools.cached_property
    def _official(self) -> tuple[np.ndarray, Starts]:
        load = functools.partial(official_starts, self.spec, self.model)
        return load(corrected=False).flat_states(), load(corrected=True)


# Scripts often close an env and make the same one again.
_recent = functools.lru_cache(maxsize=1)(UpstreamTask)
_recent_programs = functools.lru_cache(maxsize=1)(_Programs)


def _in_numpy(state: State) -> State:
    return jax.tree.map(np.asarray, state)
