"""Counts false accepts when the images of different subjects share a pattern.

Usage: python -m benchmarks.shared_patterns DATA. docs/roi.md describes the data directory.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import palmjax
from benchmarks.overlays import OVERLAYS, STRENGTHS
from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import DEFAULT_FAR, Calibration
from palmjax.recognition.templates import encode_images
from palmjax.utils.images import list_image_files, read_image

PALM_COUNT = 10
PHOTO_SIDE = 370  # Photos are decoded at about this size, so that a pattern's pixels are an ROI's.


def count_accepts(
    model: Encoder, references: Sequence[np.ndarray], probes: Sequence[np.ndarray], cropped: bool
) -> np.ndarray:
    """Returns the impostors accepted, the owners accepted and the probes refused by `verify`."""
    enrolled = encode_images(model, references, cropped)
    attempts = encode_images(model, probes, cropped, model.accepts_mirror_images)
    far = DEFAULT_FAR / attempts.templates.shape[1]
    threshold = Calibration.from_encoder(model).find_threshold(far)
    counts = np.array([0, 0, len(attempts.failed)])
    for name, templates in zip(attempts.names, attempts.templates, strict=True):
        distances = model.distance.compute_on_host(templates, enrolled.templates[:, 0]).min(0)
        is_owner = np.array([name == other for other in enrolled.names], int)
        counts[:2] += np.bincount(is_owner[distances <= threshold], minlength=2)
    return counts


def load_image_pairs(data_directory: Path) -> dict[str, list[list[np.ndarray]]]:
    """Returns, for each kind of image, the references and the probes of `PALM_COUNT` palms."""
    paths = {
        "ROIs": [
            list_image_files(data_directory / f"tongji/session{session}")[2410::20][:PALM_COUNT]
            for session in (1, 2)
        ]
    }
    for kind, name in (("scans", "polyu-ms/NIR"), ("photos", "photos/ntust-hp")):
        palms = [list_image_files(each) for each in sorted((data_directory / name).iterdir())]
        paths[kind] = [[images[index] for images in palms[-PALM_COUNT:]] for index in (0, -1)]
    return {
        kind: [[read_image(path, PHOTO_SIDE) for path in side] for side in sides]
        for kind, sides in paths.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--kinds", nargs="+", default=["ROIs", "scans", "photos"])
    parser.add_argument("--overlays", nargs="+", choices=OVERLAYS, default=list(OVERLAYS))
    args = parser.parse_args()
    model, pairs = palmjax.load_model(args.model), load_image_pairs(args.data)
    print(f"Impostors accepted of {PALM_COUNT * (PALM_COUNT - 1)} / owners accepted of", end=" ")
    print(f"{PALM_COUNT} / probes refused of {PALM_COUNT}, at strengths {STRENGTHS}")
    for kind in args.kinds:
        for name in args.overlays:
            overlay, cells, rng = OVERLAYS[name], [], np.random.default_rng(0)
            for strength in STRENGTHS:
                references, probes = (
                    [overlay.apply(image, strength, rng) for image in side] for side in pairs[kind]
                )
                counts = count_accepts(model, references, probes, cropped=kind == "ROIs")
                cells.append("{:2} /{:3} /{:3}".format(*counts))
            print(f"{kind:7}{name:23}", "    ".join(cells), flush=True)


if __name__ == "__main__":
    main()
