"""The builders through TFDS's own interface, and users' builders through palmjax's."""

import pickle
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

from palmjax.config import DataConfig, ModelConfig
from palmjax.errors import PalmjaxError
from palmjax.experiments.loading import create_builder, load_split
from palmjax.roi import extract_roi
from palmjax.utils.plugins import import_python_file

TONGJI = [f"session{s}/{10 * p + n:05d}.png" for s in (1, 2) for p in range(8) for n in (1, 2)]
BANDS = ["Green/0001/1_01.png", "Green/0001/1_02.png", "NIR/0001/1_01.png"]

PLUGIN = """
import re
import numpy as np
import tensorflow_datasets as tfds
import tfds_builders
from PIL import Image

class PlainPalms(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put the images in manual_dir."
    FEATURES = {
        "image": tfds.features.Image(shape=(None, None, 1)),
        "label": tfds.features.ClassLabel(names=["ada", "bob"]),
        "file_name": tfds.features.Text(),
    }

    def _info(self):
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(self.FEATURES))

    def _split_generators(self, dl_manager):
        paths = sorted(dl_manager.manual_dir.glob("*.png"))
        splits = {"train": paths[::2], "test": paths[1::2]}
        return {name: self._generate_examples(paths) for name, paths in splits.items()}

    def _generate_examples(self, paths):
        for path in paths:
            image = path if "1" in path.name else np.asarray(Image.open(path))[..., None]
            yield path.name, {"image": image, "label": path.name[:3], "file_name": path.name}

class UnlabeledPalms(PlainPalms):
    FEATURES = {"image": tfds.features.Image()}

class NumberedPalms(tfds_builders.DatabaseBuilder):
    PATTERN = r"(ada|bob)_(\\d)"

    @staticmethod
    def parse_identity(match):
        palm = ["ada", "bob"].index(match[1])
        return tfds_builders.Identity(palm, palm, match[1], session=int(match[2]))
"""


@pytest.fixture
def get_source(tmp_path):
    def get_data_source(name, split="all_images", prepare_kwargs=None, **builder_kwargs):
        return tfds.data_source(
            name,
            split=split,
            data_dir=tmp_path / "tfds",
            builder_kwargs=builder_kwargs,
            download_and_prepare_kwargs=prepare_kwargs,
        )

    return get_data_source


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "builders.py"
    path.write_text(PLUGIN)
    return import_python_file(path)


def get_paths(records):
    return sorted(record["relative_path"].decode() for record in records)


def test_protocol_splits_equal_load_split(write_images, get_source):
    options = {"source": str(write_images(TONGJI)), "protocol": "open_set", "split_seed": 3}
    dataset, split = load_split(DataConfig("tongji", **options), ModelConfig(size=16))
    for name, rows in {
        "train": split.train,
        "gallery": split.gallery,
        "probe": split.probes,
    }.items():
        assert get_paths(get_source("tongji", name, size=16, **options)) == sorted(
            dataset.relative_paths[rows]
        )
    images = dict(zip(dataset.relative_paths, dataset.images, strict=True))
    records = get_source("tongji", size=16, **options)
    assert len(records) == len(TONGJI)
    for record in records:
        np.testing.assert_array_equal(record["image"], images[record["relative_path"].decode()])
    with pytest.raises(PalmjaxError, match="Did you mean 'open_set'"):
        get_source("tongji", **options | {"protocol": "openset"})


def test_protocol_splits_keep_the_context(write_images, get_source, hand):
    directory = write_images([f"{palm}/{n}.png" for palm in "ab" for n in "12"], pixels=hand[0])
    record = get_source("folder", "probe", source=directory, protocol="half")[0]
    assert record["context"] == extract_roi(hand[0]).context.tobytes()


def test_palms_are_class_labels(tmp_path, write_images):
    builder = tfds.builder("tongji", source=write_images(TONGJI), data_dir=tmp_path / "tfds")
    features = builder.info.features
    assert (features["palm"].num_classes, features["person"].num_classes) == (8, 4)
    assert builder.info.supervised_keys == ("image", "palm")


def test_config_name_selects_the_subset(write_images, get_source):
    directory = write_images(BANDS)
    assert get_paths(get_source("polyu_ms/Green", source=directory)) == BANDS[:2]
    assert get_paths(get_source("polyu_ms", source=directory)) == BANDS
    assert "NIR" in tfds.builder_cls("polyu_ms").builder_configs
    for name in ("polyu_ms/nonsense", "polyu_ms/Red"):
        with pytest.raises(PalmjaxError, match="Unknown subset"):
            get_source(name, source=directory)
    with pytest.raises(PalmjaxError, match="no subsets"):
        get_source("synthetic/NIR", palms=4)


def test_manual_dir_is_a_source(tmp_path, write_images, get_source):
    with pytest.raises(PalmjaxError, match="or a manual_dir"):
        get_source("tongji")
    manual_dir = tmp_path / "tfds" / "downloads" / "manual"
    shutil.make_archive(str(manual_dir / "roi"), "zip", write_images(TONGJI))
    assert get_paths(get_source("tongji")) == [f"roi.zip/{name}" for name in TONGJI]
    assert len(get_source("tongji", "probe", protocol="cross_session")) == 16
    config = tfds.download.DownloadConfig(manual_dir=write_images(BANDS, "bands"))
    assert len(get_source("polyu_ms/NIR", prepare_kwargs={"download_config": config})) == 1
    shutil.rmtree(manual_dir)
    assert get_source("tongji").dataset_info.features["palm"].num_classes == 8


def test_data_source_can_be_pickled_for_worker_processes(write_images, get_source):
    records = get_source("polyu_ms/Green", source=write_images(BANDS), size=8)
    copy = pickle.loads(pickle.dumps(records))
    np.testing.assert_equal(list(copy), list(records))


def test_data_that_another_process_prepared_is_read():
    config = DataConfig(palms=2, images_per_session=1, seed=91)
    first, second = (create_builder(config, ModelConfig()) for _ in range(2))
    first.download_and_prepare()
    second.download_and_prepare()
    assert len(second.as_data_source("all_images")) == 4


@pytest.mark.parametrize("name", ["plain_palms", "numbered_palms"])
def test_users_builder_equals_folder(plugin, write_images, load_dataset, name):
    directory = write_images(["ada_1.png", "ada_2.png", "bob_1.png"])
    assert len(load_dataset(name, directory)) == 3
    write_images(["bob_2.png"])
    actual, expected = (
        load_dataset(name, directory),
        load_dataset("folder", directory, layout="{palm}_*"),
    )
    for column in ("images", "labels", "palm_ids", "digests", "relative_paths"):
        np.testing.assert_array_equal(getattr(actual, column), getattr(expected, column))


def test_users_builder_needs_a_label(plugin, write_images, load_dataset):
    with pytest.raises(PalmjaxError, match="needs the features 'image' and 'label'"):
        load_dataset("unlabeled_palms", write_images(["ada_1.png"]))
