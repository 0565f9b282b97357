import numpy as np

from palmjax.encoders.pca import compute_principal_components


def test_principal_components_match_the_svd(rng):
    features = (rng.normal(size=(60, 200)) * 0.8 ** np.arange(200) + 5).astype(np.float32)
    kernel, bias = compute_principal_components(features, 4)
    expected = np.linalg.svd(features - features.mean(0))[2][:4]
    np.testing.assert_allclose(np.abs(expected @ kernel), np.eye(4), atol=1e-2)
    np.testing.assert_allclose((features @ kernel + bias).mean(0), 0, atol=1e-4)
