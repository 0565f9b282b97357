import dataclasses

import numpy as np
import pytest

import palmjax
from palmjax import roi
from palmjax.data.dataset import PalmDataset
from palmjax.data.synthetic import draw_palm
from palmjax.encoders.families import build_encoder
from palmjax.experiments.calibration import calibrate_encoder
from palmjax.experiments.capture_conditions import add_sensor_dirt, apply_condition
from palmjax.experiments.short_code import fit_projection


@pytest.fixture(scope="module")
def dataset():
    images = np.array([image for palm in range(13) for _, image in draw_palm(3, palm, 2)])
    return PalmDataset.from_arrays(np.arange(13).repeat(4), images[..., None])


@pytest.fixture(scope="module")
def result(dataset):
    return calibrate_encoder(palmjax.load_model(), dataset)


def test_calibration_images_count_as_seen(dataset, result):
    assert result.tar > 0.9
    assert dataset.match_digests(result.encoder.training_image_digests).all()
    assert np.isin(palmjax.load_model().tensors["seen"], result.encoder.tensors["seen"]).all()


def test_recalibration_reuses_calibration_images_and_ignores_unusable_rois(dataset, result):
    blank = PalmDataset.from_arrays(np.arange(13), np.zeros((13, 128, 128, 1), np.uint8))
    repeated = calibrate_encoder(result.encoder, dataset + blank)
    np.testing.assert_array_equal(
        *(each.encoder.tensors["calibration/log_far"] for each in (repeated, result))
    )
    assert repeated.tar < 0.7


def test_training_subjects_are_left_out(dataset):
    model = palmjax.load_model()
    trained = build_encoder(model.config, {**model.tensors, "seen": dataset.digests[:16:4]})
    with pytest.raises(palmjax.PalmjaxError, match="there are 9 and"):
        calibrate_encoder(trained, dataset)


def test_warns_if_no_threshold_is_usable(dataset, caplog, rng):
    mislabeled = dataclasses.replace(dataset, images=rng.permutation(dataset.images))
    assert calibrate_encoder(palmjax.load_model("bocv"), mislabeled).tar < 0.1
    assert "no usable threshold" in caplog.text


def test_dirt_stays_on_the_sensor():
    contexts = np.zeros(2, roi.CONTEXT_DTYPE)
    contexts["transforms"][:, 0] = np.array([[[1, 0, 0], [0, 1, 0]], [[1, 0, 9], [0, 1, 4]]]) / 400
    flat = PalmDataset.from_arrays([0, 1], np.full((2, 128, 128, 1), 150, np.uint8), contexts)
    first, second = apply_condition(add_sensor_dirt, flat).images
    assert first.std() > 2
    np.testing.assert_allclose(first[4:, 9:], second[:-4, :-9], atol=1)


def test_projection_ignores_within_class_variation(rng):
    class_means = rng.normal(size=(50, 8)).astype(np.float32)
    scatter = np.diag(np.float32([1, 1, 1000, 1000, 1000, 1000, 1000, 1000]))
    energy = (fit_projection(scatter, class_means, bits=2).astype(float) ** 2).sum(1)
    assert energy[:2].sum() > 0.8 * energy.sum()
