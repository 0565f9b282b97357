"""The aligned matcher and its kernels in JAX. Block counts are matrix products of signs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from palmjax.encoders.aligned.scores import SCORE_STEP, limit_scores
from palmjax.encoders.aligned.views import (
    GALLERY_NOISE,
    PROBE_NOISE,
    compute_sensor_shifts,
    fill_masked_cells,
    is_present,
)
from palmjax.encoders.device_tiles import map_tiles, unpack_bits
from palmjax.kernels.aligned import (
    BITS,
    BLOCK_SIDE,
    BLOCKS_PER_SIDE,
    MAX_SHIFT,
    OFFSET_PENALTIES,
    PEAK_WEIGHT,
    RIDGE_RADIUS,
    RIDGE_WEIGHT,
    SHIFT_COUNT,
    SIDE,
)
from palmjax.kernels.fixed_pattern import SUBCELL_STEPS, SYMMETRIC_WEIGHT

_TILE_SHAPE = (1024, 4)  # The counts of a tile take 236 MB as float32.
_INFINITE_COST = 2**22


def _unpack_signs(codes: jax.Array) -> jax.Array:
    return 2 * unpack_bits(codes.reshape(*codes.shape[:-1], SIDE, SIDE)) - 1


def unpack_blocks(gallery: jax.Array) -> jax.Array:
    """Maps uint32 codes [g, 1024] to signs [block y, block x, g, y, x, bit]."""
    shape = (len(gallery), BLOCKS_PER_SIDE, BLOCK_SIDE, BLOCKS_PER_SIDE, BLOCK_SIDE, BITS)
    return _unpack_signs(gallery).reshape(shape).transpose(1, 3, 0, 2, 4, 5)


def _shift_table(table: jax.Array, dy: int, dx: int, fill: int) -> jax.Array:
    """Moves the contents of [y, x, 15, 15, g] along both axes of shifts."""
    edges = [(0, 0, 0), (0, 0, 0), (dy, -dy, 0), (dx, -dx, 0), (0, 0, 0)]
    return jax.lax.pad(table, jnp.array(fill, table.dtype), edges)


def compute_block_costs(probe: jax.Array, blocks: jax.Array) -> jax.Array:
    """Compares one probe with every block of g gallery codes, at every shift.

    Args:
        probe: uint32 [1024].
        blocks: `unpack_blocks` of the gallery codes.

    Returns:
        int16 [8, 8, 15, 15, g]: the result of `kernels.aligned.compute_block_costs`, with the
        batch axis last.
    """
    padded = jnp.pad(_unpack_signs(probe), [(MAX_SHIFT, MAX_SHIFT)] * 2 + [(0, 0)])
    block, shift, cell = np.ogrid[:BLOCKS_PER_SIDE, :SHIFT_COUNT, :BLOCK_SIDE]
    indices = BLOCK_SIDE * block + shift + cell
    windows = padded[indices][:, :, :, indices]
    agreement = jnp.einsum(
        "YvyXuxb,YXgyxb->YXvug", windows, blocks, preferred_element_type=jnp.float32
    )
    counts = (agreement * -0.5).astype(jnp.int16)
    ridges = [
        _shift_table(counts, dy, dx, 0) + _shift_table(counts, -dy, -dx, 0)
        for dy, dx in (RIDGE_RADIUS * np.array([(0, 1), (1, -1), (1, 0), (1, 1)])).tolist()
    ]
    return PEAK_WEIGHT * counts - RIDGE_WEIGHT * functools.reduce(jnp.minimum, ridges)


def merge_block_costs(costs: jax.Array) -> jax.Array:
    """Merges integer costs [8, 8, 15, 15, g] to int32 scores [g]."""
    for penalty in OFFSET_PENALTIES:
        # Otherwise XLA fuses the stages, and recomputes each cost for all nine of its neighbors.
        costs = jax.lax.optimization_barrier(costs).astype(jnp.int32)
        for dy, dx in ((0, 1), (1, 0)):
            before, after = (_shift_table(costs, s * dy, s * dx, _INFINITE_COST) for s in (1, -1))
            costs = jnp.minimum(costs, jnp.minimum(before, after) + penalty)
        side = len(costs) // 2
        costs = costs.reshape(side, 2, side, 2, *costs.shape[2:]).sum((1, 3))
    return -costs.min((0, 1, 2, 3))


def _take_or_zero(table: jax.Array, indices: jax.Array, axis: int) -> jax.Array:
    indices = jnp.where(indices < 0, SHIFT_COUNT, indices)
    return jnp.take_along_axis(table, indices, axis, mode="fill", fill_value=0)


def split_block_costs(costs: jax.Array, sensor_shifts: jax.Array) -> tuple[jax.Array, jax.Array]:
    """As `kernels.fixed_pattern.split_block_costs`, with the batch axis of the costs last.

    Args:
        costs: Integers [8, 8, 15, 15, g].
        sensor_shifts: int32 [g, 8, 8, 2].

    Returns:
        The asymmetric costs [8, 8, 15, 15, g] and the stationary agreement [g, 8, 8].
    """
    dx, dy = sensor_shifts.transpose(3, 1, 2, 0)[:, :, :, None, None]
    opposite, steps = jnp.minimum(costs, 0), jnp.int32(0)
    rows, columns = np.indices((SHIFT_COUNT, SHIFT_COUNT, 1), sparse=True)[:2]
    for axis, indices, shift in ((2, rows, dy), (3, columns, dx)):
        lower, upper = (
            _take_or_zero(opposite, 2 * MAX_SHIFT - indices + (shift + rounding) // 2, axis)
            for rounding in (0, 1)
        )
        opposite = lower.astype(jnp.int32) + upper
        steps = jnp.maximum(steps, jnp.abs(SUBCELL_STEPS * (indices - MAX_SHIFT) - shift))
    asymmetric = costs + -opposite * SYMMETRIC_WEIGHT // 4
    stationary = -(costs * (steps <= SUBCELL_STEPS)).min((2, 3))
    asymmetric = jnp.where(steps <= SUBCELL_STEPS // 2, asymmetric.clip(0), asymmetric)
    return asymmetric, stationary.transpose(2, 0, 1)


def _score_probe(
    max_unchecked: int, probe: jax.Array, tile: tuple[jax.Array, jax.Array]
) -> jax.Array:
    gallery, blocks = tile
    costs = compute_block_costs(fill_masked_cells(probe, PROBE_NOISE), blocks)
    asymmetric, stationary = split_block_costs(costs, compute_sensor_shifts(probe, gallery))
    scores, moving_scores = (merge_block_costs(each) // SCORE_STEP for each in (costs, asymmetric))
    limited = limit_scores(scores, moving_scores, stationary, probe, gallery)
    return jnp.where(scores > max_unchecked, limited, scores) * (
        is_present(probe) & is_present(gallery)
    )


def compute_view_scores(probes: jax.Array, gallery: jax.Array, max_unchecked: int) -> jax.Array:
    """Computes the transpose of `scores.compute_view_scores`, int32 [g, p]."""

    def expand_tile(tile: jax.Array) -> tuple[jax.Array, jax.Array]:
        return tile, unpack_blocks(fill_masked_cells(tile, GALLERY_NOISE))

    score_fn = functools.partial(_score_probe, max_unchecked)
    return jax.lax.cond(  # Cropped ROIs have no whole-palm view, and should not pay for one.
        is_present(probes).any() & is_present(gallery).any(),
        lambda: map_tiles(score_fn, expand_tile, probes, gallery, _TILE_SHAPE),
        lambda: jnp.zeros((len(gallery), len(probes)), jnp.int32),
    )
