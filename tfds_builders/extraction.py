"""From image files to ROIs: telling ROIs from whole hands, and cropping the hands."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from palmjax import roi
from palmjax.data.dataset import compute_pixel_digest
from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.utils.images import read_image, read_image_size, resize_image
from tfds_builders.records import LoadedRoi

_MAX_ROI_ASPECT_ERROR = 0.05
_SAMPLE_COUNT = 9  # Images that are inspected in each group of square images.
_MIN_MAJORITY = 2 / 3
_INSPECTED_SIDE = 256


@contextlib.contextmanager
def _require_readable(path: str) -> Iterator[None]:
    """Stops the run at a file that cannot be decoded, which is not a failure to acquire."""
    try:
        yield
    except UnusableImage as error:
        raise PalmjaxError(f"{path} {error}. Replace or remove it.") from error


def _read_file(path: str, min_side: int | None = None) -> np.ndarray:
    with _require_readable(path):
        return read_image(path, min_side)


def find_roi_files(paths: Sequence[str], strict: bool = True) -> set[str]:
    """Tells ROIs from whole hands, for `images=auto`.

    An image that is not square is a whole hand. Square images are grouped by size, and each
    group is judged by a sample, since a badly cropped ROI can resemble a hand.

    Args:
        paths: Image files.
        strict: Whether a group needs a clear majority.

    Returns:
        Those that are ROIs.

    Raises:
        PalmjaxError: If a file cannot be read, or `strict` and a group has many of both kinds.
    """
    paths_by_side = defaultdict(list)
    for path in paths:
        with _require_readable(path):
            width, height = read_image_size(path)
        if abs(width - height) <= _MAX_ROI_ASPECT_ERROR * width:
            paths_by_side[width].append(path)
    groups: dict[int, list[str]] = defaultdict(list)
    for side, same_size in paths_by_side.items():
        # ROIs that were not resized vary in size. Rare sizes are pooled, within a factor of two.
        groups[side if len(same_size) >= _SAMPLE_COUNT else -side.bit_length()] += same_size
    return {path for group in groups.values() if _is_roi_group(group, strict) for path in group}


def _is_roi_group(paths: list[str], strict: bool) -> bool:
    indices = np.unique(np.linspace(0, len(paths) - 1, _SAMPLE_COUNT).astype(int))
    samples = [paths[index] for index in indices]
    hands = [path for path in samples if roi.is_whole_hand(_read_file(path, _INSPECTED_SIDE))]
    rois = [path for path in samples if path not in hands]
    if strict and max(len(hands), len(rois)) < _MIN_MAJORITY * len(samples):
        raise PalmjaxError(
            f"Cannot tell whether the square images are ROIs, like {rois[0]}, or whole hands, "
            f"like {hands[0]}. Set config.data.images to rois or hands."
        )
    return len(rois) > len(hands)


def compute_file_digest(path: str) -> int:
    """Returns the digest of a file's pixels at full resolution."""
    return compute_pixel_digest(_read_file(path))


def load_roi_file(path: str, shape: tuple[int, int, int]) -> LoadedRoi:
    """Reads an ROI, and brings it to `shape`, (size, size, channels)."""
    pixels = _read_file(path)
    digest = compute_pixel_digest(pixels)
    return LoadedRoi(resize_image(pixels, *shape[1:]), digest, digest)


def load_hand_file(
    path: str, shape: tuple[int, int, int], keypoints: np.ndarray | None = None
) -> LoadedRoi:
    """Extracts the ROI of a whole hand.

    Args:
        path: The image file.
        shape: The ROI's shape, (size, size, channels).
        keypoints: float [14, 2], or None to locate the palm automatically.

    Returns:
        The ROI, or the failure to acquire one.

    Raises:
        PalmjaxError: If the file cannot be decoded.
    """
    digest = compute_file_digest(path)
    try:
        extracted = roi.extract_roi(path, shape[0], keypoints)
    except UnusableImage as failure:
        return LoadedRoi(
            np.zeros(shape, np.uint8),
            digest,
            # The fingerprints in stored workdirs include the digest of this reduced decoding.
            roi_digest=compute_pixel_digest(_read_file(path, shape[0])),
            failure=failure,
            networks_missing=isinstance(failure, roi.NetworksMissing),
        )
    return LoadedRoi(
        resize_image(extracted.pixels, *shape[1:]),
        digest,
        roi_digest=compute_pixel_digest(extracted.pixels),
        context=extracted.context.tobytes(),
        networks_missing=extracted.networks_missing,
    )
