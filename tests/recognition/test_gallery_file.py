"""The gallery as a file: copies, erasure, concurrency, read-only media and migration."""

import contextlib
import os
import shutil
import sqlite3
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from palmjax import Gallery, PalmjaxError
from palmjax.recognition import connection
from palmjax.utils.versions import FORMAT_VERSION

NOBODY_UID = 65534


def open_database(path):
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def convert_to_version_1(database):
    """Leaves "José " and a decomposed "José", with the second only in the -wal file."""
    database.executescript(
        "PRAGMA user_version = 1; UPDATE entries SET name = 'José ' WHERE id IN (1, 2);"
        "UPDATE entries SET name = ' ' WHERE id > 4; PRAGMA journal_mode = WAL;"
        "UPDATE entries SET name = 'Jose\u0301' WHERE id IN (3, 4)"
    )


@contextlib.contextmanager
def copy_to_read_only_directory(paths):
    """Yields the copy of `paths[0]`. Root ignores file modes, so it acts as another user."""
    with tempfile.TemporaryDirectory() as directory:
        copies = [Path(shutil.copy(path, directory)) for path in paths]
        for copy in (*copies, Path(directory)):
            copy.chmod(0o555)
        uid = os.geteuid()
        os.seteuid(uid or NOBODY_UID)
        try:
            yield copies[0]
        finally:
            os.seteuid(uid)


def test_copy_of_an_open_idle_gallery_holds_everyone(gallery, path, tmp_path):
    assert list(path.parent.iterdir()) == [path] and stat.S_IMODE(path.stat().st_mode) == 0o600
    with Gallery(shutil.copy(path, tmp_path / "copy.db")) as copy:
        assert copy.people() == gallery.people()


def test_remove_erases_and_other_handles_notice(gallery, path, rois):
    template = gallery.model.encode(rois[0, :1])[0].tobytes()
    with open_database(path) as database:  # Leaves a stale copy, as rebalancing a B-tree can.
        database.executescript(
            "PRAGMA secure_delete = OFF; CREATE TABLE stale AS SELECT * FROM entries;"
            "DROP TABLE stale"
        )

    def find_traces():
        content = b"".join(file.read_bytes() for file in path.parent.iterdir())
        traces = (template[:64], template[2000:2064], b"ada" + template[:4])
        return [trace in content for trace in traces]

    with Gallery(path) as other:
        assert other.identify(rois[0, 2], cropped=True) and all(find_traces())
        assert gallery.remove("ada") == 2
        assert not other.identify(rois[0, 2], cropped=True) and not any(find_traces())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("journal_mode", ["DELETE", "WAL"])
def test_remove_beside_a_long_reader_is_an_error(gallery, path, journal_mode, monkeypatch):
    gallery.close()
    monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.05)
    with open_database(path) as reader:
        reader.executescript(f"PRAGMA journal_mode = {journal_mode}; BEGIN; SELECT * FROM entries")
        with Gallery(path) as writer:
            with pytest.raises(PalmjaxError, match="locked"):
                writer.remove("ada")
            assert "ada" in writer.people()
            reader.close()
            assert writer.remove("ada") == 2
    assert list(path.parent.iterdir()) == [path]


def test_reader_works_beside_an_uncommitted_write(gallery, path, rois):
    with open_database(path) as writer:
        writer.executescript("BEGIN IMMEDIATE; DELETE FROM entries")
        with Gallery(path) as reader:
            assert reader.identify(rois[0, 2], cropped=True).name == "ada"


def test_concurrent_writers_create_one_gallery(path, rois):
    def enroll_palm(palm):
        with Gallery(path) as gallery:
            gallery.enroll(str(palm), rois[palm], cropped=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enroll_palm, range(4)))
    with Gallery(path) as gallery:
        assert gallery.people() == dict.fromkeys("0123", 4)


def test_read_only_gallery_decides_and_refuses_writes(gallery, path, rois):
    expected = gallery.identify(rois[0, 2], cropped=True)
    with copy_to_read_only_directory([path]) as copy, Gallery(copy) as read_only:
        assert read_only.identify(rois[0, 2], cropped=True) == expected
        with pytest.raises(PalmjaxError, match="readonly"):
            read_only.remove("ada")
        assert read_only.people() == gallery.people()


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal"], ["", "-wal", "-shm"]])
def test_version_1_opens_on_read_only_media(gallery, path, rois, suffixes):
    gallery.identify(rois[0, 2], cropped=True)  # Loads the kernels while their cache is readable.
    gallery.close()
    with open_database(path) as database:
        convert_to_version_1(database)
        if "-wal" not in suffixes:
            database.close()
        paths = [f"{path}{suffix}" for suffix in suffixes]
        with copy_to_read_only_directory(paths) as copy, Gallery(copy) as read_only:
            assert read_only.people() == {" ": 2, "José": 4}
            assert read_only.verify("José", rois[1, 2], cropped=True)
            assert read_only.identify(rois[0, 2], cropped=True).name == "José"
            with pytest.raises(PalmjaxError, match="cannot be used"):
                read_only.remove("José")


def test_version_1_is_migrated_with_its_leftover_log(gallery, path, rois, tmp_path):
    gallery.close()
    with open_database(path) as database:
        convert_to_version_1(database)
        copy = shutil.copytree(path.parent, tmp_path / "killed") / path.name
    with Gallery(copy) as migrated:
        assert list(copy.parent.iterdir()) == [copy]
        assert migrated.people() == {" ": 2, "José": 4}
        assert all(migrated.verify("José ", roi, cropped=True) for roi in rois[:2, 2])
        assert migrated.remove(" ") == 2
    with open_database(copy) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("PRAGMA journal_mode = WAL; CREATE TABLE mine (x)", "not a palmjax gallery"),
        (f"PRAGMA application_id = {connection.APPLICATION_ID}; PRAGMA user_version = 99", "Upgr"),
        (None, "not a database"),
    ],
)
def test_other_files_are_refused_and_unchanged(path, script, message):
    if script:
        with open_database(path) as database:
            database.executescript(script)
    else:
        path.write_bytes(b"\xff\xd8\xff" * 200)
    content = path.read_bytes()
    with pytest.raises(PalmjaxError, match=message):
        Gallery(path)
    assert path.read_bytes() == content
