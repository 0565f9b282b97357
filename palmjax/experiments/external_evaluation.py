"""Evaluating the embeddings or the scores of a model from any framework."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from palmjax.config import DataConfig, to_dict
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import Split
from palmjax.errors import PalmjaxError
from palmjax.evaluation.external_files import ArrayFile
from palmjax.evaluation.float_distances import score_embeddings, score_float_distances
from palmjax.evaluation.histograms import TemplateSet
from palmjax.evaluation.metrics import compute_metrics
from palmjax.experiments.data_validation import validate_data_config
from palmjax.experiments.evaluation import Evaluation, make_template_sets, write_results
from palmjax.experiments.loading import load_split_labels
from palmjax.experiments.workdir import METRICS_FILE, lock_workdir, write_run_config
from palmjax.utils.files import read_json
from palmjax.utils.fingerprints import compute_fingerprint

ExternalKind = Literal["embeddings", "scores"]

_INVERTED_EER = 0.6  # Chance gives 0.5, so above this the scores are similarities.
_REQUIRED_ARRAYS = {"embeddings": ("path", "embedding"), "scores": ("probe", "gallery", "distance")}


def read_external_file(kind: ExternalKind, path: Path) -> ArrayFile:
    """Reads the arrays of `kind`. Raises `PalmjaxError` if `path` does not hold them."""
    return ArrayFile.read(path, _REQUIRED_ARRAYS[kind])


def _evaluate_embeddings(file: ArrayFile, dataset: PalmDataset, split: Split) -> Evaluation:
    paths = np.array(file.get_paths("path"))
    embeddings = file.get_matrix("embedding", len(paths))
    is_checked = ~np.isin(paths, file.get_paths("failed"))
    for is_invalid, problem in (
        (~np.isfinite(embeddings).all(1), "have non-finite embeddings"),
        (~embeddings.any(1), "have embeddings of all zeros, whose cosine is undefined"),
    ):
        file.check_no_rows(paths[is_checked & is_invalid].tolist(), problem)
    rows = file.find_rows("path", dataset.relative_paths[split.scored])
    sides = make_template_sets(dataset, split, embeddings[rows], rows >= 0)
    _check_usable(file, *sides)
    pairs = score_embeddings(*sides, split.all_pairs)
    return Evaluation(compute_metrics(pairs.histograms), pairs, 8 * embeddings[0].nbytes)


def _evaluate_scores(file: ArrayFile, dataset: PalmDataset, split: Split) -> Evaluation:
    matrix = file.get_matrix("distance", *(len(file.get_paths(n)) for n in ("probe", "gallery")))

    def find_side(name: str, dataset_rows: np.ndarray) -> TemplateSet:
        rows = file.find_rows(name, dataset.relative_paths[dataset_rows])
        ids = dataset.palm_ids[dataset_rows], dataset.subject_ids[dataset_rows]
        return TemplateSet(rows, *ids, rows >= 0)

    probes, gallery = find_side("probe", split.probes), find_side("gallery", split.gallery)
    _check_usable(file, probes, gallery)
    is_invalid = ~np.isfinite(matrix)[np.ix_(probes.templates, gallery.templates)]
    is_invalid &= probes.usable[:, None] & gallery.usable & (split.probes[:, None] != split.gallery)
    paths = dataset.relative_paths
    file.check_no_rows(
        [
            f"{paths[split.probes[row]]} (against {paths[split.gallery[is_invalid[row].argmax()]]})"
            for row in np.flatnonzero(is_invalid.any(1))
        ],
        "have non-finite distances",
    )

    def get_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return matrix[np.ix_(probes.templates[rows], gallery.templates[columns])].astype(float)

    pairs = score_float_distances(get_distances, probes, gallery, split.all_pairs)
    return Evaluation(compute_metrics(pairs.histograms), pairs, None)


def _check_usable(file: ArrayFile, probes: TemplateSet, gallery: TemplateSet) -> None:
    if not probes.usable.any() or not gallery.usable.any():
        raise PalmjaxError(f"{file.path} lists every probe or every gallery image in 'failed'.")


def evaluate_external_file(
    kind: ExternalKind, file: ArrayFile, dataset: PalmDataset, split: Split
) -> Evaluation:
    """Scores a split with the result of `read_external_file`.

    Raises:
        PalmjaxError: If rows are missing, repeated or not finite. The message names them.
    """
    evaluate_fn = _evaluate_embeddings if kind == "embeddings" else _evaluate_scores
    return evaluate_fn(file, dataset, split)


def evaluate_external(
    kind: ExternalKind, path: Path, data: DataConfig, workdir: Path, name: str = ""
) -> dict[str, Any]:
    """Evaluates a file of embeddings or scores, and writes the same results as a run.

    Args:
        kind: "embeddings" for the arrays `path` [n] and `embedding` [n, d], compared by cosine;
            "scores" for `probe` [p], `gallery` [g] and `distance` [p, g]. Either file may list
            failures to acquire in `failed`.
        path: The .npz file.
        data: The database and the protocol. No image is decoded.
        workdir: The directory of the results. A finished evaluation is reused.
        name: The method's name in summaries, which average the runs that share it.

    Returns:
        The contents of metrics.json.

    Raises:
        PalmjaxError: If the file does not fit the split, or `workdir` holds another run.
    """
    validate_data_config(data)
    file = read_external_file(kind, path)
    dataset, split = load_split_labels(data)
    experiment = {
        "job": f"evaluate {kind}",
        "name": name,
        "data": to_dict(data),
        "fingerprint": {
            "evaluated_model": compute_fingerprint(*(file.arrays[k] for k in sorted(file.arrays))),
            "images": compute_fingerprint(dataset.relative_paths.tolist(), dataset.fingerprint()),
        },
    }
    with lock_workdir(workdir):
        write_run_config(workdir, experiment)
        if finished := read_json(workdir / METRICS_FILE):
            return finished
        evaluation = evaluate_external_file(kind, file, dataset, split)
        dataset = dataset.add_notes(
            f"These {kind} were computed elsewhere, so their training images were not checked."
        )
        if kind == "scores" and evaluation.metrics.eer_interval[0] > _INVERTED_EER:
            raise PalmjaxError(
                f"{path}: genuine pairs have larger values than impostor pairs (EER "
                f"{evaluation.metrics.eer:.1%}). Lower must be closer; negate similarities."
            )
        metadata = {"model": name or path.stem, "evaluated": {kind: str(path.resolve())}}
        return write_results(workdir, evaluation, data, dataset, split, metadata)
