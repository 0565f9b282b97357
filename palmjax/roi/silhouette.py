"""Finding the finger valleys of a hand on a plain background, from its silhouette alone."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import cv2
import numpy as np

from palmjax.roi.box import ROI_OFFSET, ROI_SIDE, Box
from palmjax.roi.geometry import is_inside_image
from palmjax.roi.outline import compute_valley_axes, has_palm_below, refine_valley

_WORKING_SIZE = 320  # The longer side of the image that is thresholded.
_RAY_COUNT = 360
_MIN_PALM_RADIUS = 12
# From the background's mean (0) to Otsu's threshold (1), in the order of their success rates.
# Fingers are often darker than the palm.
_THRESHOLD_FRACTIONS = (0.7, 1.0, 0.35, 1.4, 0.15, 0, -0.2)
_MIN_BACKGROUND_AREA = 60  # Pixels. Smaller components are creases.


@dataclasses.dataclass(frozen=True)
class Scene:
    """What the search assumes about the background and about the visible part of the hand.

    Attributes:
        has_light_background: Whether the hand is darker than its background.
        peg_depth: How far a peg may extend the middle gap into the palm, in spans.
        min_finger_length: The length that must be visible of each finger, in spans.
        min_prominence: The depth of a concavity that counts as a gap, in palm radii.
    """

    has_light_background: bool = False
    peg_depth: float = 0.0
    min_finger_length: float = 0.28
    min_prominence: float = 0.12


DARK_BACKGROUND = Scene()
LIGHT_BACKGROUND = Scene(has_light_background=True)
# A scanner's peg covers the middle valley and part of the palm, and its window cuts the fingers.
PEGGED_SCANNER = Scene(peg_depth=0.23, min_finger_length=0.14, min_prominence=0.05)


def find_valleys(image: np.ndarray, scene: Scene) -> np.ndarray | None:
    """Finds the two outer finger valleys by thresholding.

    Args:
        image: uint8 [height, width] or [height, width, 3].
        scene: The assumptions about the image.

    Returns:
        The valleys [2, 2], left to right with the fingers up, or None if there is no hand.
    """
    height, width = image.shape[:2]
    scale = _WORKING_SIZE / max(height, width)
    if min(height, width) * scale < 2 * _MIN_PALM_RADIUS:
        return None
    resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    is_color = has_color(resized)
    if resized.ndim == 3:  # Skin is brightest in red and darkest in blue.
        resized = resized[..., 2 if scene.has_light_background else 0]
    intensity = 255 - resized if scene.has_light_background else resized
    intensity = cv2.GaussianBlur(intensity, (0, 0), 0.8)
    for mask in _generate_hand_masks(intensity):
        triple = _find_valley_triple(mask, scene)
        if triple is None:
            continue
        if not _has_plain_background(intensity, mask, is_color):
            return None  # Another threshold could only merge the clutter with the hand.
        valleys = _refine_valleys(image, (triple[::2] + 0.5) / scale - 0.5)
        if scene.peg_depth or has_palm_below(image, valleys):
            return valleys
    return None


def has_color(image: np.ndarray) -> bool:
    """Returns whether an image has color. A gray scan that was saved as RGB has none."""
    return image.ndim == 3 and bool(cv2.absdiff(image[..., 0], image[..., 2]).mean() > 2)


def has_colored_background(image: np.ndarray) -> bool:
    """Returns whether the lit pixels differ in color, so that a silhouette may include clutter."""
    if image.ndim == 2:
        return False
    thumbnail = cv2.resize(image, (64, 64), interpolation=cv2.INTER_LINEAR)
    lit_pixels = thumbnail[thumbnail.max(-1) >= 0.25 * np.quantile(thumbnail, 0.98)] + 1.0
    low_redness, high_redness = np.quantile(
        np.log(lit_pixels[:, 0] / lit_pixels[:, 1]), [0.04, 0.8]
    )
    return bool(low_redness < 0.3 * high_redness - 0.02)


def _generate_hand_masks(intensity: np.ndarray) -> Iterator[np.ndarray]:
    """Yields candidate uint8 masks of the hand, the most probable first."""
    otsu_threshold, is_bright = cv2.threshold(intensity, 0, 1, cv2.THRESH_OTSU)
    background_mean = cv2.mean(intensity, 1 - is_bright)[0]
    for fraction in _THRESHOLD_FRACTIONS:
        threshold = background_mean + fraction * (otsu_threshold - background_mean)
        is_background = (intensity <= threshold).astype(np.uint8)
        labels = np.asarray(cv2.connectedComponents(is_background)[1], np.intp)
        is_crease = (np.bincount(labels.ravel()) < _MIN_BACKGROUND_AREA)[labels]
        yield (is_crease | (labels == 0)).astype(np.uint8)


def _has_plain_background(intensity: np.ndarray, mask: np.ndarray, is_color: bool) -> bool:
    """Returns whether `mask` separates a smooth object from a clearly different background."""
    is_background = cv2.dilate(mask, np.ones((9, 9), np.uint8)) == 0
    if is_background.mean() < 0.03 or mask.mean() < 0.01:
        return False
    gradient = cv2.morphologyEx(intensity, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    hand_median = np.median(intensity[mask > 0])
    background_median, background_high = np.quantile(intensity[is_background], [0.5, 0.9])
    contrast = hand_median - background_median
    if background_high > 0.65 * hand_median or np.median(gradient[mask > 0]) > 0.2 * contrast:
        return False
    # Scans, which are gray, show pegs and a frame. Cluttered color photos need the networks.
    edge_fraction = (gradient[is_background] > 0.1 * contrast).mean()
    is_lit_photo = is_color and background_high > 0.2 * hand_median
    return bool(edge_fraction < (0.03 if is_lit_photo else 0.3))


def _refine_valleys(image: np.ndarray, valleys: np.ndarray) -> np.ndarray:
    for _ in range(2):  # The second iteration no longer depends on the threshold.
        _, across, down, span = compute_valley_axes(valleys)
        for valley, slope in zip(valleys, (-0.25, 0.25), strict=True):
            refined = refine_valley(image, valley, slope * across - down, span)
            if refined is not None:
                valley[:] = refined
    return valleys


def _find_valley_triple(mask: np.ndarray, scene: Scene) -> np.ndarray | None:
    """Returns the three concavities [3, 2] that best fit the valleys between four fingers."""
    distances = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
    _, radius, _, peak = cv2.minMaxLoc(distances)
    if radius < _MIN_PALM_RADIUS:
        return None
    center = np.array(peak, float)
    concavities = _find_concavities(mask, center, radius, scene.min_prominence)
    triples = list(_generate_triples(concavities))
    costs = np.array(
        [_compute_triple_cost(triple, mask, center, radius, scene) for triple in triples]
    )
    if not np.isfinite(costs).any():
        return None
    best = triples[costs.argmin()]
    # A star or a flower has valleys all around.
    span = math.dist(best[0], best[2])
    spacings = np.linalg.norm(concavities - np.roll(concavities, 1, 0), axis=1)
    feasible = itertools.compress(triples, np.isfinite(costs))
    is_ambiguous = any(math.dist(triple[1], best[1]) > 0.75 * span for triple in feasible)
    return None if is_ambiguous or (spacings > span / 4).sum() > 7 else best


def _find_concavities(
    mask: np.ndarray, center: np.ndarray, radius: float, min_prominence: float
) -> np.ndarray:
    """Returns the local minima [n, 2] of the outline's distance from `center`, clockwise."""
    length = int(3 * radius)
    flags = cv2.WARP_FILL_OUTLIERS | cv2.INTER_NEAREST
    rays = cv2.warpPolar(mask, (length, _RAY_COUNT), (center[0], center[1]), length, flags)
    rays[:, -1] = 0
    distances = rays.argmin(1)
    neighbors = np.stack([np.roll(distances, -shift) for shift in range(-30, 31)])
    is_minimum = neighbors[26:35].argmin(0) == 4
    prominence = np.minimum(neighbors[:30].max(0), neighbors[31:].max(0)) - distances
    is_prominent = prominence > min_prominence * radius
    indices = np.flatnonzero(is_minimum & is_prominent & (distances < 2.5 * radius))
    angles = indices * 2 * np.pi / _RAY_COUNT
    return center + distances[indices, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _generate_triples(concavities: np.ndarray) -> Iterator[np.ndarray]:
    """Yields consecutive triples. One gap may have several concavities; all but one are skipped."""
    for first in range(len(concavities)):
        window = np.roll(concavities, -first, 0)[:6]
        for second, third in itertools.combinations(range(1, len(window)), 2):
            triple = window[[0, second, third]]
            skipped_distances = np.linalg.norm(window[:third, None] - triple, axis=-1).min(1)
            if skipped_distances.max() < 0.25 * math.dist(triple[0], triple[2]):
                yield triple


def _compute_triple_cost(
    triple: np.ndarray, mask: np.ndarray, center: np.ndarray, radius: float, scene: Scene
) -> float:
    """Returns the deviation of `triple` from typical finger valleys; infinite if infeasible."""
    origin, across, down, span = compute_valley_axes(triple)
    if not 0.55 < span / radius < 2.1:
        return np.inf
    middle, palm = (np.stack([triple[1], center]) - origin) @ np.stack([across, down]).T / span**2
    if abs(middle[0]) > 0.2 or not -0.3 < middle[1] < 0.17 + scene.peg_depth:
        return np.inf
    if abs(palm[0]) > 0.5 or not 0.35 < palm[1] < 2.1:
        return np.inf
    if not _has_palm(triple, mask, scene.peg_depth) or not _has_fingers(
        triple, mask, scene.min_finger_length
    ):
        return np.inf
    return float(abs(middle[0]) + 0.3 * abs(middle[1] + 0.1) + 0.3 * abs(palm[0]))


def _has_palm(triple: np.ndarray, mask: np.ndarray, peg_depth: float) -> bool:
    """Returns whether the ROI lies on the mask, and the mask has the width of a palm."""
    origin, _, down, span = compute_valley_axes(triple)
    roi_box = Box.from_direction(origin + ROI_OFFSET * down, ROI_SIDE * span, -down)
    if roi_box.crop(mask * 255, 32).mean() < 0.85 * 255:
        return False
    # At 20 pixels per span, rows 33-37 lie just below the gaps, which a thumb does not reach.
    patch = Box.from_direction(origin + peg_depth * down, 3 * span, -down).crop(
        mask * 255, 60, cv2.BORDER_CONSTANT
    )
    half_widths = [
        (half < 128).argmax(1) / 20 for half in (patch[33:38, 29::-1], patch[33:38, 30:])
    ]
    return all(((widths > 0.6) & (widths < 1.3)).any() for widths in half_widths)


def _has_fingers(triple: np.ndarray, mask: np.ndarray, min_length: float) -> bool:
    """Returns whether four fingers and three gaps extend side by side for `min_length` spans."""
    _, across, down, _ = compute_valley_axes(triple)

    def has_ray(value: int, valley_index: int, degrees: float, offsets: tuple[float, ...]) -> bool:
        """Returns whether `mask` is `value` along some ray that starts beside a valley."""
        starts = triple[valley_index] + np.multiply.outer(offsets, across)
        angles = np.radians(degrees + np.arange(-30, 31, 3))
        directions = np.outer(np.sin(angles), across) - np.outer(np.cos(angles), down)
        steps = np.multiply.outer(np.linspace(0.04, min_length, 16), directions)
        rays = np.round(steps[:, :, None] + starts)
        is_visible = is_inside_image(rays, mask.shape)
        x, y = np.moveaxis((rays * is_visible[..., None]).astype(int), -1, 0)
        match_counts = ((mask[y, x] == value) & is_visible).sum(0)
        return bool((match_counts >= 0.8 * np.maximum(is_visible.sum(0), 2)).any())

    # A scanner's peg hides the inner halves of two fingers, so the rays start at the outer gaps.
    return has_ray(0, 1, 0, (0,)) and all(
        has_ray(0, index, 20 * sign, (0, 0.04 * sign))
        and has_ray(1, index, 5 * sign, (-0.04 * sign, -0.1 * sign, -0.2 * sign))
        and has_ray(1, index, 35 * sign, (0.15 * sign, 0.3 * sign, 0.45 * sign))
        for index, sign in ((0, -1), (2, 1))
    )
