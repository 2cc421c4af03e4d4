"""Small positive definite matrices, whose lower triangle is stored row by row.

Loops this short spend most of their time on counting. So each routine is written once and built
twice: unrolled for some rows, which it leaves where the matrix ends, and as loops for any size.
"""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.physics.fused.algebra import ONE, TINY, ZERO, real

_TREE_ROWS = 9  # the robot
ISLAND_ROWS = 15  # the robot and an object
_ANY_SIZE = 0

reals = wp.array[real]


@wp.func
def triangle(row: int) -> int:
    """Where a row begins."""
    return (row * (row + 1)) >> 1


def factorizer(rows: int, inline: bool = False, first: int = 0) -> wp.Function:
    """The rows before `first` are taken to be done."""

    @wp.func(inline=inline)
    def factorize(matrix: reals, size: int) -> None:
        """Overwrites a matrix with L D Lᵀ: L below the diagonal, and 1 / D on it."""
        entries = tail(matrix, 0)
        for i in range(first, rows if rows else size):
            if i >= size:
                return
            row = tail(entries, triangle(i))
            for j in range(i):
                above = tail(entries, triangle(j))
                entry = row[j]
                for k in range(j):
                    entry -= row[k] * above[k]
                row[j] = entry
            diagonal = row[i]
            pivot = diagonal
            for j in range(i):
                scaled = row[j] * entries[triangle(j) + j]
                pivot -= scaled * row[j]
                row[j] = scaled
            # The pivot of a singular matrix is rounding error, of either sign.
            least = TINY * (diagonal + TINY)
            row[i] = ONE / wp.where(pivot > least, pivot, least)  # `wp.max` also tests for NaN

    return factorize


def substituter(rows: int, inline: bool = False) -> wp.Function:
    last = rows - 1

    @wp.func(inline=inline)
    def substitute(factor: reals, vector: reals, size: int) -> None:
        """Overwrites a vector x with (L D Lᵀ)⁻¹ x."""
        entries, x = tail(factor, 0), tail(vector, 0)
        for i in range(rows if rows else size):
            if i < size:
                row = tail(entries, triangle(i))
                entry = x[i]
                for k in range(i):
                    entry -= row[k] * x[k]
                x[i] = entry
        for i in range(rows if rows else size):
            if i < size:
                x[i] = x[i] * entries[triangle(i) + i]
        for i in range(last if rows else size - 1, 0, -1):
            if i < size:
                row = tail(entries, triangle(i))
                entry = x[i]
                for k in range(i):
                    x[k] = x[k] - row[k] * entry

    return substitute


def _multiplier(rows: int) -> wp.Function:
    @wp.func(inline=True)
    def multiply(matrix: reals, vector: reals, product: reals, size: int) -> None:
        for i in range(rows if rows else size):
            if i >= size:
                return
            row = tail(matrix, triangle(i))
            own = vector[i]
            total = row[i] * own
            for j in range(i):
                total += row[j] * vector[j]
                product[j] = product[j] + row[j] * own
            product[i] = total

    return multiply


def _block_setter(rows: int) -> wp.Function:
    @wp.func(inline=True)
    def set_block(matrix: reals, first: int, block: reals, size: int) -> None:
        """Sets the rows from `first` on to zeros, with a smaller matrix on the diagonal."""
        for i in range(rows if rows else size):
            if i >= size:
                return
            row, source = tail(matrix, triangle(first + i) + first), tail(block, triangle(i))
            for j in range(first):
                matrix[triangle(first + i) + j] = ZERO
            for j in range(i):
                row[j] = source[j]
            row[i] = source[i]

    return set_block


_factorize_top, _factorize_rest = factorizer(ISLAND_ROWS), factorizer(_ANY_SIZE, first=ISLAND_ROWS)
_substitute_unrolled, _substitute_any = substituter(ISLAND_ROWS, True), substituter(_ANY_SIZE)
_multiply_small, _multiply_any = _multiplier(_TREE_ROWS), _multiplier(_ANY_SIZE)
_set_small_block, _set_any_block = _block_setter(_TREE_ROWS), _block_setter(_ANY_SIZE)


@wp.func(inline=True)
def factorize(matrix: reals, size: int) -> None:
    _factorize_top(matrix, size)
    if size > ISLAND_ROWS:
        _factorize_rest(matrix, size)


@wp.func(inline=False)
def _substitute_small(factor: reals, vector: reals, size: int) -> None:
    """Works on a copy, which the compiler can keep in registers."""
    stored, x = tail(vector, 0), wp.zeros(ISLAND_ROWS, dtype=real)
    for i in range(ISLAND_ROWS):
        if i < size:
            x[i] = stored[i]
    _substitute_unrolled(factor, x, size)
    for i in range(ISLAND_ROWS):
        if i < size:
            stored[i] = x[i]


@wp.func(inline=True)
def substitute(factor: reals, vector: reals, size: int) -> None:
    if size <= ISLAND_ROWS:
        _substitute_small(factor, vector, size)
    else:
        _substitute_any(factor, vector, size)


@wp.func(inline=True)
def multiply(matrix: reals, vector: reals, product: reals, size: int) -> None:
    if size <= _TREE_ROWS:
        _multiply_small(matrix, vector, product, size)
    else:
        _multiply_any(matrix, vector, product, size)


@wp.func(inline=True)
def set_block(matrix: reals, first: int, block: reals, size: int) -> None:
    if size <= _TREE_ROWS:
        _set_small_block(matrix, first, block, size)
    else:
        _set_any_block(matrix, first, block, size)
