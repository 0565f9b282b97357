"""Property tests: valid tables are read exactly, and corrupt ones are read or refused."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from palmjax.errors import PalmjaxError
from palmjax.roi import read_keypoints
from tfds_builders.lists import read_list

labels = st.text("aé李 ,;\"'=1", min_size=1, max_size=6).map(str.strip).filter(bool)
delimiters = st.sampled_from(",;\t")

TOKENS = ["0.png", "path", "label", "session", "x0", "1", "nan", *',;\t "\n\r\0~/\\[]{}:']
COORDINATES = ",".join(map(str, range(28)))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lists")
    for index in range(4):
        (directory / f"{index}.png").touch()
    return directory


def write_table(path, rows, delimiter):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@given(st.lists(labels, min_size=1, max_size=4), delimiters, st.booleans())
def test_labels_round_trip(directory, names, delimiter, has_header):
    rows = [["path", "label"]] * has_header + [[f"{i}.png", name] for i, name in enumerate(names)]
    files = read_list(write_table(directory / "list.csv", rows, delimiter))
    assert [file.label for file in files] == names


@given(labels, st.lists(st.integers(0, 10**6), min_size=28, max_size=28), delimiters, st.booleans())
def test_keypoints_round_trip(directory, name, hundredths, delimiter, has_decimal_comma):
    points = np.array(hundredths) / 100
    cells = [f"{x:.2f}".replace(".", ".,"[has_decimal_comma]) for x in points]
    path = write_table(directory / "keypoints.csv", [[f"{name}.png", *cells]], delimiter)
    np.testing.assert_equal(read_keypoints(path), {f"{name}.png": points.reshape(14, 2)})


def is_valid_list(path):
    return all(file.path.endswith(".png") and file.label for file in read_list(path))


def is_valid_keypoint_file(path):
    return all(points.shape == (14, 2) for points in read_keypoints(path).values())


@pytest.mark.parametrize(
    ("name", "text", "is_valid"),
    [
        ("list.txt", "0.png a\n1.png b\n", is_valid_list),
        ("list.csv", "path,label,session\n0.png,a,1\n1.png,b,2\n", is_valid_list),
        ("keypoints.csv", f"0.png,{COORDINATES}\n", is_valid_keypoint_file),
        ("keypoints.json", f'{{"0.png": [{COORDINATES}]}}', is_valid_keypoint_file),
    ],
)
def test_corrupt_file_is_read_or_refused_by_name(directory, rng, name, text, is_valid):
    path, refusal_count = directory / name, 0
    positions = rng.integers(len(text) + 1, size=150)
    insertions = ["[" * 10**5, "x" * 300 + ".png,a", *rng.choice(np.array(TOKENS, object), 148)]
    for position, insertion in zip(positions, insertions, strict=True):
        path.write_text(text[:position] + insertion + text[position:])
        try:
            assert is_valid(path)
        except PalmjaxError as error:
            assert str(path) in str(error)
            refusal_count += 1
    assert 10 < refusal_count < 140
