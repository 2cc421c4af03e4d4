"""Calls the kernel from a JAX program: one launch on a GPU, and one for each thread on a CPU."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp as wp

from libero_mjx.batching import on_cpu
from libero_mjx.control.controller import Command, Controller
from libero_mjx.faults import Fault
from libero_mjx.physics.engine import SUBSTEPS, Advanced, Physics
from libero_mjx.physics.fused.kernel import control_step
from libero_mjx.physics.fused.tables import build_tables
from libero_mjx.physics.warp_setup import quieten_warp

# On a GPU, a batch that would need more than this is shared out among fewer threads.
_MOST_SCRATCH_BYTES = 2**31 - 1
# Envs diverge, so small blocks spread a batch over more of the GPU at no cost.
_BLOCK = 32
# Threads are made only when they are needed.
_helpers = ThreadPoolExecutor(4096, "libero_mjx")
_CALL: dict[str, Any] = {
    "num_outputs": 3,
    "in_out_argnames": ["envs", "taken"],
    "module_preload_mode": wp.JaxModulePreloadMode.NONE,
}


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
        self._tables = build_tables(
            models, controller, max_contacts=max_contacts, sleep=sleep, substeps=SUBSTEPS
        )
        self._threads, self._on_host = threads, on_host

    def advance(
        self, scene: jax.Array, physics: Physics, command: Command, absolute: bool
    ) -> Advanced:
        count, columns = len(scene), self._tables.env_fields
        fields = physics._asdict() | {
            "scene": scene,
            "fault": jnp.full(count, Fault.UNKNOWN.value),  # stays if Ctrl-C cuts the launch short
            "action": command.action.T,
            "is_absolute": jnp.full(count, absolute),
            "target_rot": jnp.moveaxis(command.target.rot, -1, 0),
            "gripper": command.gripper,
            "just_reset": command.just_reset,
        }
        if not physics.scales.shape[1]:
            fields["scales"] = jnp.ones((count, columns["scales"].stop - columns["scales"].start))
        parts = [
            fields[name].reshape(count, where.stop - where.start) for name, where in columns.items()
        ]
        rows = jnp.concatenate(parts, axis=1, dtype=jnp.float32)

        rows = self._run(rows) if count else rows
        moved = physics._replace(
            qpos=rows[:, columns["qpos"]],
            qvel=rows[:, columns["qvel"]],
            warm_start=rows[:, columns["warm_start"]],
            sleep=rows[:, columns["sleep"]].astype(jnp.int32),
        )
        target_rot = rows[:, columns["target_rot"]].T.reshape(3, 3, count)
        command = command._replace(
            target=command.target._replace(rot=target_rot),
            gripper=rows[:, columns["gripper"].start],
            just_reset=jnp.zeros_like(command.just_reset),
        )
        return Advanced(moved, command, rows[:, columns["fault"].start].astype(jnp.int32))

    def _run(self, rows: jax.Array) -> jax.Array:
        words, size = self._tables.words, self._tables.scratch_bytes
        uses_threads = on_cpu() or self._on_host
        workers = self._threads if uses_threads else max(1, _MOST_SCRATCH_BYTES // size)
        shape = min(workers, len(rows)), size // words.itemsize
        if uses_threads and not on_cpu():
            return jax.pure_callback(functools.partial(_run_on_host, words, shape), rows, rows)
        taken, dims = jnp.zeros(1, jnp.int32), {"scratch": shape}
        if uses_threads and shape[0] > 1:
            return _threads_from_jax()(words, rows, taken, output_dims=dims)[0]
        launch = _launch_from_jax(1 if uses_threads else _BLOCK)
        return launch(words, 0, rows, taken, launch_dims=shape[0], output_dims=dims)[0]


def _launch_on_threads(
    tables: wp.array[int], envs: wp.array2d[float], taken: wp.array[int], scratch: wp.array2d[int]
) -> None:
    """As many as `scratch` has rows. A launch on a CPU uses one thread, and frees the GIL."""

    def launch(worker: int) -> None:
        wp.launch(
            control_step, 1, [tables, worker, envs, taken, scratch], device="cpu", block_dim=1
        )

    control_step.module.load(envs.device, 1)  # or else each thread would build it
    others = []
    try:
        with contextlib.suppress(RuntimeError):  # there are no helpers once `main` has returned
            for worker in range(1, scratch.shape[0]):  # type: ignore[attr-defined]
                others.append(_helpers.submit(launch, worker))
        launch(0)
    finally:  # they write to the caller's memory
        for other in others:
            if not other.cancel():
                other.result()


# These are made once for the process, since Warp keeps each for good. They hold no scene.
@functools.cache
def _launch_from_jax(block: int) -> Callable[..., Sequence[jax.Array]]:
    return wp.jax_kernel(control_step, block_dim=block, **_CALL)


@functools.cache
def _threads_from_jax() -> Callable[..., Sequence[jax.Array]]:
    return wp.jax_callable(_launch_on_threads, graph_mode=wp.JaxCallableGraphMode.NONE, **_CALL)


def _run_on_host(words: np.ndarray, scratch_shape: tuple[int, int], rows: jax.Array) -> np.ndarray:
    envs = wp.array(np.asarray(rows), dtype=float, device="cpu")
    scratch: Any = wp.empty(scratch_shape, dtype=int, device="cpu")
    tables = wp.array(words, dtype=int, device="cpu", copy=False)
    _launch_on_threads(tables, envs, wp.zeros(1, dtype=int, device="cpu"), scratch)
    return envs.numpy()
