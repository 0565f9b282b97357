"""The relation between a model's distances and its false accept rate (FAR)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from palmjax.encoders.base import Encoder
from palmjax.errors import PalmjaxError
from palmjax.inference.tensors import get_checked_tensor

DEFAULT_FAR = 1e-4
SAFETY_FACTOR = 2
_MIN_MEASURED_PAIRS = 50
_BOOTSTRAP_SAMPLES = 400


@dataclass(frozen=True)
class Calibration:
    """An upper bound on the FAR of one comparison, at each integer distance.

    Attributes:
        log_far: The natural log of the bound, [max_integer_distance + 1], non-decreasing.
        min_measured_far: Lower rates are extrapolated.
    """

    log_far: np.ndarray
    min_measured_far: float

    @classmethod
    def from_encoder(cls, encoder: Encoder) -> "Calibration":
        """Reads the calibration of `encoder`, and raises `PalmjaxError` if it has none."""
        if not is_calibrated(encoder):
            raise PalmjaxError(
                f"The model {encoder.config.name} is not calibrated, so it cannot keep to a false "
                "accept rate. Make one that is with `palmjax calibrate`."
            )
        shape = (encoder.distance.max_integer_distance + 1,)
        log_far = get_checked_tensor(encoder.tensors, "calibration/log_far", shape)
        min_measured_far = get_checked_tensor(encoder.tensors, "calibration/least_measured", (1,))
        return cls(log_far.astype(float), float(min_measured_far[0]))

    def find_threshold(self, far: float) -> int:
        """Returns the largest integer distance whose FAR is at most `far`, or -1 if none is."""
        return int(np.searchsorted(self.log_far, np.log(far), side="right")) - 1

    def get_far(self, integer_distance: int) -> float:
        """Returns the FAR of a threshold at `integer_distance`."""
        return float(np.exp(self.log_far[integer_distance]))


def is_calibrated(encoder: Encoder) -> bool:
    """Returns whether `encoder` has a calibration."""
    return "calibration/log_far" in encoder.tensors


def fit_calibration(conditions: Sequence[np.ndarray], palm_count: int) -> dict[str, np.ndarray]:
    """Fits a bound that holds under each of several capture conditions.

    Args:
        conditions: For each, histograms of impostor distances, [subjects, integer distances].
        palm_count: The number of palms that the histograms come from.

    Returns:
        The calibration's tensors for a model file.
    """
    pair_count = int(min(histograms.sum() for histograms in conditions))
    # Pairs of the same two palms are correlated, so they count as one where that is fewer.
    min_far = max(_MIN_MEASURED_PAIRS / pair_count, 2 / (palm_count * (palm_count - 1)))
    bound = np.max([_compute_log_far_bound(each, min_far) for each in conditions], axis=0)
    return {
        "calibration/log_far": np.minimum(bound + np.log(SAFETY_FACTOR), 0).astype(np.float32),
        "calibration/least_measured": np.array([SAFETY_FACTOR * min_far]),
    }


def _compute_log_far_bound(histograms: np.ndarray, min_far: float) -> np.ndarray:
    """Returns the 97.5 % bound of a bootstrap over subjects, extrapolated below `min_far`."""
    subject_count, bin_count = histograms.shape
    probabilities = [1 / subject_count] * subject_count
    draws = np.random.default_rng(0).multinomial(subject_count, probabilities, _BOOTSTRAP_SAMPLES)
    accepted = draws.astype(float) @ np.cumsum(histograms, 1)
    bound = np.quantile(accepted / np.maximum(accepted[:, -1:], 1), 0.975, axis=0)
    # The log rate is extrapolated linearly, which is conservative for a Gaussian tail.
    far = np.cumsum(histograms.sum(0)) / histograms.sum()
    anchor = int(np.searchsorted(far, min_far))
    upper = min(max(int(np.searchsorted(far, 10 * min_far)), anchor + 1), bin_count - 1)
    slope = np.log(far[upper] / far[anchor]) / max(upper - anchor, 1)
    tail = np.log(bound[anchor]) + slope * np.minimum(np.arange(bin_count) - anchor, 0)
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(bound), tail)
