"""Whether Warp's kernels can run on JAX's device. This loads Warp only if that is a GPU."""

from libero_mjx._jax.devices import on_cuda
from libero_mjx.errors import UnavailableError

LEAST_DRIVER, LEAST_CAPABILITY = 580, 7.5  # of Warp's wheel
WHAT_WARP_NEEDS = (
    f"Warp needs NVIDIA's driver {LEAST_DRIVER} or newer, and compute capability "
    f"{LEAST_CAPABILITY}. To work without the GPU, set JAX_PLATFORMS=cpu."
)


def warp_has_gpu() -> bool:
    """JAX's builds for CUDA 12 run on older drivers and GPUs than Warp does."""
    if not on_cuda():
        return False
    import warp

    from libero_mjx._warp.quiet import quieten_warp

    quieten_warp()
    return any(device.arch >= 10 * LEAST_CAPABILITY for device in warp.get_cuda_devices())


def require_warp_on_device(what: str) -> None:
    if on_cuda() and not warp_has_gpu():
        raise UnavailableError(f"{what} cannot run on this GPU. {WHAT_WARP_NEEDS}")
