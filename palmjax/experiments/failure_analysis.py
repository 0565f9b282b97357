"""Going back from a finished run to its images: the worst pairs, and every pair by path."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from palmjax.config import Config, override
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import Split
from palmjax.encoders.model_file import MODEL_FILE
from palmjax.errors import PalmjaxError, format_truncated_list
from palmjax.evaluation.score_files import PAIR_TABLE, write_pair_table
from palmjax.experiments.evaluation import Evaluation, evaluate_encoder, list_worst_pairs
from palmjax.experiments.external_evaluation import evaluate_external_file, read_external_file
from palmjax.experiments.finished_runs import FinishedRun, load_run
from palmjax.experiments.loading import load_split, load_split_labels
from palmjax.experiments.model_sources import open_model
from palmjax.reporting.html import encode_png_url, make_page_kind, write_page
from palmjax.utils.files import check_output

_TEMPLATE_NAME = "failures.html"


def _restore_config(run: FinishedRun, overrides: Mapping[str, Any]) -> Config:
    """Returns the run's data settings, with the size and channels of its ROIs."""
    model = run.config.get("model", {})
    stored = {key: run.config[key] for key in ("data", "imagenet_weights") if key in run.config}
    stored["model"] = {key: model[key] for key in ("size", "channels") if key in model}
    return override(override(Config(), stored), overrides)


def _reproduce_evaluation(
    run: FinishedRun, config: Config
) -> tuple[Evaluation, PalmDataset, Split]:
    """Scores the run's pairs again, and checks that the result is the stored one."""
    sources = run.metrics.get("evaluated", {})
    if (run.workdir / MODEL_FILE).exists():
        sources = {"model": str(run.workdir)}
    if not sources:
        raise PalmjaxError(
            f"{run.workdir} neither holds {MODEL_FILE} nor records what it evaluated. "
            "Run `palmjax evaluate` again in a new workdir."
        )
    ((kind, source),) = sources.items()
    if kind == "model":
        encoder = open_model(source, config.imagenet_weights)
        dataset, split = load_split(config.data, encoder.config)
        evaluation = evaluate_encoder(encoder, dataset, split)
    else:
        dataset, split = load_split_labels(config.data)
        evaluation = evaluate_external_file(
            kind, read_external_file(kind, Path(source)), dataset, split
        )
    for key in ("genuine_pairs", "impostor_pairs", "eer"):
        value, stored_value = getattr(evaluation.metrics, key), run.metrics[key]
        # Another device may round a few bits of a template differently.
        if not math.isclose(value, stored_value, rel_tol=0.01 if key == "eer" else 0):
            raise PalmjaxError(
                f"{source} or the data has changed since the run in {run.workdir}: "
                f"{key} was {stored_value:.6g} and is now {value:.6g}."
            )
    return evaluation, dataset, split


def export_pair_table(workdir: Path, output: Path, overrides: Mapping[str, Any]) -> None:
    """Scores a finished run's pairs again, and writes each with its two paths.

    Args:
        workdir: The run.
        output: The CSV file.
        overrides: Settings by dotted key, such as a `data.source` that has moved.

    Raises:
        PalmjaxError: If the model or the data is gone or changed, or `output` is another file.
    """
    check_output(output, PAIR_TABLE)
    run = load_run(workdir)
    evaluation, dataset, split = _reproduce_evaluation(run, _restore_config(run, overrides))
    paths = (dataset.relative_paths[rows].tolist() for rows in (split.probes, split.gallery))
    write_pair_table(output, evaluation.pairs, *paths)


def write_failures_page(workdir: Path, output: Path, overrides: Mapping[str, Any]) -> None:
    """Writes a page with the ROIs of a finished run's worst pairs, readable by its owner only.

    Args:
        workdir: The run.
        output: The HTML file.
        overrides: Settings by dotted key, such as a `data.source` that has moved.

    Raises:
        PalmjaxError: If the data is gone or changed, or `output` is a file of another kind.
    """
    check_output(output, make_page_kind(_TEMPLATE_NAME))
    run = load_run(workdir)
    config = _restore_config(run, overrides)
    if worst_pairs := run.metrics.get("worst_pairs"):
        dataset, split = load_split(config.data, config.model)
    else:  # Version 1 did not store them.
        evaluation, dataset, split = _reproduce_evaluation(run, config)
        worst_pairs = list_worst_pairs(dataset, split, evaluation.pairs)
    rows = dict(zip(dataset.relative_paths[split.scored], split.scored, strict=True))
    pairs = [pair for kind_pairs in worst_pairs.values() for pair in kind_pairs]
    paths = {pair[role] for pair in pairs for role in ("probe", "gallery")}
    if missing := sorted(paths - set(rows)):
        raise PalmjaxError(f"The data no longer holds {format_truncated_list(missing)}.")
    images = {path: encode_png_url(dataset.images[rows[path]]) for path in paths}
    write_page(
        output, _TEMPLATE_NAME, private=True, run=run.metrics, pairs=worst_pairs, images=images
    )
