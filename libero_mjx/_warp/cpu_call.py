"""Runs a kernel inside a JAX program on a CPU, on XLA's own threads and with no Python between.

Warp's own call goes through Python. That costs as much as one env's physics, lets one call run at
a time, and crashes on Ctrl-C. So Warp builds a small handler for XLA's foreign function interface,
`include/xla_handler.h`, and users still need no compiler.
"""

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import warp as wp
from jax.typing import ArrayLike

_JOB_BYTES = 1024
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


def call_on_threads(
    kernel: wp.Kernel,
    read: Sequence[ArrayLike],
    changed: Sequence[jax.Array],
    written: Sequence[jax.ShapeDtypeStruct],
    resident: int = 0,
) -> Sequence[jax.Array]:
    """Gives `changed` and `written`. The last of these is scratch, with a row for each thread.

    The kernel takes the arrays in this order. After them it may take one that lies outside JAX, at
    the address `resident`, for as long as the process lives.
    """
    job = jax.ShapeDtypeStruct([_JOB_BYTES // 4], jnp.int32)
    call = jax.ffi.ffi_call(
        _target(kernel, len(read), resident),
        [*changed, *written, job],
        input_output_aliases={len(read) + index: index for index in range(len(changed))},
    )
    return call(*read, *changed)[:-1]


@wp.func_native("return xla_handler::bind(entry, inputs, resident);")
def _handler_for(entry: wp.uint64, inputs: int, resident: wp.uint64) -> wp.uint64: ...  # type: ignore[empty-body]


@wp.kernel
def _bind(entry: wp.uint64, inputs: int, resident: wp.uint64, handler: wp.array[wp.uint64]) -> None:
    handler[0] = _handler_for(entry, inputs, resident)  # type: ignore[index]


@functools.cache
def _target(kernel: wp.Kernel, inputs: int, resident: int) -> str:
    wp.init()
    built = kernel.module.load("cpu", block_dim=1)
    entry = ctypes.cast(built.get_kernel_hooks(kernel).forward, ctypes.c_void_p).value
    handler = wp.zeros(1, wp.uint64, device="cpu")
    wp.launch(_bind, 1, [entry, inputs, resident, handler], device="cpu")
    # Warp frees a build that nothing holds, if its module is ever built again.
    _in_use.extend([built, _bind.module.load("cpu")])
    name = f"libero_mjx_{kernel.key}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(int(handler.numpy()[0])), "cpu")
    return name
