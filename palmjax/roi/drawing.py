"""Drawing an ROI on its source image."""

import cv2
import numpy as np

from palmjax.roi.extract import Roi

_GREEN, _YELLOW, _RED = (0, 220, 90), (255, 220, 0), (255, 50, 50)


def draw_roi(roi: Roi) -> np.ndarray:
    """Draws the box in green, with its top edge in yellow, and its points in red.

    Args:
        roi: The result of `extract_roi`.

    Returns:
        An annotated copy of `roi.image`, uint8 [height, width, 3].
    """
    is_gray = roi.image.ndim == 2
    canvas = cv2.cvtColor(roi.image, cv2.COLOR_GRAY2RGB) if is_gray else roi.image.copy()
    thickness = max(1, round(max(canvas.shape) / 300))
    corners = np.round(roi.box.corners).astype(np.int32)
    cv2.polylines(canvas, [corners], True, _GREEN, thickness, cv2.LINE_AA)
    cv2.polylines(canvas, [corners[:2]], False, _YELLOW, thickness, cv2.LINE_AA)
    for x, y in roi.box.points:
        cv2.circle(canvas, (round(x), round(y)), 2 * thickness, _RED, cv2.FILLED, cv2.LINE_AA)
    return canvas
