"""Fitting the shipped model: its network by gradient descent, and then its short code."""

from palmjax.config import Config
from palmjax.errors import PalmjaxError
from palmjax.experiments.fitters.base import FitInputs
from palmjax.experiments.fitters.network import NetworkFitter
from palmjax.experiments.short_code import fit_short_code
from palmjax.inference.tensors import Tensors


class AlignedFitter(NetworkFitter):
    """Trains a network of local codes on pairs of images."""

    used_keys = tuple(key for key in NetworkFitter.used_keys if key != "code.")
    embedding_kind = "maps"

    def validate(self, config: Config) -> None:
        if config.train.images_per_palm != 2:
            raise PalmjaxError(
                "model.name='aligned' trains on pairs, so it requires train.images_per_palm=2; "
                f"got {config.train.images_per_palm}."
            )
        super().validate(config)

    def fit_head(self, inputs: FitInputs, tensors: Tensors) -> Tensors:
        return fit_short_code(inputs.config, tensors, inputs.dataset, inputs.initial_model)
