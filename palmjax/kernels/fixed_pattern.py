"""Separating the agreement of two palms from that of a pattern that is fixed to the sensor.

The *sensor shift* of a block is the shift at which the two images' sensor coordinates coincide.
Dust, a smudge or a watermark adds its autocorrelation to the block's agreement, and that is
symmetric about the sensor shift. A palm's agreement is not, once the palm has moved by a pixel.
"""

from typing import Any

import numpy as np

from palmjax.kernels import simd
from palmjax.kernels.aligned import BLOCKS_PER_SIDE, MAX_SHIFT, SHIFT_COUNT

SUBCELL_STEPS = 4  # Sensor shifts are integers, in quarters of a cell.
SYMMETRIC_WEIGHT = 2  # Above 1, because a block's correlation is only nearly symmetric.

_LANES = 8  # A row of shifts is two overlapping vectors.
_PADDED_SIDE = 3 * SHIFT_COUNT


@simd.inlined
def _find_opposite_origins(sensor_shift: int) -> tuple[int, int]:
    """Returns where the one or two shifts opposite index 0 lie in a padded, reversed table."""
    lower, upper = sensor_shift // 2, (sensor_shift + 1) // 2
    return (
        SHIFT_COUNT - min(max(lower, -SHIFT_COUNT), SHIFT_COUNT),
        SHIFT_COUNT - min(max(upper, -SHIFT_COUNT), SHIFT_COUNT),
    )


@simd.inlined
def _find_near_indices(sensor_shift: int, radius: int) -> range:
    """Returns the indices of the shifts within `radius` steps of `sensor_shift`."""
    lower = -((radius - sensor_shift) // SUBCELL_STEPS)
    upper = (sensor_shift + radius) // SUBCELL_STEPS
    return range(max(MAX_SHIFT + lower, 0), min(MAX_SHIFT + upper + 1, SHIFT_COUNT))


@simd.kernel
def split_block_costs(costs: Any, sensor_shifts: Any) -> tuple[Any, Any]:
    """Splits block costs into the evidence of a moving palm and that of a stationary one.

    Args:
        costs: C-contiguous int32 [n, 8, 8, 15, 15], from `compute_block_costs`. Agreement is
            negative.
        sensor_shifts: int32 [n, 8, 8, 2], as (dx, dy) in units of 1 / SUBCELL_STEPS cell.

    Returns:
        The costs without their agreement that is symmetric about the sensor shift, int32
        [n, 8, 8, 15, 15], and each block's highest agreement within one cell of the sensor shift,
        int32 [n, 8, 8], which is at least 0.
    """
    asymmetric = np.empty_like(costs)
    stationary = np.zeros(costs.shape[:3], np.int32)
    reversed_table = np.zeros((_PADDED_SIDE, _PADDED_SIDE), np.int32)
    for pair, y, x in np.ndindex(len(costs), BLOCKS_PER_SIDE, BLOCKS_PER_SIDE):
        table, output = costs[pair, y, x], asymmetric[pair, y, x]
        dx, dy = sensor_shifts[pair, y, x]
        for row in range(SHIFT_COUNT):
            for column in range(SHIFT_COUNT):
                cost = table[SHIFT_COUNT - 1 - row, SHIFT_COUNT - 1 - column]
                reversed_table[SHIFT_COUNT + row, SHIFT_COUNT + column] = cost
        tops, lefts = _find_opposite_origins(dy), _find_opposite_origins(dx)
        for row in range(SHIFT_COUNT):
            for column in range(0, _LANES, SHIFT_COUNT - _LANES):
                opposite = zero = simd.fill(0, _LANES)
                for corner in range(4):
                    offset = (tops[corner // 2] + row) * _PADDED_SIDE + lefts[corner % 2] + column
                    opposite += simd.minimum(zero, simd.load(reversed_table, offset, _LANES))
                offset = row * SHIFT_COUNT + column
                symmetric = opposite * simd.fill(-SYMMETRIC_WEIGHT, _LANES) >> simd.fill(2, _LANES)
                simd.store(output, offset, simd.load(table, offset, _LANES) + symmetric)
        # Interpolation underestimates the pattern's peak, so the nearest shifts never count.
        for row in _find_near_indices(dy, SUBCELL_STEPS // 2):
            for column in _find_near_indices(dx, SUBCELL_STEPS // 2):
                output[row, column] = max(output[row, column], 0)
        for row in _find_near_indices(dy, SUBCELL_STEPS):
            for column in _find_near_indices(dx, SUBCELL_STEPS):
                stationary[pair, y, x] = max(stationary[pair, y, x], -table[row, column])
    return asymmetric, stationary
