"""Calls the kernel from a JAX program: on XLA's threads on a CPU, and in one launch on a GPU."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import warp as wp

from libero_mjx._jax.devices import on_cpu
from libero_mjx._warp.arrays import MOST_SCRATCH_BYTES
from libero_mjx._warp.cpu_call import call_on_threads
from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.render.raster import data
from libero_mjx.render.raster.assets import ASSETS
from libero_mjx.render.raster.kernel import draw_pictures
from libero_mjx.render.raster.lanes import WARP_SIZE
from libero_mjx.render.raster.tables import SceneArrays, build_tables
from libero_mjx.render.stage import FORMATS, Shot

_OUTPUTS = {"rgb": data.RGB, "depth": data.DEPTH, "segmentation": data.SEGMENTATION}


class RasterRenderer:
    def __init__(self, scenes: Sequence[SceneArrays], threads: int) -> None:
        quieten_warp()
        self._tables, self._threads = build_tables(scenes), threads

    def draw(self, scene: jax.Array, shots: Shot, size: tuple[int, int], output: str) -> jax.Array:
        (height, width), (channels, dtype), count = size, FORMATS[output], len(scene)
        if not count:
            return jnp.zeros((0, *size, *channels), dtype)
        words, scratch_bytes = self._tables
        regions = count * -(-height // data.REGION_HEIGHT) * -(-width // data.REGION_WIDTH)
        workers = min(regions, self._threads if on_cpu() else MOST_SCRATCH_BYTES // scratch_bytes)
        pixel_bytes = 3 if output == "rgb" else np.dtype(dtype).itemsize
        results = {
            "pictures": jax.ShapeDtypeStruct((count, height * width * pixel_bytes), np.uint8),
            "scratch": jax.ShapeDtypeStruct((workers, scratch_bytes // words.itemsize), np.int32),
        }
        rows = _rows(scene, shots)
        control = jnp.array([_OUTPUTS[output], height, width, 0, 0], jnp.int32)
        if on_cpu():
            assets, written = ASSETS.addresses.ctypes.data, list(results.values())
            drawn = call_on_threads(draw_pictures, [words, rows], [control], written, assets)
        else:
            shapes = {name: result.shape for name, result in results.items()}
            drawn = _gpu_call()(words, rows, control, output_dims=shapes)
        pixels = drawn[1].reshape(count, height, width, pixel_bytes)
        return jax.lax.bitcast_convert_type(pixels, dtype)


def _rows(scene: jax.Array, shots: Shot) -> jax.Array:
    """As `data.Shot` and `data.GeomInShot` lay them out. The sky moves with the camera."""
    camera = shots.camera
    upright_and_white = np.tile([1, 0, 0, 0, 1, 1, 1, 1], (len(scene), 1))
    geoms = jnp.dstack([shots.geom_pos, shots.geom_quat, shots.geom_rgba]).reshape(len(scene), -1)
    columns = [scene, camera.pos, camera.quat, camera.fovy, shots.light, shots.headlight]
    return jnp.column_stack([*columns, camera.pos, upright_and_white, geoms]).astype(jnp.float32)


@functools.cache  # Warp keeps each for good. It holds no scene.
def _gpu_call() -> Callable[..., Sequence[jax.Array]]:
    return wp.jax_callable(
        _launch,
        num_outputs=3,
        in_out_argnames=["control"],
        graph_mode=wp.JaxCallableGraphMode.NONE,
    )


def _launch(
    tables: wp.array[int],
    shots: wp.array2d[float],
    control: wp.array[int],
    pictures: wp.array2d[wp.uint8],
    scratch: wp.array2d[int],
) -> None:
    """Each worker is one block, of one warp."""
    device = wp.get_device(scratch.device)
    lanes = WARP_SIZE if device.is_cuda else 1
    arguments = [tables, shots, control, pictures, scratch, ASSETS.addresses_on(device)]
    workers = scratch.shape[0]  # type: ignore[attr-defined]
    wp.launch(draw_pictures, workers * lanes, arguments, device=device, block_dim=lanes)
