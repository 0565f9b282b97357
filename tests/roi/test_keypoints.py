import json

import numpy as np
import pytest

from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.roi import extract_roi, read_keypoints
from palmjax.roi.keypoints import compute_keypoint_box
from palmjax.roi.synthetic import draw_hand

POINTS = np.arange(28).reshape(14, 2) + 0.5
NUMBERS = ",".join(map(str, POINTS.ravel()))
HEADER = ",".join(f"x{i},y{i}" for i in range(14))
BY_AXIS = ",".join(f"{axis}{i}" for axis in "XY" for i in range(14))


def test_box_follows_the_ddh_rule():
    points = np.zeros((14, 2))
    points[[0, 3, 6, 9, 12]] = [(100, 150), (150, 100), (205, 90), (250, 100), (300, 150)]
    box = compute_keypoint_box(points)
    assert (box.center, box.side, box.angle) == ((205, 170), 120, 0)
    assert compute_keypoint_box(points, offset=0.5).center == (205, 190)


def test_invalid_keypoints_are_refused(texture):
    image, points = draw_hand(texture)
    with pytest.raises(UnusableImage, match="outside the picture"):
        extract_roi(image, keypoints=points * 3)
    with pytest.raises(UnusableImage, match="do not outline"):
        extract_roi(image, keypoints=points * 0)
    with pytest.raises(PalmjaxError, match="14 finite"):
        extract_roi(image, keypoints=points[:13])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.csv", f"L/1.jpg,{NUMBERS}"),
        ("titled.csv", f"Key points\n\npath,{HEADER}\nL/1.jpg,{NUMBERS},,\n,,,\n"),
        ("total.csv", f"# Hands\nL/1.jpg,{NUMBERS}\nTotal,{NUMBERS}"),
        ("windows.csv", f"\ufeffpath,{HEADER}\r\n.\\L\\1.jpg,{NUMBERS}\r\n"),
        ("european.csv", "L/1.jpg;" + NUMBERS.replace(",", ";").replace(".", ",")),
        ("indexed.csv", f",image,{HEADER},note\n0,L/1.jpg,{NUMBERS},fine"),
        ("by-axis.csv", f"{BY_AXIS},Path\n{','.join(map(str, POINTS.T.ravel()))},L/1.jpg"),
        ("pairs.JSON", "\ufeff" + json.dumps({"L\\1.jpg": POINTS.tolist()})),
        ("flat.json", json.dumps({"L/1.jpg": POINTS.ravel().tolist()})),
    ],
)
def test_file_formats_are_read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    keypoints = read_keypoints(tmp_path / name)
    assert list(keypoints) == ["L/1.jpg"]
    np.testing.assert_array_equal(keypoints["L/1.jpg"], POINTS)


@pytest.mark.parametrize("number", ["1,070.5", "1.070,5", "1\xa0070,5"])
def test_thousands_separators_are_read(tmp_path, number):
    (tmp_path / "keypoints.csv").write_text("a.jpg" + f"\t{number}" * 28, encoding="utf-8")
    assert (read_keypoints(tmp_path / "keypoints.csv")["a.jpg"] == 1070.5).all()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("short.csv", f"a.jpg,{NUMBERS}\nb.jpg,1,2", "line 2: expected 14 x,y pairs, found 2"),
        ("word.csv", f"a.jpg,{NUMBERS.replace('27.5', 'lost')}", "line 1.*lost"),
        ("nan.csv", f"a.jpg,{NUMBERS.replace('27.5', 'nan')}", "missing or infinite"),
        ("twice.csv", f"a.jpg,{NUMBERS}\na.jpg,1{NUMBERS}", "line 2: a.jpg was already"),
        ("comma.csv", "a.jpg" + ";1,250" * 28, "1,250 is ambiguous"),
        ("summary.csv", f"a.jpg,{NUMBERS}\nSumme,{NUMBERS}", "line 2: 'Summe' is not an image"),
        ("empty.csv", f"path,{HEADER}", "no key points"),
        ("transposed.json", json.dumps({"a.jpg": POINTS.T.tolist()}), "found 2 x 14"),
        ("list.json", "[]", "one object"),
        ("broken.json", "{", "not valid JSON"),
    ],
)
def test_invalid_file_names_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(PalmjaxError, match=message):
        read_keypoints(tmp_path / name)
