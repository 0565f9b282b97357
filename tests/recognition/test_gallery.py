import io
import stat

import numpy as np
import pytest
from PIL import Image

from palmjax import DuplicatePalm, Gallery, PalmjaxError, UnusableImage, load_model
from palmjax.encoders.model_file import build_encoder, save_model
from palmjax.recognition import matching
from palmjax.recognition.matching import TooManyPalms
from palmjax.roi.synthetic import draw_hand
from palmjax.utils.images import write_image


def save_changed_model(path, tensor_name, offset):
    model = load_model()
    tensors = model.tensors | {tensor_name: model.tensors[tensor_name] + offset}
    save_model(build_encoder(model.config, tensors), path)
    return path


def test_enroll_verify_identify(gallery, rois, names):
    assert gallery.people() == dict.fromkeys(names, 2)
    assert [gallery.identify(roi, cropped=True).name for roi in rois[:5, 2]] == [*names, None, None]
    assert gallery.verify("ada", rois[0, 3], cropped=True)
    rejection = gallery.verify("ada", rois[1, 3], cropped=True)
    assert not rejection and rejection.name is None
    with pytest.raises(PalmjaxError, match="not enrolled"):
        gallery.verify("bob", rois[0, 3], cropped=True)


def test_whole_hands_match_at_any_rotation(path, rois):
    with Gallery(path) as gallery:
        gallery.enroll("ada", draw_hand(rois[0, 0])[0])
        assert gallery.verify("ada", draw_hand(rois[0, 2], angle=130)[0])
        assert not gallery.identify(draw_hand(rois[2, 0])[0])


def test_every_image_type_is_one_image(gallery, rois):
    pixels, file = rois[0, 0], io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    rgba = np.dstack([pixels] * 4)
    images = [pixels[..., None], rgba, pixels / 255, Image.fromarray(pixels), file, file.getvalue()]
    expected = gallery.verify("ada", pixels, cropped=True)
    for image in images:
        assert vars(gallery.enroll("ada", image, cropped=True)) == {"added": 0, "failed": {}}
        assert gallery.verify("ada", image, cropped=True) == expected
    assert not gallery.enroll("ada", iter(images), cropped=True).failed


def test_explanation_does_not_depend_on_enrolled_templates(gallery, rois, names, tmp_path):
    output = tmp_path / "why.png"

    def read_explanation(name, probe):
        gallery.verify(name, probe, cropped=True, explain=output)
        return output.read_bytes()

    rejection = read_explanation("ada", rois[5, 0])
    assert read_explanation(names[1], rois[5, 0]) == rejection
    gallery.identify(rois[5, 0], cropped=True, explain=output)
    assert output.read_bytes() == rejection
    match = read_explanation("ada", rois[0, 3])
    gallery.enroll("ada", rois[0, 3], cropped=True)
    assert read_explanation("ada", rois[0, 3]) == match != read_explanation(names[1], rois[0, 3])
    assert stat.S_IMODE(output.stat().st_mode) == 0o600


def test_identify_threshold_tightens_with_gallery_size(gallery, rois):
    verification = gallery.verify("ada", rois[0, 3], cropped=True)
    identification = gallery.identify(rois[0, 3], cropped=True)
    assert (verification.compared, identification.compared) == (2, 6)
    assert identification.threshold < verification.threshold


def test_large_gallery_is_searched_by_short_code(gallery, rois, names, monkeypatch):
    monkeypatch.setattr(matching, "MAX_CANDIDATES", 2)
    monkeypatch.setattr(matching, "_MIN_DUPLICATE_CANDIDATES", 1)
    decisions = [gallery.identify(roi, cropped=True) for roi in rois[:3, 1]]
    assert [(each.name, each.compared) for each in decisions] == [(name, 6) for name in names]
    with pytest.raises(DuplicatePalm, match="'ada'"):
        gallery.enroll("eve", [rois[7, 0], rois[0, 1]], cropped=True)


def test_unusable_images_are_neither_enrolled_nor_matched(gallery, rois):
    blank = np.full((128, 128), 90, np.uint8)
    for cropped in (False, True):
        with pytest.raises(UnusableImage):
            gallery.enroll("nobody", [blank], cropped)
        with pytest.raises(UnusableImage):
            gallery.identify(blank, cropped)
    result = gallery.enroll("ada", [blank, rois[0, 0], rois[0, 2]], cropped=True)
    assert (result.added, list(result.failed)) == (1, ["image 0"])


def test_duplicate_palm_refuses_the_whole_enrollment(gallery, rois):
    with pytest.raises(DuplicatePalm, match="'ada'"):
        gallery.enroll("eve", [rois[7, 0], rois[0, 2]], cropped=True)
    assert "eve" not in gallery.people()
    assert gallery.enroll("eve", [rois[0, 2]], cropped=True, allow_duplicate=True).added == 1


def test_a_name_holds_two_palms(gallery, rois):
    with pytest.raises(TooManyPalms, match=r"5 palms.*\[image 0\], \[image 1\]"):
        gallery.enroll("eve", rois[5:10, 0], cropped=True)
    assert "eve" not in gallery.people()
    assert gallery.enroll("ada", [*rois[0], *rois[4]], cropped=True).added == 6
    with pytest.raises(TooManyPalms, match=r"3 palms.*: \[image 0, image 1\]\."):
        gallery.enroll("ada", rois[5, :2], cropped=True)
    assert gallery.enroll("ada", rois[5, 0], cropped=True, allow_extra_palms=True).added == 1
    assert gallery.enroll("ada", rois[5, 1], cropped=True).added == 1


@pytest.mark.parametrize("spelling", ["Jose\u0301 B", " José  B\n", "\ufeffJosé\xa0B\u200b"])
def test_spellings_of_a_name_are_one_subject(path, rois, spelling):
    with Gallery(path) as gallery:
        gallery.enroll("José B", rois[0, 0], cropped=True)
        gallery.enroll(spelling, rois[1, 0], cropped=True)
        assert gallery.people() == {"José B": 2}
        assert gallery.verify(spelling, rois[0, 1], cropped=True).name == "José B"
        assert gallery.remove(spelling) == 2


@pytest.mark.parametrize("name", ["", " \t", "\u200b", "\udcff", None])
def test_invalid_names_are_refused(path, rois, name):
    with Gallery(path) as gallery, pytest.raises(PalmjaxError, match="name must"):
        gallery.enroll(name, rois[0, 0], cropped=True)


def test_enroll_folder_continues_after_failures_and_is_idempotent(path, rois, tmp_path):
    palms = {"ada/left": 0, "ada/right": 1, "bob": 2, "eve": 0, "all/a": 3, "all/b": 5, "all/c": 7}
    for name, palm in palms.items():
        write_image(tmp_path / "people" / name / "1.png", rois[palm, int(name == "eve")])
    with Gallery(path) as gallery:
        first, rerun = (gallery.enroll_folder(tmp_path / "people", cropped=True) for _ in range(2))
        assert (first.added, rerun.added, list(first.failed)) == (3, 0, ["all", "eve"])
        assert gallery.people() == {"ada": 2, "bob": 1}


def test_recalibrated_model_applies_without_enrolling_again(gallery, path, rois, tmp_path):
    def get_threshold(opened):
        decision = opened.verify("ada", rois[0, 1], cropped=True)
        assert decision
        return decision.threshold

    stricter = save_changed_model(tmp_path / "strict.safetensors", "calibration/log_far", 3)
    original_threshold = get_threshold(gallery)
    with Gallery(path, model=stricter) as other:
        strict_threshold = get_threshold(other)
        assert strict_threshold < get_threshold(gallery) == original_threshold
        other.recalibrate(stricter)
    assert get_threshold(gallery) == strict_threshold


def test_other_weights_and_uncalibrated_models_are_refused(gallery, path, tmp_path):
    retrained = save_changed_model(tmp_path / "other.safetensors", "short/basis", 1)
    for model in ("bocv", retrained):
        with pytest.raises(PalmjaxError, match="another model"):
            Gallery(path, model=model)
        with pytest.raises(PalmjaxError, match="another model"):
            gallery.recalibrate(model)
    with pytest.raises(PalmjaxError, match="not calibrated"):
        Gallery(tmp_path / "new.db", model="bocv")
    assert not (tmp_path / "new.db").exists()
