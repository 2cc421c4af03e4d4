"""Against plain loops and SciPy. `python -m bench.plus` compares with LIBERO-Plus's own code."""

import jax
import numpy as np
import pytest
from scipy import ndimage

from libero_mjx.render import corruptions

RNG = np.random.default_rng(0)
FRAME = RNG.integers(256, size=(12, 12, 3)).repeat(4, 0).repeat(4, 1).astype(np.uint8)
SIZE = len(FRAME)


def blurred(frame, sigma):
    return (255 * ndimage.gaussian_filter(frame / 255, (sigma, sigma, 0), mode="nearest")).astype(
        int
    )


def assert_within_one_level(ours, expected):
    assert ours.dtype == np.uint8 and abs(np.asarray(ours, int) - expected).max() <= 1


@pytest.mark.parametrize(("level", "radius", "sigma", "degrees"), [(0, 5, 2, 31), (9, 35, 20, -44)])
def test_motion_blur(level, radius, sigma, degrees):
    taps, places = np.arange(2 * radius + 1), np.arange(SIZE)
    weights, total = np.exp(-(taps**2) / (2 * sigma**2)), np.zeros(FRAME.shape)
    for tap, weight in zip(taps, weights, strict=True):
        rows, columns = (
            (places + int(np.ceil(tap * part(np.radians(degrees)) - 0.5))).clip(0, SIZE - 1)
            for part in (np.sin, np.cos)
        )
        total += weight / weights.sum() * FRAME[np.ix_(rows, columns)]
    ours = jax.jit(corruptions.motion_blur)(FRAME, level, np.float32(degrees))
    assert_within_one_level(ours, total.round())


@pytest.mark.parametrize("level", [0, 4, 9])
def test_gaussian_blur(level):
    ours = jax.jit(corruptions.gaussian_blur)(FRAME[:, :40], level)
    assert_within_one_level(ours, blurred(FRAME[:, :40], level + 1))


@pytest.mark.parametrize(("level", "stop", "step"), [(0, 1.11, 0.01), (9, 1.56, 0.03)])
def test_zoom_blur(level, stop, step):
    zooms = [FRAME.astype(float)]
    for zoom in np.arange(1, stop, step):
        side = int(np.ceil(SIZE / zoom))
        middle = slice((SIZE - side) // 2, (SIZE - side) // 2 + side)
        large = ndimage.zoom(zooms[0][middle, middle], (zoom, zoom, 1), order=1, mode="nearest")
        kept = slice((len(large) - SIZE) // 2, (len(large) - SIZE) // 2 + SIZE)
        zooms.append(large[kept, kept])
    ours = jax.jit(corruptions.zoom_blur)(FRAME, level)
    assert_within_one_level(ours, np.mean(zooms, axis=0).astype(int))


def test_fog_is_a_diamond_square_map_that_repeats_in_a_large_frame():
    draws, density = RNG.uniform(-1, 1, (256, 256)).astype(np.float32), np.zeros((256, 256))
    for halving in range(8):
        half = 128 >> halving
        diagonal = [(y, x) for y in (-half, half) for x in (-half, half)]
        straight = [(-half, 0), (half, 0), (0, -half), (0, half)]
        for y, x, around in ((half, half, diagonal), (0, half, straight), (half, 0, straight)):
            mean = sum(np.roll(density, offset, (0, 1)) for offset in around) / 4
            points = np.s_[y :: 2 * half, x :: 2 * half]
            density[points] = (mean + draws / 1.8 ** (2 * halving))[points]
    density = np.tile((density - density.min()) / np.ptp(density), (2, 1))[:288, :SIZE, None]
    frame = np.tile(FRAME // 2, (6, 1, 1))
    peak = frame.max() / 255
    expected = 255 * (frame / 255 + 3 * density) * peak / (peak + 3)
    assert_within_one_level(jax.jit(corruptions.fog)(frame, 5, draws), expected.astype(int))


@pytest.mark.parametrize(("level", "sigma", "reach", "passes"), [(0, 0.5, 1, 3), (6, 1.5, 4, 2)])
def test_glass_blur_copies_in_chains(level, sigma, reach, passes):
    offsets, frame = (
        RNG.integers(-reach, reach, (3, SIZE, SIZE, 2), np.int32),
        blurred(FRAME, sigma),
    )
    for turn in range(passes):
        for y in range(SIZE - reach, reach, -1):
            for x in range(SIZE - reach, reach, -1):
                frame[y, x] = frame[tuple(offsets[turn, y, x] + (y, x))]
    ours = jax.jit(corruptions.glass_blur)(FRAME, level, offsets)
    assert_within_one_level(ours, blurred(frame, sigma))
