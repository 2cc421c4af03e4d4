"""Where JAX's work runs."""

import contextlib
import os
from collections.abc import Iterator

import jax
import jax.extend

from libero_mjx.errors import UnavailableError


def on_cpu() -> bool:
    """Whether what is traced now will run on the CPU. It follows `jax.default_device`."""
    device = jax.config.values["jax_default_device"] or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def on_cuda() -> bool:
    return not on_cpu() and "cuda" in jax.extend.backend.get_backend().platform_version.lower()


@contextlib.contextmanager
def on_host(wanted: bool = True) -> Iterator[None]:
    """Within this, JAX works as it would on a machine with no GPU. It is a decorator too."""
    if wanted and not on_cpu() and can_call_host():
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            yield
    else:
        yield


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def can_call_host() -> bool:
    """JAX's host callbacks need its CPU backend, which `JAX_PLATFORMS=cuda` leaves out."""
    try:
        return bool(jax.local_devices(backend="cpu"))
    except RuntimeError:
        return False


def require_host(what: str) -> None:
    if not can_call_host():
        raise UnavailableError(f"{what} needs JAX's CPU backend: set JAX_PLATFORMS=cuda,cpu.")
