import numpy as np
import pytest
from scipy.stats import norm

from palmjax.encoders.calibration import Calibration, fit_calibration


def sample_impostor_histograms(rng, deviation):
    distances = rng.normal(600, deviation, (30, 5000)).round().astype(int)
    return np.stack([np.bincount(row, minlength=1001) for row in distances])


def make_calibration(*conditions):
    tensors = fit_calibration(conditions, palm_count=60)
    return Calibration(tensors["calibration/log_far"], tensors["calibration/least_measured"][0])


@pytest.mark.parametrize("far", [1e-2, 1e-4, 1e-6, 1e-10])
def test_true_rate_is_below_requested_rate(rng, far):
    threshold = make_calibration(
        sample_impostor_histograms(rng, 20), sample_impostor_histograms(rng, 30)
    ).find_threshold(far)
    true_rate = norm.cdf(threshold + 0.5, 600, 30)
    assert far**2 < true_rate < far


def test_rates_beyond_the_data_are_marked(rng):
    assert 1e-4 < make_calibration(sample_impostor_histograms(rng, 30)).min_measured_far < 1e-2


def test_model_that_confuses_impostors_accepts_nothing():
    histograms = np.zeros((30, 10), int)
    histograms[:, 0] = 1000
    assert make_calibration(histograms).find_threshold(1e-2) == -1
