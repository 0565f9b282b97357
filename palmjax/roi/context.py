"""What a whole-hand image adds to the square ROI: a pose-normalized palm, masks and transforms."""

import cv2
import numpy as np

from palmjax.roi.box import Box
from palmjax.roi.geometry import (
    compose_affines,
    compute_inside_mask,
    make_resize_affine,
    warp_image,
)
from palmjax.roi.locate import PalmLocation
from palmjax.roi.masks import compute_finger_mask, compute_skin_mask
from palmjax.roi.quality import convert_to_gray

VIEW_SIZE, MASK_SIZE = 128, 32
SQUARE_VIEW, PALM_VIEW = 0, 1

CONTEXT_DTYPE = np.dtype(
    [
        # The gray whole-palm view: fingers up, never mirrored, with ink and background inpainted.
        ("palm", np.uint8, (VIEW_SIZE, VIEW_SIZE)),
        # For each view, the 4x4 cells that show the palm's skin. A missing view has none.
        ("masks", np.bool_, (2, MASK_SIZE, MASK_SIZE)),
        # For each view, from its pixels to the image, with the origin at the image's center and
        # the image's longer side as the unit.
        ("transforms", np.float32, (2, 2, 3)),
    ]
)

PALM_WINDOW = Box(center=(63.5, 80.0), side=180.0, angle=0.0)  # In the hand's canonical frame.

_MIN_VALID_FRACTION = 0.75  # Of a cell's pixels.


def compute_context(image: np.ndarray, location: PalmLocation) -> np.ndarray:
    """Computes the context of a palm.

    Args:
        image: uint8 [height, width] or [height, width, 3].
        location: The palm's location in `image`. Without landmarks there is no whole-palm view.

    Returns:
        A scalar array of `CONTEXT_DTYPE`.
    """
    context, hand = np.zeros((), CONTEXT_DTYPE), location.hand
    affines = {SQUARE_VIEW: location.box.to_affine(VIEW_SIZE)}
    if hand:
        affines[PALM_VIEW] = hand.compute_crop_affine(PALM_WINDOW, VIEW_SIZE)
    image_size = np.array(image.shape[1::-1])
    normalization = np.column_stack([np.eye(2), (1 - image_size) / 2]) / image_size.max()
    for view, affine in affines.items():
        crop = warp_image(image, affine, VIEW_SIZE)
        is_skin = compute_skin_mask(crop)
        is_valid = is_skin & ~compute_finger_mask(hand, affine, VIEW_SIZE) if hand else is_skin
        fractions = cv2.resize(
            is_valid.astype(np.float32), (MASK_SIZE, MASK_SIZE), interpolation=cv2.INTER_AREA
        )
        cell_affine = compose_affines(affine, make_resize_affine(VIEW_SIZE / MASK_SIZE))
        is_inside = compute_inside_mask(cell_affine, MASK_SIZE, image.shape)
        context["masks"][view] = is_inside & (fractions >= _MIN_VALID_FRACTION)
        context["transforms"][view] = compose_affines(normalization, affine)
        if view == PALM_VIEW:
            context["palm"] = _fill_masked_pixels(convert_to_gray(crop), ~is_skin)
    return context


def _fill_masked_pixels(gray: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Fills in ink and background, whose strong edges would dominate the features around them."""
    dilated = cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8))
    return cv2.inpaint(gray, dilated, 2, cv2.INPAINT_TELEA)


def mirror_contexts(contexts: np.ndarray) -> np.ndarray:
    """Returns the contexts [n] of the same images, flipped from left to right."""
    mirrored = contexts.copy()
    mirrored["palm"], mirrored["masks"] = contexts["palm"][..., ::-1], contexts["masks"][..., ::-1]
    flip_view = np.array([[-1, 0, VIEW_SIZE - 1], [0, 1, 0], [0, 0, 1]])
    mirrored["transforms"] = np.array([[-1], [1]]) * contexts["transforms"] @ flip_view
    return mirrored
