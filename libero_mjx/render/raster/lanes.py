"""Loops that run as SIMD on a CPU, and on the 32 threads of a warp on a GPU.

Either way one *worker* draws a region of a picture. All its lanes take the same path through the
ordinary code, and share out the items of each `across_lanes` loop. So nothing needs an atomic, and
a picture does not depend on timing.
"""

from collections.abc import Callable

import warp as wp

WARP_SIZE = 32
GRAIN = 16  # items in the widest SIMD register
inlined = wp.func(inline=True)


def across_lanes(function: Callable[..., None]) -> wp.Function:
    """Turns `function(work, given, item)` into `loop(work, given, start, stop)`.

    It runs on past `stop`, to a multiple of `GRAIN` items. No item may read what another writes,
    and `function` must have no branch.
    """
    body = inlined(function)
    work_type, given_type, *_ = function.__annotations__.values()

    @wp.func_native(f"""
    #ifdef __CUDA_ARCH__
    stop += (start - stop) & {GRAIN - 1};
    __syncwarp();
    for (int item = start + threadIdx.x; item < stop; item += {WARP_SIZE})
        {body.native_func}(&work, given, item);
    __syncwarp();
    #else
    #pragma clang loop unroll(disable)
    for (int first = start; first < stop; first += {GRAIN}) {{
        #pragma clang loop vectorize(assume_safety) interleave(disable) unroll(disable)
        for (int lane = 0; lane < {GRAIN}; ++lane) {body.native_func}(&work, given, first + lane);
    }}
    #endif
    """)
    def native_loop(work: work_type, given: given_type, start: int, stop: int) -> None: ...

    @inlined
    def loop(work: work_type, given: given_type, start: int, stop: int) -> None:
        if _never():  # Warp builds only the functions that it sees called
            body(work, given, start)
        native_loop(work, given, start, stop)

    return loop


@wp.func_native("return false;")
def _never() -> bool: ...


@wp.func_native(f"""
int found = 0;
#ifdef __CUDA_ARCH__
for (int first = 0; first < count; first += {WARP_SIZE}) {{
    int item = first + threadIdx.x;
    bool is_set = item < count && flags.data[item];
    unsigned votes = __ballot_sync(~0u, is_set);
    if (is_set) chosen.data[found + __popc(votes & ((1u << threadIdx.x) - 1))] = item;
    found += __popc(votes);
}}
__syncwarp();
if (found && threadIdx.x < {GRAIN}) chosen.data[found + threadIdx.x] = chosen.data[found - 1];
__syncwarp();
#else
typedef int Flags __attribute__((ext_vector_type(64), aligned(4)));
typedef bool Votes __attribute__((ext_vector_type(64)));
int last = 0;
for (int first = 0; first < count; first += 64) {{
    auto votes = __builtin_convertvector(*(Flags*)(flags.data + first), Votes);
    auto bits = __builtin_bit_cast(wp::uint64, votes);
    if (count - first < 64) bits &= (1ull << (count - first)) - 1;
    for (; bits; bits &= bits - 1) chosen.data[found++] = last = first + __builtin_ctzll(bits);
}}
for (int lane = 0; lane < {GRAIN}; ++lane) chosen.data[found + lane] = last;
#endif
return found;
""")
def list_flagged(flags: wp.array[int], count: int, chosen: wp.array[int]) -> int:
    """Lists and counts the flags that are set. The last is repeated for a loop that runs on.

    The flags must come from an `across_lanes` loop, at whose end the lanes wait for each other.
    """
    ...


@wp.func_native("""
#ifdef __CUDA_ARCH__
return __shfl_sync(~0u, threadIdx.x == 0 ? atomicAdd(tickets.data + kind, 1) : 0, 0);
#else
return __atomic_fetch_add(tickets.data + kind, 1, __ATOMIC_RELAXED);
#endif
""")
def take_ticket(tickets: wp.array[int], kind: int) -> int:
    """A number that no other worker gets."""
    ...


@wp.func_native(f"""
#ifdef __CUDA_ARCH__
for (int byte = threadIdx.x; byte < count; byte += {WARP_SIZE})
    ((char*)destination)[byte] = ((char*)source)[byte];
#else
__builtin_memcpy((void*)destination, (void*)source, count);
#endif
""")
def copy_bytes(source: wp.uint64, destination: wp.uint64, count: int) -> None: ...


@wp.func_native("""
#ifndef __CUDA_ARCH__
for (int byte = 0; byte < count; byte += 64) __builtin_prefetch((char*)address + byte);
#endif
""")
def prefetch(address: wp.uint64, count: int) -> None:
    """Asks for some bytes early. A GPU has other warps to run while it waits."""
    ...
