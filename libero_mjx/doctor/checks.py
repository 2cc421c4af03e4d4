"""What the package needs of a machine. Each check that is not met says how to mend it."""

import dataclasses
import importlib.metadata
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Literal

import jax

from libero_mjx import catalog
from libero_mjx._jax.devices import can_call_host, on_cpu, on_cuda
from libero_mjx._util.files import cache_dir
from libero_mjx._warp.cuda import LEAST_CAPABILITY, LEAST_DRIVER, WHAT_WARP_NEEDS, warp_has_gpu
from libero_mjx.assets.store import fetch
from libero_mjx.errors import LiberoError
from libero_mjx.render import gl_context
from libero_mjx.scene.compiler import stock_files

_WITHOUT_GPU = "To work without the GPU, set JAX_PLATFORMS=cpu."


@dataclasses.dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "problem"]
    found: str
    mend: str | None = None


def check_machine() -> Iterator[Finding]:
    driver, has_gpu = _driver()
    yield driver
    yield (jax_finding := _jax(has_gpu))
    if jax_starts(jax_finding):
        yield _warp()
    yield _opengl(has_gpu)
    yield _files()
    yield _cache()


def jax_starts(finding: Finding) -> bool:
    return not (finding.check == "JAX" and finding.status == "problem")


def _driver() -> tuple[Finding, bool]:
    """And whether there is a GPU that is new enough."""
    if not shutil.which("nvidia-smi"):
        mend = "If this machine has an NVIDIA GPU, install its driver. In Docker, add --gpus all."
        return Finding("Driver", "ok", "There is no NVIDIA driver, so the CPU is used", mend), False
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap,name", "--format=csv,noheader"]
    try:
        lines = subprocess.check_output(query, text=True, stderr=subprocess.STDOUT, timeout=60)
        driver, capability, name = lines.splitlines()[0].split(", ", 2)
        is_old_driver = int(driver.split(".")[0]) < LEAST_DRIVER
        is_old_gpu = float(capability) < LEAST_CAPABILITY
    except (subprocess.SubprocessError, ValueError, IndexError) as error:
        said = str(getattr(error, "output", None) or error).strip()
        mend = f"Restart the machine, or install driver {LEAST_DRIVER} or newer."
        return Finding("Driver", "warning", f"nvidia-smi fails: {said}", mend), False
    found = f"{name}, compute capability {capability}, driver {driver}"
    if is_old_gpu:
        mend = f"Our kernels need compute capability {LEAST_CAPABILITY}. {_WITHOUT_GPU}"
        return Finding("Driver", "warning", found, mend), False
    if is_old_driver:
        return Finding("Driver", "warning", found, f"Install {LEAST_DRIVER} or newer."), False
    return Finding("Driver", "ok", found), True


def _jax(has_gpu: bool) -> Finding:
    platforms = os.environ.get("JAX_PLATFORMS")
    install = "Run: pip install 'libero-mjx[cuda]'"
    try:
        devices = jax.devices()
    except (RuntimeError, AssertionError) as error:  # JAX asserts if it is left with no backend
        found = (
            f"JAX does not start{f' with JAX_PLATFORMS={platforms}' if platforms else ''}. {error}"
        )
        return Finding("JAX", "problem", found.strip(), f"{_WITHOUT_GPU} For the GPU: {install}")
    found = f"{jax.__version__}, on {len(devices)} x {devices[0].device_kind}"
    if has_gpu and on_cpu():
        hidden = [name for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES") if name in os.environ]
        mend = f"Unset {' and '.join(hidden)} to use the GPU." if hidden else install
        return Finding("JAX", "warning", f"{found}, although there is a GPU", mend)
    if not can_call_host():
        found += ", with no CPU backend for small batches and OpenGL"
        return Finding("JAX", "warning", found, "Set JAX_PLATFORMS=cuda,cpu, or unset it.")
    return Finding("JAX", "ok", found)


def _warp() -> Finding:
    version = importlib.metadata.version("warp-lang")
    if on_cpu():
        return Finding("Warp", "ok", f"{version}, on the CPU")
    if warp_has_gpu():
        return Finding("Warp", "ok", f"{version}, on the GPU and the CPU")
    found = f"{version}, which cannot use JAX's device, so physics runs on the CPU"
    return Finding("Warp", "warning", found, WHAT_WARP_NEEDS if on_cuda() else _WITHOUT_GPU)


def _opengl(has_gpu: bool) -> Finding:
    backend, chosen = gl_context.backend(), os.environ.get("MUJOCO_GL")
    unset = f"Unset MUJOCO_GL, which is {chosen!r}. " if chosen else ""
    if backend is None:
        found = "It does not work. Only the renderer 'opengl' needs it, for upstream's own pictures"
        return Finding("OpenGL", "warning", found, unset + gl_context.HOW_TO_INSTALL)
    found = f"{backend}, with {gl_context.driver()}"
    if has_gpu and not gl_context.draws_on_gpu():
        mend = f"{unset}Install libegl1. In Docker, set NVIDIA_DRIVER_CAPABILITIES=all."
        return Finding("OpenGL", "warning", f"{found}, which draws on the CPU and is slow", mend)
    return Finding("OpenGL", "ok", found)


def _files() -> Finding:
    try:
        files = fetch(
            [*map(catalog.bddl_file, catalog.get_task_names()), *sorted(stock_files(visuals=False))]
        )
    except LiberoError as error:
        mend = (
            "Where there is a network, run `libero-mjx download DIR --cameras`. "
            "Copy DIR here, and set LIBERO_MJX_DATA to it."
        )
        return Finding("Files", "problem", str(error), mend)
    return Finding("Files", "ok", f"The {len(files)} that physics needs have the right hashes")


def _cache() -> Finding:
    folder = cache_dir()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        found = f"Cannot write to {folder}: {error.strerror}"
        return Finding("Cache", "warning", found, "Name another folder with LIBERO_MJX_CACHE.")
    return Finding(
        "Cache", "ok", f"{folder}, with {shutil.disk_usage(folder).free / 1e9:.0f} GB free"
    )
