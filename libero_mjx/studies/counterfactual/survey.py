"""The pilot's experiment from every start of some tasks, without pictures."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from libero_mjx._jax.tables import take
from libero_mjx._util.archives import npz_bytes
from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.suite import Suite, make_suite
from libero_mjx.env.task import make
from libero_mjx.errors import InvalidValueError, LiberoError
from libero_mjx.scene.layout import layout_of
from libero_mjx.sim.snapshots import load_snapshot, save_snapshot
from libero_mjx.studies.counterfactual import artifacts
from libero_mjx.studies.counterfactual.experiment import (
    BRANCHES,
    PROTOCOL,
    Experiment,
    frames_of,
    metrics_of,
)

ARTIFACT = "survey.json"
WAIT_STEPS = 30


class Survey:
    def __init__(self, specs: Sequence[TaskSpec], starts: int, horizon: int, engine: str) -> None:
        self._specs, self._starts, self._horizon, self._engine = specs, starts, horizon, engine

    def cached(self, spec: TaskSpec, folder: Path) -> dict[str, Any] | None:
        artifact = artifacts.read_sealed(folder / ARTIFACT)
        # A user's object files may have changed.
        fits = (
            artifact and artifact.get("recipe") == self._recipe(spec) and layout_of(spec).is_stock
        )
        return artifact if fits else None

    def generate(self, spec: TaskSpec, folder: Path) -> dict[str, Any]:
        if spec in self._refused:
            raise self._refused[spec]
        if isinstance(self._programs, LiberoError):
            raise self._programs
        suite, reset, experiment = self._programs
        task_id = suite.specs.index(spec)
        init_ids = suite.init_ids[task_id][: self._starts]
        states = jax.device_get(reset(np.array(init_ids, np.int32), np.int32(task_id)))
        states = experiment.wait(states, WAIT_STEPS)
        with tempfile.TemporaryDirectory() as scratch:
            save_snapshot(snapshot := Path(scratch, "starts.npz"), states)
            futures = experiment.run(states, lambda: load_snapshot(snapshot))
        if faulted := np.compress(futures.states.fault.any(axis=(1, 2)), init_ids).tolist():
            raise InvalidValueError(f"The simulation of {spec.name} faults in starts {faulted}.")

        frames = frames_of(futures.states, len(spec.object_names))
        metrics = [metrics_of(take(frames, index)) for index in range(len(init_ids))]
        labels = {"init_id": init_ids, "branch_id": [one.branch_id for one in BRANCHES]}
        stored = {
            name: values.astype(np.float32) if values.dtype.kind == "f" else values
            for name, values in frames.items()
        }
        checks = {name: [one[name] for one in futures.validation] for name in futures.validation[0]}
        return artifacts.write_sealed(
            folder / ARTIFACT,
            {
                "recipe": self._recipe(spec),
                "futures": artifacts.store(folder, "futures.npz", npz_bytes(labels | stored)),
                "metrics": {
                    name: float(np.mean([m[name] for m in metrics])) for name in metrics[0]
                },
                "validation": {
                    name: (max if name == "max_state_abs_error" else min)(values)
                    for name, values in checks.items()
                },
                "starts": [
                    {"init_id": init_id, "metrics": measured, "validation": checked}
                    for init_id, measured, checked in zip(
                        init_ids, metrics, futures.validation, strict=True
                    )
                ],
            },
        )

    @functools.cached_property
    def _refused(self) -> dict[TaskSpec, LiberoError]:
        """The tasks of users and of forks that cannot be run. One would spoil the others' batch."""
        refused = {}
        for spec in (spec for spec in self._specs if not spec.is_stock):
            try:
                make(spec, on_host=True, num_starts=self._starts).simulator.starts.unsettled(0)
            except LiberoError as error:
                refused[spec] = error
        return refused

    @functools.cached_property
    def _programs(self) -> tuple[Suite, Any, Experiment] | LiberoError:
        """One for all the tasks, made only if one of them is not cached, and tried only once."""
        try:
            specs = [spec for spec in self._specs if spec not in self._refused]
            suite = make_suite(
                specs, engine=self._engine, on_host=True, protocol=PROTOCOL, num_starts=self._starts
            )
            jax.eval_shape(suite.reset_to, np.int32(suite.init_ids[0][0]), np.int32(0))  # samples
        except LiberoError as error:
            return error
        return suite, jax.jit(jax.vmap(suite.reset_to, (0, None))), Experiment(suite, self._horizon)

    def _recipe(self, spec: TaskSpec) -> dict[str, Any]:
        return {
            "task": spec.name,
            "task_sha256": artifacts.json_sha256(format_task(spec)),
            "num_starts": self._starts,
            "wait_steps": WAIT_STEPS,
            "horizon": self._horizon,
            "simulator_version": artifacts.simulator_version(self._engine, None, [spec]),
            **({"perturbation_sha256": _perturbation_sha256(spec)} if spec.origin else {}),
        }


def _perturbation_sha256(spec: TaskSpec) -> str:
    """Of what a fork's or a folder's task has beside its text."""
    return artifacts.json_sha256(repr((spec.perturbation, vars(spec.origin))))
