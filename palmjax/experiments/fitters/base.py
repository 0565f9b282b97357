"""The interface by which a model family is fitted."""

import abc
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from palmjax.config import Config
from palmjax.data.dataset import PalmDataset
from palmjax.encoders.base import Encoder
from palmjax.inference.tensors import Tensors


@dataclass(frozen=True)
class Teacher:
    """A teacher, and the student's training images at the teacher's own size and channels."""

    encoder: Encoder
    dataset: PalmDataset


@dataclass(frozen=True)
class FitInputs:
    """Everything that fitting may read. It holds no image of the test side.

    Attributes:
        config: The experiment.
        dataset: The training images.
        workdir: The directory for checkpoints and logs.
        is_closed_set: Whether the protocol tests on the palms that it trains on.
        backbone_tensors: ImageNet's weights, if the network has a backbone and no initial model.
        initial_model: The model of `train.init_from`, or None.
        teacher: The teacher, or None.
    """

    config: Config
    dataset: PalmDataset
    workdir: Path
    is_closed_set: bool = False
    backbone_tensors: Tensors = field(default_factory=dict)
    initial_model: Encoder | None = None
    teacher: Teacher | None = None

    def collect_digests(self) -> np.ndarray:
        """Returns the digests of every image that the fitted model depends on, sorted."""
        ancestors = (self.initial_model, self.teacher and self.teacher.encoder)
        inherited = [model.training_image_digests for model in ancestors if model]
        return np.unique(np.concatenate([self.dataset.digests, *inherited]))


@dataclass(frozen=True)
class FitResult:
    """A fitted model's tensors, and the entries that its fitting adds to metrics.json."""

    tensors: Tensors
    metadata: dict[str, Any] = field(default_factory=dict)


class Fitter(abc.ABC):
    """Fits the models of one family.

    Attributes:
        used_keys: The config keys, or their prefixes, that can affect the family's models.
        uses_images: Whether the tensors depend on the training images.
        uses_gradients: Whether fitting is gradient descent, with checkpoints.
    """

    used_keys: tuple[str, ...] = ()
    uses_images = True
    uses_gradients = False

    def validate(self, config: Config) -> None:  # noqa: B027  # Most families need no more checks.
        """Raises `PalmjaxError` if fitting `config` would fail. It reads no data."""

    def find_no_effect_cause(self, config: Config, key: str) -> str | None:
        """Returns why the dotted `key` has no effect on `config`, or None if it may have one."""
        return None if key.startswith(self.used_keys) else f"model.name={config.model.name!r}"

    @abc.abstractmethod
    def fit(self, inputs: FitInputs) -> FitResult:
        """Fits a model whose config has passed `validate`."""
