"""From a scan or a photo of a hand to its region of interest (ROI)."""

import dataclasses
import math

import numpy as np

from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.roi import keypoints as keypoint_rule
from palmjax.roi.box import Box
from palmjax.roi.context import MASK_SIZE, PALM_VIEW, PALM_WINDOW, VIEW_SIZE, compute_context
from palmjax.roi.geometry import compute_inside_mask
from palmjax.roi.hand import SQUARE_WINDOW
from palmjax.roi.locate import WORKING_SIDE, PalmLocation, locate_palm
from palmjax.roi.masks import compute_finger_mask
from palmjax.roi.quality import check_image_quality
from palmjax.utils.images import ImageSource, buffer_image, read_image

_MIN_SIDE = 56  # Pixels across the crop, below which its lines are not resolved.
_MIN_INSIDE_FRACTION = 0.9
_MAX_COVERED_FRACTION = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class Roi:
    """A palm's region of interest, and its source.

    Attributes:
        pixels: The square, uint8 [size, size] or [size, size, 3]: fingers up, never mirrored.
        box: The square's position in `image`.
        image: The decoded image. A large JPEG may have been decoded at a reduced size.
        context: A scalar of `CONTEXT_DTYPE`: the pose-normalized view of the whole palm, and the
            validity mask and transform of both views.
        networks_missing: Whether the hand networks were needed but unavailable, so that the ROI
            comes from the outline alone.
    """

    pixels: np.ndarray
    box: Box
    image: np.ndarray
    context: np.ndarray
    networks_missing: bool


def extract_roi(
    image: ImageSource,
    size: int = 128,
    keypoints: np.ndarray | None = None,
    *,
    offset: float = keypoint_rule.OFFSET,
) -> Roi:
    """Locates and crops the palm in an image of a hand. It is thread-safe.

    Args:
        image: A path, bytes, a file object, a PIL image or an array.
        size: The width and height of `Roi.pixels`.
        keypoints: The DDH paper's 14 key points, [14, 2] as (x, y) in the full-size upright
            image. If given, they define the square, and no hand is searched for.
        offset: With `keypoints`, the distance from the middle valley to the square's center, in
            palm widths.

    Returns:
        The ROI.

    Raises:
        UnusableImage: If the image shows no palm that can be compared. The message is a hint for
            the person at the camera.
        PalmjaxError: If an argument is invalid.
    """
    if size < 1:
        raise PalmjaxError(f"size must be positive; got size={size}.")
    if keypoints is None:
        decoded, location = _decode_and_locate(image, size)
    else:
        decoded = read_image(image)
        location = PalmLocation(keypoint_rule.compute_keypoint_box(keypoints, offset))
    _check_framing(location, decoded.shape, has_keypoints=keypoints is not None)

    box, context = location.box, compute_context(decoded, location)
    pixels = box.crop(decoded, size)
    try:  # Always at VIEW_SIZE, so that the result does not depend on `size`.
        check_image_quality(pixels if size == VIEW_SIZE else box.crop(decoded, VIEW_SIZE))
    except UnusableImage:
        if not context["masks"][PALM_VIEW].any():
            raise
        check_image_quality(context["palm"])
    return Roi(pixels, box, decoded, context, location.networks_missing)


def _decode_and_locate(image: ImageSource, size: int) -> tuple[np.ndarray, PalmLocation]:
    """Decodes at the lowest resolution that gives the ROI about `size` pixels."""
    min_side = math.ceil(WORKING_SIDE * max(size / VIEW_SIZE, 1))
    image = buffer_image(image)  # It may be decoded twice.
    decoded = read_image(image, min_side)
    location = locate_palm(decoded)
    shorter_side = min(decoded.shape[:2])
    if location.box.side < 0.8 * size and shorter_side >= min_side:
        larger = read_image(image, math.ceil(shorter_side * size / location.box.side))
        return larger, location.rescale(len(larger) / len(decoded))
    return decoded, location


def _check_framing(
    location: PalmLocation, image_shape: tuple[int, ...], has_keypoints: bool
) -> None:
    """Checks that at least one view is inside the image, large enough and not covered."""
    hand, affines = location.hand, [location.box.to_affine(MASK_SIZE)]
    if hand:  # A tilt distorts the square, so its rectified form counts too.
        affines += [hand.compute_crop_affine(w, MASK_SIZE) for w in (SQUARE_WINDOW, PALM_WINDOW)]
    inside_fraction = max(compute_inside_mask(a, MASK_SIZE, image_shape).mean() for a in affines)
    if inside_fraction < _MIN_INSIDE_FRACTION:
        message = "the palm is cut off; keep all of it in the picture"
        if has_keypoints:
            message = "the key points put the palm outside the picture; check them"
        raise UnusableImage(message, "cut_off", float(inside_fraction))
    side = MASK_SIZE * math.sqrt(max(np.linalg.det(affine[:, :2]) for affine in affines))
    if side < _MIN_SIDE:
        message = "the palm is too small; move it closer to the camera"
        raise UnusableImage(message, "too_small", side)
    covered_fraction = compute_finger_mask(hand, affines[-1], MASK_SIZE).mean() if hand else 0
    if covered_fraction > _MAX_COVERED_FRACTION:
        message = "the fingers are bent over the palm; open the hand"
        raise UnusableImage(message, "fingers_bent", float(covered_fraction))
