"""The registry of networks. It imports no JAX, so that packed models start quickly."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from palmjax.config import ModelConfig
from palmjax.config.fields import resolve_arguments
from palmjax.inference.layer_specs import LayerSpecs, resolve_layer_specs
from palmjax.utils.registry import Registry

Factory = TypeVar("Factory", bound=Callable)

NETWORKS: Registry[Callable] = Registry("network")


def register_network(name: str) -> Callable[[Factory], Factory]:
    """Returns a decorator that makes a network available as `model.name`.

    Decorate a `flax.linen.Module` class, a function that returns a module, or a function that
    returns a tuple of layer specifications. Only the last has packed and ONNX forms.

    The class or function receives `bits` (`model.bits`) and `dtype` (`train.dtype`) if it has
    parameters of those names, and `model.options` as its other arguments. The module maps float
    images [batch, size, size, channels] to [batch, bits]. Its `__call__` receives `train`, and
    `progress`, which rises from 0 to 1 during training, if it has parameters of those names.

    Args:
        name: The network's name. Registering a name again replaces the earlier network.

    Raises:
        PalmjaxError: If `name` is not an identifier.
    """
    NETWORKS.check_name(name)

    def register_factory(factory: Factory) -> Factory:
        NETWORKS[name] = factory
        return factory

    return register_factory


def create_network(model: ModelConfig, dtype: Any = "float32") -> Any:
    """Calls the factory of `model.name`.

    Returns:
        A Flax module, or resolved layer specifications.

    Raises:
        PalmjaxError: If the network is not registered, or `model.options` do not fit it.
    """
    factory = NETWORKS[model.name]
    provided = {"bits": model.bits, "dtype": dtype}
    network = factory(
        **resolve_arguments(factory, model.options, "model.options", provided, ("parent", "name"))
    )
    return (
        resolve_layer_specs(tuple(network), model) if isinstance(network, tuple | list) else network
    )


def find_layer_specs(model: ModelConfig) -> LayerSpecs | None:
    """Returns the layer specifications of `model`, or None if it is not registered with any."""
    if model.name not in NETWORKS or inspect.isclass(NETWORKS[model.name]):
        return None
    network = create_network(model)
    return network if isinstance(network, tuple) else None
