"""Acquisition rates and match quality of ROI extraction. docs/roi.md describes the data."""

import argparse
import collections
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

import palmjax
from benchmarks.timing import measure_seconds, print_timing
from palmjax.encoders.base import Encoder
from palmjax.errors import UnusableImage
from palmjax.evaluation.metrics import compute_eer, compute_roc
from palmjax.roi import Roi, check_roi, extract_roi
from palmjax.utils.images import list_image_files, read_image, resize_image

Perturbation = Callable[[np.ndarray, np.random.Generator], np.ndarray]

PHONE_PHOTOS = "photos/ntust-hp"


def rotate_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    side = int(np.hypot(height, width))
    affine = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), 1)
    affine[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(image, affine, (side, side))


def tilt_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tilts the image plane by 45 degrees about a random axis, one image width from the camera."""
    height, width = image.shape[:2]
    distance, azimuth = max(height, width), rng.uniform(0, 2 * np.pi)
    rotation = cv2.Rodrigues(np.pi / 4 * np.array([np.cos(azimuth), np.sin(azimuth), 0]))[0]
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    rotated = (corners - corners.mean(0)) @ rotation[:, :2].T
    projected = rotated[:, :2] * distance / (distance + rotated[:, 2:])
    projected -= projected.min(0)
    homography = cv2.getPerspectiveTransform(corners, projected.astype(np.float32))
    return cv2.warpPerspective(image, homography, np.ceil(projected.max(0)).astype(int).tolist())


def mirror_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return image[:, ::-1]


def rescale_and_compress(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    scale = rng.uniform(0.5, 2)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))


def jitter_illumination(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Changes gamma, exposure and white balance, and adds an illumination gradient."""
    pixels = np.atleast_3d(image) / 255
    ramp = np.tensordot(rng.uniform(-0.5, 0.5, 2), np.indices(image.shape[:2]), 1) / len(image)
    gain = np.exp(ramp - ramp.mean())[..., None] * rng.uniform(0.5, 1)
    pixels = pixels ** rng.uniform(0.7, 1.4) * gain * rng.uniform(0.85, 1.15, pixels.shape[2])
    return (255 * pixels.clip(0, 1)).astype(np.uint8).reshape(image.shape)


def remove_color(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


STABILITY_PERTURBATIONS: dict[str, Perturbation] = {
    "rotated": rotate_image,
    "mirrored": mirror_image,
    "rescaled, JPEG quality 60": rescale_and_compress,
    "illumination jitter": jitter_illumination,
    "gray": remove_color,
}
POSE_PERTURBATIONS: dict[str, Perturbation] = {
    "tilted by 45 degrees": tilt_image,
    "mirrored": mirror_image,
}


def extract_rois(paths: Sequence[Path], perturb: Perturbation | None = None) -> dict[Path, Roi]:
    """Returns the ROIs of the usable images, and prints the cause of each failure."""
    rng, rois = np.random.default_rng(0), {}
    for path in tqdm(paths, "Extracting", leave=False, delay=1):
        try:
            rois[path] = extract_roi(perturb(read_image(path), rng) if perturb else path)
        except UnusableImage as error:
            tqdm.write(f"  {path}: {error}")
    return rois


def convert_to_gray_rois(images: Iterable[np.ndarray]) -> np.ndarray:
    return np.stack([resize_image(image, 128, 1)[..., 0] for image in images])


def compute_all_pairs_eer(model: Encoder, paths: Sequence[Path], rois: dict[Path, Roi]) -> float:
    """Palms are named by directory. A genuine pair that lacks an ROI counts as a rejection."""
    templates = model.encode(
        convert_to_gray_rois(roi.pixels for roi in rois.values()),
        np.stack([roi.context for roi in rois.values()]),
    )
    acquired = np.flatnonzero([path in rois for path in paths])
    distances = np.full((len(paths), len(paths)), np.inf)
    distances[np.ix_(acquired, acquired)] = model.distance(templates, templates)
    rows, columns = np.triu_indices(len(paths), 1)
    palms = np.array([str(path.parent) for path in paths])
    is_genuine, scores = palms[rows] == palms[columns], distances[rows, columns]
    thresholds = np.unique(np.append(scores, np.inf))
    genuine, impostor = (
        np.bincount(np.searchsorted(thresholds, subset), minlength=len(thresholds))
        for subset in (scores[is_genuine], scores[~is_genuine & np.isfinite(scores)])
    )
    return compute_eer(*compute_roc(genuine, impostor))


def report_eers(
    models: dict[str, Encoder], directory: Path, perturbations: dict[str, Perturbation]
) -> None:
    paths = list_image_files(directory)
    for label, perturb in {"original": None, **perturbations}.items():
        rois = extract_rois(paths, perturb)
        eers = [f"{name} {compute_all_pairs_eer(m, paths, rois):.2%}" for name, m in models.items()]
        print(f"{directory.name}, {label}: {len(rois)} of {len(paths)} ROIs; EER", *eers)


def report_pose_matches(directory: Path) -> None:
    """Enrolls one photo of each palm, and verifies the others in new poses, at default settings."""
    paths, rng = list_image_files(directory), np.random.default_rng(0)
    enrolled = {path.parent.name: path for path in reversed(paths)}
    probes = [path for path in paths if path not in enrolled.values()]
    with tempfile.TemporaryDirectory() as root, palmjax.Gallery(f"{root}/poses.db") as gallery:
        for name, path in enrolled.items():
            gallery.enroll(name, path)
        for label, perturb in POSE_PERTURBATIONS.items():
            outcomes: collections.Counter[str] = collections.Counter()
            for path in tqdm(probes, "Verifying", leave=False, delay=1):
                try:
                    decision = gallery.verify(path.parent.name, perturb(read_image(path), rng))
                    outcomes["match" if decision.match else "no match"] += 1
                except UnusableImage as error:
                    outcomes[error.reason] += 1
            print(f"{directory.name}, {label}: {dict(outcomes)}")


def report_distances_to_published_rois(model: Encoder, data_directory: Path) -> None:
    session_directory = data_directory / "tongji/session1"
    for path, roi in extract_rois(list_image_files(data_directory / "photos/tongji")).items():
        number = int(path.stem)
        first_number = (number - 1) // 10 * 10 + 1
        numbers = [number, *(n for n in range(first_number, first_number + 10) if n != number)]
        published = [read_image(session_directory / f"{n:05}.png") for n in numbers]
        templates = model.encode(convert_to_gray_rois([*published, roi.pixels]))
        *genuine, extracted = model.distance(templates[:1], templates[1:])[0]
        print(
            f"{path.name}: {extracted:.3f} from its published ROI, whose genuine pairs span "
            f"{min(genuine):.3f} to {max(genuine):.3f}"
        )


def report_roi_checks(directory: Path) -> None:
    outcomes: collections.Counter[str] = collections.Counter()
    for path in tqdm(list_image_files(directory), "Checking", leave=False, delay=1):
        try:
            check_roi(read_image(path))
            outcomes["passed"] += 1
        except UnusableImage as error:
            outcomes[error.reason] += 1
    print(f"check_roi on {directory.name}: {dict(outcomes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--model", nargs="+", default=["bocv"])
    parser.add_argument("--stability", action="store_true", help="also perturb every image")
    parser.add_argument("--poses", action="store_true", help="also verify tilted, mirrored photos")
    args = parser.parse_args()
    root, models = args.data_directory, {name: palmjax.load_model(name) for name in args.model}

    report_distances_to_published_rois(models[args.model[0]], root)
    for name in ("tongji", "samples", "polyu-ms", "photos"):
        report_roi_checks(root / name)
    for name in ("samples", "photos/mpd", "photos/dorsal"):
        paths = list_image_files(root / name)
        print(f"{name}: {len(extract_rois(paths))} of {len(paths)} ROIs")
    for name in ("polyu-ms", PHONE_PHOTOS):
        report_eers(models, root / name, STABILITY_PERTURBATIONS if args.stability else {})
    report_eers(models, root / "photos/ntu-pi", {})
    if args.poses:
        report_pose_matches(root / PHONE_PHOTOS)
    photo = list_image_files(root / "photos/mpd")[0]
    print_timing("A 13-megapixel JPEG to its ROI", measure_seconds(lambda: extract_roi(photo)))


if __name__ == "__main__":
    main()
