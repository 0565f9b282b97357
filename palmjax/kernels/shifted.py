"""The shift matcher of the coding methods, on 32x32 bit planes with one uint32 per row."""

from typing import Any, NamedTuple

import numpy as np

from palmjax.kernels import simd
from palmjax.kernels.layout import interleave_nibbles
from palmjax.kernels.threads import map_slices_in_parallel

SIDE = 32
MAX_INTEGER_DISTANCE = 4096
FRACTION_BITS = 18  # Of the fixed-point division by the area of the overlap.


class CostTerms(NamedTuple):
    """A pointwise cost, written as a weighted sum of terms that each read one gallery plane.

    Attributes:
        plane_indices: [terms]. The gallery plane that each term reads.
        weights: [terms]. What each term costs at a point that its probe mask marks.
        max_cost: The largest total cost of one point.
    """

    plane_indices: np.ndarray
    weights: np.ndarray
    max_cost: int


def compute_overlap_scales(max_cost: int, max_shift: int) -> np.ndarray:
    """Returns int32 [dy, dx]: the fixed-point factors from total costs to integer distances."""
    sides = SIDE - np.abs(np.arange(-max_shift, max_shift + 1))
    scales = (MAX_INTEGER_DISTANCE << FRACTION_BITS) / (max_cost * np.outer(sides, sides))
    return np.rint(scales).astype(np.int32)


@simd.inlined
def _shift_masks(masks: Any, max_shift: int, shifted: Any) -> None:
    """Fills [dx, term, row, (cost if clear, change if set)]. Points shifted in cost nothing."""
    for dx, term, row in np.ndindex(shifted.shape[:3]):
        if_clear = np.uint64(masks[0, term, row]) << np.uint64(dx)
        if_set = np.uint64(masks[1, term, row]) << np.uint64(dx)
        shifted[dx, term, row, 0] = if_clear >> np.uint64(max_shift)
        shifted[dx, term, row, 1] = (if_clear ^ if_set) >> np.uint64(max_shift)


@simd.kernel
def _match_blocks(
    masks: Any, blocks: Any, terms: Any, scales: Any, lanes: Any, dtype: Any, distances: Any
) -> None:
    term_count, shift_count, max_shift = len(terms.weights), len(scales), len(scales) // 2
    shifted = np.empty((shift_count, term_count, SIDE, 2), np.uint32)
    for probe in range(len(masks)):
        _shift_masks(masks[probe], max_shift, shifted)
        for block in range(len(blocks)):
            planes = blocks[block]
            best = simd.fill(2**31 - 1, lanes)
            for dy in range(-max_shift, max_shift + 1):
                for dx in range(shift_count):
                    total = simd.fill(0, lanes)
                    for term in range(term_count):
                        counter = simd.create_counter(planes, dtype, lanes)
                        mask_start = (dx * term_count + term) * SIDE * 2
                        plane_start = terms.plane_indices[term] * SIDE + dy
                        for row in range(max(0, -dy), min(SIDE, SIDE - dy)):
                            bits = simd.load_words(planes, (plane_start + row) * len(lanes), lanes)
                            if_clear = simd.load_scalar(shifted, mask_start + 2 * row)
                            change = simd.load_scalar(shifted, mask_start + 2 * row + 1)
                            counter = simd.add_mismatches(counter, bits, if_clear, change)
                        count = simd.convert(simd.get_total(counter), total)
                        total += count * simd.fill(terms.weights[term], lanes)
                    best = simd.minimum(best, total * simd.fill(scales[dy + max_shift, dx], lanes))
            rounded = best + simd.fill(1 << (FRACTION_BITS - 1), lanes)
            offset = probe * distances.shape[1] + block * len(lanes)
            simd.store(distances, offset, rounded >> simd.fill(FRACTION_BITS, lanes))


def compute_shifted_distances(
    probe_masks: np.ndarray, gallery_planes: np.ndarray, terms: CostTerms, max_shift: int
) -> np.ndarray:
    """Computes the minimum over shifts of the mean cost in the overlap.

    Args:
        probe_masks: uint32 [p, 2, terms, 32]. A term costs its weight at the points marked in
            `[:, 0]` where its gallery plane is clear, and in `[:, 1]` where it is set.
        gallery_planes: uint32 [g, planes, 32].
        terms: The terms' planes and weights.
        max_shift: The largest shift in each direction, in points.

    Returns:
        int32 [p, g], from 0 to MAX_INTEGER_DISTANCE.
    """
    gallery_count, plane_count, _ = gallery_planes.shape
    blocks = interleave_nibbles(gallery_planes.reshape(gallery_count, plane_count * SIDE))
    lanes = simd.make_constant(blocks.shape[2])
    masks = np.ascontiguousarray(probe_masks)
    scales = compute_overlap_scales(terms.max_cost, max_shift)
    dtype = simd.get_count_dtype(SIDE * SIDE)
    distances = np.empty((len(masks), len(blocks) * len(lanes)), np.int32)
    map_slices_in_parallel(
        lambda rows: _match_blocks(
            masks[rows], blocks, terms, scales, lanes, dtype, distances[rows]
        ),
        len(masks),
        gallery_planes.size * scales.size,
    )
    return distances[:, :gallery_count]
