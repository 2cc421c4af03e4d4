"""Arrays that are quick to index.

At each access, Warp multiplies by a stride and adds the array's length to a negative index. The
compiler drops both if it knows the stride, and that the length is zero. So the kernel's arrays
claim to be empty, unless Warp's debug mode is on to check bounds, and `count_of` knows better.
"""

from typing import Any

import warp as wp

CHECKS_BOUNDS = wp.config.mode == "debug"
UNKNOWN_LENGTH = 2**31 - 1 if CHECKS_BOUNDS else 0
COUNT_AXIS = 1  # the unused entry of a shape in which `packing.opener` leaves the true length
# Warp's offsets have 32 bits. On a GPU, work that would need more is shared among fewer threads.
MOST_SCRATCH_BYTES = 2**31 - 1


@wp.func(inline=True)
def words_at(address: wp.uint64) -> wp.array[int]:
    return wp.array(ptr=address, shape=(UNKNOWN_LENGTH,), dtype=int)


@wp.func(inline=True)
def count_of(array: wp.array[Any]) -> int:
    return array.shape[COUNT_AXIS]


@wp.func(inline=True)
def tail(array: wp.array[Any], start: int) -> Any:
    """The rest of an array. It also tells the compiler about one that came through a call."""
    length = array.shape[0] - start if wp.static(CHECKS_BOUNDS) else 0
    return wp.array(ptr=wp.address_of(array[start]), shape=(length,), dtype=array.dtype)
