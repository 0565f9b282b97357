"""Files that each format version wrote still open, and mean the same."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import palmjax
from palmjax.config import override
from palmjax.experiments.model_sources import open_model
from palmjax.utils.files import read_json
from tests.formats.make import describe_model


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def read_expected(stored, name):
    return json.loads((stored / "expected.json").read_text())[name]


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoints"])
def test_models_give_the_same_codes(stored, name):
    model = open_model(str(stored / name), "", embeddings_only=True)
    assert describe_model(model, np.load(stored / "rois.npy")) == read_expected(stored, name)


def test_a_gallery_gives_the_same_decisions(stored):
    with palmjax.Gallery(stored / "people.db", far=1e-2, create=False) as gallery:
        decisions = [gallery.identify(roi, cropped=True) for roi in np.load(stored / "rois.npy")]
    assert [each.name for each in decisions] == ["Zoë", None, None]
    distances = [each.distance for each in decisions]
    assert distances == pytest.approx(read_expected(stored, "gallery"), abs=1e-3)


def test_a_finished_workdir_is_reused_and_an_unfinished_one_resumes(stored):
    workdir = stored / "workdir"
    config, metrics = (
        palmjax.load_config(workdir / "config.json"),
        read_json(workdir / "metrics.json"),
    )
    assert palmjax.run_experiment(config, workdir) == metrics
    with pytest.raises(palmjax.PalmjaxError, match=r"train\.weight_decay is 0\.0 there"):
        palmjax.run_experiment(override(config, {"train.weight_decay": 0.1}), workdir)

    (workdir / "metrics.json").unlink()
    (stored / "checkpoints").rename(workdir / "checkpoints")
    assert palmjax.run_experiment(config, workdir)["training"]["steps"] == 2
    kernel = palmjax.load_checkpoint(workdir)[1]["params"]["code"]["kernel"]
    np.testing.assert_allclose(np.abs(kernel), 1, atol=0.05)  # The stored weights are signs.


def test_damaged_and_newer_checkpoints_are_named(stored):
    (step,) = (stored / "checkpoints").iterdir()
    largest = max(step.glob("state/**/d/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    with pytest.raises(palmjax.PalmjaxError, match="cannot be read"):
        open_model(str(step), "", embeddings_only=True)
    for record, message in (('{"format_version": 99}', "Upgrade"), ("{", "not a complete")):
        (step / "record/metadata").write_text(record)
        with pytest.raises(palmjax.PalmjaxError, match=message):
            open_model(str(step), "", embeddings_only=True)


def test_a_truncated_gallery_is_named_and_left_unchanged(stored):
    path = stored / "people.db"
    half = path.read_bytes()[: path.stat().st_size // 2]
    path.write_bytes(half)
    with pytest.raises(palmjax.PalmjaxError, match="cannot be used"):
        palmjax.Gallery(path)
    assert path.read_bytes() == half
