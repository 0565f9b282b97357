import cv2
import numpy as np
import pytest

from palmjax.errors import UnusableImage
from palmjax.roi import PALM_VIEW, check_roi, extract_roi
from palmjax.utils.images import list_image_files, read_image, resize_image


@pytest.fixture
def list_images(data_directory):
    def list_expected_images(name, expected_count):
        paths = list_image_files(data_directory / name)
        assert len(paths) == expected_count, name
        return paths

    return list_expected_images


def compute_line_correlation(a, b):
    """The best correlation of two ROIs' lines, over shifts of up to 10 pixels."""
    a, b = (resize_image(roi, 128, 1).astype(np.float32) for roi in (a, b))
    a, b = (cv2.GaussianBlur(x, (0, 0), 2) - cv2.GaussianBlur(x, (0, 0), 6) for x in (a, b))
    return cv2.matchTemplate(a, b[10:-10, 10:-10], cv2.TM_CCOEFF_NORMED).max()


def test_tongji_originals_give_the_published_rois(list_images, data_directory):
    for path in list_images("photos/tongji", 3):
        published = read_image(data_directory / "tongji/session1" / path.name)
        assert compute_line_correlation(extract_roi(path).pixels, published) > 0.8


def test_scans_give_upright_rois_without_networks_and_are_not_rois_themselves(list_images):
    for path in list_images("samples", 33) + list_images("polyu-ms", 240)[::12]:
        roi, expected_angle = extract_roi(path), 0 if "iitd" in path.parts else -90
        assert abs(roi.box.angle - expected_angle) < 35, path
        check_roi(roi.pixels)
        with pytest.raises(UnusableImage, match="whole hand"):
            check_roi(roi.image)


@pytest.mark.usefixtures("hand_networks")
def test_photo_gives_the_same_roi_when_rotated_or_mirrored(list_images):
    image = read_image(list_images("photos/ntust-hp", 100)[1])
    upright, rotated, mirrored = map(extract_roi, [image, np.rot90(image), image[:, ::-1]])
    assert compute_line_correlation(upright.pixels, rotated.pixels) > 0.7
    assert compute_line_correlation(upright.pixels, mirrored.pixels[:, ::-1].copy()) > 0.7
    assert compute_line_correlation(upright.pixels, mirrored.pixels) < 0.5


@pytest.mark.usefixtures("hand_networks")
def test_small_web_photos_give_a_palm_view(list_images):
    for path in list_images("photos/ntu-pi", 65)[1::6]:
        assert extract_roi(path).context["masks"][PALM_VIEW].mean() > 0.7, path


@pytest.mark.usefixtures("hand_networks")
@pytest.mark.parametrize("column_step", [1, -1], ids=["original", "mirrored"])
def test_backs_of_hands_are_refused(list_images, column_step):
    for path in list_images("photos/dorsal", 4):
        with pytest.raises(UnusableImage, match="back of a hand"):
            extract_roi(read_image(path)[:, ::column_step])
