"""Pictures of a comparison.

A picture is drawn only from images that the caller supplied. A sketch of an enrolled template, or
a map of where a probe agrees with one, would be enough to forge the enrolled palm.
"""

import itertools
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from palmjax import roi
from palmjax.encoders.base import Encoder
from palmjax.errors import PalmjaxError
from palmjax.kernels.aligned import MAX_SHIFT
from palmjax.recognition.templates import EncodedPalm
from palmjax.utils.files import PathLike, check_output
from palmjax.utils.images import make_image_kind, resize_image, write_image

_LABEL = "explanation"
_PANEL_SIZE, _CAPTION_HEIGHT, _PANEL_GAP = 384, 30, 8
_AGREEMENT_RANGE = (0.58, 0.70)  # Fractions of equal bits that are drawn orange and blue.
_ORANGE, _BLUE = (1.35, 0.85, 0.45), (0.6, 0.9, 1.35)


def check_explanation_path(path: PathLike, inputs: Iterable[object]) -> None:
    """Raises `PalmjaxError` unless an explanation can be written to `path` without loss."""
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise PalmjaxError(f"The explanation is an image, so {path} must end in .png or .jpg.")
    check_output(path, make_image_kind(_LABEL), inputs)


def write_decision_explanation(path: PathLike, probe: EncodedPalm, match: bool) -> None:
    """Draws the probe's key points, box and ROI, with the gallery's decision as the caption."""
    caption = "ROI: match" if match else "ROI: no match"
    write_image(path, np.hstack(_draw_palm_panels(probe, caption)), _LABEL)


def write_pair_explanation(
    path: PathLike, encoder: Encoder, first: EncodedPalm, second: EncodedPalm
) -> None:
    """Draws two palms and, if `encoder` has local codes, where the first agrees with the second."""
    panels = _draw_palm_panels(first) + _draw_palm_panels(second)
    first_bits, second_bits = (
        encoder.unpack_local_bits(palm.templates[0]) for palm in (first, second)
    )
    if first_bits is not None and second_bits is not None:
        panels.append(_draw_agreement(first.pixels, _compute_agreement(first_bits, second_bits)))
    write_image(path, np.hstack(panels), _LABEL)


def _compute_agreement(first_bits: np.ndarray, second_bits: np.ndarray) -> np.ndarray:
    """Returns the fraction of equal bits around each cell, near the best global shift."""
    height, width, _ = first_bits.shape
    signs = first_bits * 2.0 - 1
    padded = np.pad(second_bits * 2.0 - 1, [(MAX_SHIFT, MAX_SHIFT), (MAX_SHIFT, MAX_SHIFT), (0, 0)])
    shifts = np.array(list(itertools.product(range(2 * MAX_SHIFT + 1), repeat=2)))
    products = np.stack(
        [(padded[y : y + height, x : x + width] * signs).mean(2) for y, x in shifts]
    )
    is_near_best = np.abs(shifts - shifts[products.sum((1, 2)).argmax()]).max(1) <= 1
    return (1 + np.max([cv2.blur(product, (7, 7)) for product in products[is_near_best]], 0)) / 2


def _draw_agreement(pixels: np.ndarray, agreement: np.ndarray) -> np.ndarray:
    weight = np.interp(agreement, _AGREEMENT_RANGE, (0, 1))
    weight = cv2.resize(weight, (_PANEL_SIZE, _PANEL_SIZE))[..., None]
    tint = weight * _BLUE + (1 - weight) * _ORANGE
    gray = resize_image(pixels, _PANEL_SIZE, 1)
    tinted = np.clip(gray * (150 / gray.mean()) * tint, 0, 255).astype(np.uint8)
    return _draw_panel(tinted, "Blue where they agree, orange where not")


def _draw_palm_panels(palm: EncodedPalm, caption: str = "ROI") -> list[np.ndarray]:
    hand_panels = [_draw_panel(roi.draw_roi(palm.hand), "Points and box")] if palm.hand else []
    return [*hand_panels, _draw_panel(palm.pixels, caption)]


def _draw_panel(image: np.ndarray, caption: str) -> np.ndarray:
    width = _PANEL_SIZE * image.shape[1] // image.shape[0]
    shape = (_PANEL_SIZE + _CAPTION_HEIGHT, max(width, _PANEL_SIZE) + _PANEL_GAP, 3)
    panel = np.full(shape, 255, np.uint8)
    panel[_CAPTION_HEIGHT:, :width] = np.atleast_3d(cv2.resize(image, (width, _PANEL_SIZE)))
    cv2.putText(panel, caption, (4, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
    return panel
