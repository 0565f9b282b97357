"""Conversion between Flax variables and the tensors of a model file.

Layer specifications are stored as `LAYER/NAME`, with one bit for a binary weight. Any other
module is stored as `COLLECTION/PATH`.
"""

import jax
import numpy as np
from flax import traverse_util

from palmjax.config import ModelConfig
from palmjax.inference.layer_specs import (
    LayerSpecs,
    WeightSpec,
    infer_kernel_shapes,
    split_frozen_layers,
)
from palmjax.inference.registry import find_layer_specs
from palmjax.inference.tensors import Tensors, get_checked_tensor
from palmjax.inference.weights import unpack_signs
from palmjax.models.layers import LATENT_WEIGHT_SCALE
from palmjax.models.networks import Variables, infer_variable_shapes
from palmjax.models.quantizers import make_quantizers


def to_tensors(variables: Variables, model: ModelConfig) -> dict[str, np.ndarray]:
    """Converts the variables of `model`, or of some of its layers, to tensors."""
    flat_variables = traverse_util.flatten_dict(variables, sep="/")
    if (specs := find_layer_specs(model)) is None:
        return {name: _to_storable_array(value) for name, value in flat_variables.items()}

    tensors = {name.partition("/")[2]: value for name, value in flat_variables.items()}
    _, quantize_kernel = make_quantizers(model.estimator, model.balance_weights, progress=1.0)
    compute_signs = jax.jit(lambda kernel: quantize_kernel(kernel) > 0)
    for spec in specs:
        if isinstance(spec, WeightSpec) and spec.binary_kernel:
            signs = compute_signs(tensors.pop(f"{spec.name}/kernel"))
            tensors[f"{spec.name}/signs"] = np.packbits(np.asarray(signs))
    return {name: np.asarray(value) for name, value in tensors.items()}


def to_variables(
    tensors: Tensors, model: ModelConfig, specs: LayerSpecs | None = None
) -> Variables:
    """Converts tensors to variables. A binary weight becomes a latent weight of the same sign.

    Args:
        tensors: A model's tensors. Layer specifications that have none are left out.
        model: The model's settings.
        specs: The layers to convert. None converts all.

    Raises:
        PalmjaxError: If the network is a Flax module and `tensors` do not fit it.
    """
    if (all_specs := find_layer_specs(model)) is None:
        shapes = traverse_util.flatten_dict(infer_variable_shapes(model), sep="/")
        flat = {
            name: get_checked_tensor(tensors, name, leaf.shape).astype(leaf.dtype, copy=False)
            for name, leaf in shapes.items()
        }
        return traverse_util.unflatten_dict(flat, sep="/")

    flat = {}
    for spec, kernel_shape in infer_kernel_shapes(all_specs, model).items():
        is_selected = specs is None or spec in specs
        for name in (name for name in tensors if is_selected and name.startswith(f"{spec.name}/")):
            if name.endswith("/signs"):
                signs = unpack_signs(tensors, spec.name, kernel_shape)
                flat[f"params/{spec.name}/kernel"] = (signs - np.float32(0.5)) * (
                    2 * LATENT_WEIGHT_SCALE
                )
            else:
                collection = "batch_stats" if name.endswith(("/mean", "/var")) else "params"
                flat[f"{collection}/{name}"] = tensors[name]
    return traverse_util.unflatten_dict(flat, sep="/")


def _to_storable_array(value: jax.Array) -> np.ndarray:
    """Widens bfloat16 and other dtypes that NumPy lacks, which is lossless."""
    array = np.asarray(value)
    return array if array.dtype.kind in "biuf" else array.astype(np.float32)


def select_backbone_tensors(tensors: Tensors, model: ModelConfig) -> dict[str, np.ndarray]:
    """Returns those of `tensors` that belong to the frozen backbone of `model`, if it has one."""
    frozen_specs, _ = split_frozen_layers(find_layer_specs(model) or (), model)
    names = {spec.name for spec in frozen_specs if isinstance(spec, WeightSpec)}
    return {name: tensor for name, tensor in tensors.items() if name.partition("/")[0] in names}
