"""Calls the kernel from a JAX program: one launch on a GPU, and one for each thread on a CPU."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp as wp

from libero_mjx._jax.devices import on_cpu
from libero_mjx._warp.arrays import MOST_SCRATCH_BYTES
from libero_mjx._warp.cpu_call import call_on_threads
from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.control.controller import Controller
from libero_mjx.physics.engine import SUBSTEPS, Advanced, Physics
from libero_mjx.physics.fused.kernel import TICKETS, control_step
from libero_mjx.physics.fused.tables import build_tables

# Envs diverge, so small blocks spread a batch over more of the GPU at no cost.
_BLOCK = 32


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

    def advance(self, scene: jax.Array, physics: Physics, commands: jax.Array) -> Advanced:
        count, columns = len(scene), self._tables.env_fields
        fields = physics._asdict() | {
            "scene": scene,
            "fault": jnp.zeros(count),
            "command": commands,
            # A state may have room for the objects of tasks that are not loaded.
            "scales": physics.scales[:, : columns["scales"].stop - columns["scales"].start],
        }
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
        fault = rows[:, columns["fault"].start].astype(jnp.int32)
        return Advanced(moved, rows[:, columns["command"]], fault)

    def _run(self, rows: jax.Array) -> jax.Array:
        words, size = self._tables.words, self._tables.scratch_bytes
        uses_threads = on_cpu() or self._on_host
        workers = self._threads if uses_threads else max(1, MOST_SCRATCH_BYTES // size)
        shape = min(workers, len(rows)), size // words.itemsize
        tickets = jnp.zeros(TICKETS, jnp.int32)
        if on_cpu():
            scratch = jax.ShapeDtypeStruct(shape, jnp.int32)
            return call_on_threads(control_step, [words], [rows, tickets], [scratch])[0]
        if self._on_host:
            return jax.pure_callback(functools.partial(_run_on_host, words, shape), rows, rows)
        dims = {"scratch": shape}
        return _gpu_call()(words, rows, tickets, launch_dims=shape[0], output_dims=dims)[0]


@functools.cache  # Warp keeps each for good. It holds no scene.
def _gpu_call() -> Callable[..., Sequence[jax.Array]]:
    return wp.jax_kernel(
        control_step,
        num_outputs=3,
        in_out_argnames=["envs", "tickets"],
        block_dim=_BLOCK,
        module_preload_mode=wp.JaxModulePreloadMode.NONE,
    )


def _run_on_host(words: np.ndarray, scratch_shape: tuple[int, int], rows: jax.Array) -> np.ndarray:
    """From a program on a GPU. A launch on a CPU uses one thread, and frees the GIL."""
    envs = wp.array(np.asarray(rows), dtype=float, device="cpu")
    arguments = [
        wp.array(words, dtype=int, device="cpu", copy=False),
        envs,
        wp.zeros(TICKETS, dtype=int, device="cpu"),
        wp.empty(scratch_shape, dtype=int, device="cpu"),
    ]
    control_step.module.load("cpu", block_dim=1)  # or else each thread would build it
    with ThreadPoolExecutor(workers := scratch_shape[0]) as pool:
        launch = functools.partial(wp.launch, control_step, 1, device="cpu", block_dim=1)
        list(pool.map(launch, [arguments] * workers))
    return envs.numpy()
