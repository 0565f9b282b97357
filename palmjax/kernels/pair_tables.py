"""Distances from two codes at once to a block of codes, by nibble tables. It needs AVX2.

A distance is a sum over nibbles of costs from 0 to 4. A table entry holds the costs of two codes in
the halves of a byte, and a group of three entries can be added before either half overflows. That
takes 9 instructions for 6 lookups, where separate tables take 12.
"""

from typing import Any

import numpy as np

from palmjax.kernels import simd
from palmjax.kernels.layout import LANES

_GROUP_SIZE = 3
_MAX_GROUPS_PER_RUN = 255 // (4 * _GROUP_SIZE)  # A run is summed in bytes.


def _make_tables() -> np.ndarray:
    """Returns uint8 [distance, second code's nibble, first code's nibble, block's nibble]."""
    a, b = np.indices((16, 16))
    nonzero = (a & b) >> 2  # A nibble of a trit code holds two signs, and above them two masks.
    kleene = 2 + 2 * np.bitwise_count(nonzero & (a ^ b)) - np.bitwise_count(nonzero)
    costs = np.stack([np.bitwise_count(a ^ b), kleene])
    return (16 * costs[:, :, None] + costs[:, None]).astype(np.uint8)


_TABLES = _make_tables()
# A table's offset is a sum of these strides. Offset 0 against a nibble of 0 costs nothing.
KLEENE_OFFSET, SECOND_STRIDE, FIRST_STRIDE, _ = _TABLES.strides


@simd.kernel
def compute_runs(nibble_count: int) -> tuple[int, int]:
    """Returns the number and length of equal runs of whole groups. Codes are padded to them."""
    group_count = (nibble_count + _GROUP_SIZE - 1) // _GROUP_SIZE
    run_count = (group_count + _MAX_GROUPS_PER_RUN - 1) // _MAX_GROUPS_PER_RUN
    return run_count, (group_count + run_count - 1) // run_count * _GROUP_SIZE


@simd.inlined
def sum_pair_costs(
    offsets: Any, pair: int, blocks: Any, block: int, runs: Any, dtype: Any
) -> tuple:
    """Computes two vectors of distances.

    Args:
        offsets: uint16 [pairs, nibbles]: the offset of the table for each nibble of two codes.
        pair: The index in `offsets`.
        blocks: int8 nibbles [blocks, nibbles, LANES].
        block: The index in `blocks`.
        runs: From `compute_runs`.
        dtype: The dtype of the results.
    """
    run_count, run_size = runs
    first = second = simd.zeros(dtype, LANES)
    for run in range(run_count):
        packed_sum = high_sum = zero = simd.zeros(np.uint8, LANES)
        for group in range(run_size // _GROUP_SIZE):
            packed = zero
            for member in range(_GROUP_SIZE):
                row = run * run_size + group * _GROUP_SIZE + member
                offset = simd.load_scalar(offsets, pair * run_count * run_size + row)
                nibbles = simd.load(blocks, (block * run_count * run_size + row) * LANES, LANES)
                packed += simd.lookup_nibbles(simd.load(_TABLES, offset, 16), nibbles)
            packed_sum += packed  # Modulo 256, which the subtraction below undoes.
            high_sum += packed >> simd.fill(4, zero)
        first += simd.convert(packed_sum - high_sum * simd.fill(16, zero), first)
        second += simd.convert(high_sum, second)
    return first, second
