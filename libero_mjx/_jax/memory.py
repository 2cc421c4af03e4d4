"""Keeps the process within its memory: batches that cannot fit, and envs that were dropped."""

import gc
import math
import weakref
from typing import Any

import jax
import psutil

from libero_mjx._jax.devices import on_cpu
from libero_mjx.errors import BatchTooLargeError

_dropped: list[None] = []


def collect_after(env: object) -> None:
    weakref.finalize(env, _dropped.append, None).atexit = False


def collect_dropped_envs() -> None:
    """Compiled programs form cycles, and Python alone would let a gigabyte of them pile up."""
    if _dropped:
        _dropped.clear()
        gc.collect()


def check_fits(envs: int, arrays: Any) -> None:
    """Refuses a batch while it is traced, before the system would end the process.

    `arrays` are those that go into and come out of one call, so the need is a lower bound.
    """
    needed = sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(arrays))
    if needed > (capacity := _capacity()):
        raise BatchTooLargeError(
            f"A batch of {envs:,} envs needs at least {needed / 1e9:,.1f} GB of memory, and there "
            f"are {capacity / 1e9:,.1f} GB. Use fewer envs at a time, or smaller pictures."
        )


def _capacity() -> int:
    devices = [] if on_cpu() else jax.local_devices()
    limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in devices]
    return (sum(limits) or psutil.virtual_memory().total) * jax.process_count()
