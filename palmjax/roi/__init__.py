"""From a scan or a photo of a hand to the region of the palm that is encoded."""

from palmjax.roi.box import Box
from palmjax.roi.content import check_roi, is_whole_hand
from palmjax.roi.context import CONTEXT_DTYPE, PALM_VIEW, PALM_WINDOW, SQUARE_VIEW
from palmjax.roi.drawing import draw_roi
from palmjax.roi.extract import Roi, extract_roi
from palmjax.roi.keypoints import read_keypoints
from palmjax.roi.networks import NetworksMissing, fetch_networks

__all__ = [
    "CONTEXT_DTYPE",
    "PALM_VIEW",
    "PALM_WINDOW",
    "SQUARE_VIEW",
    "Box",
    "NetworksMissing",
    "Roi",
    "check_roi",
    "draw_roi",
    "extract_roi",
    "fetch_networks",
    "is_whole_hand",
    "read_keypoints",
]
