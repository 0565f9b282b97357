"""Evaluating an encoder on a protocol's split, and writing the results to a workdir."""

import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from palmjax.config import CodeConfig, Config, DataConfig, to_dict
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import Split, count_leaked_images
from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import Calibration, is_calibrated
from palmjax.encoders.cosine import CosineDistance
from palmjax.encoders.distance import Distance
from palmjax.encoders.hamming import HammingDistance
from palmjax.encoders.hashing import HashingEncoder
from palmjax.encoders.model_file import compute_model_fingerprint
from palmjax.encoders.quantization import quantize_outputs
from palmjax.evaluation.histograms import TemplateSet
from palmjax.evaluation.metrics import FAR_TARGETS, Metrics, ScoreHistograms, compute_metrics
from palmjax.evaluation.pairs import ScoredPairs, score_templates
from palmjax.evaluation.score_files import save_histograms
from palmjax.experiments.code_variants import CODE_KINDS, compute_code_variant, get_code_kind
from palmjax.experiments.data_validation import validate_data_config
from palmjax.experiments.encoding import encode_rows
from palmjax.experiments.loading import load_split
from palmjax.experiments.model_sources import open_model
from palmjax.experiments.workdir import (
    CONFIG_FILE,
    METRICS_FILE,
    REPORT_FILE,
    check_run_identity,
    lock_workdir,
    migrate_image_fingerprint,
    write_run_config,
)
from palmjax.models.inference import has_accelerator
from palmjax.reporting.html import write_report
from palmjax.utils.batching import map_batches
from palmjax.utils.files import read_json, write_json

logger = logging.getLogger(__name__)

SHORT_CODE = "short_code"

_WORST_PAIR_COUNT = 20
_REJECTED_ROI_REASON = "the model found the ROI unusable"


@dataclass(frozen=True)
class Evaluation:
    """The result of scoring a split.

    Attributes:
        metrics: The error rates.
        pairs: The scored pairs. Their indices refer to the split's `probes` and `gallery`.
        template_bits: The size of a template, or None if only scores were given.
        variants: The results of the same model's other codes, by `SHORT_CODE` or by code kind.
    """

    metrics: Metrics
    pairs: ScoredPairs
    template_bits: int | None
    variants: Mapping[str, "Evaluation"] = field(default_factory=dict)

    @property
    def histograms(self) -> ScoreHistograms:
        """The pair counts and ranks."""
        return self.pairs.histograms

    def to_json(self) -> dict[str, Any]:
        """Returns the metrics and the template size, as metrics.json stores them."""
        return dataclasses.asdict(self.metrics) | {"template_bits": self.template_bits}


def make_template_sets(
    dataset: PalmDataset, split: Split, templates: np.ndarray, usable: np.ndarray
) -> tuple[TemplateSet, TemplateSet]:
    """Returns the probes and the gallery, given `templates` and `usable` for `split.scored`."""

    def select_rows(rows: np.ndarray) -> TemplateSet:
        indices = np.searchsorted(split.scored, rows)
        ids = dataset.palm_ids[rows], dataset.subject_ids[rows]
        return TemplateSet(templates[indices], *ids, usable[indices])

    return select_rows(split.probes), select_rows(split.gallery)


def evaluate_encoder(
    encoder: Encoder, dataset: PalmDataset, split: Split, code: CodeConfig | None = None
) -> Evaluation:
    """Encodes a split's gallery and probes, and scores them.

    Args:
        encoder: The model. An ROI that it finds unusable is a failure to acquire.
        dataset: The images.
        split: The rows of `dataset` in each role.
        code: If given, also evaluates the model's other codes: its short code, or a hashing
            network's float, trit and bit codes with these settings, fitted on `split.train`.

    Returns:
        The evaluation.
    """
    if has_accelerator():
        encoder = encoder.to_accelerator()
    variants: dict[str, tuple[Distance, np.ndarray]] = {}
    if code and isinstance(encoder, HashingEncoder) and len(split.train):
        templates, variants = _encode_every_kind(encoder, dataset, split, code)
    else:
        templates = encode_rows(encoder, dataset, split.scored)
    if code and (short_bytes := encoder.short_code_bytes):
        variants[SHORT_CODE] = HammingDistance(8 * short_bytes), templates[:, :short_bytes]
    usable = dataset.usable[split.scored] & encoder.is_usable(templates)

    def evaluate_code(distance: Distance, templates: np.ndarray) -> Evaluation:
        if isinstance(distance, CosineDistance) and not is_calibrated(encoder):
            distance = distance.fit_range(templates[usable])
        probes, gallery = make_template_sets(dataset, split, templates, usable)
        pairs = score_templates(distance, probes, gallery, split.all_pairs)
        return Evaluation(compute_metrics(pairs.histograms), pairs, 8 * distance.template_bytes)

    return dataclasses.replace(
        evaluate_code(encoder.distance, templates),
        variants={name: evaluate_code(*variant) for name, variant in variants.items()},
    )


def _encode_every_kind(
    encoder: HashingEncoder, dataset: PalmDataset, split: Split, code: CodeConfig
) -> tuple[np.ndarray, dict[str, tuple[Distance, np.ndarray]]]:
    """Returns the encoder's own templates and the other kinds, from one pass of the network."""
    rows = np.union1d(split.train, split.scored)
    embeddings = map_batches(
        lambda batch: encoder.embed(dataset.images[batch]), rows, description="Encoding"
    )
    train, scored = (embeddings[np.searchsorted(rows, r)] for r in (split.train, split.scored))
    return quantize_outputs(scored, encoder.tensors), {
        kind: compute_code_variant(kind, code, scored, train, dataset.palm_ids[split.train])
        for kind in CODE_KINDS
        if kind != get_code_kind(encoder.distance)
    }


def _list_failures(dataset: PalmDataset, split: Split, pairs: ScoredPairs) -> dict[int, str]:
    """Returns the reason for each failure to acquire, by row of `dataset`."""
    rows = np.union1d(split.probes[~pairs.probes.usable], split.gallery[~pairs.gallery.usable])
    return {row: str(dataset.failures[row]) or _REJECTED_ROI_REASON for row in rows}


def list_worst_pairs(dataset: PalmDataset, split: Split, pairs: ScoredPairs) -> dict[str, list]:
    """Returns the `worst_pairs` entry of metrics.json, with paths relative to the source."""
    worst_pairs = {
        "genuine": pairs.find_worst_genuine_pairs(_WORST_PAIR_COUNT),
        "impostor": pairs.find_worst_impostor_pairs(_WORST_PAIR_COUNT),
    }
    return {
        kind: [
            {
                "probe": str(dataset.relative_paths[split.probes[pair["probe"]]]),
                "gallery": str(dataset.relative_paths[split.gallery[pair["gallery"]]]),
                "distance": float(pair["distance"]),
            }
            for pair in found_pairs
        ]
        for kind, found_pairs in worst_pairs.items()
    }


def write_results(
    workdir: Path,
    evaluation: Evaluation,
    data: DataConfig,
    dataset: PalmDataset,
    split: Split,
    metadata: Mapping[str, Any],
) -> dict[str, Any]:
    """Writes pairs.npz, report.html and metrics.json, and returns the last one's contents.

    Args:
        workdir: A locked workdir that holds config.json.
        evaluation: The result of scoring `split`.
        data: The settings that gave `dataset` and `split`.
        dataset: The images. Its notes go into the results.
        split: The rows of `dataset` in each role.
        metadata: More entries for metrics.json, including "model".
    """
    test_name = data.test_name if data.protocol == "cross_domain" and data.test_name else data.name
    failures = _list_failures(dataset, split, evaluation.pairs)
    metrics = {
        "model": metadata["model"],
        "protocol": data.protocol,
        "data": test_name,
        "subsets": np.unique(dataset.subsets[split.scored]).tolist(),
        "sessions": np.unique(dataset.sessions[split.scored]).tolist(),
        "synthetic": test_name == "synthetic",
        **evaluation.to_json(),
        "palms": len(np.unique(dataset.palm_ids[split.scored])),
        "training_images": len(split.train),
        "gallery_images": len(split.gallery),
        "probe_images": len(split.probes),
        "no_roi_rate": len(failures) / len(split.scored),
        "no_roi": {
            str(dataset.paths[row] or dataset.relative_paths[row]): reason
            for row, reason in failures.items()
        },
        "notes": list(dataset.notes),
        **metadata,
        "worst_pairs": list_worst_pairs(dataset, split, evaluation.pairs),
    }
    histograms = {"": evaluation.histograms}
    histograms |= {name: variant.histograms for name, variant in evaluation.variants.items()}
    save_histograms(workdir, histograms)
    write_report(workdir / REPORT_FILE, metrics, histograms, read_json(workdir / CONFIG_FILE) or {})
    write_json(workdir / METRICS_FILE, metrics)  # Last, since it marks the run as finished.
    return metrics


def _describe_codes(encoder: Encoder, evaluation: Evaluation) -> dict[str, Any]:
    """Returns the entries of metrics.json for `evaluation.variants`."""
    results = {name: variant.to_json() for name, variant in evaluation.variants.items()}
    if not results or SHORT_CODE in results:
        return results
    model_kind = get_code_kind(encoder.distance)
    results[model_kind] = evaluation.to_json()
    return {"code": model_kind, "codes": {kind: results[kind] for kind in CODE_KINDS}}


def _measure_calibrated_rates(
    calibration: Calibration, histograms: ScoreHistograms
) -> list[dict[str, Any]]:
    far, frr = histograms.compute_roc()
    indices = {target: calibration.find_threshold(target) + 1 for target in FAR_TARGETS}
    return [
        {
            "asked_far": target,
            "far": float(far[index]),
            "tar": float(1 - frr[index]),
            "extrapolated": target < calibration.min_measured_far,
        }
        for target, index in indices.items()
    ]


def evaluate_and_report(
    workdir: Path,
    encoder: Encoder,
    config: Config,
    dataset: PalmDataset,
    split: Split,
    metadata: Mapping[str, Any],
) -> dict[str, Any]:
    """Evaluates an encoder with all its codes, and calls `write_results`.

    Args:
        workdir: A locked workdir that holds config.json.
        encoder: The model.
        config: Its `data` and `code` sections are read.
        dataset: The images.
        split: The rows of `dataset` in each role.
        metadata: More entries for metrics.json.

    Returns:
        The contents of metrics.json.
    """
    if leaked_count := count_leaked_images(encoder.training_image_digests, dataset, split):
        dataset = dataset.add_notes(
            f"This model was fitted on {leaked_count:,} images that the protocol holds out, "
            "so these metrics are optimistic."
        )
        logger.warning(dataset.notes[-1])
    evaluation = evaluate_encoder(encoder, dataset, split, config.code)
    entries = {"model": encoder.config.name, **_describe_codes(encoder, evaluation)}
    if is_calibrated(encoder):
        calibration = Calibration.from_encoder(encoder)
        entries["calibrated"] = _measure_calibrated_rates(calibration, evaluation.histograms)
    return write_results(workdir, evaluation, config.data, dataset, split, {**entries, **metadata})


def evaluate_model(model: str, config: Config, workdir: Path, name: str = "") -> dict[str, Any]:
    """Evaluates a finished model on `config.data`. A finished evaluation is reused.

    Args:
        model: A model file, a workdir, a checkpoint or a built-in name.
        config: Its `data` section and `imagenet_weights` are read.
        workdir: The directory of the results.
        name: The method's name in summaries, which average the runs that share it.

    Returns:
        The contents of metrics.json.

    Raises:
        PalmjaxError: If the model or the data cannot be read, or `workdir` holds another run.
    """
    validate_data_config(config.data)
    encoder = open_model(model, config.imagenet_weights)
    code = CodeConfig(balance_outputs="output/mean" in encoder.tensors)  # For the other codes.
    config = dataclasses.replace(config, code=code)
    experiment: dict[str, Any] = {
        "job": "evaluate",
        **({"name": name} if name else {}),
        "data": to_dict(config.data),
        "model": to_dict(encoder.config),
        "fingerprint": {"evaluated_model": compute_model_fingerprint(encoder)},
    }
    check_run_identity(workdir, experiment)
    dataset, split = load_split(config.data, encoder.config)
    experiment["fingerprint"]["images"] = dataset.fingerprint()
    with lock_workdir(workdir):
        migrate_image_fingerprint(workdir, dataset, split)
        write_run_config(workdir, experiment)
        if finished := read_json(workdir / METRICS_FILE):
            return finished
        metadata = {
            "evaluated": {"model": str(Path(model).resolve()) if Path(model).exists() else model}
        }
        return evaluate_and_report(workdir, encoder, config, dataset, split, metadata)
