import cv2
import numpy as np
import pytest

from palmjax.errors import UnusableImage
from palmjax.roi import check_roi, is_whole_hand
from palmjax.roi.synthetic import draw_hand


def draw_page(line_count, paper=255, ink=0):
    page, spacing = np.full((600, 600), paper, np.uint8), 600 // line_count
    letters = np.random.default_rng(0).choice(list("etaoinshrdlu  "), (line_count, 120))
    for index, line in enumerate(letters):
        origin = (10, spacing * (index + 1) - 4)
        cv2.putText(page, "".join(line), origin, cv2.FONT_HERSHEY_SIMPLEX, spacing / 36, ink, 1)
    return page


@pytest.mark.parametrize("size", [64, 128, 150, 280])
def test_roi_passes_at_any_size_and_low_contrast(texture, size):
    pixels = cv2.resize(texture, (size, size), interpolation=cv2.INTER_AREA)
    for variant in (pixels, pixels // 4, pixels[..., None], np.dstack([pixels] * 3)):
        check_roi(variant)
        assert not is_whole_hand(variant)


def test_roi_passes_with_equalized_contrast_or_a_black_wedge(rois):
    for pixels in rois[:, 0]:
        check_roi(cv2.equalizeHist(pixels))
        check_roi(cv2.fillPoly(pixels.copy(), [np.array([(90, 0), (127, 0), (127, 127)])], 0))


@pytest.mark.parametrize(
    ("degrade", "message", "reason"),
    [
        (lambda x: x // 10, "too dark", "too_dark"),
        (lambda x: cv2.add(x, 110), "too bright", "too_bright"),
        (lambda x: np.full_like(x, 128), "no palm lines", "no_lines"),
        (lambda x: np.tile(np.uint8(range(60, 188)), (128, 1)), "no palm lines", "no_lines"),
        (lambda x: cv2.GaussianBlur(x, (0, 0), 7), "blurred", "blurred"),
        (lambda x: np.random.default_rng(0).integers(0, 256, x.shape, np.uint8), "noise", "noise"),
        (lambda x: x[:8, :8], "too small", "too_small"),
    ],
)
def test_unusable_roi_names_the_cause_and_the_measurement(texture, degrade, message, reason):
    with pytest.raises(UnusableImage, match=message) as caught:
        check_roi(degrade(texture))
    assert caught.value.reason == reason
    assert np.isfinite(caught.value.value)


@pytest.mark.parametrize("background", [0, 40, (235, 240, 245), (60, 160, 220)])
def test_whole_hand_is_not_an_roi(texture, background):
    skin = np.uint8(texture[..., None] * [1.2, 0.9, 0.7])
    image = draw_hand(skin, angle=30, background=background)[0]
    assert is_whole_hand(image)
    with pytest.raises(UnusableImage, match="whole hand") as caught:
        check_roi(image)
    assert caught.value.reason == "not_cropped"


@pytest.mark.parametrize(("paper", "ink"), [(255, 0), (200, 60), (30, 220)])
@pytest.mark.parametrize("line_count", [6, 15, 40])
def test_page_of_text_is_not_an_roi(line_count, paper, ink):
    with pytest.raises(UnusableImage, match="text") as caught:
        check_roi(draw_page(line_count, paper, ink))
    assert caught.value.reason == "not_skin"
