"""Running an experiment: fit a model, evaluate it and write its report."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock

from palmjax.config import Config, load_config, override, to_dict
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import Split, count_leaked_images, select_first_subjects
from palmjax.encoders.base import Encoder
from palmjax.encoders.families import build_encoder
from palmjax.encoders.model_file import MODEL_FILE, compute_model_fingerprint, save_model
from palmjax.errors import PalmjaxError
from palmjax.experiments.calibration import calibrate_encoder, check_calibration_size
from palmjax.experiments.evaluation import evaluate_and_report, evaluate_encoder
from palmjax.experiments.fitters import get_fitter
from palmjax.experiments.fitters.base import FitInputs, Teacher
from palmjax.experiments.loading import load_split
from palmjax.experiments.model_sources import is_teacher_recipe, load_pretrained_tensors, open_model
from palmjax.experiments.validation import validate_config
from palmjax.experiments.workdir import (
    CONFIG_FILE,
    METRICS_FILE,
    check_run_identity,
    get_identifying_settings,
    lock_workdir,
    migrate_image_fingerprint,
    write_run_config,
)
from palmjax.inference.registry import NETWORKS
from palmjax.inference.tensors import Tensors
from palmjax.losses.registry import get_active_losses
from palmjax.training.checkpoints import check_checkpoint_path
from palmjax.training.distributed import broadcast_from_primary
from palmjax.utils.code_fingerprints import compute_code_fingerprint
from palmjax.utils.files import PathLike, get_cache_directory, read_json
from palmjax.utils.fingerprints import compute_fingerprint

logger = logging.getLogger(__name__)


def run_experiment(config: Config, workdir: PathLike) -> dict[str, Any]:
    """Fits a model, evaluates it and writes a report.

    An unfinished run in `workdir` resumes, and a finished one is reused.

    Args:
        config: The experiment.
        workdir: The directory of the results.

    Returns:
        The contents of metrics.json, such as "eer" and "rank1", as fractions.

    Raises:
        PalmjaxError: If the config is invalid, the data cannot be read, `workdir` holds another
            experiment, or training diverges.
        KeyboardInterrupt: On SIGINT or SIGTERM during training, after a checkpoint is saved.
    """
    config, workdir = validate_config(config), Path(workdir).expanduser()
    if get_fitter(config.model).uses_gradients:
        check_checkpoint_path(workdir)
    teacher_config = _load_teacher_config(config)
    experiment = {"job": "train", **to_dict(config)}
    check_run_identity(workdir, experiment)

    initial_model = None
    if config.train.init_from:
        initial_model = open_model(
            config.train.init_from, config.imagenet_weights, embeddings_only=True
        )
    backbone_tensors = (
        {} if initial_model else load_pretrained_tensors(config.model, config.imagenet_weights)
    )
    dataset, split = load_split(config.data, config.model)
    if initial_model:
        _check_no_leakage("model in config.train.init_from", initial_model, dataset, split)

    with lock_workdir(workdir):
        teacher = None
        metadata: dict[str, Any] = {}
        if config.teacher.model:
            source = (
                _train_teacher(teacher_config, dataset) if teacher_config else config.teacher.model
            )
            teacher, metadata["teacher"] = _open_teacher(source, config, dataset, split)
        fingerprints = {
            "images": dataset.fingerprint(),
            "start": compute_model_fingerprint(initial_model) if initial_model else "",
            "teacher": compute_model_fingerprint(teacher.encoder) if teacher else "",
            **_compute_recipe_fingerprints(config, backbone_tensors),
        }
        migrate_image_fingerprint(workdir, dataset, split)
        write_run_config(workdir, experiment | {"fingerprint": fingerprints})
        finished_metrics = read_json(workdir / METRICS_FILE) or {}
        if broadcast_from_primary(bool(finished_metrics)):
            logger.info("%s is already finished.", workdir)
            return finished_metrics

        is_closed_set = bool(
            np.isin(dataset.palm_ids[split.probes], dataset.palm_ids[split.train]).any()
        )
        inputs = FitInputs(
            config,
            dataset[split.train],
            workdir,
            is_closed_set,
            backbone_tensors,
            initial_model,
            teacher,
        )
        encoder, fit_metadata = fit_encoder(inputs)
        save_model(encoder, workdir / MODEL_FILE)
        metadata |= fit_metadata | {"model_bytes": (workdir / MODEL_FILE).stat().st_size}
        return evaluate_and_report(workdir, encoder, config, dataset, split, metadata)


def fit_encoder(inputs: FitInputs) -> tuple[Encoder, dict[str, Any]]:
    """Fits a model, and calibrates it on the subjects that `train.calibration_share` holds out.

    Returns:
        The model, and the entries that its fitting adds to metrics.json.

    Raises:
        PalmjaxError: If there are too few images to fit or to calibrate on.
    """
    config, dataset, fitter = inputs.config, inputs.dataset, get_fitter(inputs.config.model)
    is_fitted = select_first_subjects(dataset.subject_ids, 1 - config.train.calibration_share)
    if not is_fitted.all():
        check_calibration_size(dataset[~is_fitted])
        teacher = inputs.teacher and Teacher(
            inputs.teacher.encoder, inputs.teacher.dataset[is_fitted]
        )
        inputs = dataclasses.replace(inputs, dataset=dataset[is_fitted], teacher=teacher)
    if fitter.uses_images and not len(inputs.dataset):
        raise PalmjaxError(f"The {config.data.protocol} protocol leaves no image to train on.")

    result = fitter.fit(inputs)
    digests = {"seen": inputs.collect_digests()} if fitter.uses_images else {}
    encoder = build_encoder(config.model, {**result.tensors, **digests}, cache_features=True)
    if not is_fitted.all():
        encoder = calibrate_encoder(encoder, dataset[~is_fitted]).encoder
    return encoder, result.metadata


def _compute_recipe_fingerprints(config: Config, backbone_tensors: Tensors) -> dict[str, str]:
    """Covers what a config names but does not hold: users' code, and the ImageNet weights."""
    network = [NETWORKS[config.model.name]] if config.model.name in NETWORKS else []
    losses = [loss.loss_fn for loss in get_active_losses(config.loss).values()]
    return {
        "code": compute_code_fingerprint(*network, *losses),
        "imagenet_weights": compute_fingerprint(*backbone_tensors.values())
        if backbone_tensors
        else "",
    }


def _check_no_leakage(role: str, model: Encoder, dataset: PalmDataset, split: Split) -> None:
    if leaked_count := count_leaked_images(model.training_image_digests, dataset, split):
        raise PalmjaxError(
            f"The {role} was fitted on {leaked_count:,} images that the {split.protocol} protocol "
            "holds out as probes or gallery. Use one that was trained under this protocol."
        )


def _load_teacher_config(config: Config) -> Config | None:
    """Returns the validated config of a teacher that has to be trained, on the student's data."""
    if not is_teacher_recipe(config.teacher.model):
        return None
    if jax.process_count() > 1:
        raise PalmjaxError("Across hosts, train the teacher first and give its model file.")
    teacher_config = load_config(
        config.teacher.model, {"imagenet_weights": config.imagenet_weights}
    )
    if config.teacher.steps is not None:
        teacher_config = override(teacher_config, {"train.steps": config.teacher.steps})
    return validate_config(dataclasses.replace(teacher_config, data=config.data))


def _train_teacher(config: Config, dataset: PalmDataset) -> str:
    """Trains a teacher in the cache, once for all of its students, and returns its workdir."""
    backbone_tensors = load_pretrained_tensors(config.model, config.imagenet_weights)
    name = compute_fingerprint(
        get_identifying_settings(to_dict(config)),
        (config.train.init_from, config.teacher.model),
        _compute_recipe_fingerprints(config, backbone_tensors),
        dataset.fingerprint(),
    )
    workdir = get_cache_directory() / "teachers" / name
    logger.info("The teacher is in %s.", workdir)
    with FileLock(get_cache_directory() / f"teacher-{name}.lock"):
        if not (workdir / METRICS_FILE).exists():
            run_experiment(config, workdir)
    return str(workdir)


def _open_teacher(
    source: str, config: Config, dataset: PalmDataset, split: Split
) -> tuple[Teacher, dict[str, Any]]:
    """Returns the teacher, and its own results under this protocol for metrics.json."""
    encoder = open_model(source, config.imagenet_weights, embeddings_only=True)
    if (encoder.config.size, encoder.config.channels) != (config.model.size, config.model.channels):
        dataset, _ = load_split(config.data, encoder.config)
    _check_no_leakage("teacher", encoder, dataset, split)

    stored = (read_json(Path(source, CONFIG_FILE)) if Path(source).is_dir() else None) or {}
    stored_test, test = (
        get_identifying_settings({"data": data, "images": fingerprint})
        for data, fingerprint in (
            (stored.get("data", {}), stored.get("fingerprint", {}).get("images")),
            (to_dict(config.data), dataset.fingerprint()),
        )
    )
    metrics = read_json(Path(source, METRICS_FILE)) if stored_test == test else None
    metrics = metrics or evaluate_encoder(encoder, dataset, split).to_json()
    results = {name: metrics[name] for name in ("eer", "rank1", "template_bits")}
    return Teacher(encoder, dataset[split.train]), {"model": encoder.config.name, **results}
