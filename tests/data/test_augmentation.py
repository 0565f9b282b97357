import dataclasses

import jax
import numpy as np
import pytest
from scipy import ndimage

from palmjax.config import AugmentConfig
from palmjax.data import augmentation, synthetic
from palmjax.data.augmentation import apply_dihedral_transforms, augment_images
from palmjax.data.geometry import apply_dihedral_transform
from palmjax.data.synthetic import draw_palm


def test_default_config_changes_nothing(rois):
    images = rois[0, ..., None]
    np.testing.assert_array_equal(
        augment_images(images, jax.random.key(0), AugmentConfig()), images
    )


def test_host_and_device_apply_the_same_eight_dihedral_transforms(rois):
    image, transform_fn = rois[0, 0, ..., None], jax.jit(apply_dihedral_transforms)
    on_host = [apply_dihedral_transform(image, index) for index in range(8)]
    assert len({each.tobytes() for each in on_host}) == 8
    np.testing.assert_array_equal(
        [transform_fn(image[None], index)[0] for index in range(8)], on_host
    )


def test_bilinear_sampling_equals_scipys(rng):
    plane = rng.integers(0, 256, (9, 9), np.uint8)
    x, y = coordinates = rng.uniform(-30, 30, (2, 9, 9)).astype(np.float32)
    expected = ndimage.map_coordinates(plane * 1.0, [y, x], order=1, mode="mirror")
    actual = jax.jit(augmentation._interpolate_bilinearly)(plane, coordinates)
    np.testing.assert_allclose(actual, expected, atol=1e-2)


@pytest.mark.parametrize(
    "config",
    [
        AugmentConfig(shift=0.03, rotation=5, zoom=0.05, bend=0.01),
        AugmentConfig(light=0.4),
        AugmentConfig(blur=2),
        AugmentConfig(noise=8),
    ],
    ids=["geometry", "light", "blur", "noise"],
)
def test_augmentation_is_as_strong_as_the_synthetic_palms_variation(rois, rng, config):
    images = np.repeat(rois[:1, 0, :48, :48, None], 300, 0)
    augment_fn = jax.jit(augment_images, static_argnums=2)
    on_device, other = (augment_fn(images, jax.random.key(seed), config) for seed in (0, 1))
    limits = synthetic._Variation(*dataclasses.astuple(config)[:7])
    captures = [synthetic._simulate_capture(image[..., 0], rng, limits, 48) for image in images]
    on_host = np.stack(captures)[..., None] * 1.0
    assert np.abs(on_device - images).mean() == pytest.approx(
        np.abs(on_host - images).mean(), rel=0.2
    )
    assert not np.array_equal(on_device, other) and np.ptp(on_device, axis=0).any()


def test_perspective_moves_the_edges_and_not_the_center():
    config = AugmentConfig(perspective=0.2)
    coordinates = jax.jit(augmentation._sample_coordinates, static_argnums=(1, 2, 3))(
        jax.random.key(0), 20, 33, config
    )
    displacements = np.abs(coordinates - np.indices((33, 33))[::-1]).mean((0, 1))
    assert displacements[16, 16] < 0.1 < 1 < displacements[0, 0]


def test_synthetic_palms_depend_on_the_seed_alone():
    first, again, other = (next(draw_palm(seed, 3, 1))[1] for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
