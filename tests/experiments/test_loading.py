import contextlib
import shutil

import numpy as np
import pytest
from PIL import Image

from palmjax.config import DataConfig, ModelConfig, load_config, override
from palmjax.errors import PalmjaxError
from palmjax.experiments.data_validation import validate_data_config
from palmjax.experiments.loading import load_split, load_split_labels
from palmjax.experiments.run import run_experiment
from palmjax.utils.files import read_json, write_json
from palmjax.utils.images import write_image

MODEL = ModelConfig(size=16)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two bands of one database, and two unrelated trees with the same directory names."""
    directory, rng = tmp_path_factory.mktemp("sources"), np.random.default_rng(0)
    for parent in ("bands/Blue", "bands/NIR", "trees/first", "trees/second"):
        for palm in range(1, 9):
            (directory / parent / str(palm)).mkdir(parents=True)
            for session in (1, 2):
                image = Image.fromarray(rng.integers(100, 140, (16, 16), np.uint8))
                image.save(directory / parent / f"{palm}/{session}_01.png")
    return directory


def load_both_ways(name, source, **settings):
    """Loads a split, and checks that loading only its labels gives the same."""
    config = DataConfig(name, str(source), **settings)
    (dataset, split), (labels, labels_split) = load_split(config, MODEL), load_split_labels(config)
    for column in ("relative_paths", "palm_ids", "subject_ids", "sessions"):
        np.testing.assert_array_equal(getattr(labels, column), getattr(dataset, column))
    np.testing.assert_equal(vars(labels_split), vars(split))
    return dataset, split


def get_labels(dataset, rows):
    return sorted(set(map(int, dataset.labels[rows])))


def test_fingerprints_are_those_that_version_1_stored(sources):
    bands = {"subset": "Blue", "protocol": "cross_domain", "test_subset": "NIR"}
    assert (
        load_both_ways("polyu_ms", sources / "bands", **bands)[0].fingerprint()
        == "8edbba07a5c7227e"
    )
    test = {"test_name": "polyu_ms", "test_source": str(sources / "bands"), "test_subset": "NIR"}
    assert (
        load_both_ways("folder", sources / "trees/first", protocol="cross_domain", **test)[
            0
        ].fingerprint()
        == "6a15bdd4f49cb18d"
    )


def test_cross_domain_keeps_unrelated_sources_distinct(sources):
    settings = {"protocol": "cross_domain", "test_source": str(sources / "trees/second")}
    dataset, split = load_both_ways("folder", sources / "trees/first", **settings)
    assert (len(split.train), len(split.gallery), len(split.probes)) == (16, 8, 8)
    assert not set(dataset.subject_ids[split.train]) & set(dataset.subject_ids[split.scored])
    assert "8 labels occur in both sources" in " ".join(dataset.notes)


def test_cross_domain_recognizes_a_copy(sources):
    settings = {
        "test_name": "polyu_ms",
        "test_source": str(sources / "bands"),
        "test_subset": "NIR",
    }
    dataset, split = load_both_ways(
        "folder", sources / "bands/NIR", protocol="cross_domain", **settings
    )
    assert get_labels(dataset, split.train) == [1, 2, 3, 4]
    assert get_labels(dataset, split.scored) == [5, 6, 7, 8]


def test_extra_sources_train_with_separate_labels(sources):
    extra_train = tuple(f"folder:{sources / 'trees' / name}" for name in ("first", "second"))
    settings = {"subset": "Blue", "protocol": "open_set", "extra_train": extra_train}
    dataset, split = load_both_ways("polyu_ms", sources / "bands", **settings)
    assert len(split.train) == 8 + 16 + 16
    assert len(set(dataset.palm_ids[split.train])) == 4 + 8 + 8
    assert len(set(dataset.subject_ids[split.train])) == 2 + 8 + 8
    assert set(dataset.subsets[split.scored]) == {"Blue"}


@pytest.mark.parametrize(("protocol", "known_share"), [("open_set", 0.5), ("validation", 0.75)])
def test_extra_subset_adds_only_training_subjects(sources, protocol, known_share):
    settings = {"subset": "Blue", "protocol": protocol, "known_share": known_share}
    dataset, split = load_both_ways(
        "polyu_ms", sources / "bands", extra_train=("polyu_ms/NIR",), **settings
    )
    assert get_labels(dataset, split.train) == [1, 2, 3, 4]
    assert (len(split.train), len(set(dataset.palm_ids[split.train]))) == (16, 4)


def test_extra_copy_adds_no_test_subject(sources, tmp_path):
    for band in ("Blue", "NIR"):  # Renamed palms, with one known image each.
        for path in (sources / "bands" / band).glob("*/1_01.png"):
            (tmp_path / f"x{path.parent.name}").mkdir(exist_ok=True)
            shutil.copy(path, tmp_path / f"x{path.parent.name}" / f"{band}.png")
    settings = {"subset": "Blue", "extra_train": (f"folder:{tmp_path}",)}
    dataset, split = load_both_ways("polyu_ms", sources / "bands", protocol="open_set", **settings)
    assert dataset.relative_paths[16:].tolist() == [f"x{palm}/NIR.png" for palm in range(1, 5)]
    assert len(split.train) == 12
    with pytest.raises(PalmjaxError, match="extra_train has no effect"):
        load_both_ways("polyu_ms", sources / "bands", protocol="half", **settings)


def test_open_set_on_a_merged_list_says_what_it_did(sources):
    paths = sorted(path.relative_to(sources) for path in sources.glob("trees/*/*/*.png"))
    list_path = sources / "merged.txt"
    list_path.write_text("".join(f"{path} {path.parts[1]}_{path.parts[2]}\n" for path in paths))
    notes = " ".join(load_both_ways("folder", list_path, protocol="open_set")[0].notes)
    assert "trains on 8 from 'first', 0 from 'second', and tests on 0 from 'first', 8" in notes
    assert "There is one session" in notes
    dataset, split = load_both_ways("folder", list_path, protocol="open_set", split_seed=0)
    assert "merge" not in " ".join(dataset.notes)
    assert {label.split("_")[0] for label in dataset.labels[split.train]} == {"first", "second"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "tongji", "seed": 1}, "data.seed has no effect with config.data.name='tongji'"),
        ({"known_share": 0.3}, "data.known_share has no effect with config.data.protocol='half'"),
        ({"split_seed": 0}, "data.split_seed has no effect"),
        ({"test_subset": "NIR"}, "data.test_subset has no effect"),
        ({"source": "palms"}, "data.source='palms' has no effect"),
        ({"images": "hands"}, "data.images has no effect"),
        ({"name": "tongji", "subset": "NIR"}, "data.subset has no effect"),
        ({"name": "polyu_ms", "subset": "NRI"}, "Did you mean 'NIR'"),
        ({"name": "tongji", "root": "images"}, "data.root has no effect"),
        ({"name": "folder", "source": "a.txt", "layout": "{palm}/*"}, "data.layout has no effect"),
        (
            {"name": "folder", "images": "rois", "keypoints": "a.csv"},
            "data.keypoints has no effect",
        ),
        ({"protocol": "cross_domain"}, "needs a second domain"),
        ({"protocol": "cross_domain", "test_name": "itd"}, "Did you mean 'iitd'"),
        ({"extra_train": ("/data/iitd",)}, r"must be NAME\[/SUBSET\]:SOURCE"),
    ],
)
def test_invalid_data_config_names_the_key(settings, message):
    with pytest.raises(PalmjaxError, match=message):
        validate_data_config(DataConfig(**settings))


def test_synthetic_settings_apply_to_any_synthetic_source():
    validate_data_config(DataConfig("tongji", "tongji.zip", seed=1, extra_train=("synthetic",)))


@pytest.mark.parametrize(("protocol", "is_reused"), [("half", True), ("open_set", False)])
def test_version_1_workdir_of_a_tree_with_both_hands(tmp_path, rois, protocol, is_reused):
    for palm, index in np.ndindex(4, 2):
        write_image(tmp_path / f"palms/{palm // 2}/{'LR'[palm % 2]}/{index}.png", rois[palm, index])
    data = {"name": "folder", "source": tmp_path / "palms", "protocol": protocol}
    config, workdir = load_config("bocv", {"data": data}), tmp_path / "run"
    # With this layout each palm is its own subject, as in version 1.
    metrics = run_experiment(override(config, {"data.layout": "{palm}/{palm}/*"}), workdir)
    with pytest.raises(PalmjaxError, match=r"fingerprint\.images"):
        run_experiment(config, workdir)
    stored = read_json(workdir / "config.json")
    del stored["data"]["split_seed"], stored["data"]["layout"]
    write_json(workdir / "config.json", stored)
    with contextlib.nullcontext() if is_reused else pytest.raises(PalmjaxError):
        assert run_experiment(config, workdir)["eer"] == metrics["eer"]
