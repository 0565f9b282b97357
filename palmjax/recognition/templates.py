"""Encoding images of hands or ROIs as templates."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from palmjax import roi
from palmjax.encoders.base import Encoder
from palmjax.errors import UnusableImage, format_truncated_list
from palmjax.kernels.threads import map_slices_in_parallel
from palmjax.roi.context import mirror_contexts
from palmjax.utils.images import (
    MAX_CHANNELS,
    EncodedImage,
    ImageSource,
    buffer_image,
    find_images,
    read_image,
)

_BATCH_SIZE = 64
_OPERATIONS_PER_IMAGE = 2 * 10**6
_NOT_A_PALM = (
    "a pattern, shadow or object hides the palm, or this is not a palm; "
    "clean the sensor and use even light"
)

# An ROI and, for a whole hand, its `Roi.context`; or the failure to acquire one.
_Acquisition = tuple[np.ndarray, np.ndarray | None] | UnusableImage


@dataclass(frozen=True)
class EncodedPalm:
    """One usable image.

    Attributes:
        pixels: The ROI, uint8 [h, w] or [h, w, 3].
        hand: Where the ROI was found, or None if the image was already cropped.
        templates: uint8 [1 or 2, template_bytes]: the image's, and any of its mirror image.
    """

    pixels: np.ndarray
    hand: roi.Roi | None
    templates: np.ndarray


@dataclass(frozen=True)
class EncodedImages:
    """The templates of several images. An image is named by its path, or as "image INDEX".

    Attributes:
        names: The usable images.
        templates: uint8 [len(names), 1 or 2, template_bytes], as in `EncodedPalm`.
        failed: The reason for each failure to acquire, by image.
    """

    names: list[str]
    templates: np.ndarray
    failed: dict[str, str]

    def format_failures(self) -> str:
        """Returns the first failures as one line."""
        return format_truncated_list([f"{name}: {text}" for name, text in self.failed.items()], 2)


def list_images(images: ImageSource | Iterable[ImageSource]) -> list[ImageSource]:
    """Flattens one image or many to a list, replacing each directory by its images.

    An array [n, h, w] is n grayscale images unless its last axis is short enough to be channels.
    """
    if isinstance(images, str | os.PathLike):
        return [*find_images([images])]
    if hasattr(images, "__array__"):
        array = np.asarray(images)
        if array.dtype.kind in "buif":  # Other arrays may hold paths or images.
            is_batch = array.ndim > 3 or (array.ndim == 3 and array.shape[2] > MAX_CHANNELS)
            return list(array) if is_batch else [array]
    if isinstance(images, EncodedImage) or hasattr(images, "read"):
        return [buffer_image(images)]  # type: ignore[arg-type]
    if isinstance(images, Iterable):
        return [image for element in images for image in list_images(element)]
    return [images]


def encode_palm(
    encoder: Encoder, image: ImageSource, cropped: bool, mirror: bool = False
) -> EncodedPalm:
    """Encodes one image.

    Args:
        encoder: The model.
        image: The image.
        cropped: Whether it is an ROI rather than a whole hand.
        mirror: Whether to encode its mirror image as well.

    Raises:
        UnusableImage: For a failure to acquire.
    """
    pixels, hand = _acquire_roi(image, encoder.config.size, cropped)
    (result,) = _encode_rois(encoder, [(pixels, hand.context if hand else None)], mirror)
    if isinstance(result, UnusableImage):
        raise result
    return EncodedPalm(pixels, hand, result)


def encode_images(
    encoder: Encoder, images: Sequence[ImageSource], cropped: bool, mirror: bool = False
) -> EncodedImages:
    """Applies `encode_palm` to the result of `list_images` on all cores, recording failures."""
    names: list[str] = []
    failed: dict[str, str] = {}
    templates = np.empty((len(images), 1 + mirror, encoder.template_bytes), np.uint8)
    with tqdm(desc="Encoding", total=len(images), unit="image", leave=False, delay=1) as progress:
        for start in range(0, len(images), _BATCH_SIZE):
            batch = images[start : start + _BATCH_SIZE]
            acquisitions = _acquire_rois(batch, encoder.config.size, cropped)
            for index, result in enumerate(_encode_rois(encoder, acquisitions, mirror), start):
                image = images[index]
                name = str(image) if isinstance(image, os.PathLike) else f"image {index}"
                if isinstance(result, UnusableImage):
                    failed[name] = str(result)
                else:
                    templates[len(names)] = result
                    names.append(name)
            progress.update(len(batch))
    return EncodedImages(names, templates[: len(names)], failed)


def _acquire_roi(image: ImageSource, size: int, cropped: bool) -> tuple[np.ndarray, roi.Roi | None]:
    if not cropped:
        hand = roi.extract_roi(image, size)
        return hand.pixels, hand
    pixels = read_image(image)
    roi.check_roi(pixels)
    return pixels, None


def _acquire_rois(images: Sequence[ImageSource], size: int, cropped: bool) -> list[_Acquisition]:
    def try_acquire(image: ImageSource) -> _Acquisition:
        """Keeps no reference to the decoded photo, which may take hundreds of megabytes."""
        try:
            pixels, hand = _acquire_roi(image, size, cropped)
        except UnusableImage as error:
            return UnusableImage(str(error), error.reason, error.value)
        return pixels, hand.context if hand else None

    # The pool's threads persist, so each loads the hand networks only once.
    parts = map_slices_in_parallel(
        lambda part: list(map(try_acquire, images[part])), len(images), _OPERATIONS_PER_IMAGE
    )
    return [acquisition for part in parts for acquisition in part]


def _encode_rois(
    encoder: Encoder, acquisitions: Sequence[_Acquisition], mirror: bool
) -> list[np.ndarray | UnusableImage]:
    """Returns the templates of each acquisition, or its failure."""
    acquired = [each for each in acquisitions if not isinstance(each, UnusableImage)]
    rois = [pixels for pixels, _ in acquired]
    contexts = np.array([each for _, each in acquired if each is not None], roi.CONTEXT_DTYPE)
    if mirror:
        rois += [np.ascontiguousarray(pixels[:, ::-1]) for pixels in rois]
        contexts = np.concatenate([contexts, mirror_contexts(contexts)])
    templates = encoder.encode(rois, contexts if len(contexts) else None)
    results = (
        templates[index :: len(acquired)] if is_usable else UnusableImage(_NOT_A_PALM, "not_palm")
        for index, is_usable in enumerate(encoder.is_usable(templates[: len(acquired)]))
    )
    return [each if isinstance(each, UnusableImage) else next(results) for each in acquisitions]
