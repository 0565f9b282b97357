"""The bootstrap over subjects, whose images and pairs are not independent samples."""

import numpy as np


def resample_subject_sums(counts: np.ndarray, resample_count: int) -> np.ndarray:
    """Sums per-subject counts over subjects that are drawn with replacement.

    The draws depend only on the number of subjects and on `resample_count`, so the results of
    separate calls, such as those for genuine and for impostor counts, are paired row by row.

    Args:
        counts: [subjects] or [subjects, bins].
        resample_count: The number of resamples.

    Returns:
        float64 [resample_count] or [resample_count, bins].
    """
    subject_count = len(counts)
    probabilities = np.full(subject_count, 1 / subject_count)
    draws = np.random.default_rng(0).multinomial(subject_count, probabilities, resample_count)
    return draws.astype(float) @ counts
