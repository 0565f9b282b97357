"""Start-up, enrollment, and identification among a million templates."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import palmjax
from benchmarks.timing import measure_seconds, print_timing
from palmjax.data.synthetic import draw_palm
from palmjax.encoders.base import Encoder
from palmjax.recognition.connection import GalleryConnection
from palmjax.recognition.database import GalleryDatabase
from palmjax.utils.images import write_image

TEMPLATE_COUNT, BATCH_SIZE = 10**6, 10_000  # The file takes several gigabytes.
SUBJECT_COUNT = 200


def add_random_templates(path: Path, encoder: Encoder) -> None:
    """Adds `TEMPLATE_COUNT` random templates, which take as long to search as real ones."""
    connection, rng = GalleryConnection(path), np.random.default_rng(0)
    for start in range(0, TEMPLATE_COUNT, BATCH_SIZE):
        templates = rng.integers(0, 256, (BATCH_SIZE, encoder.template_bytes), np.uint8)
        with connection.begin_transaction(write=True) as transaction:
            database = GalleryDatabase(transaction)
            for index, template in enumerate(templates, start):
                database.add_entry(str(index), template, encoder.short_code_bytes)
    connection.close()


def time_enrollment(directory: Path) -> None:
    """Times `enroll_folder` on synthetic ROIs, four for each subject."""
    for subject in range(SUBJECT_COUNT):
        for index, (_, roi) in enumerate(draw_palm(0, subject, 2)):
            write_image(directory / f"people/{subject}/{index}.png", roi)
    with palmjax.Gallery(directory / "enrollment.db") as gallery:
        start = time.perf_counter()
        added = gallery.enroll_folder(directory / "people", cropped=True).added
        print_timing("enroll-folder, per ROI", (time.perf_counter() - start) / added)


def time_identification(path: Path) -> None:
    """Times `identify` with and without loading the short codes, and then `remove`."""
    enrolled, probe = (roi for _, roi in draw_palm(0, 0, 1))
    with palmjax.Gallery(path) as gallery:
        gallery.enroll("ada", enrolled, cropped=True)
    add_random_templates(path, gallery.model)
    with palmjax.Gallery(path) as gallery:
        start = time.perf_counter()
        assert gallery.identify(probe, cropped=True).name == "ada"
        print_timing("first identify among a million", time.perf_counter() - start)
        print_timing(
            "identify among a million",
            measure_seconds(lambda: gallery.identify(probe, cropped=True)),
        )
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"file {path.stat().st_size >> 20} MiB, memory {memory} MiB")
        start = time.perf_counter()
        gallery.remove("ada")
        print_timing("remove among a million", time.perf_counter() - start)


def main() -> None:
    command = [sys.executable, "-c", "from palmjax.cli import main; main(['--help'])"]
    print_timing(
        "palmjax --help",
        measure_seconds(lambda: subprocess.run(command, capture_output=True, check=True)),
    )
    with tempfile.TemporaryDirectory() as directory:
        time_enrollment(Path(directory))
        time_identification(Path(directory, "people.db"))
