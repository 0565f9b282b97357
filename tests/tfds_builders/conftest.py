import numpy as np
import pytest
from PIL import Image

from palmjax.config import ModelConfig, SourceConfig
from palmjax.experiments.loading import load_source
from palmjax.roi.synthetic import draw_hand


@pytest.fixture
def write_images(tmp_path, rng):
    """Writes an image under each name: `pixels`, or else small ROIs that all differ."""

    def write_files(names, directory="images", pixels=None):
        for name in names:
            path = tmp_path / directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            image = rng.integers(100, 140, (16, 16), np.uint8) if pixels is None else pixels
            Image.fromarray(image).save(path)
        return tmp_path / directory

    return write_files


@pytest.fixture
def load_dataset():
    def load_by_name(name, source, size=16, **options):
        return load_source(SourceConfig(name, str(source), **options), ModelConfig(size=size))

    return load_by_name


@pytest.fixture(scope="session")
def hand(rois):
    """A square whole-hand image and its key points."""
    image, keypoints = draw_hand(rois[0, 0])
    padding = [(0, max(image.shape[:2]) - side) for side in image.shape[:2]]
    return np.pad(image, padding + [(0, 0)] * (image.ndim - 2), mode="edge"), keypoints
