"""The tensors of layer specifications in a model file: flat names, and one bit a binary weight."""

import math

import numpy as np

from palmjax.config import ModelConfig
from palmjax.inference.layer_specs import NORM_EPSILON, LayerSpecs, WeightSpec, infer_kernel_shapes
from palmjax.inference.tensors import Tensors, get_checked_tensor

_NORM_TENSORS = ("norm/scale", "norm/bias", "norm/mean", "norm/var")


def infer_tensor_shapes(specs: LayerSpecs, model: ModelConfig) -> dict[str, tuple[int, ...]]:
    """Returns the name and the shape of every tensor of a network."""
    shapes: dict[str, tuple[int, ...]] = {}
    for spec, kernel_shape in infer_kernel_shapes(specs, model).items():
        if spec.binary_kernel:
            shapes[f"{spec.name}/signs"] = (-(-math.prod(kernel_shape) // 8),)
        else:
            shapes[f"{spec.name}/kernel"] = kernel_shape
        names = list(_NORM_TENSORS) if spec.batch_norm else ["bias"]
        for name in names + ["slope"] * (spec.activation == "prelu"):
            shapes[f"{spec.name}/{name}"] = (spec.features,)
    return shapes


def check_weights(specs: LayerSpecs, model: ModelConfig, tensors: Tensors) -> None:
    """Raises `PalmjaxError` if a tensor of the network is missing or has another shape."""
    for name, shape in infer_tensor_shapes(specs, model).items():
        get_checked_tensor(tensors, name, shape)


def unpack_signs(tensors: Tensors, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the binary kernel of the layer `name` as bool `shape`, with True for +1."""
    return np.unpackbits(tensors[f"{name}/signs"], count=math.prod(shape)).reshape(shape).view(bool)


def fold_batch_norm(tensors: Tensors, spec: WeightSpec) -> tuple[np.ndarray, np.ndarray]:
    """Returns a layer's batch normalization or bias as (scale, offset), float64 [features]."""
    if not spec.batch_norm:
        return np.ones(spec.features), tensors[f"{spec.name}/bias"].astype(float)
    scale, bias, mean, variance = (
        tensors[f"{spec.name}/{name}"].astype(float) for name in _NORM_TENSORS
    )
    scale = scale / np.sqrt(variance + NORM_EPSILON)
    return scale, bias - mean * scale


def fold_into_threshold(tensors: Tensors, spec: WeightSpec) -> tuple[np.ndarray, np.ndarray]:
    """Folds a layer's normalization and activation, and the next layer's sign, into a comparison.

    Returns:
        (flip, threshold), both [features]. The sign is +1 where
        `(-sum if flip else sum) >= threshold`.
    """
    scale, offset = fold_batch_norm(tensors, spec)
    constant = np.where(offset >= 0, -np.inf, np.inf)
    threshold = np.divide(-offset, np.abs(scale), out=constant, where=scale != 0)
    if spec.activation == "prelu":  # Without a positive slope, PReLU is never negative.
        threshold[tensors[f"{spec.name}/slope"] <= 0] = -np.inf
    return scale < 0, threshold
