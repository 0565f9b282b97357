"""Column sums of selected rows of a bit matrix, by carry-save adders. It needs no popcount."""

from typing import Any

import numpy as np

from palmjax.kernels import simd

WORD_LANES = 8
_GROUP_SIZE, _PLANES_PER_PASS = 8, 3
_BIT_INDICES = np.arange(32, dtype=np.int32)


@simd.inlined
def _add_bits(a: Any, b: Any, c: Any) -> tuple:
    """A full adder: returns the sum and the carry."""
    differs = a ^ b
    return differs ^ c, (a & b) | (differs & c)


@simd.inlined
def _add_two_rows(rows: Any, indices: Any, start: int, word: int, ones: Any) -> tuple:
    first = simd.load_scalar(indices, start) * rows.shape[1] + word
    second = simd.load_scalar(indices, start + 1) * rows.shape[1] + word
    return _add_bits(simd.load(rows, first, WORD_LANES), simd.load(rows, second, WORD_LANES), ones)


@simd.kernel
def _reduce_rows(rows: Any, indices: Any, counts: Any, weight: int) -> Any:
    """Adds `weight` times the column sums modulo 8 to `counts`, and returns the rows of carries.

    `indices` selects whole groups of rows. The result is padded to whole groups with zeros.
    """
    width, group_count = rows.shape[1], len(indices) // _GROUP_SIZE
    planes = np.zeros((_PLANES_PER_PASS, width), np.uint32)
    carries = np.empty((group_count + -group_count % _GROUP_SIZE, width), np.uint32)
    carries[group_count:] = 0
    for group in range(group_count):
        start = group * _GROUP_SIZE
        for vector in range(width // WORD_LANES):
            word = vector * WORD_LANES
            ones = simd.load(planes, word, WORD_LANES)
            twos = simd.load(planes, width + word, WORD_LANES)
            fours = simd.load(planes, 2 * width + word, WORD_LANES)
            ones, twos_a = _add_two_rows(rows, indices, start, word, ones)
            ones, twos_b = _add_two_rows(rows, indices, start + 2, word, ones)
            twos, fours_a = _add_bits(twos_a, twos_b, twos)
            ones, twos_a = _add_two_rows(rows, indices, start + 4, word, ones)
            ones, twos_b = _add_two_rows(rows, indices, start + 6, word, ones)
            twos, fours_b = _add_bits(twos_a, twos_b, twos)
            fours, eights = _add_bits(fours_a, fours_b, fours)
            simd.store(planes, word, ones)
            simd.store(planes, width + word, twos)
            simd.store(planes, 2 * width + word, fours)
            simd.store(carries, group * width + word, eights)
    bit_indices, one = simd.load(_BIT_INDICES, 0, 32), simd.fill(1, 32)
    for word in range(width):
        digit = simd.fill(0, 32)
        for plane in range(_PLANES_PER_PASS - 1, -1, -1):
            digit += digit + (simd.broadcast(planes, plane * width + word, 32) >> bit_indices & one)
        total = simd.load(counts, 32 * word, 32) + digit * simd.fill(weight, 32)
        simd.store(counts, 32 * word, total)
    return carries


@simd.kernel
def sum_selected_rows(rows: Any, selection: Any, is_inverted: bool) -> Any:
    """Counts the set bits in each column of some rows.

    Args:
        rows: uint32 [32 * n + 1, words]. `words` is a multiple of WORD_LANES, and the last row is
            zero.
        selection: uint32 [n], with a set bit for each row to count.
        is_inverted: Whether to count the other rows instead.

    Returns:
        int32 [32 * words].
    """
    indices = np.empty(len(rows) + _GROUP_SIZE, np.intp)
    count = 0
    for word in range(len(selection)):
        mask = np.uint64(selection[word] ^ np.uint32(2**32 - 1 if is_inverted else 0))
        while mask:
            indices[count] = 32 * word + simd.count_trailing_zeros(mask)
            mask &= mask - np.uint64(1)
            count += 1
    indices[count : count + _GROUP_SIZE] = len(rows) - 1
    indices = indices[: count // _GROUP_SIZE * _GROUP_SIZE + _GROUP_SIZE]
    counts, weight = np.zeros(32 * rows.shape[1], np.int32), 1
    while weight <= count:
        rows = _reduce_rows(rows, indices, counts, weight)
        indices, weight = np.arange(len(rows)), weight * _GROUP_SIZE
    return counts
