import numpy as np
import pytest
from sklearn.metrics import roc_curve

from palmjax.errors import PalmjaxError
from palmjax.evaluation.metrics import ScoreHistograms, compute_eer, compute_metrics, compute_roc
from palmjax.utils.bootstrap import resample_subject_sums


def make_histograms(genuine, impostor):
    subject_count, column_count = genuine.shape
    ranks = np.ones(subject_count, int), np.arange(subject_count)
    return ScoreHistograms(genuine, impostor, np.arange(column_count - 1.0), *ranks)


def count_distances(distances):
    return np.array([np.bincount(row, minlength=201) for row in distances])


def test_rates_equal_scikit_learn(rng):
    genuine, impostor = rng.binomial(199, 0.4, (6, 9)), rng.binomial(199, 0.5, (6, 200))
    labels = np.repeat([1, 0], [genuine.size, impostor.size])
    far, tar, _ = roc_curve(labels, -np.append(genuine, impostor), drop_intermediate=False)
    metrics = compute_metrics(make_histograms(*map(count_distances, (genuine, impostor))))
    assert metrics.eer == pytest.approx(np.interp(0, far + tar - 1, far))
    assert metrics.tar_at_far["1e-02"] == pytest.approx(tar[far <= 0.01].max())
    assert metrics.tar_at_far["1e-06"] is None
    deviation = np.sqrt((genuine.var() + impostor.var()) / 2)
    assert metrics.d_prime == pytest.approx((impostor.mean() - genuine.mean()) / deviation)


@pytest.mark.parametrize(
    ("genuine", "impostor", "eer"),
    [([4, 0, 0], [0, 9, 0], 0), ([4, 0, 0], [9, 0, 0], 0.5), ([3, 0, 1], [0, 9, 0], 0.25)],
)
def test_known_equal_error_rates(genuine, impostor, eer):
    assert compute_eer(*compute_roc(np.array(genuine), np.array(impostor))) == eer


def test_empty_histogram_is_refused():
    with pytest.raises(PalmjaxError, match="4 genuine pairs and 0 impostor pairs"):
        compute_roc(np.array([0, 4]), np.array([0, 0]))


def test_interval_resamples_subjects_not_pairs():
    def compute_interval(failure_counts):
        genuine = np.stack([100 - failure_counts, 0 * failure_counts, failure_counts], 1)
        return compute_metrics(make_histograms(genuine, np.tile([0, 900, 0], (10, 1)))).eer_interval

    assert compute_interval(np.full(10, 5)) == pytest.approx([0.05, 0.05])
    assert compute_interval(np.array([50] + [0] * 9)) == pytest.approx([0, 0.15])


def test_interval_is_unchanged_by_merging_bins(rng):
    genuine = count_distances(rng.binomial(199, 0.4, (6, 2)))
    impostor = count_distances(rng.binomial(199, 0.45, (6, 200)))
    resamples = zip(*(resample_subject_sums(c, 1000) for c in (genuine, impostor)), strict=True)
    expected = np.quantile([compute_eer(*compute_roc(*pair)) for pair in resamples], [0.025, 0.975])
    assert compute_metrics(make_histograms(genuine, impostor)).eer_interval == pytest.approx(
        expected
    )
