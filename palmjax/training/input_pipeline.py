"""Training batches. The host samples row indices, and the jitted step does everything else."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from palmjax.config import Config, TrainConfig
from palmjax.data.augmentation import apply_dihedral_transforms, augment_images, is_augmented
from palmjax.data.dataset import PalmDataset
from palmjax.data.geometry import apply_dihedral_transform
from palmjax.data.sampling import PKSampler
from palmjax.encoders.flax_forward import FEATURE_DTYPE, get_backbone_variables, make_feature_fn
from palmjax.errors import PalmjaxError
from palmjax.inference.tensors import Tensors
from palmjax.models.networks import apply_for_inference, split_module
from palmjax.models.preprocessing import preprocess_on_device
from palmjax.training.distillation import TeacherTargets
from palmjax.training.train_step import Batch
from palmjax.utils.batching import map_batches

_MAX_DEVICE_MEMORY_FRACTION = 0.4
_MAX_SCHEDULE_PALMS = 500


def count_steps(config: TrainConfig, image_count: int, palm_count: int, batch_size: int) -> int:
    """Returns the length of a run, from `steps`, or else `epochs`, or else `epochs_per_palm`."""
    if config.steps is not None:
        return config.steps
    epochs = config.epochs
    if epochs is None:
        epochs = config.epochs_per_palm * min(palm_count, _MAX_SCHEDULE_PALMS)
    return math.ceil(epochs * image_count / batch_size)


class TrainBatchSource:
    """Makes each batch as a pure function of the seed and the step.

    Attributes:
        sampler: Chooses the images of each step.
        step_count: The length of the run.
        resident_arrays: What stays on every device: the examples if they fit, the frozen
            backbone's variables, and the teacher's class centers.
    """

    def __init__(
        self,
        config: Config,
        dataset: PalmDataset,
        backbone_tensors: Tensors,
        teacher_targets: TeacherTargets | None,
    ) -> None:
        """Prepares the training images, or the cached features of a frozen backbone.

        Raises:
            PalmjaxError: If `dataset` has fewer than two palms.
        """
        train, self._config = config.train, config
        if (palm_count := len(np.unique(dataset.palm_ids))) < 2:
            raise PalmjaxError(f"Training needs two palms; this protocol leaves it {palm_count}.")
        self.sampler = PKSampler(
            dataset.palm_ids,
            config.augment.views,
            train.palms_per_batch,
            train.images_per_palm,
            train.seed,
        )
        self.step_count = count_steps(train, len(dataset), palm_count, self.sampler.batch_size)

        self._backbone = split_module(config.model)[0]
        self.resident_arrays: dict[str, Any] = {}
        self._examples = {"images": dataset.images}  # Each has one row for each image.
        if self._backbone and is_augmented(config.augment):
            self.resident_arrays["backbone"] = get_backbone_variables(
                config.model, backbone_tensors
            )
        elif self._backbone:
            self._examples = {"features": _compute_features(config, dataset, backbone_tensors)}
        if teacher_targets:
            self._examples["teacher_embeddings"] = teacher_targets.embeddings
            self.resident_arrays["teacher_class_centers"] = teacher_targets.class_centers
        if _can_fit_on_device(sum(array.nbytes for array in self._examples.values())):
            self.resident_arrays["examples"] = self._examples

    def sample_batch(self, step: int) -> dict[str, Any]:
        """Returns the host's part of a batch: labels, and row indices or the rows themselves."""
        rows, labels = self.sampler(step)
        if "examples" in self.resident_arrays:
            return {"labels": labels, "rows": rows}
        return {"labels": labels, "examples": _select_rows(self._examples, rows)}

    def prepare_batch(
        self, resident_arrays: dict[str, Any], sampled: dict[str, Any], key: Array
    ) -> Batch:
        """Gathers, augments and preprocesses the result of `sample_batch`, traceably."""
        examples = sampled.get("examples") or _select_rows(
            resident_arrays["examples"], sampled["rows"]
        )
        transform_index = sampled["labels"][0] // self.sampler.palm_count
        if "features" in examples:
            inputs = examples["features"][:, transform_index]
        else:
            inputs = self._prepare_images(examples["images"], transform_index, key)
        if "backbone" in resident_arrays and self._backbone:
            features = apply_for_inference(self._backbone, resident_arrays["backbone"], inputs)
            inputs = features.astype(FEATURE_DTYPE)
        batch = {"inputs": inputs.astype(jnp.float32), "labels": sampled["labels"]}
        if "teacher_embeddings" in examples:
            batch["teacher_embeddings"] = examples["teacher_embeddings"][:, transform_index]
            batch["teacher_class_centers"] = resident_arrays["teacher_class_centers"]
        return jax.lax.optimization_barrier(batch)  # Or XLA would recompute it for the gradient.

    def _prepare_images(self, images: Array, transform_index: Array, key: Array) -> Array:
        augment = self._config.augment
        if augment.views > 1:
            images = apply_dihedral_transforms(images, transform_index)
        if is_augmented(augment):
            images = augment_images(images, key, augment)
        return preprocess_on_device(images, self._config.model)


def _select_rows(examples: dict[str, Any], rows: Any) -> dict[str, Any]:
    return {name: array[rows] for name, array in examples.items()}


def _compute_features(config: Config, dataset: PalmDataset, tensors: Tensors) -> np.ndarray:
    """Returns the frozen backbone's features, [images, dihedral transforms, h, w, channels]."""
    feature_fn = make_feature_fn(config.model, tensors, cache_features=True)

    def compute_batch(images: np.ndarray) -> np.ndarray:
        transformed = (
            np.stack([apply_dihedral_transform(image, index) for image in images])
            for index in range(config.augment.views)
        )
        return np.stack([feature_fn(rois) for rois in transformed], axis=1)

    return map_batches(compute_batch, dataset.images, description="Backbone features")


def _can_fit_on_device(byte_count: int) -> bool:
    """Returns False on a CPU, which reports no limit and would only get a second copy."""
    memory_limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
    return byte_count <= _MAX_DEVICE_MEMORY_FRACTION * memory_limit
