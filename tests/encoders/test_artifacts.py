import cv2
import numpy as np
import pytest

import palmjax
from benchmarks.overlays import OVERLAYS
from palmjax.encoders.aligned import artifacts


def test_clean_palms_have_no_artifacts(rois):
    for pixels in rois[:, 0]:
        assert artifacts.remove_dust(pixels) is pixels
        assert not artifacts.find_pattern_cells(pixels).any()
        assert not artifacts.has_bright_overlay(pixels) and not artifacts.is_smudged(pixels)
        assert not artifacts.has_dappled_shadow(pixels)


def test_dust_is_removed_and_lines_are_kept(rois, rng):
    clean = rois[0, 0]
    dusty = clean.copy()
    for center in rng.integers(0, 128, (25, 2)).tolist():
        cv2.circle(dusty, center, 2, 30, -1)
    assert artifacts.has_dark_marks(dusty)
    assert cv2.norm(artifacts.remove_dust(dusty), clean) < 0.15 * cv2.norm(dusty, clean)


def test_hard_shadows_are_masked(rois, rng):
    shadowed = OVERLAYS["moving foliage shadow"].apply(rois[0, 0], 0.5, rng)
    assert artifacts.find_pattern_cells(shadowed).mean() > 0.7


def test_faint_dappled_shadow_on_a_low_contrast_palm_is_unusable(rois, rng):
    encoder, faint = palmjax.load_model("default"), 140 + rois[0, 0] // 4
    shade = (cv2.GaussianBlur(rng.normal(size=(128, 128)), (0, 0), 3) > 0).astype(np.float32)
    shadowed = (faint * (1 - 0.1 * cv2.GaussianBlur(shade, (0, 0), 1))).astype(np.uint8)
    assert artifacts.has_dappled_shadow(shadowed)
    assert encoder.is_usable(encoder.encode([faint, shadowed])).tolist() == [True, False]


def test_bright_watermark_is_detected(rois, rng):
    assert artifacts.has_bright_overlay(OVERLAYS["watermark"].apply(rois[0, 0], 0.6, rng))


@pytest.mark.parametrize("sigma", [1.2, 2])
def test_heavy_smudge_is_detected(rois, rng, sigma):
    noise = cv2.GaussianBlur(rng.normal(size=(128, 128)), (0, 0), sigma)
    smudged = np.clip(rois[0, 0] * (1 + 0.2 * noise / noise.std()), 0, 255).astype(np.uint8)
    assert artifacts.is_smudged(smudged)
