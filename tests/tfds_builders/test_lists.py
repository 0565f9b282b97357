"""Lists of labeled images."""

import pytest

from palmjax.errors import PalmjaxError
from tfds_builders.lists import read_list

NAMES = ["a/1 x.png", "a/2.png", "b/1.png", "b/2.png"]


@pytest.fixture
def directory(write_images):
    return write_images(NAMES)


def write_list(directory, text, name="list.txt"):
    (directory / name).write_bytes(text.encode())
    return directory / name


def format_rows(*rows, header=""):
    return "\n".join([header, *(f"{name} {row}" for name, row in zip(NAMES, rows, strict=True))])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "".join(f"{name} {name[0]}\n" for name in NAMES)),
        ("list.csv", "".join(f"{name},{name[0]}\n" for name in reversed(NAMES))),
        ("list.csv", "".join(f"{name[0]},{name}\n" for name in NAMES) + "Total,4\n"),
        (
            "list.csv",
            "\ufeffMy palms;\r\n\r\nLabel;File name\r\n"
            + "".join(f'{name[0]};"{name}"\r\n' for name in NAMES),
        ),
        ("list.txt", "".join(f"{name}\t{name[0]}\n" for name in NAMES).replace("/", "\\")),
        ("list.txt", "# a/9.png a\n" + "".join(f'"{name}"  {name[0]}\n' for name in NAMES)),
    ],
)
def test_list_equals_the_directory_tree(directory, load_dataset, name, text):
    dataset = load_dataset("folder", write_list(directory, text, name))
    assert dataset.labels.tolist() == list("aabb")
    assert dataset.relative_paths.tolist() == NAMES
    assert dataset.fingerprint() == load_dataset("folder", directory).fingerprint()


@pytest.mark.parametrize(
    ("text", "labels", "subjects"),
    [
        (format_rows("0 7", "1 7", "2 8", "2 8"), "0122", "7788"),
        (format_rows("0 7", "1 7", "2 8", "3 9", header="path palm person"), "0123", "7789"),
        (format_rows("7 0", "7 1", "8 2", "8 2", header="Path Subject Label"), "0122", "7788"),
        (format_rows("w x", "y x", "z v", "z v"), "wyzz", "xxvv"),
        (
            format_rows("0 7", "1 7", "2 8", "2 8")
            .replace("png ", "png,")
            .replace(" 7", ",7")
            .replace(" 8", ",8"),
            "0122",
            "7788",
        ),
        (format_rows("7 L", "7 R", "8 L", "8 L"), ["7 L", "7 R", "8 L", "8 L"], "7788"),
        (format_rows("A B", "A B", "C D", "C D"), ["A B", "A B", "C D", "C D"], [""] * 4),
        (format_rows(*(f"palm {n}" for n in "1123")), [f"palm {n}" for n in "1123"], [""] * 4),
    ],
)
def test_third_column_is_the_subject_unless_it_is_part_of_a_name(directory, text, labels, subjects):
    files = read_list(write_list(directory, text))
    assert [file.label for file in files] == list(labels)
    assert [file.person for file in files] == list(subjects)


def test_table_gives_subjects_and_sessions(directory, load_dataset):
    rows = [f"{name},{name[0]},ada,{name[2]}" for name in NAMES]
    text = "\n".join(["path,label,person,session", *rows])
    dataset = load_dataset("folder", write_list(directory, text, "list.csv"))
    assert (dataset.subject_ids.tolist(), dataset.sessions.tolist()) == ([0] * 4, [1, 2, 1, 2])


@pytest.mark.parametrize("prefix", ["/home/other/data/", "D:\\data\\", "./database/"])
def test_root_relocates_another_machines_paths(tmp_path, directory, load_dataset, prefix):
    list_path = write_list(tmp_path, "".join(f"{prefix}{name} {name[0]}\n" for name in NAMES))
    with pytest.raises(PalmjaxError, match=r"line 1.*config.data.root"):
        load_dataset("folder", list_path)
    dataset = load_dataset("folder", list_path, root=str(directory))
    assert dataset.relative_paths.tolist() == NAMES
    with pytest.raises(PalmjaxError, match="is found for both"):
        read_list(write_list(tmp_path, "/x/2.png a\n/y/2.png a"), str(directory / "a"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a/2.png,a\nb/9.png,b", "line 2: b/9.png"),
        ("a/2.png,a\nb/1.png", "line 2: expected"),
        ("a/2.png,a\na/2.png,b", "two different labels"),
        ("a/2.png,a,1,2", "need a header"),
        (format_rows("0 1", "0 2", "1 1", "1 2"), "need a header"),
        (format_rows("0 1", "1 1", "2 1", "3 1"), "need a header"),
        ("path label person\na/2.png a Ada Byron", "line 2: expected 3 columns"),
        ("path,label,hand\na/2.png,a,L\nb/1.png,a,R", "'a' has images of both hands"),
        ("path,label,person\na/2.png,a,x\nb/1.png,a,y", "given to two subjects"),
        ("path,label,session\na/2.png,a,first", "line 2: the session 'first'"),
        ("", "lists no images"),
    ],
)
def test_invalid_list_names_the_cause(directory, load_dataset, text, message):
    with pytest.raises(PalmjaxError, match=message):
        load_dataset("folder", write_list(directory, text))
