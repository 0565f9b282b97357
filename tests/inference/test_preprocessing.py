import jax
import numpy as np
import pytest
from scipy import ndimage

from palmjax.config import ModelConfig
from palmjax.inference.preprocessing import make_contrast_filters, preprocess
from palmjax.models.preprocessing import preprocess_on_device


def filter_images(images, taps):
    for axis in (1, 2):
        images = ndimage.correlate1d(images, taps.astype(float), axis, mode="mirror")
    return images


@pytest.mark.parametrize(("size", "channels", "smoothing"), [(32, 3, 1), (128, 1, 8), (150, 1, 2)])
def test_local_contrast_is_exact_by_definition(rng, size, channels, smoothing):
    rois = rng.integers(0, 256, (2, size, size, channels), np.uint8)
    fine, coarse, _ = make_contrast_filters(smoothing)
    assert (len(fine), len(coarse), fine.sum(), coarse.sum()) == (2 * smoothing - 1, 31, 1, 1)
    detail = np.rint(16 * (filter_images(rois * 1.0, fine) - filter_images(rois * 1.0, coarse)))
    ratio = np.float32(detail) / np.float32(filter_images(np.abs(detail), np.ones(25)) + 1250)
    inputs = preprocess(rois, ModelConfig(preprocess="contrast", smoothing=smoothing))
    np.testing.assert_array_equal(inputs, np.clip(np.rint(ratio * 20000), -127, 127) / 64)


def test_standardize_gives_zero_mean_and_unit_variance_in_exact_steps(rois):
    images = np.stack([rois[0, 0], rois[1, 0] // 3, np.full((128, 128), 9, np.uint8)])[..., None]
    inputs = preprocess(images, ModelConfig(preprocess="standardize"))
    np.testing.assert_allclose(inputs.mean((1, 2, 3)), 0, atol=0.15)
    np.testing.assert_allclose(inputs.std((1, 2, 3)), [1, 1, 0], atol=0.02)
    np.testing.assert_array_equal(inputs * 64, np.rint(inputs * 64))


@pytest.mark.parametrize("method", ["plain", "standardize", "contrast", "imagenet"])
def test_device_preprocessing_equals_the_hosts(rng, method):
    images, model = rng.integers(0, 256, (2, 40, 40, 3), np.uint8), ModelConfig(preprocess=method)
    on_device = jax.jit(preprocess_on_device, static_argnums=1)(images, model)
    # A GPU's division is not correctly rounded, so a rare pixel may fall one step apart.
    differences = np.abs(on_device - preprocess(images, model))
    assert differences.max() <= 1 / 64 and (differences > 1e-6).mean() < 1e-3
