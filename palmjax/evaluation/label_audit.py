"""Finding labels that a model disagrees with. Every finding is a suspicion, not a fact."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from tqdm import tqdm

from palmjax.encoders.distance import Distance

FINDING_KINDS = {
    "duplicate_palm": "Two labels seem to be the same palm.",
    "mixed_label": "One label seems to hold two palms.",
    "mislabeled_images": "Images match another label's palm, and not their own label's.",
    "unmatched_image": "An image matches no other. It may be badly cropped or mislabeled.",
    "identical_images": "Two files have the same pixels.",
}

_CANDIDATE_COUNT = 16  # The images of other labels that each image is compared with in full.
_SEARCH_BATCH_SIZE = 256


@dataclass(frozen=True)
class Finding:
    """A suspected error in the labels.

    Attributes:
        kind: A key of `FINDING_KINDS`.
        rows: The suspected images. They have one label.
        reference_rows: The images that they were compared with. They have one label.
        distance: The median distance between the two groups.
    """

    kind: str
    rows: np.ndarray
    reference_rows: np.ndarray
    distance: float


def audit_labels(
    distance: Distance,
    templates: np.ndarray,
    palm_ids: np.ndarray,
    within_threshold: int,
    between_threshold: int,
    search_fn: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> list[Finding]:
    """Clusters each label's images, and compares the clusters of different labels.

    Args:
        distance: Compares templates.
        templates: uint8 [n, bytes], without failures to acquire.
        palm_ids: int [n].
        within_threshold: The largest integer distance that links two images of one label.
        between_threshold: The largest median integer distance at which clusters of different
            labels are the same palm.
        search_fn: A fast distance, from templates [p, bytes] and [g, bytes] to [p, g]. It selects
            the pairs of different labels that `distance` is computed for.

    Returns:
        The findings, in the order of `FINDING_KINDS` and then of their rows.
    """

    def compute_distances(rows: np.ndarray, reference_rows: np.ndarray) -> np.ndarray:
        return distance.compute_on_host(templates[rows], templates[reference_rows])

    def compute_median(rows: np.ndarray, reference_rows: np.ndarray) -> float:
        return float(np.median(compute_distances(rows, reference_rows)))

    clusters: list[np.ndarray] = []
    main_clusters: list[int] = []  # For each cluster, the largest cluster of its label.
    for palm in tqdm(np.unique(palm_ids), "Clustering", unit="palm", leave=False, delay=1):
        rows = np.flatnonzero(palm_ids == palm)
        count, labels = connected_components(compute_distances(rows, rows) <= within_threshold)
        main_clusters += [len(clusters)] * count
        clusters += sorted((rows[labels == i] for i in range(count)), key=len, reverse=True)
    cluster_ids = np.empty(len(templates), int)
    for index, rows in enumerate(clusters):
        cluster_ids[rows] = index

    candidate_pairs: set[tuple[int, ...]] = set()
    for row, candidates in _find_candidates(templates, palm_ids, search_fn):
        is_match = compute_distances(np.array([row]), candidates)[0] <= between_threshold
        for match in candidates[is_match]:
            candidate_pairs.add(tuple(sorted(cluster_ids[[row, match]])))

    findings, explained = [], set()

    def add_finding(kind: str, cluster: int, reference: int) -> None:
        rows, reference_rows = clusters[cluster], clusters[reference]
        median = compute_median(rows, reference_rows) * distance.scale
        findings.append(Finding(kind, rows, reference_rows, median))
        explained.add(cluster)

    for first, second in candidate_pairs:
        if compute_median(clusters[first], clusters[second]) <= between_threshold:
            if main_clusters[second] != second:
                add_finding("mislabeled_images", second, first)
            else:
                is_main = main_clusters[first] == first
                add_finding("duplicate_palm" if is_main else "mislabeled_images", first, second)
    for cluster, main in enumerate(main_clusters):
        if cluster != main and len(clusters[cluster]) > 1:
            add_finding("mixed_label", cluster, main)
        elif cluster != main and cluster not in explained:
            add_finding("unmatched_image", cluster, main)
    kinds = list(FINDING_KINDS)
    return sorted(findings, key=lambda f: (kinds.index(f.kind), f.rows[0], f.reference_rows[0]))


def _find_candidates(
    templates: np.ndarray,
    palm_ids: np.ndarray,
    search_fn: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each row and the nearest rows that have another label."""
    count = min(_CANDIDATE_COUNT, len(templates) - 1)
    with tqdm(desc="Comparing", total=len(templates), unit="image", leave=False, delay=1) as bar:
        for start in range(0, len(templates), _SEARCH_BATCH_SIZE):
            batch = slice(start, start + _SEARCH_BATCH_SIZE)
            is_genuine = palm_ids[batch, None] == palm_ids
            distances = np.where(is_genuine, np.inf, search_fn(templates[batch], templates))
            for row, nearest in enumerate(np.argpartition(distances, count)[:, :count], start):
                if len(candidates := nearest[palm_ids[nearest] != palm_ids[row]]):
                    yield row, candidates
                bar.update()
