"""Keeps JAX from taking three quarters of the GPU's memory as it starts. This loads no JAX."""

import os

_USERS_OWN = ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")


def leave_gpu_memory_free() -> None:
    """For the user's model, and for Warp. It has no effect once JAX has run something."""
    if os.environ.keys().isdisjoint(_USERS_OWN):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
