"""The principal components of wide features."""

import jax.numpy as jnp
import numpy as np


def compute_principal_components(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Fits a projection onto principal components, by randomized subspace iteration.

    Args:
        features: [n, width].
        count: The number of components. Those beyond the rank of `features` are zero.

    Returns:
        The kernel [width, count] and the bias [count] of the projection.
    """
    mean = features.mean(0, dtype=np.float32)
    centered = jnp.asarray(features - mean)
    basis = np.random.default_rng(0).standard_normal((features.shape[1], 2 * count), np.float32)
    for _ in range(4):
        samples = np.linalg.qr(centered @ basis)[0]
        basis = np.asarray(samples.T @ centered).T
    components = np.linalg.svd(basis, full_matrices=False)[0][:, : min(count, len(features) - 1)]
    kernel = np.pad(components, [(0, 0), (0, count - components.shape[1])])
    return kernel, -mean @ kernel
