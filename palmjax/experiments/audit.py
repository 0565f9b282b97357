"""Auditing a source's labels with a model."""

from pathlib import Path
from typing import Any

import numpy as np

from palmjax.config import DataConfig
from palmjax.data.dataset import PalmDataset
from palmjax.data.notes import find_identical_images
from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import Calibration
from palmjax.encoders.hamming import HammingDistance
from palmjax.encoders.model_file import load_model
from palmjax.errors import PalmjaxError
from palmjax.evaluation.label_audit import FINDING_KINDS, Finding, audit_labels
from palmjax.experiments.encoding import encode_rows
from palmjax.experiments.loading import load_source
from palmjax.reporting.html import encode_png_url, make_page_kind, write_page
from palmjax.utils.files import FileKind, check_output, write_json

AUDIT_FILE, AUDIT_PAGE = "audit.json", "audit.html"

# The false accept rates of the two thresholds. There are far more pairs between labels.
_WITHIN_LABEL_FAR, _BETWEEN_LABELS_FAR = 1e-4, 1e-5
_MAX_SHOWN_FINDINGS, _MAX_SHOWN_IMAGES = 100, 4  # Of each kind, and of each side of a finding.
_DISCLAIMER = "Model-suspected, and not confirmed. Look at the images before changing any label."


def _find_suspects(encoder: Encoder, dataset: PalmDataset, templates: np.ndarray) -> list[Finding]:
    calibration, short_bytes = Calibration.from_encoder(encoder), encoder.short_code_bytes

    def compute_search_distances(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        if not short_bytes:
            return encoder.distance(probes, gallery)
        return HammingDistance(8 * short_bytes)(probes[:, :short_bytes], gallery[:, :short_bytes])

    findings = audit_labels(
        encoder.distance,
        templates,
        dataset.palm_ids,
        calibration.find_threshold(_WITHIN_LABEL_FAR),
        calibration.find_threshold(_BETWEEN_LABELS_FAR),
        compute_search_distances,
    )
    return findings + [
        Finding("identical_images", np.array([copy]), np.array([original]), 0.0)
        for original, copy in find_identical_images(dataset)
    ]


def _describe_finding(finding: Finding, dataset: PalmDataset) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "label": str(dataset.labels[finding.rows[0]]),
        "paths": dataset.relative_paths[finding.rows].tolist(),
        "reference_label": str(dataset.labels[finding.reference_rows[0]]),
        "reference_paths": dataset.relative_paths[finding.reference_rows].tolist(),
        "distance": finding.distance,
    }


def audit_source(model: str, data: DataConfig, workdir: Path) -> dict[str, Any]:
    """Finds suspected label errors and duplicates, and writes audit.json and audit.html.

    Args:
        model: A calibrated model, as `load_model` names it.
        data: The source. Its protocol is not used.
        workdir: The output directory. Only the owner can read the page, since it shows palms.

    Returns:
        The contents of audit.json.

    Raises:
        PalmjaxError: If the model is not calibrated, the source cannot be loaded or has no usable
            image, or an output would replace a file of another kind.
    """
    check_output(workdir / AUDIT_FILE, FileKind("an audit", rb'\{\s*"status": "Model-suspected'))
    check_output(workdir / AUDIT_PAGE, make_page_kind(AUDIT_PAGE))
    encoder = load_model(model)
    Calibration.from_encoder(encoder)  # Fails before the long work.
    dataset = load_source(data, encoder.config)
    templates = encode_rows(encoder, dataset, np.arange(len(dataset)))
    usable = dataset.usable & encoder.is_usable(templates)
    if not usable.any():
        raise PalmjaxError(f"No image of {data.name} is usable. " + " ".join(dataset.notes))
    audited = dataset[usable]
    findings = _find_suspects(encoder, audited, templates[usable])
    result = {
        "status": _DISCLAIMER,
        "model": model,
        "data": data.name,
        "images": len(dataset),
        "palms": len(np.unique(dataset.palm_ids)),
        "counts": {kind: sum(f.kind == kind for f in findings) for kind in FINDING_KINDS},
        "findings": [_describe_finding(finding, audited) for finding in findings],
        "unusable": dataset.relative_paths[~usable].tolist(),
        "notes": list(dataset.notes),
    }
    _write_audit_page(workdir / AUDIT_PAGE, result, findings, audited)
    write_json(workdir / AUDIT_FILE, result)
    return result


def _write_audit_page(
    path: Path, result: dict[str, Any], findings: list[Finding], dataset: PalmDataset
) -> None:
    shown: dict[str, list[dict[str, Any]]] = {kind: [] for kind in FINDING_KINDS}
    for finding, description in zip(findings, result["findings"], strict=True):
        if len(shown[finding.kind]) < _MAX_SHOWN_FINDINGS:
            images = [
                [encode_png_url(dataset.images[row]) for row in rows[:_MAX_SHOWN_IMAGES]]
                for rows in (finding.rows, finding.reference_rows)
            ]
            shown[finding.kind].append(description | {"images": images})
    write_page(path, AUDIT_PAGE, private=True, audit=result, shown=shown, kinds=FINDING_KINDS)
