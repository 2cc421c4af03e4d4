"""Trilinear look-ups in a repeating texture.

A texture's first word holds its width and height, and the next ones each mipmap's offset. A mipmap
has a border of one texel that repeats its other side.
"""

import warp as wp

from libero_mjx.render.raster.arithmetic import clamp, floor, least, most, rough_log2
from libero_mjx.render.raster.lanes import inlined

HEADER_WORDS = 1
_RED_AND_BLUE, _GREEN = 0x00FF00FF, 0xFF00


@wp.struct
class Mipmap:
    start: int
    width: int
    height: int


@wp.struct
class Filter:
    """The two mipmaps between which a look-up blends."""

    sharp: Mipmap
    blurred: Mipmap
    blur: int  # in 256ths


@inlined
def filter_for(texture: wp.array[int], by_x: wp.vec2, by_y: wp.vec2) -> Filter:
    """`by_x` and `by_y` are the changes of the texture coordinates from one pixel to the next."""
    size = texture[0]
    width, height = size & 0xFFFF, size >> 16
    texels = wp.vec2(float(width), float(height))
    stride = most(wp.length_sq(wp.cw_mul(by_x, texels)), wp.length_sq(wp.cw_mul(by_y, texels)))
    last = int(rough_log2(most(texels[0], texels[1])))
    level = int(clamp(128.0 * rough_log2(stride), 0.0, float(last << 8)))
    sharp = _mipmap(texture, width, height, level >> 8)
    blurred = _mipmap(texture, width, height, least((level >> 8) + 1, last))
    return Filter(sharp, blurred, level & 255)


@inlined
def _mipmap(texture: wp.array[int], width: int, height: int, level: int) -> Mipmap:
    start = texture[HEADER_WORDS + level]
    return Mipmap(start, most(width >> level, 1), most(height >> level, 1))


@inlined
def trilinear(texture: wp.array[int], chosen: Filter, uv: wp.vec2) -> int:
    sharp, blurred = bilinear(texture, chosen.sharp, uv), bilinear(texture, chosen.blurred, uv)
    return _mix(sharp, blurred, chosen.blur)


@inlined
def bilinear(texture: wp.array[int], mipmap: Mipmap, uv: wp.vec2) -> int:
    x, y = _place(uv[0], mipmap.width), _place(uv[1], mipmap.height)
    below = mipmap.start + (y >> 8) * (mipmap.width + 2) + (x >> 8)
    lower, upper = _pair_at(texture, below), _pair_at(texture, below + mipmap.width + 2)
    left = _mix(int(lower), int(upper), y & 255)
    right = _mix(int(lower >> wp.uint64(32)), int(upper >> wp.uint64(32)), y & 255)
    return _mix(left, right, x & 255)


@inlined
def _place(coordinate: float, texels: int) -> int:
    """In 256ths of a texel, from the centre of the border's first."""
    return int(most(coordinate - floor(coordinate), 0.0) * float(texels << 8) + 128.5)


@wp.func_native("""
#ifdef __CUDA_ARCH__
return unsigned(texture.data[index]) | wp::uint64(texture.data[index + 1]) << 32;
#else
typedef wp::uint64 Unaligned __attribute__((aligned(4), may_alias));
return *(Unaligned*)(texture.data + index);
#endif
""")
def _pair_at(texture: wp.array[int], index: int) -> wp.uint64: ...


@inlined
def _mix(a: int, b: int, share_of_b: int) -> int:
    """Of two packed colours, by 256ths. Red and blue share one multiplication."""
    outer = _mix_masked(a & _RED_AND_BLUE, b & _RED_AND_BLUE, share_of_b, 0x00800080)
    return (outer & _RED_AND_BLUE) | (
        _mix_masked(a & _GREEN, b & _GREEN, share_of_b, 0x8000) & _GREEN
    )


@inlined
def _mix_masked(a: int, b: int, share_of_b: int, half: int) -> int:
    """Unsigned, since the product may wrap."""
    step = wp.uint32(b - a) * wp.uint32(share_of_b) + wp.uint32(half)
    return a + int(step >> wp.uint32(8))
