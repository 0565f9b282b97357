import os
import stat
import tempfile

import pytest

from palmjax.encoders.model_file import SHIPPED_MODEL
from palmjax.errors import PalmjaxError
from palmjax.utils import files

TABLE = files.make_table_kind("a score table", ["probe", "gallery"])


def test_check_output_accepts_absent_empty_and_same_kind(tmp_path):
    path = tmp_path / "output"
    files.check_output(path, TABLE)
    for content in ("", "probe,gallery,distance\r\n"):
        path.write_text(content)
        files.check_output(path, TABLE, inputs=[None, "bocv", tmp_path, b"bytes"])
    files.check_output(SHIPPED_MODEL, files.MODEL)
    path.write_text("probe,gallery_id\n")
    with pytest.raises(PalmjaxError, match="is not a score table"):
        files.check_output(path, TABLE)
    with pytest.raises(PalmjaxError, match="is a directory"):
        files.check_output(tmp_path, TABLE)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_check_output_rejects_a_link_to_an_input(tmp_path, link):
    (tmp_path / "input.csv").write_text("probe,gallery\n")
    link(tmp_path / "input.csv", tmp_path / "output.csv")
    with pytest.raises(PalmjaxError, match="is also an input"):
        files.check_output(tmp_path / "output.csv", TABLE, [tmp_path / "input.csv"])


@pytest.mark.parametrize(
    "content", [b"SQLite format 3\0", b"\xff\xd8\xff\xe0", b"PK\3\4", b'\2\0\0\0\0\0\0\0{"a"']
)
def test_write_never_replaces_another_format(tmp_path, content):
    path = tmp_path / "output.json"
    path.write_bytes(content)
    with pytest.raises(PalmjaxError, match="was not replaced"):
        files.write_json(path, {})
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


def test_failed_write_keeps_the_earlier_output(tmp_path):
    path = tmp_path / "new" / "output.json"
    for value in (1, 2):
        files.write_json(path, {"value": value})
    with pytest.raises(KeyboardInterrupt), files.write_atomically(path):
        raise KeyboardInterrupt
    assert files.read_json(path) == {"value": 2} and list(path.parent.iterdir()) == [path]


def test_private_output_is_owner_only_from_creation(tmp_path):
    with files.write_atomically(tmp_path / "palm", private=True) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
    assert stat.S_IMODE((tmp_path / "palm").stat().st_mode) == 0o600


@pytest.mark.parametrize("relative_path", ["../a.png", "/a.png", "link/a.png"])
def test_join_inside_rejects_paths_that_leave_the_directory(tmp_path, relative_path):
    directory = tmp_path / "output"
    directory.mkdir()
    (directory / "link").symlink_to(tmp_path)
    assert files.join_inside(directory, "sub/a.png") == directory / "sub/a.png"
    with pytest.raises(PalmjaxError, match="outside"):
        files.join_inside(directory, relative_path)


def test_unwritable_cache_falls_back_to_a_private_temporary_directory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PALMJAX_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    directory = files.get_cache_directory()
    assert directory.parent == tmp_path and stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert files.find_cache_entry("entry") == directory / "entry"
    directory.chmod(0o777)
    with pytest.raises(PalmjaxError, match="Set PALMJAX_CACHE"):
        files.get_cache_directory()
