"""Ways to cover a line with vectors, so that the whole ones need no mask.

A mask is slow on processors before AVX-512, above all one that varies.
"""

from runner.kernels.simd.types import Simd, kernel


@kernel
def whole_then_rest(simd: Simd, length: int, part: int) -> tuple[int, int, int]:
    """(begin, end, count) for `part` in `unrolled(2)`: first the whole vectors, and then the rest.
    The loop from begin to end must be followed by `keep_loops_apart`."""
    whole = length - length % simd.lanes
    return (whole, length, length - whole) if part else (0, whole, simd.lanes)


@kernel
def moved_back(simd: Simd, start: int, length: int) -> tuple[int, int]:
    """(start, count) of a vector. The last moves back to end with the line, and repeats a part."""
    count = min(length, simd.lanes)
    return min(start, length - count), count
