"""Calibrating a model on subjects that it was not trained on."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from palmjax.config import DataConfig
from palmjax.data.dataset import PalmDataset
from palmjax.encoders.aligned.distance import AlignedDistance
from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import DEFAULT_FAR, Calibration, fit_calibration
from palmjax.encoders.distance import Distance
from palmjax.encoders.families import build_encoder
from palmjax.encoders.model_file import find_model_file, load_model, save_model
from palmjax.errors import PalmjaxError
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms
from palmjax.evaluation.metrics import ScoreHistograms
from palmjax.experiments.capture_conditions import (
    Condition,
    add_sensor_dirt,
    apply_condition,
    blur_image,
)
from palmjax.experiments.encoding import encode_rows
from palmjax.experiments.loading import load_source
from palmjax.recognition.gallery import Gallery
from palmjax.utils import files

logger = logging.getLogger(__name__)

MIN_PALMS, MIN_PAIRS, MAX_IMAGES = 10, 1000, 2000
_MIN_USABLE_TAR = 0.5
# Those of the `seen` digests that were calibrated on but never trained on.
_DIGESTS_TENSOR = "calibration/digests"


@dataclasses.dataclass(frozen=True)
class CalibrationResult:
    """A calibrated model, and how it does on the calibration images.

    Attributes:
        encoder: The model.
        min_measured_far: Lower false accept rates are extrapolated.
        tar: The true accept rate at `DEFAULT_FAR`, with failures to acquire as rejections, or None
            if no palm has two images.
    """

    encoder: Encoder
    min_measured_far: float
    tar: float | None


def check_calibration_size(dataset: PalmDataset) -> None:
    """Raises `PalmjaxError` if `dataset` has too few palms or impostor pairs to calibrate on."""
    counts = np.unique(dataset.palm_ids, return_counts=True)[1]
    pair_count = (counts.sum() ** 2 - (counts**2).sum()) // 2
    if len(counts) < MIN_PALMS or pair_count < MIN_PAIRS:
        raise PalmjaxError(
            f"Calibration needs usable images of {MIN_PALMS} palms that the model was not trained "
            f"on, and {MIN_PAIRS:,} impostor pairs; there are {len(counts)} and {pair_count:,}."
        )


def calibrate_encoder(encoder: Encoder, dataset: PalmDataset) -> CalibrationResult:
    """Fits a calibration that holds for `dataset` as it is and under simulated conditions.

    Subjects that `encoder` was trained on are left out. The other images are added to the model's
    `seen` digests. A warning is logged if the threshold rejects most genuine pairs.

    Raises:
        PalmjaxError: If too few usable images remain.
    """
    seen = encoder.training_image_digests
    trained = np.setdiff1d(seen, encoder.tensors.get(_DIGESTS_TENSOR, seen[:0]))
    trained_subjects = dataset.subject_ids[dataset.match_digests(trained)]
    dataset = dataset[dataset.usable & ~np.isin(dataset.subject_ids, trained_subjects)]
    check_calibration_size(dataset)
    if len(dataset) > MAX_IMAGES:
        dataset = dataset[np.linspace(0, len(dataset) - 1, MAX_IMAGES).astype(int)]

    clean = _encode_dataset(encoder, dataset)
    check_calibration_size(dataset[clean.usable])
    histograms = _score_all_pairs(encoder.distance, clean)
    impostors = [histograms.impostor[:, :-1]]
    for condition, distance in _list_conditions(encoder):
        degraded = _encode_dataset(encoder, apply_condition(condition, dataset))
        impostor = _score_all_pairs(distance, degraded).impostor
        if impostor.sum() >= MIN_PAIRS:  # Otherwise the condition makes the images unusable.
            impostors.append(impostor[:, :-1])

    tensors = fit_calibration(impostors, len(np.unique(dataset.palm_ids[clean.usable])))
    tensors["seen"] = np.union1d(seen, dataset.digests)
    tensors[_DIGESTS_TENSOR] = np.setdiff1d(tensors["seen"], trained)
    encoder = build_encoder(encoder.config, {**encoder.tensors, **tensors})
    calibration = Calibration.from_encoder(encoder)
    tar = _measure_tar(calibration, histograms)
    return CalibrationResult(encoder, calibration.min_measured_far, tar)


def calibrate_model(model: str, data: DataConfig, output: Path) -> CalibrationResult:
    """Writes a calibrated copy of a model to `output`.

    Args:
        model: As for `load_model`, or a gallery, whose stored model is taken.
        data: The images. The protocol is ignored.
        output: The new model file.

    Raises:
        PalmjaxError: If the model or the data cannot be loaded, or there are too few images.
    """
    path = find_model_file(model)
    if path and path.is_file() and files.GALLERY.matches(files.read_header(path)):
        with Gallery(path, create=False) as gallery:
            encoder = gallery.model
    else:
        encoder = load_model(model)
    result = calibrate_encoder(encoder, load_source(data, encoder.config))
    save_model(result.encoder, output)
    return result


def _list_conditions(encoder: Encoder) -> list[tuple[Condition, Distance]]:
    distance = encoder.distance
    if not isinstance(distance, AlignedDistance):
        return [(blur_image, distance)]
    # The discount also lowers impostors' scores, but not where hands are far apart on the sensor.
    blurred = (blur_image, dataclasses.replace(distance, discounts_patterns=False))
    # Templates without transforms would have no usable threshold under dirt.
    return [blurred, (add_sensor_dirt, distance)] if distance.whole_palm else [blurred]


def _encode_dataset(encoder: Encoder, dataset: PalmDataset) -> TemplateSet:
    templates = encode_rows(encoder, dataset, np.arange(len(dataset)))
    usable = encoder.is_usable(templates)
    return TemplateSet(templates, dataset.palm_ids, dataset.subject_ids, usable)


def _score_all_pairs(distance: Distance, templates: TemplateSet) -> ScoreHistograms:
    return compute_score_histograms(distance, templates, templates, all_pairs=True)


def _measure_tar(calibration: Calibration, histograms: ScoreHistograms) -> float | None:
    genuine, threshold = histograms.genuine.sum(0), calibration.find_threshold(DEFAULT_FAR)
    tar = float(genuine[: threshold + 1].sum() / genuine.sum()) if genuine.any() else None
    if threshold < 0 or (tar is not None and tar < _MIN_USABLE_TAR):
        logger.warning(
            "These images leave no usable threshold: at a false accept rate of %g, only %.0f %% of "
            "genuine pairs match. Check the labels and the focus, and look for a pattern that the "
            "images share, such as dirt on the sensor.",
            DEFAULT_FAR,
            100 * (tar or 0),
        )
    return tar
