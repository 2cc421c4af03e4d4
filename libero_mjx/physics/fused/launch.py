"""Calls a kernel from a JAX program: one launch on a GPU, and one for each thread on a CPU."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import warp as wp

from libero_mjx._jax.devices import on_cpu
from libero_mjx._warp.arrays import MOST_SCRATCH_BYTES
from libero_mjx._warp.cpu_call import call_on_threads
from libero_mjx.physics.engine import Physics
from libero_mjx.physics.fused.kernel import TICKETS
from libero_mjx.physics.fused.tables import Tables

# Envs diverge, so small blocks spread a batch over more of the GPU at no cost.
_BLOCK = 32


class Launcher:
    """The kernel takes the tables, any further constants, the envs' rows, tickets and scratch."""

    def __init__(self, kernel: wp.Kernel, tables: Tables, threads: int, on_host: bool) -> None:
        self._kernel, self._tables = kernel, tables
        self._threads, self._on_host = threads, on_host

    def __call__(
        self, scene: jax.Array, physics: Physics, commands: jax.Array, *constants: np.ndarray
    ) -> dict[str, jax.Array]:
        """Gives the fields of `Env`, as the kernel has left them."""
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
        rows = self._run([self._tables.words, *constants], rows) if count else rows
        return {name: rows[:, where] for name, where in columns.items()}

    def _run(self, constants: Sequence[np.ndarray], rows: jax.Array) -> jax.Array:
        kernel, size = self._kernel, self._tables.scratch_bytes
        uses_threads = on_cpu() or self._on_host
        workers = self._threads if uses_threads else max(1, MOST_SCRATCH_BYTES // size)
        shape = min(workers, len(rows)), size // self._tables.words.itemsize
        tickets = jnp.zeros(TICKETS, jnp.int32)
        if on_cpu():
            scratch = jax.ShapeDtypeStruct(shape, jnp.int32)
            return call_on_threads(kernel, constants, [rows, tickets], [scratch])[0]
        if self._on_host:
            run = functools.partial(_run_on_host, kernel, constants, shape)
            return jax.pure_callback(run, rows, rows)
        dims = {"scratch": shape}
        call = _gpu_call(kernel)
        return call(*constants, rows, tickets, launch_dims=shape[0], output_dims=dims)[0]


@functools.cache  # Warp keeps each for good. It holds no scene.
def _gpu_call(kernel: wp.Kernel) -> Callable[..., Sequence[jax.Array]]:
    return wp.jax_kernel(
        kernel,
        num_outputs=3,
        in_out_argnames=["envs", "tickets"],
        block_dim=_BLOCK,
        module_preload_mode=wp.JaxModulePreloadMode.NONE,
    )


def _run_on_host(
    kernel: wp.Kernel,
    constants: Sequence[np.ndarray],
    scratch_shape: tuple[int, int],
    rows: jax.Array,
) -> np.ndarray:
    """From a program on a GPU. A launch on a CPU uses one thread, and frees the GIL."""
    envs = wp.array(np.asarray(rows), dtype=float, device="cpu")
    arguments = [
        *(wp.array(words, dtype=int, device="cpu", copy=False) for words in constants),
        envs,
        wp.zeros(TICKETS, dtype=int, device="cpu"),
        wp.empty(scratch_shape, dtype=int, device="cpu"),
    ]
    kernel.module.load("cpu", block_dim=1)  # or else each thread would build it
    with ThreadPoolExecutor(workers := scratch_shape[0]) as pool:
        launch = functools.partial(wp.launch, kernel, 1, device="cpu", block_dim=1)
        list(pool.map(launch, [arguments] * workers))
    return envs.numpy()
