"""Checking that an image given as a cropped ROI shows skin, and not a whole hand or a document."""

import cv2
import numpy as np

from palmjax.errors import UnusableImage
from palmjax.roi.quality import check_exposure, check_image_quality, convert_to_gray
from palmjax.utils.images import resize_image

_MIN_SIDE = 16
_ANALYSIS_SIZE = 128
# After each limit are the scores of real ROIs, and of the images that it is to refuse.
_MAX_OUTLINE_SCORE = 1.45  # ROIs: 0.4 to 1.2. Whole hands: 1.5 to 5.
_MAX_OBLONG_OUTLINE_SCORE = 1.1  # ROIs are square, so an oblong image needs less evidence.
_MAX_PRINT_SCORE = 5.0  # ROIs: 0.3 to 2.8. Pages of text: 5 to 100.
_MAX_SQUARE_ASPECT_RATIO = 1.2
_MAX_PADDING_FRACTION = 0.3


def check_roi(pixels: np.ndarray) -> None:
    """Checks that an image could be the cropped ROI of a palm.

    Args:
        pixels: uint8 [height, width] or [height, width, channels], gray or RGB, of any size.

    Raises:
        UnusableImage: If it is too small, badly exposed, blurred or noise, or if it shows
            print, a whole hand or another object against a background.
    """
    if (side := min(pixels.shape[:2])) < _MIN_SIDE:
        raise UnusableImage("the palm is too small; use a higher resolution", "too_small", side)
    print_score = _compute_print_score(pixels)
    if print_score > _MAX_PRINT_SCORE and not _is_white_noise(pixels):
        message = "the picture shows text or a printed pattern, not skin; show a palm"
        raise UnusableImage(message, "not_skin", print_score)
    check_exposure(pixels)
    if (outline_score := _compute_outline_score(pixels)) > _get_outline_limit(pixels):
        message = "the picture shows a whole hand or another object, not a cropped palm"
        raise UnusableImage(message, "not_cropped", outline_score)
    check_image_quality(pixels)


def is_whole_hand(image: np.ndarray) -> bool:
    """Returns whether an image of a palm is uncropped: it shows the hand against a background.

    It takes about a millisecond, and does not use the hand networks.

    Args:
        image: uint8 [height, width] or [height, width, channels], gray or RGB, of any size.
    """
    return _compute_outline_score(image) > _get_outline_limit(image)


def _get_outline_limit(image: np.ndarray) -> float:
    is_square = max(image.shape[:2]) <= _MAX_SQUARE_ASPECT_RATIO * min(image.shape[:2])
    return _MAX_OUTLINE_SCORE if is_square else _MAX_OBLONG_OUTLINE_SCORE


def _compute_outline_score(image: np.ndarray) -> float:
    """Measures the evidence for an object's outline, in the color channel that shows most."""
    channels = cv2.split(image)[:3]
    return max(_compute_channel_outline_score(_resize_for_analysis(each)) for each in channels)


def _compute_channel_outline_score(channel: np.ndarray) -> float:
    """Returns the geometric mean of three ratios, each of which is low on skin alone.

    They compare step edges with the typical gradient and with the brightness, and the most
    textured blocks with the least. A median filter removes creases and dust, but not step edges.
    """
    halved = _halve_image(channel)
    is_content = ~_find_padding(halved)
    edge_gradient = _find_quantile(_compute_gradient(cv2.medianBlur(halved, 5))[is_content], 0.96)
    edge_prominence = edge_gradient / (_find_quantile(_compute_gradient(halved), 0.5) + 0.2)
    edge_contrast = edge_gradient / (_find_quantile(halved, 0.75) + 1)
    block_detail = cv2.resize(_compute_detail(channel, 1), (16, 16), interpolation=cv2.INTER_AREA)
    low, high = (_find_quantile(block_detail, level) + 0.1 for level in (0.1, 0.9))
    unevenness = min(high / low, 10)  # A saturated patch of skin has no texture either.
    return float(np.cbrt(edge_prominence * edge_contrast * unevenness))


def _find_quantile(values: np.ndarray, level: float) -> float:
    """Returns the nearest order statistic. `np.quantile` has several times the overhead."""
    index = round(level * (values.size - 1))
    return float(np.partition(values.astype(np.float32), index, axis=None)[index])


def _halve_image(channel: np.ndarray) -> np.ndarray:
    return cv2.resize(channel, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _find_padding(channel: np.ndarray) -> np.ndarray:
    """Returns the black wedge, with its edge, of an ROI that extended past its source image."""
    is_black = ((channel <= int(channel.min()) + 1) & (channel < 16)).astype(np.uint8)
    interior = cv2.erode(is_black, np.ones((5, 5), np.uint8))
    is_padding = cv2.dilate(interior, np.ones((11, 11), np.uint8)) > 0
    return is_padding & (is_padding.mean() < _MAX_PADDING_FRACTION)


def _compute_print_score(image: np.ndarray) -> float:
    """Returns the ratio of all detail to the detail that is left once strokes are removed.

    Without its strokes a page is blank, whereas skin keeps its relief and shading.
    """
    gray, kernel = _resize_for_analysis(convert_to_gray(image)), np.ones((11, 11), np.uint8)
    residual_detail = min(
        _compute_detail(_halve_image(cv2.morphologyEx(gray, operation, kernel)), 3).mean()
        for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN)  # For dark and for light strokes.
    )
    return float(_compute_detail(gray, 2).mean() / (residual_detail + 0.5))


def _is_white_noise(image: np.ndarray) -> bool:
    """Returns whether neighboring pixels are uncorrelated along both axes."""
    gray = convert_to_gray(image).astype(np.float32)
    return all(np.diff(gray, axis=axis).var() > 1.8 * gray.var() for axis in (0, 1))


def _resize_for_analysis(channel: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(resize_image(channel, _ANALYSIS_SIZE, 1)[..., 0])


def _compute_gradient(channel: np.ndarray) -> np.ndarray:
    dx, dy = (cv2.Sobel(channel, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    return cv2.magnitude(dx, dy)


def _compute_detail(channel: np.ndarray, sigma: float) -> np.ndarray:
    values = channel.astype(np.float32)
    return cv2.absdiff(values, cv2.GaussianBlur(values, (0, 0), sigma))
