"""Error rates from histograms. A pair is accepted if its distance is at most the threshold."""

from dataclasses import dataclass

import numpy as np

from palmjax.errors import PalmjaxError
from palmjax.utils.bootstrap import resample_subject_sums

FAR_TARGETS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)

_RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class ScoreHistograms:
    """Pair counts by the probe's subject and by distance, and identification ranks.

    Attributes:
        genuine: int64 [subjects, bins + 1]. The last column counts the attempts in which either
            image is a failure to acquire. No threshold accepts them.
        impostor: int64 [subjects, bins + 1]. Failures to acquire are left out, so the last column
            is 0.
        bin_distances: float [bins], increasing. The distance of each bin.
        ranks: int [mated probes]. The rank of the probe's palm among the gallery's palms, behind
            every other palm that ties with it. 0 if a failure to acquire prevents the match.
        rank_subjects: int [mated probes]. The probe's row in the histograms.
        nearest_impostors: int [probes]. The integer distance from each probe to its nearest
            impostor. It is not stored, so it is None in loaded histograms.
    """

    genuine: np.ndarray
    impostor: np.ndarray
    bin_distances: np.ndarray
    ranks: np.ndarray
    rank_subjects: np.ndarray
    nearest_impostors: np.ndarray | None = None

    def compute_roc(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns `compute_roc` of all subjects' pairs."""
        return compute_roc(self.genuine.sum(0), self.impostor.sum(0))


@dataclass(frozen=True)
class Metrics:
    """Verification and identification metrics. The field names are keys of metrics.json.

    Attributes:
        eer: The equal error rate. All rates are fractions.
        rank1: The fraction of mated probes whose palm ranks first.
        rank5: The same within rank 5.
        rank10: The same within rank 10.
        eer_interval: The 95 % percentile interval, from a bootstrap over the probes' subjects.
        rank1_interval: The same for `rank1`.
        tar_at_far: The true accept rate by false accept rate, such as "1e-03". None if that rate
            is below one in `impostor_pairs`.
        d_prime: The decidability index, or None if it is undefined.
        genuine_pairs: The number of genuine pairs, including failures to acquire.
        impostor_pairs: The number of impostor pairs.
    """

    eer: float
    rank1: float
    rank5: float
    rank10: float
    eer_interval: list[float]
    rank1_interval: list[float]
    tar_at_far: dict[str, float | None]
    d_prime: float | None
    genuine_pairs: int
    impostor_pairs: int


def compute_roc(genuine: np.ndarray, impostor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Computes the error rates at every threshold.

    Args:
        genuine: Pair counts [bins + 1]. No threshold accepts the last bin.
        impostor: Pair counts [bins + 1].

    Returns:
        The false accept and the false reject rates, each [bins + 1]. Element i accepts the first
        i bins.

    Raises:
        PalmjaxError: If either histogram is empty.
    """
    if not genuine.any() or not impostor.any():
        raise PalmjaxError(
            f"Error rates need both kinds of pair; got {genuine.sum()} genuine pairs and "
            f"{impostor.sum()} impostor pairs of usable images."
        )
    false_accepts, true_accepts = (np.append(0, np.cumsum(c[:-1])) for c in (impostor, genuine))
    return false_accepts / impostor.sum(), (genuine.sum() - true_accepts) / genuine.sum()


def compute_eer(far: np.ndarray, frr: np.ndarray) -> float:
    """Returns the rate at which `compute_roc`'s curves cross, by linear interpolation."""
    index = int(np.argmax(far >= frr))
    crossing = slice(index - 1, index + 1)
    return float(np.interp(0, far[crossing] - frr[crossing], far[crossing]))


def find_threshold_index(far: np.ndarray, max_far: float) -> int:
    """Returns the last index of `compute_roc`'s curves at which `far` is at most `max_far`."""
    return int(np.searchsorted(far, max_far, side="right")) - 1


def compute_cmc(ranks: np.ndarray, max_rank: int) -> np.ndarray:
    """Returns the fractions of `ranks` [probes] from 1 to k, for k from 1 to `max_rank`."""
    return np.cumsum(np.bincount(ranks, minlength=max_rank + 1)[1 : max_rank + 1]) / len(ranks)


def _compute_d_prime(histograms: ScoreHistograms) -> float | None:
    counts = [histograms.genuine.sum(0)[:-1], histograms.impostor.sum(0)[:-1]]
    if not counts[0].any():
        return None
    distances = histograms.bin_distances - histograms.bin_distances[0]
    distances = distances / (distances[-1] or 1)  # The squares must neither overflow nor vanish.
    means = [np.average(distances, weights=weights) for weights in counts]
    variances = [np.cov(distances, aweights=weights, bias=True) for weights in counts]
    return float((means[1] - means[0]) / np.sqrt(np.mean(variances))) if any(variances) else None


def _bootstrap_eers(histograms: ScoreHistograms) -> list[float]:
    # A run of bins without a genuine pair is one straight segment of every resampled curve.
    has_genuine = histograms.genuine[:, :-1].any(0)
    starts = np.flatnonzero(np.append(has_genuine, True) | np.append(True, has_genuine))
    genuine, impostor = (
        resample_subject_sums(np.add.reduceat(counts, starts, axis=1), _RESAMPLE_COUNT)
        for counts in (histograms.genuine, histograms.impostor)
    )
    is_defined = genuine.any(1) & impostor.any(1)
    return [compute_eer(*compute_roc(genuine[i], impostor[i])) for i in np.flatnonzero(is_defined)]


def _bootstrap_rank1(histograms: ScoreHistograms) -> np.ndarray:
    counts = np.zeros((len(histograms.genuine), 2))
    np.add.at(counts, (histograms.rank_subjects, (histograms.ranks == 1).astype(int)), 1)
    misses, hits = resample_subject_sums(counts, _RESAMPLE_COUNT).T
    attempts = hits + misses
    return hits[attempts > 0] / attempts[attempts > 0]


def compute_metrics(histograms: ScoreHistograms) -> Metrics:
    """Computes every metric, with bootstrap intervals.

    Raises:
        PalmjaxError: If there is no genuine pair or no impostor pair.
    """
    far, frr = histograms.compute_roc()
    cmc = compute_cmc(histograms.ranks, 10).tolist()
    impostor_pairs = int(histograms.impostor.sum())
    return Metrics(
        eer=compute_eer(far, frr),
        rank1=cmc[0],
        rank5=cmc[4],
        rank10=cmc[9],
        eer_interval=np.quantile(_bootstrap_eers(histograms), [0.025, 0.975]).tolist(),
        rank1_interval=np.quantile(_bootstrap_rank1(histograms), [0.025, 0.975]).tolist(),
        tar_at_far={
            f"{target:.0e}": float(1 - frr[find_threshold_index(far, target)])
            if impostor_pairs * target >= 1
            else None
            for target in FAR_TARGETS
        },
        d_prime=_compute_d_prime(histograms),
        genuine_pairs=int(histograms.genuine.sum()),
        impostor_pairs=impostor_pairs,
    )
