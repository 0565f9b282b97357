"""A command that is killed, or runs out of disk space, loses nothing that was stored."""

import contextlib
import itertools
import json
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

import palmjax
from palmjax.cli import EXIT_ERROR, EXIT_INTERRUPTED, main
from palmjax.utils.images import write_image

resource = pytest.importorskip("resource", reason="needs POSIX signals and resource limits")

SUBJECT_COUNT, FULL_DISK_BYTES, TIMEOUT_SECONDS = 5, 100_000, 300


def start_command(arguments):
    script = (  # A shell ignores SIGINT in its background jobs, and children inherit that.
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from palmjax.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, f"Exited before the signal: {process.stderr.read()}"
        assert time.monotonic() < deadline
        time.sleep(0.002)


def kill_when(condition, arguments):
    with start_command(arguments) as process:
        try:
            wait_until(condition, process)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL


@contextlib.contextmanager
def limit_file_size():
    """Makes writes fail as on a full disk, in this process and in those that it starts."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (FULL_DISK_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def gallery_path(tmp_path, rois):
    with palmjax.Gallery(tmp_path / "people.db") as gallery:
        gallery.enroll("0", rois[0], cropped=True)
    return tmp_path / "people.db"


@pytest.fixture
def enroll_command(gallery_path, tmp_path, rois):
    for palm, image in itertools.product(range(1, SUBJECT_COUNT), range(4)):
        write_image(tmp_path / f"people/{palm}/{image}.png", rois[palm, image])
    return ["enroll-folder", str(gallery_path), str(tmp_path / "people"), "--cropped"]


def get_template_counts(gallery_path):
    with palmjax.Gallery(gallery_path, create=False) as gallery:
        return list(gallery.people().values())


@pytest.mark.parametrize(
    ("signal_number", "expected_status"),
    [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, EXIT_INTERRUPTED)],
)
def test_enrollment_resumes_after_a_signal(
    enroll_command, gallery_path, signal_number, expected_status
):
    with contextlib.closing(sqlite3.connect(gallery_path)) as reader:
        # The reader blocks the first commit, so the signal arrives inside a transaction.
        reader.executescript("BEGIN; SELECT count(*) FROM entries")
        process = start_command(enroll_command)
        wait_until(Path(f"{gallery_path}-journal").exists, process)
        process.send_signal(signal_number)
    assert "Traceback" not in process.communicate()[1] and process.returncode == expected_status
    assert get_template_counts(gallery_path) in ([4], [4, 4])
    assert main(enroll_command) == 0 and get_template_counts(gallery_path) == [4] * SUBJECT_COUNT


def test_enrollment_resumes_after_a_full_disk(enroll_command, gallery_path, capsys):
    with limit_file_size():
        assert main(enroll_command) == EXIT_ERROR
    assert "palmjax: error: The gallery" in capsys.readouterr().err
    assert get_template_counts(gallery_path) == [4]
    assert main(enroll_command) == 0 and get_template_counts(gallery_path) == [4] * SUBJECT_COUNT


def test_two_processes_enroll_concurrently(enroll_command, gallery_path):
    with start_command(enroll_command) as first, start_command(enroll_command) as second:
        assert [first.wait(), second.wait()] == [0, 0]
    assert get_template_counts(gallery_path) == [4] * SUBJECT_COUNT


def test_data_preparation_resumes_after_a_kill_and_a_full_disk(tmp_path, monkeypatch, capsys):
    def has_incomplete_data():
        return any(tmp_path.glob("*/*/incomplete.*"))

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    command = ["evaluate", "--model=bocv", f"--workdir={tmp_path / 'run'}", "--config.data.palms=8"]
    kill_when(has_incomplete_data, command)
    assert has_incomplete_data()
    with limit_file_size():
        assert main(command) == EXIT_ERROR
    assert "palmjax: error: " in capsys.readouterr().err
    assert main(command) == 0 and not has_incomplete_data()


def test_training_resumes_after_a_full_disk_and_a_kill(tiny_flags, finished_run, tmp_path):
    command = ["train", "--config=bdhn", f"--workdir={tmp_path}", *tiny_flags]
    with limit_file_size():
        process = start_command(command)
    errors = process.communicate()[1]
    assert "palmjax: error: Cannot save a checkpoint" in errors and "Traceback" not in errors
    checkpoints = tmp_path / "checkpoints"
    modified_time = checkpoints.stat().st_mtime_ns
    kill_when(lambda: checkpoints.stat().st_mtime_ns != modified_time, command)
    assert not (tmp_path / "metrics.json").exists() and main(command) == 0
    resumed, expected = (
        json.loads((workdir / "metrics.json").read_text()) for workdir in (tmp_path, finished_run)
    )
    assert resumed["eer"] == expected["eer"]
