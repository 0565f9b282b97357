"""Real-valued distances against scikit-learn, at scales that fixed bins would not resolve."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import cosine_similarity

from palmjax.encoders.cosine import CosineDistance, pack_embeddings
from palmjax.evaluation.float_distances import score_embeddings, score_float_distances
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms
from palmjax.evaluation.metrics import compute_eer, compute_metrics

PALM_IDS = np.repeat(np.arange(60), 5)
IS_GENUINE = PALM_IDS[:, None] == PALM_IDS


def make_side(templates):
    return TemplateSet(templates, PALM_IDS, PALM_IDS // 2, np.ones(len(PALM_IDS), bool))


@pytest.fixture
def embeddings(rng):
    """Probe and gallery embeddings [2, n, 16], with an EER near 10 %."""
    return rng.normal(size=(60, 16))[PALM_IDS] + 0.9 * rng.normal(size=(2, len(PALM_IDS), 16))


def compute_reference_eer(is_genuine, distances):
    far, tar, _ = roc_curve(is_genuine.ravel(), -distances.ravel(), drop_intermediate=False)
    return np.interp(0, far + tar - 1, far)


def check_metrics(histograms, distances):
    metrics = compute_metrics(histograms)
    far, tar, _ = roc_curve(IS_GENUINE.ravel(), -distances.ravel(), drop_intermediate=False)
    assert metrics.eer == pytest.approx(compute_reference_eer(IS_GENUINE, distances), abs=1e-9)
    for target in (1e-2, 1e-3, 1e-4):
        assert metrics.tar_at_far[f"{target:.0e}"] == pytest.approx(tar[far <= target].max())
    mate, impostor = (
        np.where(mask, distances, np.inf).min(1) for mask in (IS_GENUINE, ~IS_GENUINE)
    )
    assert metrics.rank1 == pytest.approx(np.mean(mate < impostor))


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda d: 1e-30 * d, id="tiny"),
        pytest.param(lambda d: 1e6 + 1e-6 * d, id="concentrated"),
        pytest.param(lambda d: np.exp(200 * d), id="heavy-tailed"),
        pytest.param(lambda d: np.minimum(d, 0.5), id="one-large-tie"),
        pytest.param(lambda d: 0 * d, id="constant"),
    ],
)
def test_metrics_equal_scikit_learn(embeddings, transform):
    distances = transform(1 - cosine_similarity(*embeddings))
    side = make_side(PALM_IDS)
    pairs = score_float_distances(
        lambda rows, columns: distances[np.ix_(rows, columns)], side, side
    )
    check_metrics(pairs.histograms, distances)
    assert pairs.histograms.genuine.shape[1] < 11_000
    worst = pairs.find_worst_impostor_pairs(10)["distance"]
    np.testing.assert_array_equal(worst, np.sort(distances[~IS_GENUINE])[:10])


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda e: 1e20 * e, id="large"),
        pytest.param(lambda e: 1 + 1e-3 * e, id="concentrated"),
        pytest.param(lambda e: softmax(30 * e, -1), id="nearly-orthogonal"),
    ],
)
def test_embeddings_equal_scikit_learn(embeddings, transform):
    probes, gallery = transform(embeddings)
    similarities = cosine_similarity(probes, gallery)
    metrics = compute_metrics(score_embeddings(make_side(probes), make_side(gallery)).histograms)
    assert metrics.eer == pytest.approx(compute_reference_eer(IS_GENUINE, -similarities), abs=1e-5)
    genuine, impostor = similarities[IS_GENUINE], similarities[~IS_GENUINE]
    d_prime = (genuine.mean() - impostor.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2)
    assert metrics.d_prime == pytest.approx(d_prime, rel=1e-3)


def test_all_pairs_of_sign_codes_keep_their_ties(embeddings):
    codes = np.sign(embeddings[0, :, :15]).astype(np.int8)
    histograms = score_embeddings(make_side(codes), make_side(codes), all_pairs=True).histograms
    upper = np.triu_indices(len(codes), 1)
    expected = compute_reference_eer(IS_GENUINE[upper], -(codes @ codes.T)[upper])
    assert compute_eer(*histograms.compute_roc()) == pytest.approx(expected)
    assert len(histograms.bin_distances) <= 16


def test_fitted_cosine_range_resolves_concentrated_embeddings(embeddings):
    probes, gallery = (pack_embeddings(1 + 0.01 * side) for side in embeddings)
    distance = CosineDistance(16).fit_range(np.concatenate([probes, gallery]))
    histograms = compute_score_histograms(distance, make_side(probes), make_side(gallery))
    expected = compute_reference_eer(IS_GENUINE, -cosine_similarity(*(1 + 0.01 * embeddings)))
    assert compute_eer(*histograms.compute_roc()) == pytest.approx(expected, abs=1e-3)
    assert histograms.impostor.any(0).sum() > 1000  # The full range would give 3.
    assert not histograms.impostor[:, -2].any()  # No pair was clipped.
