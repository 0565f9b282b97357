"""Fitting any registered network by gradient descent."""

import functools
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np

from palmjax.config import Config, to_dict
from palmjax.data.protocols import Split
from palmjax.encoders.families import build_encoder, get_family
from palmjax.errors import PalmjaxError
from palmjax.experiments.evaluation import evaluate_encoder
from palmjax.experiments.fitters.base import FitInputs, FitResult, Fitter
from palmjax.experiments.fitters.closed_form import fit_code
from palmjax.experiments.fitters.network_checks import (
    find_network_no_effect_cause,
    validate_training,
)
from palmjax.experiments.fitters.validation_split import split_validation
from palmjax.inference.layer_specs import count_weights_and_macs, split_frozen_layers
from palmjax.inference.registry import find_layer_specs
from palmjax.inference.tensors import Tensors
from palmjax.models.inference import has_accelerator
from palmjax.models.networks import Variables, infer_variable_shapes
from palmjax.models.variables import select_backbone_tensors, to_tensors, to_variables
from palmjax.training import checkpoints
from palmjax.training.distillation import compute_teacher_targets
from palmjax.training.input_pipeline import TrainBatchSource
from palmjax.training.trainer import Trainer

logger = logging.getLogger(__name__)

_ARCHITECTURE_KEYS = (
    "name",
    "size",
    "channels",
    "bits",
    "binary",
    "float_layers",
    "pool_before_norm",
)


class NetworkFitter(Fitter):
    """Trains a hashing network, and then fits its code.

    Attributes:
        embedding_kind: What the network outputs, in the terms of `register_loss`.
    """

    used_keys: tuple[str, ...] = ("model.", "code.", "loss.", "augment.", "train.", "teacher.")
    uses_gradients = True
    embedding_kind = "vectors"

    def validate(self, config: Config) -> None:
        validate_training(config, self.embedding_kind)

    def find_no_effect_cause(self, config: Config, key: str) -> str | None:
        return super().find_no_effect_cause(config, key) or find_network_no_effect_cause(
            config, key
        )

    def fit_head(self, inputs: FitInputs, tensors: Tensors) -> Tensors:
        """Returns the tensors that are fitted once the network's own `tensors` are trained."""
        return fit_code(inputs.config, tensors, inputs.dataset)

    def fit(self, inputs: FitInputs) -> FitResult:
        config, model = inputs.config, inputs.config.model
        initial_tensors = (
            inputs.initial_model.tensors if inputs.initial_model else inputs.backbone_tensors
        )
        initial_variables = _load_initial_variables(inputs, initial_tensors)
        frozen_tensors = select_backbone_tensors(initial_tensors, model)
        validation = split_validation(inputs.dataset, config.train, inputs.is_closed_set)
        dataset = inputs.dataset[validation.train] if validation else inputs.dataset

        targets = None
        if teacher := inputs.teacher:
            teacher_dataset = teacher.dataset[validation.train] if validation else teacher.dataset
            encoder = teacher.encoder.to_accelerator() if has_accelerator() else teacher.encoder
            targets = compute_teacher_targets(encoder, teacher_dataset, config.augment.views)
        batches = TrainBatchSource(config, dataset, frozen_tensors, targets)
        step_count, batch_size = batches.step_count, batches.sampler.batch_size
        logger.info("Training on %d images: %d steps of %d.", len(dataset), step_count, batch_size)

        def compute_validation_eer(split: Split, variables: Variables) -> float:
            tensors = frozen_tensors | to_tensors(variables, model)
            tensors |= get_family(model).make_provisional_tensors(model, config.code)
            encoder = build_encoder(model, tensors, cache_features=True)
            return evaluate_encoder(encoder, inputs.dataset, split).metrics.eer

        record = checkpoints.TrainingRecord(
            to_dict(model), inputs.collect_digests().tolist(), to_dict(config.code)
        )
        variables, record = Trainer(config, batches).train(
            inputs.workdir,
            record,
            initial_variables,
            functools.partial(compute_validation_eer, validation) if validation else None,
        )
        tensors = frozen_tensors | to_tensors(variables, model)
        training = {
            "steps": step_count,
            "batch_size": batch_size,
            "seconds": record.seconds,
            "device": jax.devices()[0].device_kind,
            **_describe_validation(config, record),
            "history": record.history,
        }
        metadata = {**_count_weights(config, variables), "training": training}
        return FitResult({**tensors, **self.fit_head(inputs, tensors)}, metadata)


def _load_initial_variables(inputs: FitInputs, tensors: Tensors) -> Variables:
    model = inputs.config.model
    if inputs.initial_model:
        for key in _ARCHITECTURE_KEYS:
            if (found := getattr(inputs.initial_model.config, key)) != getattr(model, key):
                raise PalmjaxError(
                    f"The model in config.train.init_from has model.{key}={found}; "
                    f"expected {getattr(model, key)}."
                )
        # A binary model file holds signs only; its checkpoint has the latent weights.
        checkpoint = checkpoints.find_checkpoint(Path(inputs.config.train.init_from).expanduser())
        if model.binary and checkpoint:
            return checkpoints.restore_variables(checkpoint, infer_variable_shapes(model))
    specs = find_layer_specs(model)
    return (
        to_variables(tensors, model, specs and split_frozen_layers(specs, model)[1])
        if tensors
        else {}
    )


def _describe_validation(config: Config, record: checkpoints.TrainingRecord) -> dict[str, Any]:
    rows = [row for row in reversed(record.history) if "validation_eer" in row]
    if not rows:
        return {}
    row = min(rows, key=lambda row: row["validation_eer"]) if config.train.keep_best else rows[0]
    return {"selected_step": row["step"], "validation_eer": row["validation_eer"]}


def _count_weights(config: Config, variables: Variables) -> dict[str, int]:
    if specs := find_layer_specs(config.model):
        return count_weights_and_macs(specs, config.model)
    return {"weights": sum(int(np.size(leaf)) for leaf in jax.tree.leaves(variables["params"]))}
