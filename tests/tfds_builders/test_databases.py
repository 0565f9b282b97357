"""Each builder on generated images in its database's real layouts."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from palmjax.errors import PalmjaxError
from tfds_builders import sources

LISTINGS = Path(__file__).parents[3] / "shared" / "data" / "listings"

# For each builder, (palm, person, hand, session, subset) by path.
LAYOUTS = {
    "tongji": {
        "session1/00001.bmp": (0, 0, "", 1, ""),
        "session1/00011.bmp": (1, 0, "", 1, ""),
        "Session2/00030.PNG": (2, 1, "", 2, ""),
        "0004_0010.bmp": (3, 1, "", 1, ""),
        "0004_0011.bmp": (3, 1, "", 2, ""),
        "session2/0005_0001.bmp": (4, 2, "", 2, ""),
    },
    "polyu": {
        "PolyU_001_F_01.bmp": (0, 0, "", 1, ""),
        "PolyU_386_S_10.bmp": (385, 192, "", 2, ""),
        "P_F_100_1.bmp": (99, 49, "", 1, ""),
        "P_S_7_10.bmp": (6, 3, "", 2, ""),
    },
    "polyu_ms": {
        "NIR/0003/2_06.jpg": (2, 1, "", 2, "NIR"),
        "Multispectral_G/001/1_01_s.bmp": (0, 0, "", 1, "Green"),
    },
    "iitd": {
        "Segmented/Left/001_1.bmp": (0, 0, "left", 0, ""),
        "Segmented/Right/001_1.bmp": (1, 0, "right", 0, ""),
        "Left  Hand/230_5.JPG": (458, 229, "left", 0, ""),
    },
    "casia": {"0002/0002_f_r_03.jpg": (3, 1, "right", 0, "")},
    "casia_ms": {
        "001_l_460_03.jpg": (0, 0, "left", 1, "460"),
        "WHT/100_r_WHT_04.jpg": (199, 99, "right", 2, "WHT"),
    },
    "mpd": {
        "001_1_h_l_01.jpg": (0, 0, "left", 1, "h"),
        "200_2_m_r_10.jpg": (399, 199, "right", 2, "m"),
    },
    "bmpd": {
        "001/001_F_L_30.JPG": (0, 0, "left", 1, ""),
        "001/001_S_R_2.JPG": (1, 0, "right", 2, ""),
    },
    "xjtu_up": {
        "iPhone/Flash/L_001/a b.jpg": (0, 0, "left", 0, "IF"),
        "huawei/Nature/R_100/1.jpg": (199, 99, "right", 0, "HN"),
        "MI8/Nature/R_001/1.jpg": (1, 0, "right", 0, "MN"),
    },
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_tfds_reads_each_layout(name, tmp_path, write_images):
    directory = write_images(LAYOUTS[name], "parent/copy")
    (directory / "Thumbs.db").touch()
    records = tfds.data_source(
        name,
        split="all_images",
        data_dir=tmp_path / "tfds",
        builder_kwargs={"source": directory.parent},
    )
    actual = {}
    for record in records:
        assert record["image"].shape == (128, 128, 1)
        values = {k: v.decode() if isinstance(v, bytes) else v for k, v in record.items()}
        assert Path(values["path"]) == directory.parent / values["relative_path"]
        fields = ("palm", "person", "hand", "session", "subset")
        actual[values["relative_path"].removeprefix("copy/")] = tuple(map(values.get, fields))
    assert actual == LAYOUTS[name]
    assert tfds.builder_cls(name).CITATION


@pytest.mark.skipif(not LISTINGS.exists(), reason="the databases' real listings are absent")
@pytest.mark.parametrize(
    ("name", "listing", "expected"),
    [("iitd", "iitd.txt", (2601, 460, 230, 1)), ("xjtu_up", "xjtu-up.txt", (4000, 200, 100, 2))],
)
def test_real_listings_give_the_published_counts(name, listing, expected):
    paths = (LISTINGS / listing).read_text().splitlines()
    identities = [tfds.builder_cls(name).match_path(f"/{path}") for path in paths]
    counts = [
        len({getattr(identity, field) for identity in identities})
        for field in ("palm", "person", "subset")
    ]
    assert (len(identities), *counts) == expected


def test_mpd_uses_both_phones_unless_one_is_chosen(write_images, load_dataset):
    directory = write_images(
        f"001_1_{phone}_l_0{sample}.jpg" for phone in "hm" for sample in (1, 2)
    )
    assert load_dataset("mpd", directory).subsets.tolist() == ["h", "m", "h", "m"]
    assert load_dataset("mpd", directory, subset="M").subsets.tolist() == ["m", "m"]


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_archive_equals_its_directory(
    archive_format, tmp_path, write_images, load_dataset, monkeypatch
):
    monkeypatch.delattr(tarfile.TarFile, "extractall")  # Its `filter` is not in Python 3.11.2.
    directory = write_images(LAYOUTS["tongji"])
    archive = shutil.make_archive(str(tmp_path / "archive"), archive_format, directory)
    actual, expected = load_dataset("tongji", archive), load_dataset("tongji", directory)
    assert actual.fingerprint() == expected.fingerprint()
    assert actual.relative_paths.tolist() == expected.relative_paths.tolist()


def test_archive_with_backslashes_is_read(tmp_path, write_images, load_dataset):
    image = write_images(["1.png"]) / "1.png"
    with zipfile.ZipFile(tmp_path / "windows.zip", "w") as archive:
        archive.writestr("session2\\00011.png", image.read_bytes())
    assert load_dataset("tongji", tmp_path / "windows.zip").relative_paths == ["session2/00011.png"]


def test_archive_cannot_write_outside_its_directory(tmp_path):
    outside = tmp_path / "outside.png"
    traversal = "../" * 30 + str(outside)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(traversal, "x")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(traversal), io.BytesIO())
    with tarfile.open(tmp_path / "link.tar", "w") as archive:
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
    for name in ("a.zip", "a.tar", "link.tar"):
        with pytest.raises(PalmjaxError, match="cannot be extracted"):
            sources.extract_archive(tmp_path / name)
    assert not outside.exists()


def test_oversized_or_truncated_archive_is_refused(tmp_path, write_images, monkeypatch):
    archive = Path(shutil.make_archive(str(tmp_path / "a"), "zip", write_images(["1.png"])))
    monkeypatch.setattr(sources, "MAX_EXTRACTED_BYTES", 0)
    with pytest.raises(PalmjaxError, match="the limit is"):
        sources.extract_archive(archive)
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(PalmjaxError, match="not a complete zip"):
        sources.extract_archive(archive)


def test_changed_source_is_prepared_again(write_images, load_dataset, rois):
    for image in rois[0, :2]:
        directory = write_images(["session1/00001.png"], pixels=image)
        np.testing.assert_array_equal(
            load_dataset("tongji", directory, 128).images[0, ..., 0], image
        )


def test_notes_describe_the_copy(write_images, load_dataset):
    directory = write_images(["session1/00001.png", "session1/00011.png", "session1/00011 (1).png"])
    shutil.copy(directory / "session1/00011.png", directory / "session1/00012.png")
    notes = " ".join(load_dataset("tongji", directory).notes)
    assert "2 of 600 palms" in notes and "3 of 12,000 images" in notes
    assert "only one image, and so no genuine pair: 001." in notes
    assert "ignored" in notes and "00011 (1).png" in notes
    assert "session1/00011.png = session1/00012.png" in notes


def test_invalid_sources_are_named(tmp_path, write_images, load_dataset):
    with pytest.raises(PalmjaxError, match="does not exist"):
        load_dataset("tongji", tmp_path / "absent")
    with pytest.raises(PalmjaxError, match="needs a source"):
        load_dataset("tongji", "")
    with pytest.raises(PalmjaxError, match="holds no images"):
        load_dataset("tongji", tmp_path)
    directory = write_images(LAYOUTS["xjtu_up"])
    with pytest.raises(PalmjaxError, match=r"expects session\{1,2\}.*R_100/1.jpg"):
        load_dataset("tongji", directory)
    with pytest.raises(PalmjaxError, match="subsets HN, IF, MN"):
        load_dataset("xjtu_up", directory)
    (directory / "MI8/Nature/R_001/2.jpg").write_text("not an image")
    with pytest.raises(PalmjaxError, match=r"2\.jpg cannot be read"):
        load_dataset("xjtu_up", directory, subset="mn")
    with pytest.raises(PalmjaxError, match="Did you mean 'tongji'"):
        load_dataset("tonji", directory)
    with pytest.raises(PalmjaxError, match="number out of range"):
        load_dataset("tongji", write_images(["session1/00000.png"], "from_zero"))
    with pytest.raises(PalmjaxError, match="are the same image"):
        load_dataset(
            "tongji", write_images(["a/session1/00001.png", "b/session1/00001.bmp"], "copies")
        )
