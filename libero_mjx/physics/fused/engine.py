"""Calls the kernel from a JAX program: one launch on a GPU, and one for each thread on a CPU."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp as wp

from libero_mjx.batching import on_cpu
from libero_mjx.control.controller import Command, Controller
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
            "action": command.action.T,
            "is_absolute": jnp.full(count, absolute),
            "target_rot": jnp.moveaxis(command.target.rot, -1, 0),
            "gripper": command.gripper,
            "just_reset": command.just_reset,
        }
        if not physics.scales.shape[1]:
            fields["scales"] = jnp.ones((count, columns["scales"].stop - columns["scales"].start))
        rows = jnp.zeros((count, self._tables.env_width), jnp.float32)
        for name, values in fields.items():
            flat = values.reshape(count, math.prod(values.shape[1:])).astype(jnp.float32)
            rows = rows.at[:, columns[name]].set(flat)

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
        taken = jnp.zeros(1, jnp.int32)
        return _launch_from_jax()(words, rows, taken, output_dims={"scratch": shape})[0]


def _launch(
    tables: wp.array[int], envs: wp.array2d[float], taken: wp.array[int], scratch: wp.array2d[int]
) -> None:
    """Runs as many threads as `scratch` has rows."""

    def launch(threads: int, first: int) -> None:
        arguments = [tables, envs, taken, scratch, first]
        wp.launch(control_step, threads, arguments, device=envs.device, block_dim=block)

    block = _BLOCK if envs.device.is_cuda else 1
    if envs.device.is_cuda:
        return launch(len(scratch), 0)
    control_step.module.load(envs.device, block)  # or else each thread would build it
    others = [_helpers.submit(launch, 1, worker) for worker in range(1, len(scratch))]
    launch(1, 0)
    for other in others:
        other.result()


@functools.cache
def _launch_from_jax() -> Callable[..., Sequence[jax.Array]]:
    """One for the process, since Warp keeps each for good. It holds nothing of any scene."""
    return wp.jax_callable(
        _launch,
        num_outputs=3,
        in_out_argnames=["envs", "taken"],
        graph_mode=wp.JaxCallableGraphMode.NONE,
        module_preload_mode=wp.JaxModulePreloadMode.NONE,
    )


def _run_on_host(words: np.ndarray, scratch_shape: tuple[int, int], rows: jax.Array) -> np.ndarray:
    envs = wp.array(np.asarray(rows), dtype=float, device="cpu")
    scratch = wp.empty(scratch_shape, dtype=int, device="cpu")
    tables = wp.array(words, dtype=int, device="cpu", copy=False)
    _launch(tables, envs, wp.zeros(1, dtype=int, device="cpu"), scratch)
    return envs.numpy()
