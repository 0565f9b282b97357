"""The registry of losses, and the weighted objective that a config makes of them."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from palmjax.config import LossConfig, to_dict
from palmjax.config.fields import resolve_arguments
from palmjax.errors import PalmjaxError, make_unknown_name_error
from palmjax.utils.registry import Registry

LossFunction = TypeVar("LossFunction", bound=Callable[..., Array])

_SHARED_SETTINGS = tuple(name for name in to_dict(LossConfig()) if name != "options")
_RESERVED_NAMES = (*_SHARED_SETTINGS, "options", "weights", "loss", "step", "grad_norm")
_RESERVED_NAMES += ("learning_rate", "validation_eer")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LossInputs:
    """Everything that a loss may use, for one batch.

    Attributes:
        embeddings: The network's outputs, float32 [batch, bits]; maps [batch, h, w, bits] for the
            shipped model's network.
        labels: int32 [batch], from 0 to classes - 1. A palm's images are adjacent.
        class_centers: A trained matrix [classes, bits], for losses that classify.
        teacher_embeddings: The teacher's outputs [batch, any width], or None without a teacher.
        teacher_class_centers: The teacher's mean direction for each class [classes, its width],
            or None.
        features: The arrays that the module stored with `self.sow("features", NAME, x)`.
    """

    embeddings: Array
    labels: Array
    class_centers: Array
    teacher_embeddings: Array | None = None
    teacher_class_centers: Array | None = None
    features: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class RegisteredLoss:
    """A loss function and its requirements. See `register_loss`."""

    loss_fn: Callable[..., Array]
    needs_teacher: bool
    needs_genuine_pairs: bool
    embedding_kind: Literal["vectors", "maps", "any"]

    @property
    def shared_settings(self) -> list[str]:
        """The keys of the `loss` section that the function takes."""
        parameters = inspect.signature(self.loss_fn).parameters
        return [
            name
            for name in _SHARED_SETTINGS
            if name in parameters and parameters[name].default is inspect.Parameter.empty
        ]


LOSSES: Registry[RegisteredLoss] = Registry("loss")


def register_loss(
    name: str,
    *,
    needs_teacher: bool = False,
    needs_genuine_pairs: bool = False,
    embedding_kind: Literal["vectors", "maps", "any"] = "vectors",
) -> Callable[[LossFunction], LossFunction]:
    """Returns a decorator that makes a function available as the weight `loss.NAME`.

    The function maps a `LossInputs` to a scalar. Its other parameters are set by
    `loss.options.NAME.PARAMETER`. A parameter that has no default and is named like a key of the
    `loss` section, such as `margin_bits`, takes that key's value.

    Args:
        name: The loss's name. Registering a name again replaces the earlier loss.
        needs_teacher: Whether a config without `teacher.model` is refused.
        needs_genuine_pairs: Whether a config with `train.images_per_palm=1` is refused.
        embedding_kind: Whether it takes vectors [batch, bits], maps [batch, h, w, bits], or both.

    Raises:
        PalmjaxError: If `name` is not an identifier, or is another key of the `loss` section.
    """
    LOSSES.check_name(name)
    if name in _RESERVED_NAMES:
        raise PalmjaxError(f"A loss cannot be named {name!r}: that is a setting or a metric.")

    def register_function(loss_fn: LossFunction) -> LossFunction:
        LOSSES[name] = RegisteredLoss(loss_fn, needs_teacher, needs_genuine_pairs, embedding_kind)
        return loss_fn

    return register_function


def get_active_losses(config: LossConfig) -> dict[str, RegisteredLoss]:
    """Returns the losses whose weight is not 0, in the order of registration.

    Raises:
        PalmjaxError: If a weight or an option names no registered loss.
    """
    for name in [*config.weights, *(key.partition(".")[0] for key in config.options)]:
        if name not in LOSSES:
            keys = [f"loss.{key}" for key in (*LOSSES, *_SHARED_SETTINGS)]
            error = make_unknown_name_error("config key", f"loss.{name}", keys)
            raise PalmjaxError(f"{error} A loss of your own needs --plugin=FILE.py.")
    return {name: loss for name, loss in LOSSES.items() if config.weights.get(name)}


def configure_losses(config: LossConfig) -> dict[str, Callable[[LossInputs], Array]]:
    """Returns each active loss as a function of `LossInputs` alone.

    Raises:
        PalmjaxError: If a name is not registered, or the options do not fit a loss.
    """
    bound_losses: dict[str, Callable[[LossInputs], Array]] = {}
    for name, loss in get_active_losses(config).items():
        options = {
            key.removeprefix(f"{name}."): value
            for key, value in config.options.items()
            if key.partition(".")[0] == name
        }
        shared = {key: getattr(config, key) for key in loss.shared_settings}
        inputs_parameter = list(inspect.signature(loss.loss_fn).parameters)[:1]
        arguments = resolve_arguments(
            loss.loss_fn, options, f"loss.options.{name}", shared, inputs_parameter
        )
        bound_losses[name] = functools.partial(loss.loss_fn, **arguments)
    return bound_losses


def make_loss_fn(config: LossConfig) -> Callable[[LossInputs], tuple[Array, dict[str, Array]]]:
    """Returns the objective: a function that gives the weighted sum and each unweighted term."""
    bound_losses = configure_losses(config)

    def loss_fn(inputs: LossInputs) -> tuple[Array, dict[str, Array]]:
        terms = {name: bound_loss(inputs) for name, bound_loss in bound_losses.items()}
        return jnp.stack([config.weights[name] * term for name, term in terms.items()]).sum(), terms

    return loss_fn
