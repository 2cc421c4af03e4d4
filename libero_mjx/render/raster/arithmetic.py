"""Arithmetic without branches or library calls, either of which would keep a loop from SIMD."""

from typing import Any

import warp as wp

from libero_mjx.render.raster.lanes import inlined

HUGE = 1e30
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


def _returning(on_cpu: str, on_gpu: str) -> str:
    return f"#ifdef __CUDA_ARCH__\nreturn {on_gpu};\n#else\nreturn {on_cpu};\n#endif\n"


@wp.func_native(_returning("__builtin_elementwise_floor(x)", "floorf(x)"))
def floor(x: float) -> float: ...


@wp.func_native(_returning("__builtin_bit_cast(int, x)", "__float_as_int(x)"))
def bits_of(x: float) -> int: ...


@wp.func_native(_returning("__builtin_bit_cast(float, bits)", "__int_as_float(bits)"))
def from_bits(bits: int) -> float: ...


@wp.func_native(_returning("__builtin_elementwise_sqrt(x)", "sqrtf(x)"))
def sqrt(x: float) -> float: ...


@inlined
def least(x: Any, limit: Any) -> Any:
    """Gives `limit` for NaN."""
    return wp.where(x < limit, x, limit)


@inlined
def most(x: Any, limit: Any) -> Any:
    """Gives `limit` for NaN."""
    return wp.where(x > limit, x, limit)


@inlined
def clamp(x: Any, low: Any, high: Any) -> Any:
    return least(most(x, low), high)


@inlined
def saturate(rgb: wp.vec3) -> wp.vec3:
    return wp.vec3(clamp(rgb[0], 0.0, 1.0), clamp(rgb[1], 0.0, 1.0), clamp(rgb[2], 0.0, 1.0))


@inlined
def inverse_sqrt(x: float) -> float:
    """Good to 5e-6. Halving the exponent gives a guess, and two of Newton's steps mend it."""
    guess = from_bits(0x5F375A86 - (bits_of(x) >> 1))
    for _ in range(2):
        guess *= 1.5 - 0.5 * x * guess * guess
    return guess


@inlined
def unit(vector: wp.vec3) -> wp.vec3:
    return vector * inverse_sqrt(wp.dot(vector, vector) + 1e-20)


@inlined
def rough_log2(x: float) -> float:
    """Exact at powers of two, and straight between them."""
    return float(bits_of(x)) * wp.static(2.0**-_MANTISSA_BITS) - float(_EXPONENT_BIAS)


@inlined
def power(base: float, exponent: float) -> float:
    """For a base of at most 1, good to 1e-4 for exponents up to OpenGL's limit of 128."""
    bits = bits_of(most(base, 1e-30))
    octave = (bits - bits_of(0.70710678)) >> _MANTISSA_BITS
    mantissa = from_bits(bits - (octave << _MANTISSA_BITS))
    # The series of ln(m) = 2 atanh((m - 1) / (m + 1)), and then that of exp.
    z = (mantissa - 1.0) / (mantissa + 1.0)
    log2 = float(octave) + 2.88539008 * z * (1.0 + z * z * (1.0 / 3.0 + z * z * 0.2))
    wanted = most(log2 * exponent, -30.0)
    whole = floor(wanted + 0.5)
    x = (wanted - whole) * 0.69314718
    exp = 1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0))))
    return from_bits(bits_of(exp) + (int(whole) << _MANTISSA_BITS))


@inlined
def unpack_rgb(word: int) -> wp.vec3:
    """Out of 255."""
    return wp.vec3(float(word & 255), float((word >> 8) & 255), float((word >> 16) & 255))


@inlined
def pack_rgb(rgb: wp.vec3) -> int:
    return _byte(rgb[0]) | (_byte(rgb[1]) << 8) | (_byte(rgb[2]) << 16)


@inlined
def _byte(value: float) -> int:
    return int(clamp(value, 0.0, 255.0) + 0.5)
