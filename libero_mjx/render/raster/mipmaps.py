"""A texture in the form that `texturing.py` reads."""

import numpy as np

from libero_mjx.render.raster.texturing import HEADER_WORDS


def mipmaps(picture: np.ndarray) -> list[np.ndarray]:
    """From the picture itself, of shape (height, width, 3), down to one texel."""
    levels = [picture]
    while max(levels[-1].shape[:2]) > 1:
        levels.append(_halved(_halved(levels[-1], 0), 1))
    return levels


def packed_texture(picture: np.ndarray) -> np.ndarray:
    levels, texels = mipmaps(picture), []
    for level in levels:
        words = np.zeros((level.shape[0] + 2, level.shape[1] + 2, 4), np.uint8)
        words[..., :3] = np.pad(level, ((1, 1), (1, 1), (0, 0)), "wrap")
        texels.append(words.view(np.int32).ravel())
    offsets = np.cumsum([HEADER_WORDS + len(levels), *map(len, texels[:-1])])
    header = [levels[0].shape[1] | levels[0].shape[0] << 16, *offsets]
    return np.concatenate([header, *texels], dtype=np.int32, casting="unsafe")


def _halved(picture: np.ndarray, axis: int) -> np.ndarray:
    """As OpenGL's drivers do it: by a linear look-up at each new texel's centre."""
    length = picture.shape[axis]
    if length % 2 == 0:  # the same, but quick
        even, odd = (picture.swapaxes(0, axis)[start::2].swapaxes(0, axis) for start in (0, 1))
        return (even | odd) - ((even ^ odd) >> 1)
    count = max(length // 2, 1)
    whole, share = np.divmod((np.arange(count) + 0.5) * length / count - 0.5, 1)
    before, after = (picture.take(whole.astype(int) + step, axis, mode="clip") for step in (0, 1))
    share = np.float32(share).reshape(-1, *[1] * (2 - axis))
    return (before * (1 - share) + after * share + 0.5).astype(np.uint8)
