"""Sources of whole hands."""

import numpy as np
import pytest

from palmjax import roi
from palmjax.data.dataset import compute_pixel_digest
from palmjax.errors import PalmjaxError
from palmjax.utils.images import read_image


def test_square_hands_are_cropped_and_square_rois_are_not(write_images, load_dataset, hand, rois):
    write_images(["a/1.png"], pixels=hand[0])
    dataset = load_dataset("folder", write_images(["b/1.png"], pixels=rois[0, 0]), 128)
    expected = roi.extract_roi(hand[0])
    np.testing.assert_array_equal(dataset.roi_digests[0], compute_pixel_digest(expected.pixels))
    np.testing.assert_array_equal(dataset.images[1, ..., 0], rois[0, 0])
    assert dataset.contexts[0].tobytes() == expected.context.tobytes()
    assert not any(dataset.contexts[1].tobytes())


def test_equal_numbers_of_square_hands_and_rois_are_refused(write_images, load_dataset, hand, rois):
    write_images(["a/1.png"], pixels=hand[0])
    large_roi = np.kron(rois[0, 0], np.ones((8, 8), np.uint8))[: len(hand[0]), : len(hand[0])]
    directory = write_images(["b/1.png"], pixels=large_roi)
    with pytest.raises(PalmjaxError, match=r"ROIs, like .*b/1.png, or whole hands, like .*a/1.png"):
        load_dataset("folder", directory)
    assert load_dataset("folder", directory, images="rois").contexts is None


def test_database_with_rois_and_originals_gives_one_kind(write_images, load_dataset, hand):
    write_images(["Left Hand/001_1.png"], pixels=hand[0])
    directory = write_images(["Segmented/Left/001_1.png"])
    assert load_dataset("iitd", directory).relative_paths == ["Segmented/Left/001_1.png"]
    assert load_dataset("iitd", directory, images="hands").relative_paths == ["Left Hand/001_1.png"]
    write_images(["Left Hand/001_2.png", "Left Hand/001_3.png"], pixels=hand[0][:-100])
    with pytest.raises(PalmjaxError, match="3 whole hands but only 1 ROIs"):
        load_dataset("iitd", directory)


def test_digests_are_of_the_source_at_any_size(write_images, load_dataset, hand):
    write_images(["a/1.jpg"], pixels=np.kron(read_image(hand[0]).T, np.ones((2, 2), np.uint8)).T)
    directory = write_images(["b/1.jpg"], pixels=np.zeros((480, 640), np.uint8))
    expected = [compute_pixel_digest(read_image(directory / f"{name}/1.jpg")) for name in "ab"]
    small, large = load_dataset("folder", directory, 48), load_dataset("folder", directory, 128)
    assert small.digests.tolist() == large.digests.tolist() == expected
    assert large.usable.tolist() == [True, False]
    assert "b/1.jpg" in " ".join(large.notes)
    # Version 1 models store the digest of the crop.
    crop_digest = compute_pixel_digest(roi.extract_roi(directory / "a/1.jpg").pixels)
    assert large.match_digests(np.array([crop_digest])).tolist() == [True, False]


def test_keypoints_position_the_crop(tmp_path, write_images, load_dataset, hand):
    directory = write_images(["0001/0001_m_l_01.png"], pixels=hand[0])
    keypoints = tmp_path / "keypoints.csv"
    keypoints.write_text(f"0001_m_l_01.png,{','.join(map(str, hand[1].flat))}\n")
    expected = compute_pixel_digest(roi.extract_roi(hand[0], 16, hand[1]).pixels)
    assert load_dataset("casia", directory, keypoints=str(keypoints)).roi_digests == [expected]
    keypoints.write_text(keypoints.read_text().replace(".png", ".jpg"))
    with pytest.raises(PalmjaxError, match="names none of the images"):
        load_dataset("casia", directory, keypoints=str(keypoints))


def test_data_prepared_without_the_networks_is_prepared_again(
    write_images, load_dataset, hand, monkeypatch
):
    directory = write_images([f"{palm}/{n}.png" for palm in "ab" for n in "123"], pixels=hand[0])
    extracted, calls = roi.extract_roi(hand[0], 16), []

    def extract_offline(path, *_):
        calls.append(path)
        if path.endswith("a/1.png"):
            raise roi.NetworksMissing("offline")
        return extracted

    monkeypatch.setattr(roi, "extract_roi", extract_offline)
    assert [load_dataset("folder", directory).usable.sum() for _ in range(2)] == [5, 5]
    assert len(calls) == 6
    monkeypatch.setattr(roi, "extract_roi", lambda *_: extracted)
    monkeypatch.setattr(roi, "fetch_networks", lambda: None)
    assert load_dataset("folder", directory).usable.all()
