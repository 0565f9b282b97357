"""The `folder` builder on directory trees."""

import itertools

import pytest

from palmjax.errors import PalmjaxError


def expand_paths(template, **values):
    return [
        template.format(**dict(zip(values, combination, strict=True)))
        for combination in itertools.product(*values.values())
    ]


def list_identities(dataset):
    """Returns (label, subject id, session) for each distinct combination."""
    columns = (dataset.labels, dataset.subject_ids, dataset.sessions)
    return list(dict.fromkeys(zip(*(column.tolist() for column in columns), strict=True)))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (expand_paths("{p}/{n}.png", p=["10", "2"], n="12"), [("2", 0, 0), ("10", 1, 0)]),
        (["train/a/1.png", "test/b/1.png"], [("test/b", 0, 0), ("train/a", 1, 0)]),
        (expand_paths("{p}/{s}_0{n}.png", p="ab", s="12", n="12"), [("a", 0, 0), ("b", 1, 0)]),
        (expand_paths("{p}/202{y}_{n}.png", p="ab", y="45", n="12"), [("a", 0, 0), ("b", 1, 0)]),
        (expand_paths("{p}/IMG_{n}.png", p="ab", n="12345"), [("a", 0, 0), ("b", 1, 0)]),
        (expand_paths("000{p}_000{n}.bmp", p="12", n="12"), [("0001", 0, 0), ("0002", 1, 0)]),
        (expand_paths("ROI/000{p}_0001.bmp", p="12"), [("0001", 0, 0), ("0002", 1, 0)]),
        (
            expand_paths("Session {s}/{p}/1.png", s="12", p="ab"),
            [("a", 0, 1), ("a", 0, 2), ("b", 1, 1), ("b", 1, 2)],
        ),
        (
            expand_paths("{p}/{h}/1.png", p=["ada", "bob"], h=["left", "right"]),
            [("ada/left", 0, 0), ("ada/right", 0, 0), ("bob/left", 1, 0), ("bob/right", 1, 0)],
        ),
        (
            expand_paths("{h}_00{p}/1.png", h="LR", p="12"),
            [("L_001", 0, 0), ("L_002", 1, 0), ("R_001", 0, 0), ("R_002", 1, 0)],
        ),
        (
            expand_paths("Segmented/{h}/00{p}_1.png", h=["Left", "Right"], p="12"),
            [("001/Left", 0, 0), ("001/Right", 0, 0), ("002/Left", 1, 0), ("002/Right", 1, 0)],
        ),
    ],
)
def test_labels_are_inferred(write_images, load_dataset, names, expected):
    assert list_identities(load_dataset("folder", write_images(names))) == expected


@pytest.mark.parametrize(
    ("names", "message", "layout", "palm_count"),
    [
        (
            expand_paths("{s}/{p}/1.png", s=["train", "validation"], p="abc"),
            "'train/a' and 'validation/a' may be splits",
            "*/{palm}/*",
            3,
        ),
        (
            expand_paths("{p}/{b}/1.png", p="abc", b=[460, 850]),
            "'a/460' and 'b/460'",
            "{palm}/*/*",
            3,
        ),
        (
            expand_paths("{d}/{p}/1.png", d=["x", "y"], p="abc"),
            "'x/a' and 'y/a'",
            "{palm}/{palm}/*",
            6,
        ),
        (
            expand_paths("{p}_{s}/1.png", p="ab", s=["train", "test"]),
            "'a_test' and",
            "{palm}_*/*",
            2,
        ),
        (
            expand_paths("00{p}/00{p}_F_{h}_30.JPG", p="12", h="LR"),
            "both hands.*fit --config.data.name=bmpd",
            "{person}/*_{hand}_*.JPG",
            4,
        ),
        (
            expand_paths("{p}/{h}{n}.png", p="ab", h=["left", "right"], n="12"),
            "both hands",
            "{palm}/*",
            2,
        ),
        (
            expand_paths("{b}/p{p}_{n}.png", b=["x", "y"], p="1234", n="12"),
            "'x' seems to hold many palms",
            "*/{palm}_*",
            4,
        ),
        (expand_paths("{b}/{p}.png", b=["Blue", "NIR"], p="ab"), "'Blue' and 'NIR'", "*/{palm}", 2),
        (expand_paths("{c}/00{p}_{n}.png", c="xyz", p="12", n="12"), "001, 002", "{palm}_*", 2),
        (expand_paths("{b}/{p}.png", b=[850, "WHT"], p="ab"), "many palms", "*/{palm}", 2),
        (expand_paths("{p}/{p}{h}.png", p="ab", h=["Left", "Right"]), "both hands", "{palm}", 4),
        (["a/1.png", "a/old/2.png", "b/1.png"], "holds both images and", "{palm}/*", 3),
        (
            expand_paths("{p}_{n}.png", p="ab", n="12"),
            "a_1.png is not in a directory",
            "{palm}_*",
            2,
        ),
        (expand_paths("session{s}/0000{n}.png", s="12", n="12"), "name=tongji", "*/{palm}", 2),
    ],
)
def test_ambiguous_tree_needs_a_layout(
    write_images, load_dataset, names, message, layout, palm_count
):
    directory = write_images(names)
    with pytest.raises(PalmjaxError, match=message):
        load_dataset("folder", directory)
    assert len(set(load_dataset("folder", directory, layout=layout).palm_ids)) == palm_count


def test_layout_gives_every_field(write_images, load_dataset):
    directory = write_images(
        expand_paths("{b}/ada_{s}_{h}_1.png", b=["blue", "nir"], s="FS", h="LR")
    )
    dataset = load_dataset(
        "folder", directory, layout="{subset}/{person}_{session}_{hand}_*", subset="NIR"
    )
    assert list_identities(dataset) == [
        ("ada/L", 0, 1),
        ("ada/L", 0, 2),
        ("ada/R", 0, 1),
        ("ada/R", 0, 2),
    ]
    assert set(dataset.subsets) == {"nir"}


@pytest.mark.parametrize(
    ("layout", "message"),
    [("{plam}/*", "Did you mean 'palm'"), ("{person}/*", "needs {palm}"), ("{palm}_*", "a/1.png")],
)
def test_invalid_layout_is_refused(write_images, load_dataset, layout, message):
    with pytest.raises(PalmjaxError, match=message):
        load_dataset("folder", write_images(["a/1.png"]), layout=layout)
