"""The shipped model's decisions on whole hands, mirror images and shared patterns."""

import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pytest

import palmjax
from benchmarks.overlays import OVERLAYS
from benchmarks.shared_patterns import count_accepts
from palmjax import roi
from palmjax.roi.context import mirror_contexts
from palmjax.roi.synthetic import draw_hand


@pytest.fixture(scope="module", params=["shipped", "version 1"])
def model(request):
    if request.param == "shipped":
        return palmjax.load_model()
    stored = Path(__file__).parents[1] / "formats/1/people.db"
    copy = request.getfixturevalue("tmp_path_factory").mktemp("stored") / stored.name
    copy.write_bytes(stored.read_bytes())
    with palmjax.Gallery(copy, create=False) as gallery:
        return gallery.model


@pytest.mark.parametrize("name", ["watermark", "cracks", "droplets", "glare"])
def test_fixed_pattern_gives_impostors_no_score(model, rois, rng, name):
    images = [OVERLAYS[name].apply(image, 0.5, rng) for image in rois[:5, 0]]
    templates = model.encode(images)
    distances = model.distance(templates, templates)
    assert distances[~np.eye(5, dtype=bool)].min() > 0.89


def test_periodic_pattern_is_unusable(model, rois, rng):
    image = OVERLAYS["moving mesh shadow"].apply(rois[0, 0], 0.8, rng)
    assert model.is_usable(model.encode([rois[0, 0], image])).tolist() == [True, False]


@pytest.mark.parametrize("name", ["moving mesh shadow", "moving foliage shadow"])
def test_unusable_probe_says_why(gallery, rois, rng, name):
    image = OVERLAYS[name].apply(rois[0, 0], 0.5, rng)
    with pytest.raises(palmjax.UnusableImage, match="pattern") as raised:
        gallery.verify("ada", image, cropped=True)
    assert raised.value.reason == "not_palm"


def test_pattern_on_a_scanner_matches_impostors_only_without_the_discount(rois, rng):
    model = palmjax.load_model()
    scans = [
        OVERLAYS["droplets"].apply(np.roll(draw_hand(palm)[0], 5 * index, (0, 1)), 0.4, rng)
        for index, palm in enumerate(rois[:4, 0])
    ]
    assert count_accepts(model, scans, scans, cropped=False).tolist() == [0, 4, 0]
    model.distance = dataclasses.replace(model.distance, discounts_patterns=False)
    assert count_accepts(model, scans, scans, cropped=False)[0] > 0


def test_hand_and_its_mirror_image_match_a_cropped_roi(gallery, rois):
    hand = draw_hand(rois[0, 2], angle=20)[0]
    assert gallery.identify(hand).name == gallery.identify(hand[:, ::-1]).name == "ada"
    assert not gallery.identify(rois[5, 0, :, ::-1], cropped=True)


def test_mirror_image_is_the_same_palm_in_enrollment(gallery, rois):
    with pytest.raises(palmjax.DuplicatePalm):
        gallery.enroll("eve", rois[0, 2, :, ::-1], cropped=True)
    assert gallery.enroll("ada", [rois[0, 2, :, ::-1], rois[7, 0]], cropped=True).added == 2


def test_distance_keeps_mirror_images_apart(rois):
    model = palmjax.load_model()
    templates = model.encode([rois[0, 0], cv2.flip(rois[0, 0], 1)])
    assert model.distance(templates[:1], templates[1:]).item() > 0.9


def test_mirrored_context_is_that_of_the_mirrored_image(rois):
    hand = draw_hand(rois[0, 0], angle=20)[0]
    expected = roi.extract_roi(hand[:, ::-1]).context["transforms"]
    mirrored = mirror_contexts(roi.extract_roi(hand).context[None])[0]["transforms"]
    np.testing.assert_allclose(mirrored @ [20, 100, 1], expected @ [20, 100, 1], atol=5e-3)


def test_whole_palm_view_matches_where_the_square_does_not(rois):
    model, contexts = palmjax.load_model(), np.zeros(3, roi.CONTEXT_DTYPE)
    contexts["palm"], contexts["masks"] = rois[0, :3], True
    contexts["transforms"] = np.eye(2, 3)
    contexts["masks"][2, roi.PALM_VIEW] = False
    templates = model.encode(rois[1:4, 0], contexts)
    with_view, without_view = model.distance(templates[:1], templates[1:])[0]
    assert with_view < 0.85 and without_view > 0.9
    with pytest.raises(palmjax.PalmjaxError, match="for each of the 4 ROIs"):
        model.encode(rois[0], contexts)
