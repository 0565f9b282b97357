"""Measures a calibrated model on real palms.

Usage: python -m benchmarks.recognition DATA. docs/roi.md describes the data directory.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import palmjax
from benchmarks.timing import measure_seconds, print_timing
from palmjax.config import DataConfig
from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import DEFAULT_FAR, Calibration
from palmjax.encoders.hamming import HammingDistance
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms
from palmjax.evaluation.metrics import compute_eer
from palmjax.experiments.encoding import encode_rows
from palmjax.experiments.loading import load_source
from palmjax.kernels.hamming import compute_hamming_distances
from palmjax.recognition.candidate_index import MAX_CANDIDATES
from palmjax.utils.images import list_image_files, read_image

DISTRACTOR_COUNT = 10**6
# The builder, the path in the data directory, the subsets of the probes and of any separate
# gallery, and the most images of each palm.
REAL_SETS = (
    ("iitd", "iitd.zip", ("",), 3),
    ("polyu_ms", "polyu-ms-roi.zip", ("Blue",), 2),
    ("polyu_ms", "polyu-ms-roi.zip", ("NIR",), 2),
    ("casia_ms", "casia-ms-roi.zip", ("460",), None),
    ("casia_ms", "casia-ms-roi.zip", ("850",), None),
    ("casia_ms", "casia-ms-roi.zip", ("850", "460"), None),
    ("polyu_ms", "polyu-ms", ("NIR",), None),
    ("casia", "casia.zip", ("",), 3),
    ("folder", "photos/ntust-hp", ("",), None),
    ("folder", "photos/ntu-pi", ("",), None),
)


def encode_source(model: Encoder, source: DataConfig) -> TemplateSet:
    dataset = load_source(source, model.config)
    templates = encode_rows(model, dataset, np.arange(len(dataset)))
    usable = dataset.usable & model.is_usable(templates)
    return TemplateSet(templates, dataset.palm_ids, dataset.subject_ids, usable)


def report_real_sets(model_name: str, data_directory: Path) -> None:
    """Scores all pairs of each set, with failures to acquire as rejections."""
    model = palmjax.load_model(model_name)
    threshold = Calibration.from_encoder(model).find_threshold(DEFAULT_FAR)
    for builder, path, subsets, max_images in REAL_SETS:
        source = str(data_directory / path)
        sides = [
            encode_source(model, DataConfig(builder, source, each, max_images_per_palm=max_images))
            for each in subsets
        ]
        histograms = compute_score_histograms(model.distance, sides[0], sides[-1], len(sides) == 1)
        far, frr = histograms.compute_roc()
        usable = np.concatenate([side.usable for side in sides])
        print(
            f"{path} {' against '.join(subsets)}: {len(usable)} images, {(~usable).sum()} unusable,"
            f" EER {compute_eer(far, frr):.3%}; at the default threshold TAR"
            f" {1 - frr[threshold + 1]:.2%} and FAR {far[threshold + 1]:.1e}",
            flush=True,
        )


def read_test_palms(data_directory: Path) -> np.ndarray:
    """Returns Tongji's palms 301-600 as [sessions, palms, images, 128, 128]."""
    sessions = [list_image_files(data_directory / f"tongji/session{index}") for index in (1, 2)]
    rois = [read_image(path) for paths in sessions for path in paths[3000:]]
    return np.reshape(rois, (2, 300, 10, 128, 128))


def report_open_set_gallery(model_name: str, data_directory: Path) -> None:
    """Identifies at default settings, against three images of each of 150 palms."""
    first, second = read_test_palms(data_directory)
    with (
        tempfile.TemporaryDirectory() as directory,
        palmjax.Gallery(Path(directory, "tongji.db"), model_name) as gallery,
    ):
        for palm in range(150):
            gallery.enroll(str(palm), first[palm, :3], cropped=True)
        names = np.array([[str(gallery.identify(roi, True).name) for roi in p] for p in second])
    is_correct, is_accepted = names == np.arange(300).astype(str)[:, None], names != "None"
    print(f"Palms 301-450, enrolled: {is_correct.sum()} of 1,500 identified,", end=" ")
    print(f"{(is_accepted & ~is_correct)[:150].sum()} as another palm")
    print(f"Palms 451-600, not enrolled: {is_accepted[150:].sum()} of 1,500 accepted")


def report_short_code(model_name: str, data_directory: Path) -> None:
    """Distractors are signs of Gaussian draws with the enrolled codes' mean and covariance."""
    model = palmjax.load_model(model_name)
    rois = read_test_palms(data_directory).reshape(-1, 128, 128)
    codes = np.ascontiguousarray(model.encode(rois)[:, : model.short_code_bytes])
    palm_ids = np.arange(len(codes)) // 10 % 300
    side = TemplateSet(codes, palm_ids, palm_ids // 2, np.ones(len(codes), bool))
    histograms = compute_score_histograms(HammingDistance(model.config.bits), side, side, True)
    print(f"Short code, all pairs: EER {compute_eer(*histograms.compute_roc()):.3%}")

    enrolled, probes = np.split(codes, 2)
    signs, rng = np.unpackbits(enrolled, axis=1) * 2.0 - 1, np.random.default_rng(0)
    root = np.linalg.cholesky(np.cov(signs.T)).T.astype(np.float32)
    index = palmjax.HammingIndex(model.config.bits)
    for _ in range(DISTRACTOR_COUNT // 10_000):
        draws = rng.standard_normal((10_000, len(root)), np.float32) @ root + signs.mean(0)
        index.add(np.packbits(draws >= 0, axis=1))
    distances = compute_hamming_distances(probes, enrolled)
    is_genuine = palm_ids[: len(probes), None] == palm_ids[: len(enrolled)]
    impostors = [index.search(probes, MAX_CANDIDATES)[0], np.where(is_genuine, 10**6, distances)]
    cutoffs = np.sort(np.hstack(impostors))[:, MAX_CANDIDATES - 1]
    genuine = distances[is_genuine].reshape(-1, 10)
    for count in (10, 3, 1):
        recall = (genuine[:, :count].min(1) < cutoffs).mean()
        print(f"In the first {MAX_CANDIDATES:,} of a million, {count} enrolled: {recall:.2%}")


def report_latency(model_name: str, data_directory: Path) -> None:
    photo = list_image_files(data_directory / "photos/mpd")[0]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "photo.db")
        with palmjax.Gallery(path, model_name) as gallery:
            gallery.enroll("ada", photo)
            seconds = measure_seconds(lambda: gallery.verify("ada", photo))
        print_timing("A 13-megapixel JPEG to a decision", seconds)
        command = [
            str(Path(sys.executable).with_name("palmjax")),
            "verify",
            str(path),
            "ada",
            str(photo),
        ]
        seconds = measure_seconds(
            lambda: subprocess.run(command, capture_output=True, check=True), 8
        )
        print_timing("palmjax verify", seconds)


REPORTS = {
    "latency": report_latency,
    "sets": report_real_sets,
    "gallery": report_open_set_gallery,
    "short-code": report_short_code,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--reports", nargs="+", choices=REPORTS, default=list(REPORTS))
    args = parser.parse_args()
    for name in args.reports:
        REPORTS[name](args.model, args.data)


if __name__ == "__main__":
    main()
