"""The short code: pooled hidden features, projected so that palms differ and poses do not."""

import numpy as np

from palmjax.kernels.aligned import SIDE

LAYERS = (1, 2)  # The network's last two hidden layers.
_CHANNELS, _GRID_SIDE, _POOLING_SIGMA = 32, 8, 2
DIMENSION = _GRID_SIDE**2 * len(LAYERS) * _CHANNELS


def _make_pooling_matrix() -> np.ndarray:
    centers = (np.arange(_GRID_SIDE) + 0.5) * SIDE / _GRID_SIDE - 0.5
    weights = np.exp(-(((np.arange(SIDE) - centers[:, None]) / _POOLING_SIGMA) ** 2) / 2)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


POOLING_MATRIX = _make_pooling_matrix()  # Gaussian windows, [grid side, 32].


def pool_features(maps: list[np.ndarray]) -> np.ndarray:
    """Maps each layer's [n, 32, 32, channels] to unit vectors [n, DIMENSION]."""
    count, pooled = len(maps[0]), []
    for index in LAYERS:
        rows = POOLING_MATRIX @ maps[index].reshape(count, SIDE, -1)
        pooled.append(POOLING_MATRIX @ rows.reshape(count, _GRID_SIDE, SIDE, -1))
    features = np.sqrt(np.concatenate(pooled, -1)).reshape(count, -1)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


def make_unfitted_tensors(bits: int) -> dict[str, np.ndarray]:
    """Returns the tensors of a short code that is the same for every palm."""
    basis = np.zeros((DIMENSION, bits), np.float16)
    return {"short/basis": basis, "short/centre": np.zeros(DIMENSION)}
