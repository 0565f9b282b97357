"""Hierarchical alignment of local codes, in which each block finds its own shift.

A code is 32x32 cells of 32 bits. The gallery code is divided into 8x8 blocks. A block's count at a
shift is its mismatched bits minus half of the compared bits, so that a cell that is shifted off the
probe contributes nothing. Blocks are merged 2x2 until one remains. At each merge, a child may be
offset by one cell from its parent, for a penalty, so the alignment follows rotation and bending.

A block is credited only with peaks of agreement. Impostors whose lines are parallel agree along a
ridge of shifts, whereas the same palm agrees at one shift.
"""

from typing import Any

import numpy as np

from palmjax.kernels import simd
from palmjax.kernels.layout import allocate_aligned_zeros
from palmjax.kernels.threads import map_slices_in_parallel

SIDE, BITS = 32, 32
CELL_PIXELS = 4
BLOCK_SIDE = 4
BLOCKS_PER_SIDE = SIDE // BLOCK_SIDE
MAX_SHIFT = 7  # Cells, in each direction.
SHIFT_COUNT = 2 * MAX_SHIFT + 1
# A block's cost at a shift is PEAK_WEIGHT times its count there, minus RIDGE_WEIGHT times the
# smallest sum of two counts that lie RIDGE_RADIUS shifts away on opposite sides.
PEAK_WEIGHT, RIDGE_WEIGHT, RIDGE_RADIUS = 8, 5, 2
OFFSET_PENALTIES = (192, 128, 192)  # Per cell of offset, at each merge.

_BLOCK_COUNT = BLOCKS_PER_SIDE**2
_COSTS_SHAPE = (BLOCKS_PER_SIDE, BLOCKS_PER_SIDE, SHIFT_COUNT, SHIFT_COUNT)
_LANES, _CENTER_LANE = 16, 8  # A vector holds the horizontal shifts from -8 to 7.
_LANE_MASK = -(np.abs(np.arange(_LANES) - _CENTER_LANE) <= MAX_SHIFT).astype(np.int32)
_PADDED_SIDE = SIDE + _LANES
_COLUMN_MASK = np.pad(np.full(SIDE, -1, np.int32), _CENTER_LANE)
# A block's table of counts has a row for each vertical shift, and is padded with zeros.
_COUNT_STRIDE = 2 * _LANES
_COUNT_ORIGIN = RIDGE_RADIUS * _COUNT_STRIDE + _LANES
_COUNT_TABLE_SIZE = (SHIFT_COUNT + 2 * RIDGE_RADIUS + 1) * _COUNT_STRIDE
# A table of costs has the same rows, and is padded with infinite costs.
_COST_TABLE_SIZE = (SHIFT_COUNT + 2) * _LANES
_COST_ORIGIN = _LANES + _CENTER_LANE - MAX_SHIFT
_INFINITE_BLOCK_COST, _INFINITE_COST = 2**14, 2**22  # A single block's costs fit in int16.

_NIBBLES = BITS // 4
_NIBBLE_COUNTS = np.bitwise_count(np.arange(16)[:, None] ^ np.arange(16)).astype(np.int8) - 2
_WINDOW_LANES = _LANES * _LANES  # Every shift of one cell, and one unused row.


@simd.inlined
def _count_by_popcount(padded: Any, code: Any, block: int, counts: Any) -> None:
    """Fills a block's table of counts, one row of shifts at a time."""
    zero = simd.fill(0, _LANES)
    top, left = block // BLOCKS_PER_SIDE * BLOCK_SIDE, block % BLOCKS_PER_SIDE * BLOCK_SIDE
    for row in range(SHIFT_COUNT):
        probe_top, total = top + row - MAX_SHIFT, zero
        start, stop = max(0, -probe_top), min(BLOCK_SIDE, SIDE - probe_top)
        chance = simd.fill(max(0, stop - start) * BITS // 2, _LANES)
        for x in range(BLOCK_SIDE):
            count = zero
            for y in range(BLOCK_SIDE):
                if start <= y < stop:
                    cell = simd.broadcast(code, (top + y) * SIDE + left + x, _LANES)
                    shifted = simd.load(padded, (probe_top + y) * _PADDED_SIDE + left + x, _LANES)
                    count += simd.popcount(cell ^ shifted)
            total += (count - chance) & simd.load(_COLUMN_MASK, left + x, _LANES)
        total = total & simd.load(_LANE_MASK, 0, _LANES)
        simd.store(counts, _COUNT_ORIGIN + row * _COUNT_STRIDE, total)


@simd.kernel
def _gather_windows(padded: Any, windows: Any) -> None:
    """Fills [x, nibble, y + MAX_SHIFT, lane] with the shifted probe, or -1 outside it."""
    nibbles = np.empty(_PADDED_SIDE, np.int8)
    all_ones = simd.fill(-1, _LANES)
    is_outside = simd.convert(simd.load(_LANE_MASK, 0, _LANES) ^ all_ones, nibbles)
    for nibble in range(_NIBBLES):
        for y in range(SIDE):
            for x in range(_PADDED_SIDE):
                nibbles[x] = padded[y, x] >> np.uint32(4 * nibble) & 15 | ~_COLUMN_MASK[x]
            for x in range(SIDE):
                offset = ((x * _NIBBLES + nibble) * _PADDED_SIDE + MAX_SHIFT + y) * _LANES
                simd.store(windows, offset, simd.load(nibbles, x, _LANES) | is_outside)


@simd.inlined
def _count_by_nibble_tables(windows: Any, code: Any, block: int, sums: Any, counts: Any) -> None:
    """Fills a block's table of counts, all shifts at once.

    Four cells are summed at a time, which fits in int8. Cells of odd rows read their windows from
    one row higher, so that no load straddles two cache lines, and their sums are one row lower.
    """
    top, left = block // BLOCKS_PER_SIDE * BLOCK_SIDE, block % BLOCKS_PER_SIDE * BLOCK_SIDE
    for group in range(4):
        group_sum = simd.zeros(np.int8, _WINDOW_LANES)
        for member in range(4):
            y, x = top + member % 2 * 2, left + group // 2 * 2 + member // 2
            cell = np.int64(code[(y + group % 2) * SIDE + x])
            for nibble in range(_NIBBLES):
                table = simd.load(_NIBBLE_COUNTS, (cell >> 4 * nibble & 15) * 16, 16)
                offset = ((x * _NIBBLES + nibble) * _PADDED_SIDE + y) * _LANES
                group_sum += simd.lookup_nibbles(table, simd.load(windows, offset, _WINDOW_LANES))
        simd.store(sums, group * _WINDOW_LANES, group_sum)
    for row in range(SHIFT_COUNT):
        total = simd.zeros(np.int16, _LANES)
        for group in range(4):
            offset = group * _WINDOW_LANES + (row + group % 2) * _LANES
            total += simd.convert(simd.load(sums, offset, _LANES), total)
        simd.store(counts, _COUNT_ORIGIN + row * _COUNT_STRIDE, total)


@simd.inlined
def _make_lane_costs(infinite_cost: int, costs: Any) -> Any:
    """Returns 0 for valid shifts and `infinite_cost` for the unused lane."""
    infinite = simd.fill(infinite_cost, _LANES)
    return simd.convert(infinite - (infinite & simd.load(_LANE_MASK, 0, _LANES)), costs)


@simd.inlined
def _sum_ridge_ends(counts: Any, offset: int, step: int) -> Any:
    before = simd.load(counts, offset - RIDGE_RADIUS * step, _LANES)
    return before + simd.load(counts, offset + RIDGE_RADIUS * step, _LANES)


@simd.inlined
def _suppress_ridges(counts: Any, block: int, costs: Any) -> None:
    """Converts a block's counts to its costs."""
    lane_costs = _make_lane_costs(_INFINITE_BLOCK_COST, costs)
    for row in range(SHIFT_COUNT):
        offset = _COUNT_ORIGIN + row * _COUNT_STRIDE
        ridge = _sum_ridge_ends(counts, offset, 1)
        for step in range(_COUNT_STRIDE - 1, _COUNT_STRIDE + 2):
            ridge = simd.minimum(ridge, _sum_ridge_ends(counts, offset, step))
        peak = simd.load(counts, offset, _LANES) * simd.fill(PEAK_WEIGHT, ridge)
        cost = lane_costs + peak - ridge * simd.fill(RIDGE_WEIGHT, ridge)
        simd.store(costs, block * _COST_TABLE_SIZE + (row + 1) * _LANES, cost)


@simd.inlined
def _minimize_horizontally(costs: Any, offset: int, penalty: Any) -> Any:
    left, right = simd.load(costs, offset - 1, _LANES), simd.load(costs, offset + 1, _LANES)
    return simd.minimum(simd.load(costs, offset, _LANES), simd.minimum(left, right) + penalty)


@simd.kernel
def _merge_level(children: Any, side: int, offset_penalty: int, parents: Any) -> None:
    """Sums each 2x2 of the `side` x `side` children, each at its best neighboring shift."""
    penalty = simd.convert(simd.fill(offset_penalty, _LANES), children)
    lane_costs = _make_lane_costs(_INFINITE_COST, parents)
    for y in range(side):
        for x in range(side):
            child = (y * side + x) * _COST_TABLE_SIZE
            parent = (y // 2 * (side // 2) + x // 2) * _COST_TABLE_SIZE
            above = simd.load(children, child, _LANES)
            center = _minimize_horizontally(children, child + _LANES, penalty)
            for row in range(1, SHIFT_COUNT + 1):
                below = _minimize_horizontally(children, child + (row + 1) * _LANES, penalty)
                best = simd.minimum(center, simd.minimum(above, below) + penalty)
                offset = parent + row * _LANES
                total = simd.load(parents, offset, _LANES) if y % 2 or x % 2 else lane_costs
                simd.store(parents, offset, total + simd.convert(best, total))
                above, center = center, below


@simd.kernel
def _merge_blocks(block_costs: Any, merged: Any) -> Any:
    """Returns the score: minus the smallest cost of the whole code."""
    _merge_level(block_costs, BLOCKS_PER_SIDE, OFFSET_PENALTIES[0], merged[0])
    for level in range(1, len(OFFSET_PENALTIES)):
        side = BLOCKS_PER_SIDE >> level
        _merge_level(merged[level - 1], side, OFFSET_PENALTIES[level], merged[level])
    best = np.int32(_INFINITE_COST)
    for index in range(_COST_TABLE_SIZE):
        best = min(best, merged[-1, index])
    return -best


@simd.inlined
def _allocate_tables(dtype: Any) -> tuple:
    """Returns the padded probe, one block's counts, all blocks' costs, and the merged costs."""
    size = _COST_TABLE_SIZE
    return (
        np.zeros((SIDE, _PADDED_SIDE), np.uint32),
        np.zeros(_COUNT_TABLE_SIZE, dtype),
        np.full(_BLOCK_COUNT * size + 1, _INFINITE_BLOCK_COST, dtype),
        np.full((len(OFFSET_PENALTIES), _BLOCK_COUNT // 4 * size + 1), _INFINITE_COST, np.int32),
    )


@simd.kernel
def _prepare_probe(probe: Any, padded: Any, windows: Any) -> None:
    for y in range(SIDE):
        for x in range(SIDE):
            padded[y, _CENTER_LANE + x] = probe[y * SIDE + x]
    if windows is not None:
        _gather_windows(padded, windows)


@simd.kernel
def _fill_block_costs(padded: Any, windows: Any, code: Any, counts: Any, costs: Any) -> None:
    group_sums = np.empty(4 * _WINDOW_LANES, np.int8)
    for step in range(_BLOCK_COUNT):
        if windows is None:
            block = step
            _count_by_popcount(padded, code, block, counts)
        else:  # By columns, so that a column's windows stay in the L1 cache.
            block = step % BLOCKS_PER_SIDE * BLOCKS_PER_SIDE + step // BLOCKS_PER_SIDE
            _count_by_nibble_tables(windows, code, block, group_sums, counts)
        _suppress_ridges(counts, block, costs)


@simd.kernel
def _score_all_pairs(probes: Any, gallery: Any, windows: Any, dtype: Any) -> Any:
    scores = np.empty((len(probes), len(gallery)), np.int32)
    padded, counts, block_costs, merged = _allocate_tables(dtype)
    for probe in range(len(probes)):
        _prepare_probe(probes[probe], padded, windows)
        for index in range(len(gallery)):
            _fill_block_costs(padded, windows, gallery[index], counts, block_costs)
            scores[probe, index] = _merge_blocks(block_costs, merged)
    return scores


def _allocate_windows() -> tuple[np.ndarray | None, np.dtype]:
    """Returns the buffer of `_gather_windows`, if it is used, and the dtype of block costs."""
    if not simd.TARGET.uses_nibble_tables:
        return None, np.dtype(np.int32)
    windows = allocate_aligned_zeros((SIDE, _NIBBLES, _PADDED_SIDE, _LANES), np.int8)
    windows.fill(-1)
    return windows, np.dtype(np.int16)


def compute_aligned_scores(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Aligns every gallery code to every probe.

    Args:
        probes: C-contiguous uint32 [p, 1024].
        gallery: C-contiguous uint32 [g, 1024].

    Returns:
        int32 [p, g], in units of 1 / PEAK_WEIGHT bit. Higher is more similar.
    """
    pair_cost = SIDE * SIDE * SHIFT_COUNT * _LANES
    if len(probes) >= len(gallery):
        return np.vstack(
            map_slices_in_parallel(
                lambda rows: _score_all_pairs(probes[rows], gallery, *_allocate_windows()),
                len(probes),
                pair_cost * len(gallery),
            )
        )
    return np.hstack(
        map_slices_in_parallel(
            lambda columns: _score_all_pairs(probes, gallery[columns], *_allocate_windows()),
            len(gallery),
            pair_cost * len(probes),
        )
    )


@simd.inlined
def _copy_table(
    source: Any, start: int, stride: int, target: Any, target_start: int, target_stride: int
) -> None:
    """Copies 15 rows of 15 elements, each as two overlapping vectors."""
    for row in range(SHIFT_COUNT):
        for column in (0, SHIFT_COUNT - 8):
            part = simd.load(source, start + row * stride + column, 8)
            simd.store(target, target_start + row * target_stride + column, part)


@simd.kernel
def _compute_paired_costs(probes: Any, gallery: Any, windows: Any, dtype: Any) -> Any:
    costs = np.empty((len(probes), *_COSTS_SHAPE), np.int32)
    padded, counts, block_costs, _ = _allocate_tables(dtype)
    for pair in range(len(probes)):
        _prepare_probe(probes[pair], padded, windows)
        _fill_block_costs(padded, windows, gallery[pair], counts, block_costs)
        for block in range(_BLOCK_COUNT):
            padded_start = block * _COST_TABLE_SIZE + _COST_ORIGIN
            start = (pair * _BLOCK_COUNT + block) * SHIFT_COUNT**2
            _copy_table(block_costs, padded_start, _LANES, costs, start, SHIFT_COUNT)
    return costs


def compute_block_costs(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Computes the first half of `compute_aligned_scores`, for paired codes.

    Args:
        probes: C-contiguous uint32 [n, 1024].
        gallery: C-contiguous uint32 [n, 1024].

    Returns:
        int32 [n, 8, 8, 15, 15]. Element [i, y, x, dy + 7, dx + 7] is the cost of block (y, x) of
        `gallery[i]` against the cells of `probes[i]` that lie (dy, dx) further on.
    """
    return _compute_paired_costs(probes, gallery, *_allocate_windows())


@simd.kernel
def merge_block_costs(costs: Any) -> Any:
    """Computes the second half of `compute_aligned_scores`.

    Args:
        costs: C-contiguous int32 [n, 8, 8, 15, 15], below 16,000.

    Returns:
        int32 scores [n].
    """
    scores = np.empty(len(costs), np.int32)
    _, _, block_costs, merged = _allocate_tables(np.int32)
    for pair in range(len(costs)):
        for block in range(_BLOCK_COUNT):
            padded_start = block * _COST_TABLE_SIZE + _COST_ORIGIN
            start = (pair * _BLOCK_COUNT + block) * SHIFT_COUNT**2
            _copy_table(costs, start, SHIFT_COUNT, block_costs, padded_start, _LANES)
        scores[pair] = _merge_blocks(block_costs, merged)
    return scores
