"""Compiles our kernels for a GPU, with no device, and prints what each thread needs.

python -m bench.cuda_build [--arch 90]
"""

import argparse
import importlib.metadata
import re
import subprocess
import tempfile
import time
from types import ModuleType

import warp as wp

from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.physics.fused import forces
from libero_mjx.physics.fused import kernel as fused
from libero_mjx.physics.mjx import kernel as controller
from libero_mjx.render.raster import kernel as raster

KERNELS = {"fused": fused, "forces": forces, "mjx's controller": controller, "raster": raster}


def resources(kernel: ModuleType, arch: int) -> dict[str, int]:
    """In the words of `cuobjdump`: REG counts registers, and the others are bytes."""
    quieten_warp()
    wp.init()
    files = importlib.metadata.files("nvidia-cuda-cuobjdump") or []
    (cuobjdump,) = (file.locate() for file in files if file.name == "cuobjdump")
    with tempfile.TemporaryDirectory() as folder:
        (cubin,) = wp.compile_aot_module(kernel, arch=arch, module_dir=folder, use_ptx=False)
        report = subprocess.check_output([str(cuobjdump), "-res-usage", cubin], text=True)
    return {name: int(size) for name, size in re.findall(r"(REG|STACK|SHARED):(\d+)", report)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=int, default=90, help="90 is an H100")
    arch = parser.parse_args().arch
    for name, kernel in KERNELS.items():
        started = time.perf_counter()
        used = resources(kernel, arch)
        print(
            f"{name} for sm_{arch}: {used['REG']} registers, {used['STACK']} bytes of stack and "
            f"{used['SHARED']} of shared memory. Built in {time.perf_counter() - started:.0f} s."
        )


if __name__ == "__main__":
    main()
