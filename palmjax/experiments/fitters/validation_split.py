"""Holding out validation images from the training side."""

import math

import numpy as np

from palmjax.config import TrainConfig
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import Split, select_first_subjects
from palmjax.errors import PalmjaxError

_MAX_VALIDATION_PALMS = 200


def split_validation(
    dataset: PalmDataset, config: TrainConfig, is_closed_set: bool
) -> Split | None:
    """Holds out validation data that resembles the protocol's test.

    An open set holds out its last subjects, and matches each of their palms' earlier images
    against its later ones. A closed set needs every palm in training, so it holds out each palm's
    last images and matches them against its training images.

    Args:
        dataset: The training side, ordered by palm, session and name.
        config: Gives `validation_fraction`.
        is_closed_set: Whether the protocol tests on the palms that it trains on.

    Returns:
        Rows of `dataset`, or None if `config.eval_every_steps` is not set.

    Raises:
        PalmjaxError: If the held-out data has no genuine or no impostor pair.
    """
    if not config.eval_every_steps:
        return None
    fraction = config.validation_fraction
    is_late = _select_last_images(dataset.palm_ids, fraction if is_closed_set else 0.5)
    is_trained = (
        ~is_late if is_closed_set else select_first_subjects(dataset.subject_ids, 1 - fraction)
    )
    palms = np.unique(dataset.palm_ids[is_late & ~is_trained])[-_MAX_VALIDATION_PALMS:]
    if len(palms) < 2:
        raise PalmjaxError(
            f"config.train.eval_every_steps needs two validation palms with two images each; "
            f"train.validation_fraction={fraction} leaves {len(palms)}."
        )
    is_scored = np.isin(dataset.palm_ids, palms)
    masks = (is_trained, is_scored & ~is_late, is_scored & is_late)
    return Split("validation", *map(np.flatnonzero, masks))


def _select_last_images(palm_ids: np.ndarray, fraction: float) -> np.ndarray:
    """Selects the last `fraction` of each palm's rows, rounded up, but never its first row."""
    is_selected = np.zeros(len(palm_ids), bool)
    for palm in np.unique(palm_ids):
        rows = np.flatnonzero(palm_ids == palm)
        is_selected[rows[max(len(rows) - math.ceil(fraction * len(rows)), 1) :]] = True
    return is_selected
