import pytest

from palmjax import Gallery


@pytest.fixture
def names():
    return ["ada", "'); DROP TABLE entries; --", "李 <b>"]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a?b #c").mkdir()  # These characters are special in an SQLite URI.
    return tmp_path / "a?b #c" / "people.db"


@pytest.fixture
def gallery(path, rois, names):
    """An open gallery with two images of palm i under `names[i]`."""
    with Gallery(path) as gallery:
        for palm, name in enumerate(names):
            gallery.enroll(name, rois[palm, :2], cropped=True)
        yield gallery
