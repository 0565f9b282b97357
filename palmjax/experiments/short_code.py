"""Fitting the shipped model's short code by linear discriminant analysis (LDA)."""

from collections.abc import Iterator

import jax
import numpy as np
import scipy.linalg
from tqdm import tqdm

from palmjax.config import AugmentConfig, Config
from palmjax.data.augmentation import augment_images
from palmjax.data.dataset import PalmDataset
from palmjax.data.geometry import apply_dihedral_transform
from palmjax.encoders.aligned.network import LocalNetwork
from palmjax.encoders.aligned.short_code import DIMENSION, pool_features
from palmjax.encoders.base import Encoder
from palmjax.inference.tensors import Tensors
from palmjax.kernels.threads import map_slices_in_parallel
from palmjax.utils.batching import map_batches

_IMAGES_PER_CLASS = 20
_CLASSES_PER_BATCH = 16
_MAX_PALMS = 500
_SHRINKAGE = 0.5
# The projection learns to ignore these. They are milder than the network's, whose matcher aligns.
_AUGMENTATION = AugmentConfig(
    shift=0.04, rotation=4, zoom=0.04, bend=0.005, light=0.3, blur=1.5, noise=3
)


def fit_short_code(
    config: Config, tensors: Tensors, dataset: PalmDataset, initial_model: Encoder | None
) -> dict[str, np.ndarray]:
    """Fits the short code of a trained network.

    Args:
        config: The experiment.
        tensors: The network's.
        dataset: The training images.
        initial_model: The model being fine-tuned, or None. Its projection is kept, because a few
            palms could not replace it.

    Returns:
        The tensors "short/basis" and "short/centre".
    """
    network = LocalNetwork(config.model, tensors)

    def compute_features(rois: np.ndarray) -> np.ndarray:
        parts = map_slices_in_parallel(
            lambda part: map_batches(lambda batch: pool_features(network(batch)), rois[part], 4),
            len(rois),
            operations_per_item=4 * 10**6,
        )
        return np.concatenate(parts)

    if initial_model is None or not (basis := initial_model.tensors["short/basis"]).any():
        scatter, class_means = np.zeros((DIMENSION, DIMENSION), np.float32), []
        for rois in _generate_classes(config, dataset):
            features = compute_features(rois).reshape(-1, _IMAGES_PER_CLASS, DIMENSION)
            class_means.append(features.mean(1))
            residuals = (features - class_means[-1][:, None]).reshape(-1, DIMENSION)
            scatter += residuals.T @ residuals
        basis = fit_projection(scatter, np.concatenate(class_means), config.model.bits)
    # The mean of untransformed palms, so that what they all share costs no bits.
    sample = dataset.images[:: 1 + len(dataset) // (4 * _MAX_PALMS)]
    return {"short/basis": basis, "short/centre": compute_features(sample).mean(0)}


def _generate_classes(config: Config, dataset: PalmDataset) -> Iterator[np.ndarray]:
    """Yields augmented ROIs in which each run of `_IMAGES_PER_CLASS` is one transform of a palm."""
    rng, key = np.random.default_rng([config.train.seed, 3]), jax.random.key(config.train.seed)
    palm_ids = np.unique(dataset.palm_ids)[:_MAX_PALMS]
    classes = [(palm_id, view) for view in range(config.augment.views) for palm_id in palm_ids]
    augment_fn = jax.jit(lambda images, key: augment_images(images, key, _AUGMENTATION))
    for start in tqdm(range(0, len(classes), _CLASSES_PER_BATCH), "Short code", leave=False):
        images = [
            apply_dihedral_transform(dataset.images[row], view)
            for palm_id, view in classes[start : start + _CLASSES_PER_BATCH]
            for row in np.resize(
                rng.permutation(np.flatnonzero(dataset.palm_ids == palm_id)), _IMAGES_PER_CLASS
            )
        ]
        yield np.asarray(augment_fn(np.stack(images), jax.random.fold_in(key, start)), np.uint8)


def fit_projection(within_scatter: np.ndarray, class_means: np.ndarray, bits: int) -> np.ndarray:
    """Finds the directions that best separate the classes.

    Args:
        within_scatter: The sum of the outer products of within-class residuals, [d, d].
        class_means: [classes, d].
        bits: The number of directions.

    Returns:
        float16 [d, bits]. With fewer classes than bits, the last columns are zero.
    """
    dimension = len(within_scatter)
    ridge = _SHRINKAGE * np.trace(within_scatter) / dimension
    root = scipy.linalg.cholesky(within_scatter + ridge * np.eye(dimension, dtype=np.float32))
    centered = class_means - class_means.mean(0)
    whitened = scipy.linalg.solve_triangular(root, centered.T, trans="T")
    rank = min(bits, len(class_means) - 1)
    directions = scipy.linalg.svd(whitened, full_matrices=False)[0][:, :rank]
    basis = scipy.linalg.solve_triangular(root, directions)
    return np.pad(basis / np.abs(basis).max(0), [(0, 0), (0, bits - rank)]).astype(np.float16)
