"""Exact metrics for real-valued distances of any scale, through the integer evaluator.

Each distance is replaced by its position among a set of knots that holds every genuine distance.
That keeps the order of each genuine and each impostor distance, so ranks and the ROC are exact.
Neighboring positions are then merged into bins, so that histograms by subject fit in memory.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from palmjax.encoders.distance import Distance
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms
from palmjax.evaluation.metrics import FAR_TARGETS, ScoreHistograms, find_threshold_index
from palmjax.evaluation.pairs import DistanceFn, ScoredPairs, split_probe_indices

_SAMPLED_KNOT_COUNT = 2**16
_BUCKETS_PER_KNOT, _MAX_BUCKET_COUNT = 32, 2**22
_GRID_SIZE = 1024
_MAX_UNMERGED_BINS = 8192


@dataclass(frozen=True, eq=False)
class _TabulatedDistance(Distance):
    """Looks up `bins[positions[probe, gallery]]`. A template is the image's index."""

    positions: np.ndarray
    bins: np.ndarray

    @property
    def template_bytes(self) -> int:
        return np.dtype(int).itemsize

    @property
    def max_integer_distance(self) -> int:
        return 2 ** int(self.bins[-1]).bit_length()  # Few sizes, and so few compilations.

    def compute_on_host(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self.bins[self.positions[probes].take(gallery, axis=1)]


def _collect_knots(
    distance_fn: DistanceFn, probes: TemplateSet, gallery: TemplateSet, blocks: list[np.ndarray]
) -> np.ndarray:
    """Returns, sorted, all genuine distances, each probe's extreme impostors and a sample."""
    rng, knots = np.random.default_rng(0), []
    for rows in tqdm(blocks, "Scoring genuine pairs", leave=False, delay=1):
        distances = distance_fn(rows, np.arange(len(gallery)))
        is_usable = probes.usable[rows, None] & gallery.usable
        is_genuine = probes.palm_ids[rows, None] == gallery.palm_ids
        impostor = np.where(is_usable & ~is_genuine, distances, np.nan)
        sample_size = min(impostor.size, _SAMPLED_KNOT_COUNT // len(blocks))
        knots += [
            distances[is_usable & is_genuine],
            np.fmin.reduce(impostor, axis=1),
            np.fmax.reduce(impostor, axis=1),
            rng.choice(impostor.ravel(), sample_size, replace=False),
        ]
    unique_knots = np.unique(np.concatenate(knots))
    return unique_knots[np.isfinite(unique_knots)]


def _make_position_fn(knots: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a map from distances to 2 k at knot k, and to 2 k + 1 up to the next knot.

    A table of equal-width buckets answers at once wherever a bucket holds no knot.
    """
    bucket_count = min(_BUCKETS_PER_KNOT * len(knots), _MAX_BUCKET_COUNT)

    def find_buckets(distances: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            fractions = (distances - knots[0]) / (knots[-1] - knots[0])
        return (np.fmin(np.fmax(fractions, 0), 1) * bucket_count).astype(np.int32)

    knot_counts = np.bincount(find_buckets(knots), minlength=bucket_count + 1)
    gap_positions = np.minimum(2 * np.cumsum(knot_counts) - 1, 2 * len(knots) - 2)
    table = np.where(knot_counts, -1, gap_positions).astype(np.int32)

    def find_positions(distances: np.ndarray) -> np.ndarray:
        positions = table[find_buckets(distances)]
        is_unresolved = positions < 0
        unresolved = distances[is_unresolved]
        indices = np.searchsorted(knots[:-1], unresolved)
        positions[is_unresolved] = np.maximum(2 * indices - (unresolved < knots[indices]), 0)
        return positions

    return find_positions


def _compute_positions(
    distance_fn: DistanceFn, probes: TemplateSet, gallery: TemplateSet
) -> tuple[np.ndarray, np.ndarray]:
    """Returns positions, int32 [probes, gallery], and the distance that each one stands for."""
    blocks = split_probe_indices(len(probes), len(gallery))
    knots = _collect_knots(distance_fn, probes, gallery, blocks)
    position_fn = _make_position_fn(knots)
    positions = np.empty((len(probes), len(gallery)), np.int32)
    for rows in tqdm(blocks, "Ranking pairs", leave=False, delay=1):
        # The same blocks give the same rounding, so each genuine distance meets its knot.
        positions[rows] = position_fn(distance_fn(rows, np.arange(len(gallery))))
    values = np.repeat(knots, 2)[:-1]
    values[1::2] = knots[:-1] / 2 + knots[1:] / 2
    return positions, values


def _select_bin_starts(exact: ScoreHistograms, values: np.ndarray) -> np.ndarray:
    """Returns each bin's first position. No bin spans the threshold of the EER or of a FAR."""
    occupied = np.flatnonzero((exact.genuine + exact.impostor)[0, : len(values)])
    if len(occupied) > _MAX_UNMERGED_BINS:
        far, frr = exact.compute_roc()
        min_rate = 1 / max(exact.impostor.sum(), exact.genuine.sum())
        rates = np.append(np.linspace(0, 1, _GRID_SIZE), np.geomspace(min_rate, 1, _GRID_SIZE))
        thresholds = np.concatenate(
            [
                np.searchsorted(far, rates),
                np.searchsorted(-frr, -rates),
                np.searchsorted(values, np.linspace(values[0], values[-1], _GRID_SIZE)),
                [np.argmax(far >= frr), *(find_threshold_index(far, t) + 1 for t in FAR_TARGETS)],
            ]
        )
        # The position before each threshold gets a bin of its own, so a large tie stays whole.
        indices = np.searchsorted(occupied, np.append(thresholds - 1, thresholds))
        occupied = np.union1d(occupied[indices[indices < len(occupied)]], occupied[0])
    return np.append(0, occupied[1:])


def score_float_distances(
    distance_fn: DistanceFn, probes: TemplateSet, gallery: TemplateSet, all_pairs: bool = False
) -> ScoredPairs:
    """Scores pairs by real-valued distances. It takes 4 bytes of memory for each pair.

    The EER, the ranks and the true accept rates at `FAR_TARGETS` equal those of the unbinned
    distances. Intervals, d' and curves come from at most about 10,000 bins.

    Args:
        distance_fn: Maps probe indices [p] and gallery indices [g] to distances [p, g]. They must
            be finite for every pair of distinct, usable images.
        probes: The probes. Their `templates` are ignored.
        gallery: The gallery. Its `templates` are ignored.
        all_pairs: As for `compute_score_histograms`.

    Returns:
        The scored pairs. The distance of a bin is the mean of its pairs.

    Raises:
        PalmjaxError: If there is no genuine pair or no impostor pair.
    """
    positions, values = _compute_positions(distance_fn, probes, gallery)
    probes, gallery = (
        dataclasses.replace(s, templates=np.arange(len(s))) for s in (probes, gallery)
    )
    identity = np.arange(len(values), dtype=np.int32)
    pooled_probes = dataclasses.replace(probes, subject_ids=np.zeros(len(probes), int))
    exact = compute_score_histograms(
        _TabulatedDistance(positions, identity), pooled_probes, gallery, all_pairs
    )
    starts = _select_bin_starts(exact, values)
    bins = (np.searchsorted(starts, identity, side="right") - 1).astype(np.int32)
    binned = compute_score_histograms(
        _TabulatedDistance(positions, bins), probes, gallery, all_pairs
    )

    counts = (exact.genuine + exact.impostor)[0, : len(values)]
    weights = counts / np.maximum(np.bincount(bins, counts), 1)[bins]
    columns = np.append(np.arange(len(starts)), -1)
    histograms = dataclasses.replace(
        binned,
        genuine=binned.genuine[:, columns],
        impostor=binned.impostor[:, columns],
        bin_distances=np.bincount(bins, weights * values),
        ranks=exact.ranks,
        nearest_impostors=exact.nearest_impostors,
    )
    return ScoredPairs(histograms, probes, gallery, all_pairs, distance_fn)


def score_embeddings(
    probes: TemplateSet, gallery: TemplateSet, all_pairs: bool = False
) -> ScoredPairs:
    """Runs `score_float_distances` on the cosine distance, computed in float64.

    Args:
        probes: Its `templates` are embeddings [n, d], finite and non-zero where usable.
        gallery: The same.
        all_pairs: As for `compute_score_histograms`.

    Returns:
        The scored pairs, whose distances are one minus the cosine.
    """

    def scale_rows(side: TemplateSet) -> tuple[np.ndarray, np.ndarray]:
        vectors = np.where(side.usable[:, None], side.templates.astype(float), 1)
        vectors /= np.abs(vectors).max(1, keepdims=True)  # Codes of +-1 keep their exact ties.
        return vectors, np.linalg.norm(vectors, axis=1)

    (probe_vectors, probe_norms), (gallery_vectors, gallery_norms) = map(
        scale_rows, (probes, gallery)
    )

    def compute_negated_cosines(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        products = probe_vectors[rows] @ gallery_vectors[columns].T
        return products / np.outer(-probe_norms[rows], gallery_norms[columns])

    # Adding 1 before the ranking would round away the differences between cosines near 0.
    pairs = score_float_distances(compute_negated_cosines, probes, gallery, all_pairs)
    bin_distances = 1 + pairs.histograms.bin_distances
    return dataclasses.replace(
        pairs,
        histograms=dataclasses.replace(pairs.histograms, bin_distances=bin_distances),
        distance_fn=lambda rows, columns: 1 + compute_negated_cosines(rows, columns),
    )
