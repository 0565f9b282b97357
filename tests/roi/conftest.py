from pathlib import Path

import cv2
import numpy as np
import pytest

from palmjax.roi import NetworksMissing, fetch_networks, networks

# Read on import, before the suite's fixtures redirect the cache.
USER_NETWORKS_DIRECTORY = networks.get_networks_directory()


@pytest.fixture
def texture():
    """A palm-like texture with no symmetry, so that a rotated or mirrored copy differs from it."""
    noise = np.random.default_rng(0).normal(size=(128, 128))
    pattern = sum(sigma * cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (1.5, 4))
    return np.uint8(np.clip(150 + 12 * pattern / pattern.std(), 0, 255))


@pytest.fixture
def data_directory():
    directory = Path(__file__).parents[3] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("real palm images are not part of the repository, and ../shared is absent")
    return directory


@pytest.fixture(scope="session")
def networks_directory(tmp_path_factory):
    """The real hand networks: the user's copy if there is one, and otherwise a download."""
    with pytest.MonkeyPatch.context() as patch:
        if (USER_NETWORKS_DIRECTORY / networks.LANDMARKS).is_file():
            patch.setenv(networks.DIRECTORY_VARIABLE, str(USER_NETWORKS_DIRECTORY))
        else:
            patch.delenv(networks.DIRECTORY_VARIABLE, raising=False)
            patch.setenv("PALMJAX_CACHE", str(tmp_path_factory.mktemp("networks")))
        try:
            return fetch_networks()
        except NetworksMissing as error:
            if "pip could not download" not in str(error):
                raise
            pytest.skip(f"the package index is unreachable: {error}")


@pytest.fixture
def hand_networks(networks_directory, monkeypatch):
    monkeypatch.setenv(networks.DIRECTORY_VARIABLE, str(networks_directory))
