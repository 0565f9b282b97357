"""Finding what is not skin in a uint8 gray ROI: dust, a smudge, shadows or a bright overlay."""

import cv2
import numpy as np

_LINE_LENGTH = 9  # Pixels. A dark spot is a speck if it contains no line this long.
_LINES = (
    np.ones((1, _LINE_LENGTH), np.uint8),
    np.ones((_LINE_LENGTH, 1), np.uint8),
    np.eye(_LINE_LENGTH, dtype=np.uint8),
    np.eye(_LINE_LENGTH, dtype=np.uint8)[::-1].copy(),
)
_MIN_SPECK_DEPTH = 0.3  # Relative to the deepest speck.
# The skewness of a palm's detail lies between these, because its lines are dark but not sparse.
_MIN_SKEWNESS, _MAX_SKEWNESS = -2.6, 0.65
_MAX_UNMASKED_SKEWNESS = 0.35
_MAX_STEP_ENERGY = 0.4  # As a fraction of all detail.
_MAX_STEP_AREA = 0.2  # As a fraction of the ROI.
_MIN_PATTERN_CONTRAST = 0.02  # In log units.
_MIN_PATTERN_FRACTION = 0.25  # Of the highest contrast.
_MIN_COHERENCE = 0.31  # Filtered noise has about 0.25, and nearly all palms over 0.33.
# A logistic regression of dappled shadows against 7,000 clean crops, whose highest logit is 1.9.
_EDGE_WEIGHT, _KURTOSIS_WEIGHT, _COHERENCE_WEIGHT, _SHADOW_BIAS = 33.2, -4.6, -29.7, 37.2
_MAX_SHADOW_LOGIT = 2.2
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 8)


def has_dark_marks(pixels: np.ndarray) -> bool:
    """Returns whether sparse dark marks, such as dust, outweigh the palm's lines."""
    return _measure_skewness(pixels) < _MIN_SKEWNESS


def remove_dust(pixels: np.ndarray) -> np.ndarray:
    """Inpaints small dark spots, if their contrast would dominate the features around them."""
    if not has_dark_marks(pixels):
        return pixels
    closed = np.min([cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, line) for line in _LINES], 0)
    depth = cv2.LUT(closed, _LOG_LEVELS) - cv2.LUT(pixels, _LOG_LEVELS)
    specks = (depth > _MIN_SPECK_DEPTH * depth.max()).astype(np.uint8)
    return cv2.inpaint(pixels, cv2.dilate(specks, np.ones((5, 5), np.uint8)), 2, cv2.INPAINT_TELEA)


def has_bright_overlay(pixels: np.ndarray) -> bool:
    """Returns whether bright strokes, such as a watermark's, outweigh the palm's dark lines."""
    return _measure_skewness(pixels) > _MAX_SKEWNESS


def is_smudged(pixels: np.ndarray, min_coherence: float = _MIN_COHERENCE) -> bool:
    """Returns whether the detail of some scale has no local direction, unlike lines and veins."""
    return any(_measure_coherence(pixels, side) < min_coherence for side in (64, 45))


def has_dappled_shadow(pixels: np.ndarray) -> bool:
    """Returns whether the detail is that of patches of shade, such as those under foliage.

    Patches have edges instead of lines, two levels instead of heavy tails, and curved outlines.
    """
    logit = (
        _EDGE_WEIGHT * _measure_edge_sparsity(pixels)
        + _KURTOSIS_WEIGHT * _measure_kurtosis(pixels)
        + _COHERENCE_WEIGHT * _measure_coherence(pixels, 45)
    )
    return logit + _SHADOW_BIAS > _MAX_SHADOW_LOGIT


def find_pattern_cells(pixels: np.ndarray) -> np.ndarray:
    """Returns bool [32, 32]: the cells near prominent hard shadows or bright strokes."""
    resized = cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_AREA)
    detail = _compute_detail(resized, 64, 0.5, 1.5)
    steps = _compute_detail(cv2.medianBlur(resized, 5), 64, 0.5, 1.5)  # The median removes lines.
    is_pattern = _find_strong_pixels(np.abs(steps))
    is_prominent = cv2.norm(steps) ** 2 > _MAX_STEP_ENERGY * cv2.norm(detail) ** 2
    is_pattern &= is_prominent and is_pattern.mean() > _MAX_STEP_AREA
    if _measure_skewness(pixels) > _MAX_UNMASKED_SKEWNESS:
        is_pattern |= _find_strong_pixels(detail)
    return cv2.dilate(is_pattern.astype(np.uint8), np.ones((4, 4), np.uint8))[1::2, 1::2] > 0


def _find_strong_pixels(detail: np.ndarray) -> np.ndarray:
    return detail > max(_MIN_PATTERN_CONTRAST, _MIN_PATTERN_FRACTION * float(detail.max()))


def _compute_detail(pixels: np.ndarray, side: int, fine: float, coarse: float) -> np.ndarray:
    """Returns a difference of Gaussians of the log image, after resizing it to `side`."""
    resized = cv2.resize(cv2.LUT(pixels, _LOG_LEVELS), (side, side), interpolation=cv2.INTER_AREA)
    smoothed = cv2.GaussianBlur(resized, (0, 0), fine)
    return smoothed - cv2.GaussianBlur(smoothed, (0, 0), coarse)


def _measure_skewness(pixels: np.ndarray) -> float:
    detail = _compute_detail(pixels, 64, 0.5, 2)
    detail /= cv2.blur(np.abs(detail), (17, 17)) + 1e-5
    centered = detail[3:-3, 3:-3] - detail[3:-3, 3:-3].mean()
    return float((centered * centered**2).mean() / (centered.std() ** 3 + 1e-12))


def _measure_kurtosis(pixels: np.ndarray) -> float:
    detail = _compute_detail(pixels, 64, 0.8, 4)
    detail /= np.sqrt(np.abs(cv2.blur(detail**2, (21, 21)))) + 1e-5
    return _compute_moment_ratio((detail[3:-3, 3:-3] - detail[3:-3, 3:-3].mean()) ** 2)


def _measure_edge_sparsity(pixels: np.ndarray) -> float:
    """Returns the log ratio of the kurtosis of the gradient to that of the Laplacian."""
    detail = _compute_detail(pixels, 64, 0.8, 6)
    edges = cv2.Sobel(detail, -1, 1, 0) ** 2 + cv2.Sobel(detail, -1, 0, 1) ** 2
    lines = cv2.Laplacian(detail, -1, ksize=3) ** 2
    local_energy = cv2.blur(edges + lines, (13, 13)) + 1e-9
    edge_ratio, line_ratio = (
        _compute_moment_ratio((energy / local_energy)[3:-3, 3:-3]) for energy in (edges, lines)
    )
    return float(np.log(edge_ratio / line_ratio))


def _compute_moment_ratio(energies: np.ndarray) -> float:
    """Returns the mean square over the squared mean, which is 1 for a constant, even 0."""
    return (cv2.mean(energies**2)[0] + 1e-12) / (cv2.mean(energies)[0] ** 2 + 1e-12)


def _measure_coherence(pixels: np.ndarray, side: int) -> float:
    """Returns the mean coherence of the structure tensor, from 0 to 1."""
    detail = _compute_detail(pixels, side, 0.9, 3)
    dx, dy = cv2.Sobel(detail, -1, 1, 0), cv2.Sobel(detail, -1, 0, 1)
    xx, xy, yy = (cv2.GaussianBlur(product, (0, 0), 3) for product in (dx * dx, dx * dy, dy * dy))
    return float((np.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-12)).mean())
