"""Measuring the hand's outline: the webs between the fingers and the edges of the palm.

The silhouette and the landmarks both end here, so a scan and a photo of one palm get the same
square. Skin is defined by the palm's own color: no skin tone, light or background is assumed.

Lengths are in spans. A span is the distance between the two outer finger valleys.
"""

import cv2
import numpy as np

from palmjax.roi.box import ROI_OFFSET, ROI_SIDE, Box
from palmjax.roi.geometry import is_inside_image, rotate_clockwise, transform_points

_PIXELS_PER_SPAN = 96  # In the upright patches that are searched.
_EDGE_DEPTHS = (0.2, 0.4)  # Below the base of the little finger and above that of the thumb.
_PALM_WIDTH = 1.9  # Of a typical hand at those depths.
_EDGE_WEIGHT = 0.6  # Of the palm's edges against the valleys.


def refine_valley(
    image: np.ndarray, valley: np.ndarray, up: np.ndarray, span: float
) -> np.ndarray | None:
    """Follows the gap between two fingers down to its web.

    Args:
        image: uint8 gray or RGB.
        valley: The initial estimate (x, y).
        up: The direction in which the gap opens.
        span: The span, in pixels.

    Returns:
        The end (x, y) of the gap, or None if no gap is visible.
    """
    box = Box.from_direction(valley, span, up)
    center, radius, tip_height = _PIXELS_PER_SPAN // 2, 14, 6
    top, left = center - 30, center - radius
    color = _compute_color_features(box.crop(image, _PIXELS_PER_SPAN))
    skin_color = np.median(color[center + 6 : center + 26, left : center + radius], (0, 1))
    skin_distance = np.linalg.norm(color - skin_color, axis=-1)
    window = skin_distance[top : center + 22, left : center + radius]
    row_maxima = window.max(1)
    gap_distance, palm_distance = np.quantile(row_maxima[:30], 0.6), np.median(row_maxima[-12:])
    if gap_distance <= 1.5 * palm_distance:
        return None
    threshold = (gap_distance + palm_distance) / 2

    # Dynamic programming: the best downward path stays on non-skin pixels, so it ends at the web.
    # It crosses rings and clutter, and follows the dark line between fingers that touch.
    score = np.clip(3 * (window - threshold) / (gap_distance - palm_distance), -1, 1)
    score -= 0.002 * (np.arange(2 * radius) - radius + 0.5) ** 2
    for row in range(1, len(score)):
        score[row] += cv2.dilate(score[row - 1 : row], np.ones((1, 3), np.uint8))[0].clip(0)
    y, x = np.add(np.unravel_index(score.argmax(), score.shape), (top, left))
    if skin_distance[y, x] <= threshold:
        return None

    # A wide gap has a flat end, whose centroid is more stable than its lowest pixel.
    is_gap = skin_distance[y - tip_height : y + 3] > threshold
    _, labels = cv2.connectedComponents(is_gap.astype(np.uint8))
    is_near = abs(np.arange(_PIXELS_PER_SPAN) - x) < 16
    rows, columns = np.nonzero((labels == labels[tip_height, x]) & is_near)
    end = np.array([np.average(columns, weights=rows + 1), y - tip_height + rows.max() + 0.5])
    return transform_points(end, box.to_affine(_PIXELS_PER_SPAN))


def compute_roi_box(image: np.ndarray, valleys: np.ndarray) -> Box:
    """Returns Tongji's square below the two outer valleys.

    Valleys move as the fingers spread, so the palm's edges correct the square's size and
    horizontal position when both are visible.

    Args:
        image: uint8 gray or RGB.
        valleys: [2, 2], left to right with the fingers up.
    """
    origin, across, down, span = compute_valley_axes(valleys)
    scale, shift, points = 1.0, 0.0, valleys
    edges = _find_palm_edges(image, valleys)
    if np.isfinite(edges).all():
        scale += _EDGE_WEIGHT * np.clip(np.ptp(edges) / _PALM_WIDTH - 1, -0.12, 0.12)
        shift += _EDGE_WEIGHT * np.clip(edges.mean(), -0.12, 0.12)
        edge_points = origin + np.mean(_EDGE_DEPTHS) * down + edges[:, None] * across
        points = np.concatenate([valleys, edge_points])
    center = origin + shift * across + scale * ROI_OFFSET * down
    return Box.from_direction(center, scale * ROI_SIDE * span, -down, points)


def compute_valley_axes(valleys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Returns the outer valleys' midpoint, one-span vectors rightward and downward, and span."""
    across = valleys[-1] - valleys[0]
    origin = (valleys[0] + valleys[-1]) / 2
    return origin, across, rotate_clockwise(across), float(np.linalg.norm(across))


def has_palm_below(image: np.ndarray, valleys: np.ndarray) -> bool:
    """Returns whether unbroken skin lies below the valleys, and has the width of a palm."""
    origin, across, down, span = compute_valley_axes(valleys)
    patch = Box.from_direction(origin + 0.6 * down, span, -down).crop(image, 48)
    # Gaps and objects differ from their surroundings, which uneven illumination does not.
    local, surrounding = (np.log(cv2.medianBlur(patch, width) + 10.0) for width in (3, 31))
    if (abs(local - surrounding) > 0.35).mean() > 0.04:
        return False
    is_edge_found = abs(abs(_find_palm_edges(image, valleys)) - _PALM_WIDTH / 2) < 0.25
    beyond_edges = origin + np.outer([-1.15, 1.15], across) + _EDGE_DEPTHS[1] * down
    is_edge_outside = ~is_inside_image(beyond_edges, image.shape)
    return bool(is_edge_found.any() and (is_edge_found | is_edge_outside).all())


def _find_palm_edges(image: np.ndarray, valleys: np.ndarray) -> np.ndarray:
    """Returns the left and right edge in spans from the valleys' midpoint; NaN where unclear."""
    origin, _, down, span = compute_valley_axes(valleys)
    unit = _PIXELS_PER_SPAN // 2
    center = 3 * unit // 2
    top, bottom = (center + int(depth * unit) for depth in _EDGE_DEPTHS)
    patch = Box.from_direction(origin, 3 * span, -down).crop(image, 3 * unit)
    color = _compute_color_features(patch[top:bottom])
    start, stop = int(0.6 * unit), int(1.3 * unit)
    prior = np.exp(-(((np.arange(start + 2, stop - 1) / unit - _PALM_WIDTH / 2) / 0.25) ** 2))
    edges = []
    for sign, half in ((-1, color[:, center - 1 :: -1]), (1, color[:, center:])):
        gradient = np.linalg.norm(half[:, start + 3 : stop] - half[:, start : stop - 3], axis=-1)
        low, column, high = np.quantile((gradient * prior).argmax(1), [0.25, 0.5, 0.75])
        is_clear = np.median(gradient.max(1)) >= 2 and high - low <= 0.1 * unit
        edges.append(sign * (start + column + 2) / unit if is_clear else np.nan)
    return np.array(edges)


def _compute_color_features(patch: np.ndarray) -> np.ndarray:
    """Returns lightness and chroma [h, w, n], scaled so that shading moves skin by about 1."""
    smoothed = cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 0.8)
    # Logarithms cancel exposure and white balance; the offset suppresses noise in dark areas.
    logs = np.log(np.atleast_3d(smoothed) + 1 + smoothed.mean() / 7)
    lightness = logs.mean(-1, keepdims=True)
    return np.concatenate([lightness / 0.12, (logs - lightness) / 0.02], -1)
