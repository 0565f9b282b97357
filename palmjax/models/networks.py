"""Building, initializing and applying any registered network as a Flax module."""

import functools
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array
from jax.typing import ArrayLike

from palmjax.config import ModelConfig
from palmjax.errors import PalmjaxError
from palmjax.inference.layer_specs import infer_layer_shapes, split_frozen_layers
from palmjax.inference.registry import create_network, find_layer_specs
from palmjax.models.sequential import SequentialNetwork

Variables = dict[str, Any]

_SOWN_COLLECTIONS = ("features", "intermediates")  # Outputs of one call, and not state.


def build_module(model: ModelConfig, dtype: Any = jnp.float32) -> nn.Module:
    """Returns the whole network of `model`, from preprocessed images to outputs.

    Raises:
        PalmjaxError: If the network is not registered, or `model.options` do not fit it.
    """
    network = create_network(model, dtype)
    if isinstance(network, tuple):
        return SequentialNetwork(network, model, dtype)
    if not isinstance(network, nn.Module):
        raise PalmjaxError(
            f"The network {model.name!r} must be a flax.linen.Module or layer specifications; "
            f"got {type(network).__name__}."
        )
    return network


def split_module(
    model: ModelConfig, dtype: Any = jnp.float32
) -> tuple[nn.Module | None, nn.Module]:
    """Returns the frozen backbone of `model`, or None, and the module that is trained."""
    if specs := find_layer_specs(model):
        frozen_specs, trained_specs = split_frozen_layers(specs, model)
        if frozen_specs:
            return SequentialNetwork(frozen_specs, model), SequentialNetwork(
                trained_specs, model, dtype
            )
    return None, build_module(model, dtype)


def infer_input_shape(model: ModelConfig) -> tuple[int, ...]:
    """Returns the shape of one input of the trained module: an image, or backbone features."""
    specs = find_layer_specs(model) or ()
    shapes = [
        output for _, _, output in infer_layer_shapes(split_frozen_layers(specs, model)[0], model)
    ]
    return shapes[-1] if shapes else (model.size, model.size, model.channels)


def initialize_variables(module: nn.Module, key: Array, input_shape: tuple[int, ...]) -> Variables:
    """Returns every variable collection of `module`, for inputs of [n, *input_shape].

    The module is initialized in training mode, which may create more variables than inference.
    """
    arguments = _select_call_arguments(module, train=True, progress=1.0)
    variables = nn.meta.unbox(module.init(key, jnp.zeros((1, *input_shape)), **arguments))
    return {"params": {}} | {
        name: collection for name, collection in variables.items() if name not in _SOWN_COLLECTIONS
    }


def infer_variable_shapes(model: ModelConfig) -> Variables:
    """Returns the variables of the trained module as `jax.ShapeDtypeStruct`s."""
    initialize_fn = functools.partial(
        initialize_variables, split_module(model)[1], input_shape=infer_input_shape(model)
    )
    return jax.eval_shape(initialize_fn, jax.random.key(0))


def apply_for_training(
    module: nn.Module, variables: Variables, inputs: Array, key: Array, progress: ArrayLike
) -> tuple[Array, dict[str, Array], Variables]:
    """Applies `module` in training mode.

    Args:
        module: The network.
        variables: Its collections.
        inputs: float32 [batch, ...].
        key: The source of every random stream, such as dropout's.
        progress: The fraction of training that is done.

    Returns:
        The float32 outputs, each array that the module sowed in the "features" collection under
        its path, and the updated collections other than "params".
    """
    outputs, collections = module.apply(
        variables,
        inputs,
        **_select_call_arguments(module, train=True, progress=progress),
        rngs=key,
        mutable=["features", *(name for name in variables if name != "params")],
    )
    collections = dict(collections)
    sown = traverse_util.flatten_dict(collections.pop("features", {}), sep="/")
    features = {path: values[-1] for path, values in sown.items()}
    return outputs.astype(jnp.float32), features, collections


def apply_for_inference(module: nn.Module, variables: Variables, inputs: Array) -> Array:
    """Applies `module` in inference mode to float32 [batch, ...], giving float32 outputs."""
    arguments = _select_call_arguments(module, train=False, progress=1.0)
    outputs: Any = module.apply(variables, inputs, **arguments)
    return outputs.astype(jnp.float32)


def _select_call_arguments(module: nn.Module, train: bool, progress: ArrayLike) -> dict[str, Any]:
    values = {"train": train, "training": train, "deterministic": not train, "progress": progress}
    parameters = inspect.signature(module.__call__).parameters
    return {name: value for name, value in values.items() if name in parameters}
