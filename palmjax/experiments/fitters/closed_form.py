"""Fitters that need no gradients: the coding methods, PalmNet and DHPN."""

import numpy as np

from palmjax.config import Config
from palmjax.data.dataset import PalmDataset
from palmjax.encoders.families import build_encoder
from palmjax.encoders.flax_forward import make_feature_fn
from palmjax.encoders.handcrafted.methods import CODING_METHODS
from palmjax.encoders.palmnet import fit_palmnet
from palmjax.encoders.pca import compute_principal_components
from palmjax.encoders.quantization import fit_quantizer, make_unfitted_quantizer, requires_fitting
from palmjax.experiments.fitters.base import FitInputs, FitResult, Fitter
from palmjax.inference.layer_specs import count_weights_and_macs
from palmjax.inference.registry import create_network
from palmjax.inference.tensors import Tensors
from palmjax.models.inference import has_accelerator
from palmjax.utils.batching import map_batches


class HandcraftedFitter(Fitter):
    """A coding method has nothing to fit."""

    used_keys = ("model.shifts",)
    uses_images = False

    def find_no_effect_cause(self, config: Config, key: str) -> str | None:
        if key.removeprefix("model.") in CODING_METHODS[config.model.name].bank_settings:
            return None
        return super().find_no_effect_cause(config, key)

    def fit(self, inputs: FitInputs) -> FitResult:
        return FitResult({})


class PalmNetFitter(Fitter):
    """Fits PalmNet's two filter banks without labels."""

    def fit(self, inputs: FitInputs) -> FitResult:
        return FitResult(fit_palmnet(inputs.dataset.images))


class DhpnFitter(Fitter):
    """Fits a projection of VGG-16's features by PCA."""

    used_keys = ("model.bits", "model.preprocess", "model.smoothing", "code.")

    def fit(self, inputs: FitInputs) -> FitResult:
        model, dataset = inputs.config.model, inputs.dataset
        feature_fn = make_feature_fn(model, inputs.backbone_tensors, cache_features=True)
        features = map_batches(feature_fn, dataset.images, description="Backbone features")
        kernel, bias = compute_principal_components(features.reshape(len(dataset), -1), model.bits)
        tensors = {**inputs.backbone_tensors, "code/kernel": kernel, "code/bias": bias}
        tensors |= fit_code(inputs.config, tensors, dataset)
        return FitResult(tensors, count_weights_and_macs(create_network(model), model))


def fit_code(config: Config, tensors: Tensors, dataset: PalmDataset) -> dict[str, np.ndarray]:
    """Returns the tensors of `config.code`, fitted on a hashing network's outputs for `dataset`."""
    if not requires_fitting(config.code):
        return make_unfitted_quantizer(config.code)
    encoder = build_encoder(config.model, tensors, cache_features=True)
    encoder = encoder.to_accelerator() if has_accelerator() else encoder
    outputs = map_batches(encoder.embed, dataset.images, description="Fitting the code")
    return fit_quantizer(outputs, dataset.palm_ids, config.code)
