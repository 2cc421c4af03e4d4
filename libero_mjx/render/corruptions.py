"""The five corruptions of LIBERO-Plus, each at ten levels. Their sizes are in pixels.

Each takes one uint8 frame, bottom row first, a level from 0 to 9, and its random draws.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import Array, row

LEVELS = 10
FOG_SIZE = 256

_MOTION_RADIUS = np.array([5, 8, 10, 12, 15, 18, 20, 25, 30, 35], np.int32)
_MOTION_SIGMA = np.array([2, 3, 4, 5, 6, 8, 10, 12, 15, 20], np.float32)
_GAUSSIAN_SIGMA = np.arange(1.0, 11)
_ZOOM_STEP = (0.01, 0.01, 0.02, 0.02, 0.03, 0.01, 0.01, 0.02, 0.02, 0.03)
_ZOOM_COUNT = np.array([12, 16, 11, 13, 11, 37, 41, 23, 26, 19], np.int32)
_FOG_AMOUNT = np.arange(1, 11, dtype=np.float32) / 2
_FOG_DECAY = np.array([3, 2.8, 2.5, 2.2, 2, 1.8, 1.6, 1.5, 1.4, 1.3], np.float32)
_GLASS_SIGMA = np.array([0.5, 0.7, 0.9, 1, 1.1, 1.3, 1.5, 1.8, 2.2, 2.5])
GLASS_REACH = np.array([1, 1, 2, 2, 3, 3, 4, 4, 5, 5], np.int32)
GLASS_PASSES = np.array([3, 3, 3, 2, 2, 2, 2, 2, 1, 1], np.int32)
# More than float32 loses. Glass truncates twice, and a nudge each way keeps it within one level.
_NUDGE = 1e-3


def motion_blur(frame: jax.Array, level: jax.Array, degrees: jax.Array) -> jax.Array:
    """ImageMagick's. Its kernel lies to one side, so the picture also shifts."""
    reach, sigma = 2 * int(_MOTION_RADIUS.max()), row(_MOTION_SIGMA, level)
    taps, count = np.arange(reach + 1, dtype=np.float32), 2 * row(_MOTION_RADIUS, level) + 1
    weights = jnp.where(taps < count, jnp.exp(-(taps**2) / (2 * sigma**2)), 0)
    way = jnp.stack([jnp.sin(jnp.radians(degrees)), jnp.cos(jnp.radians(degrees))])
    corners = reach + jnp.ceil(taps[:, None] * way - 0.5).astype(jnp.int32)
    padded = jnp.pad(frame, ((reach, reach), (reach, reach), (0, 0)), mode="edge")

    def add(tap: jax.Array, total: jax.Array) -> jax.Array:
        shifted = jax.lax.dynamic_slice(padded, (*corners[tap], np.int32(0)), frame.shape)
        return total + weights[tap] * shifted

    total = jax.lax.fori_loop(0, count, add, jnp.zeros(frame.shape, jnp.float32))
    return _truncated(total / weights.sum() + 0.5)


def gaussian_blur(frame: jax.Array, level: jax.Array, _: None = None) -> jax.Array:
    return _truncated(_blurred(frame, row(_gaussian_kernels(_GAUSSIAN_SIGMA), level)))


def zoom_blur(frame: jax.Array, level: jax.Array, _: None = None) -> jax.Array:
    """The mean of the frame and of ever larger zooms into its middle."""
    pixels, count = frame.astype(jnp.float32), row(_ZOOM_COUNT, level)
    sources = [row(_zoom_sources(size), level) for size in frame.shape[:2]]

    def add(zoom: jax.Array, total: jax.Array) -> jax.Array:
        zoomed = pixels
        for axis, (below, share) in enumerate(sources):
            low, high = (jnp.take(zoomed, below[zoom] + k, axis, mode="clip") for k in (0, 1))
            zoomed = low + (high - low) * share[zoom].reshape(-1, *[1] * (2 - axis))
        return total + zoomed

    return _truncated(jax.lax.fori_loop(0, count, add, pixels) / (count + 1))


def fog(frame: jax.Array, level: jax.Array, draws: jax.Array) -> jax.Array:
    """`draws` are uniform in [-1, 1], one for each point of the map.

    Plus refuses a frame that is larger than the map. Here the map repeats, which leaves no seam.
    """
    density = _diamond_square(draws, row(_FOG_DECAY, level))
    height, width, _ = frame.shape
    repeats = math.ceil(height / FOG_SIZE), math.ceil(width / FOG_SIZE)
    amount, peak = 255 * row(_FOG_AMOUNT, level), frame.max().astype(jnp.float32)
    fogged = frame + amount * jnp.tile(density, repeats)[:height, :width, None]
    return _truncated(fogged * peak / (peak + amount))


def glass_blur(frame: jax.Array, level: jax.Array, offsets: jax.Array) -> jax.Array:
    """`offsets` has the shape (3 passes, height, width, 2): rows, and then columns."""
    kernel = row(_gaussian_kernels(_GLASS_SIGMA), level)
    frame = _truncated(_blurred(frame, kernel) + _NUDGE)
    frame = jax.lax.fori_loop(
        0,
        row(GLASS_PASSES, level),
        lambda turn, frame: _scattered(frame, offsets[turn], row(GLASS_REACH, level)),
        frame,
    )
    return _truncated(_blurred(frame, kernel) - _NUDGE)


class Corruption(NamedTuple):
    apply: Callable[[jax.Array, jax.Array, Any], jax.Array]
    draw: Callable[[jax.Array, jax.Array, tuple[int, ...]], Any] = lambda *_: (
        None
    )  # key, level, size


def _glass_offsets(key: jax.Array, level: jax.Array, size: tuple[int, ...]) -> jax.Array:
    reach = row(GLASS_REACH, level)
    return jax.random.randint(key, (GLASS_PASSES.max(), *size, 2), -reach, reach, jnp.int32)


# Plus's noise n is the kind (n - 1) // 10.
CORRUPTIONS = (
    Corruption(motion_blur, lambda key, *_: jax.random.uniform(key, (), "f4", -45, 45)),
    Corruption(gaussian_blur),
    Corruption(zoom_blur),
    Corruption(fog, lambda key, *_: jax.random.uniform(key, (FOG_SIZE, FOG_SIZE), "f4", -1, 1)),
    Corruption(glass_blur, _glass_offsets),
)


def _truncated(values: jax.Array) -> jax.Array:
    return values.clip(0, 255).astype(jnp.uint8)


def _gaussian_kernels(sigmas: np.ndarray) -> np.ndarray:
    """Each is cut at four deviations, as SciPy's is."""
    radii = (4 * sigmas[:, None] + 0.5).astype(int)
    offsets = np.arange(-radii.max(), radii.max() + 1)
    weights = np.exp(-((offsets / sigmas[:, None]) ** 2) / 2) * (abs(offsets) <= radii)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _blurred(frame: jax.Array, kernel: Array) -> jax.Array:
    """With the edges repeated."""

    def along(size: int) -> jax.Array:
        pixels = np.arange(size)[:, None]
        sources = (pixels + np.arange(len(kernel)) - len(kernel) // 2).clip(0, size - 1)
        return jnp.zeros((size, size), jnp.float32).at[pixels, sources].add(kernel)

    rows, columns = map(along, frame.shape[:2])
    # A GPU would otherwise multiply with ten bits.
    return jnp.einsum("ij,jkc,lk->ilc", rows, frame.astype("f4"), columns, precision="highest")


def _zoom_sources(size: int) -> tuple[np.ndarray, np.ndarray]:
    """By level, zoom and pixel: the pixel before where it is read, and the share of the next."""
    places = np.zeros((LEVELS, _ZOOM_COUNT.max(), size))
    for level, (step, count) in enumerate(zip(_ZOOM_STEP, _ZOOM_COUNT, strict=True)):
        # As `np.arange` rounds them, which decides the size of some crops.
        for index, zoom in enumerate(1 + np.arange(count) * ((1 + step) - 1)):
            crop = math.ceil(size / zoom)
            enlarged = round(crop * zoom)
            kept = (enlarged - size) // 2 + np.arange(size)
            places[level, index] = (size - crop) // 2 + kept * (crop - 1) / max(enlarged - 1, 1)
    return places.astype(np.int32), (places % 1).astype(np.float32)


def _diamond_square(draws: jax.Array, decay: Array) -> jax.Array:
    """A map from 0 to 1 that wraps at its edges."""

    def interleaved(even: jax.Array, odd: jax.Array, axis: int) -> jax.Array:
        joined = jnp.stack([even, odd], axis + 1)
        return joined.reshape(len(even) * (2 - axis), -1)

    corners = jnp.zeros((1, 1), jnp.float32)
    for halving in range(int(math.log2(FOG_SIZE))):
        half = FOG_SIZE >> (halving + 1)
        noise = draws[::half, ::half] / decay ** (2 * halving)
        across, down = corners + jnp.roll(corners, -1, 1), corners + jnp.roll(corners, -1, 0)
        centres = (across + jnp.roll(across, -1, 0)) / 4 + noise[1::2, 1::2]
        on_rows = (across + centres + jnp.roll(centres, 1, 0)) / 4 + noise[::2, 1::2]
        on_columns = (down + centres + jnp.roll(centres, 1, 1)) / 4 + noise[1::2, ::2]
        corners = interleaved(
            interleaved(corners, on_rows, 1), interleaved(on_columns, centres, 1), 0
        )
    return (corners - corners.min()) / jnp.ptp(corners)


def _scattered(frame: jax.Array, offsets: jax.Array, reach: Array) -> jax.Array:
    """Plus visits the pixels from the last to the first, and copies a neighbour into each.

    A neighbour that was visited before holds a copy already. Pointer jumping follows those chains.
    """
    size = np.array(frame.shape[:2], np.int32)
    places = np.moveaxis(np.indices(frame.shape[:2], np.int32), 0, -1)
    is_visited = ((places > reach) & (places <= size - reach)).all(axis=-1).ravel()
    own = np.arange(size.prod(), dtype=np.int32)
    source = jnp.where(is_visited, own + (offsets[..., 0] * size[1] + offsets[..., 1]).ravel(), own)
    is_copy = is_visited[source] & (source > own)

    def jump(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        source, is_copy = carry
        return jnp.where(is_copy, source[source], source), is_copy & is_copy[source]

    source, _ = jax.lax.while_loop(lambda carry: carry[1].any(), jump, (source, is_copy))
    return frame.reshape(-1, 3)[source].reshape(frame.shape)
