"""What a measurement ran on."""

import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any

import jax

import libero_mjx
from libero_mjx._jax.devices import on_cpu, usable_cores


def describe_machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": usable_cores(),
        "device": "cpu" if on_cpu() else jax.devices()[0].device_kind,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "libero_mjx": libero_mjx.__version__,
        **{name: importlib.metadata.version(name) for name in ("jax", "mujoco-mjx", "warp-lang")},
    }
