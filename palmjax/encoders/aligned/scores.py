"""The score of a pair of views: their alignment, limited to what a shared pattern cannot explain.

Scores run from 0 to `MAX_SCORE`. That of two impostors is typically about 120.
"""

from typing import Any

import numpy as np

from palmjax.encoders.aligned.views import (
    CELL_COUNT,
    GALLERY_NOISE,
    PROBE_NOISE,
    compute_sensor_shifts,
    count_valid_cells,
    fill_masked_cells,
    is_present,
    is_smudged,
)
from palmjax.kernels.aligned import (
    MAX_SHIFT,
    PEAK_WEIGHT,
    compute_aligned_scores,
    compute_block_costs,
    merge_block_costs,
)
from palmjax.kernels.fixed_pattern import split_block_costs
from palmjax.kernels.threads import map_slices_in_parallel
from palmjax.utils.batching import map_batches

MAX_SCORE = 4096
SCORE_STEP = 4 * PEAK_WEIGHT  # Agreement of all 32,768 bits would give MAX_SCORE.
MIN_LIMIT = 200  # An ordinary impostor's score. A shared pattern is no evidence against a match.

# A palm that has not moved agrees in every block, whereas a pattern leaves the blocks that show
# the two palms' own lines in disagreement. These are per cell, whose full agreement is 128.
_MAX_CELL_AGREEMENT, _MIN_MEAN_AGREEMENT = 45, 38
_MAX_COPY_MISMATCHES = 1  # Bits per cell. Two captures, even under one pattern, differ by more.
_PERIODIC_MIN_SHIFT = 3  # Cells. A palm's code is uncorrelated with itself at this distance.
_PAIR_BATCH_SIZE = 16  # Keeps the block costs in the L2 cache.


def limit_scores(
    scores: Any, moving_scores: Any, stationary_agreement: Any, probes: Any, gallery: Any
) -> Any:
    """Limits each score to the evidence for a moving or a stationary palm, in NumPy or JAX.

    Args:
        scores: The scores of the alignment, int32 [n].
        moving_scores: The scores without the agreement that is symmetric about the sensor shift.
        stationary_agreement: Each block's agreement at the sensor shift, int32 [n, 8, 8].
        probes: Views, broadcastable to [n, VIEW_WORDS].
        gallery: Views [n, VIEW_WORDS].

    Returns:
        int32 [n], at most `scores`.
    """
    xp = scores.__array_namespace__()
    cell_counts = xp.minimum(count_valid_cells(probes), count_valid_cells(gallery))
    agreement = xp.minimum(stationary_agreement, _MAX_CELL_AGREEMENT * cell_counts)
    stationary_scores = (agreement - _MIN_MEAN_AGREEMENT * cell_counts).sum((-2, -1), np.int32)
    # Under a heavy smudge, two palms agree in every block too.
    stationary_scores *= ~(is_smudged(probes) | is_smudged(gallery))
    limits = xp.maximum(moving_scores, stationary_scores).clip(MIN_LIMIT)
    mismatches = xp.bitwise_count((probes ^ gallery)[..., :CELL_COUNT]).sum(-1, np.int32)
    is_copy = mismatches < _MAX_COPY_MISMATCHES * cell_counts.sum((-2, -1))
    return xp.where(is_copy, scores, xp.minimum(scores, limits))


def _compute_costs(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    return compute_block_costs(
        fill_masked_cells(probes, PROBE_NOISE), fill_masked_cells(gallery, GALLERY_NOISE)
    )


def compute_view_scores(probes: np.ndarray, gallery: np.ndarray, max_unchecked: int) -> np.ndarray:
    """Scores every pair of views.

    Args:
        probes: Views [p, VIEW_WORDS].
        gallery: Views [g, VIEW_WORDS].
        max_unchecked: Alignment scores up to this one are too low to match, and skip
            `limit_scores`, which takes several times as long as the alignment.

    Returns:
        int32 [p, g], which is 0 where either view is absent.
    """
    scores = np.zeros((len(probes), len(gallery)), np.int32)
    rows, columns = np.flatnonzero(is_present(probes)), np.flatnonzero(is_present(gallery))
    if not (len(rows) and len(columns)):
        return scores
    probe_codes = fill_masked_cells(probes, PROBE_NOISE)[rows]
    gallery_codes = fill_masked_cells(gallery, GALLERY_NOISE)[columns]
    scores[np.ix_(rows, columns)] = compute_aligned_scores(probe_codes, gallery_codes) // SCORE_STEP

    def examine_pairs(pairs: np.ndarray) -> np.ndarray:
        views = probes[pairs[:, 0]], gallery[pairs[:, 1]]
        costs, stationary = split_block_costs(_compute_costs(*views), compute_sensor_shifts(*views))
        moving_scores = merge_block_costs(costs) // SCORE_STEP
        return limit_scores(scores[*pairs.T], moving_scores, stationary, *views)

    if len(pairs := np.argwhere(scores > max_unchecked)):
        parts = map_slices_in_parallel(
            lambda part: map_batches(examine_pairs, pairs[part], _PAIR_BATCH_SIZE),
            len(pairs),
            operations_per_item=500_000,
        )
        scores[*pairs.T] = np.concatenate(parts)
    return scores


def compute_periodicity_scores(views: np.ndarray) -> np.ndarray:
    """Scores views [n, VIEW_WORDS] against themselves at distant shifts; high for a grating."""
    costs = _compute_costs(views, views)
    near = slice(MAX_SHIFT - _PERIODIC_MIN_SHIFT + 1, MAX_SHIFT + _PERIODIC_MIN_SHIFT)
    costs[..., near, near] = 0
    return merge_block_costs(costs) // SCORE_STEP
