"""Scored pairs, from which single distances can be computed again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from palmjax.encoders.distance import Distance
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms, is_pair_counted
from palmjax.evaluation.metrics import ScoreHistograms

# Maps probe indices [p] and gallery indices [g] to real distances [p, g].
DistanceFn = Callable[[np.ndarray, np.ndarray], np.ndarray]

PAIR_DTYPE = np.dtype([("probe", int), ("gallery", int), ("is_genuine", bool), ("distance", float)])

_BLOCK_PAIRS = 2**20


def split_probe_indices(probe_count: int, gallery_count: int) -> list[np.ndarray]:
    """Splits `range(probe_count)` into blocks whose float distances fit in memory."""
    block_count = min(-(-probe_count * gallery_count // _BLOCK_PAIRS), probe_count)
    return np.array_split(np.arange(probe_count), block_count)


@dataclass(frozen=True)
class ScoredPairs:
    """The histograms of a set of pairs, and the means to list the pairs themselves."""

    histograms: ScoreHistograms
    probes: TemplateSet
    gallery: TemplateSet
    all_pairs: bool
    distance_fn: DistanceFn

    def list_pairs(self, probe_indices: np.ndarray, gallery_indices: np.ndarray) -> np.ndarray:
        """Lists the pairs that the histograms count between some probes and gallery images.

        Returns:
            `PAIR_DTYPE` [pairs]. A genuine pair with a failure to acquire has infinite distance.
        """
        pairs = np.empty((len(probe_indices), len(gallery_indices)), PAIR_DTYPE)
        rows, columns = probe_indices[:, None], gallery_indices
        is_usable = self.probes.usable[rows] & self.gallery.usable[columns]
        pairs["probe"], pairs["gallery"] = rows, columns
        pairs["is_genuine"] = self.probes.palm_ids[rows] == self.gallery.palm_ids[columns]
        if pairs.size:
            distances = self.distance_fn(probe_indices, gallery_indices)
            pairs["distance"] = np.where(is_usable, distances, np.inf)
        is_counted = is_usable | pairs["is_genuine"]
        return pairs[is_counted & is_pair_counted(rows, columns) if self.all_pairs else is_counted]

    def find_worst_genuine_pairs(self, pair_count: int) -> np.ndarray:
        """Returns the most distant genuine pairs of usable images, as `list_pairs`, worst first."""
        sides = (self.probes, self.gallery)
        pairs_by_palm = [
            self.list_pairs(*(np.flatnonzero(s.usable & (s.palm_ids == palm_id)) for s in sides))
            for palm_id in np.unique(self.probes.palm_ids)
        ]
        pairs = np.concatenate(pairs_by_palm)
        return pairs[np.argsort(-pairs["distance"], kind="stable")[:pair_count]]

    def find_worst_impostor_pairs(self, pair_count: int) -> np.ndarray:
        """Returns the closest impostor pairs, as `list_pairs`, worst first."""
        assert self.histograms.nearest_impostors is not None
        # With `all_pairs`, each pair is the nearest impostor of up to two probes.
        probe_count = pair_count * (2 if self.all_pairs else 1)
        probe_indices = np.argsort(self.histograms.nearest_impostors, kind="stable")[:probe_count]
        pairs = self.list_pairs(probe_indices, np.arange(len(self.gallery)))
        pairs = pairs[~pairs["is_genuine"]]
        return pairs[np.argsort(pairs["distance"], kind="stable")[:pair_count]]


def score_templates(
    distance: Distance, probes: TemplateSet, gallery: TemplateSet, all_pairs: bool = False
) -> ScoredPairs:
    """Runs `compute_score_histograms`, whose arguments and errors it shares."""

    def compute_distances(probe_indices: np.ndarray, gallery_indices: np.ndarray) -> np.ndarray:
        templates = probes.templates[probe_indices], gallery.templates[gallery_indices]
        return distance.compute_on_host(*templates) * distance.scale

    histograms = compute_score_histograms(distance, probes, gallery, all_pairs)
    return ScoredPairs(histograms, probes, gallery, all_pairs, compute_distances)
