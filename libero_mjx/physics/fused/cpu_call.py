"""Runs the kernel inside a JAX program on a CPU, on XLA's own threads and with no Python between.

Warp's own call goes through Python. That costs as much as one env's physics, lets one call run at
a time, and crashes on Ctrl-C. So Warp builds a small handler for XLA's foreign function interface,
`include/xla_handler.h`, and users still need no compiler.
"""

import ctypes
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import warp as wp

from libero_mjx.physics.fused.kernel import TICKETS, control_step

_TARGET = "libero_mjx_control_step"
_JOB_BYTES = 512
_INCLUDE = Path(__file__).resolve().with_name("include")
_in_use: list[object] = []

_BUILD = wp.ModuleBuildOptions(
    extra_cpu_include_dirs=[_INCLUDE, jax.ffi.include_dir()],
    extra_cpu_preamble=f'#define JOB_BYTES {_JOB_BYTES}\n#include "xla_handler.h"',
    extra_build_dependencies=[
        _INCLUDE / "xla_handler.h",
        Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h"),
    ],
)
wp.set_module_options({"enable_backward": False, "extra_build_options": _BUILD})


def step_rows(tables: np.ndarray, rows: jax.Array, scratch_shape: tuple[int, int]) -> jax.Array:
    """On as many threads as the scratch has rows."""
    _register()
    tickets = jnp.zeros(TICKETS, jnp.int32)
    scratch, job = (jax.ShapeDtypeStruct(x, jnp.int32) for x in (scratch_shape, [_JOB_BYTES // 4]))
    results = rows, tickets, scratch, job
    call = jax.ffi.ffi_call(_TARGET, results, input_output_aliases={1: 0, 2: 1})
    return call(tables, rows, tickets)[0]


@wp.func_native("""
xla_handler::kernel = (xla_handler::Kernel)entry;
return (wp::uint64)&xla_handler::handle;
""")
def _handler_of(entry: wp.uint64) -> wp.uint64: ...  # type: ignore[empty-body]


@wp.kernel
def _find_handler(entry: wp.uint64, handler: wp.array[wp.uint64]) -> None:
    handler[0] = _handler_of(entry)  # type: ignore[index]


@functools.cache
def _register() -> None:
    wp.init()
    built = control_step.module.load("cpu", block_dim=1)
    entry = ctypes.cast(built.get_kernel_hooks(control_step).forward, ctypes.c_void_p).value
    handler = wp.zeros(1, wp.uint64, device="cpu")
    wp.launch(_find_handler, 1, [entry, handler], device="cpu")
    # Warp frees a build that nothing holds, if its module is ever built again.
    _in_use.extend([built, _find_handler.module.load("cpu")])
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(int(handler.numpy()[0])), "cpu")
