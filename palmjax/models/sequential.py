"""The Flax form of layer specifications, float or binary."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from palmjax.config import ModelConfig
from palmjax.inference.layer_specs import (
    LEAKY_SLOPE,
    NORM_EPSILON,
    ConvSpec,
    DenseSpec,
    LayerSpecs,
    PoolSpec,
)
from palmjax.models.layers import BinaryConv, BinaryDense, max_pool
from palmjax.models.quantizers import make_quantizers

_POOLED_BIAS = -0.8  # A maximum of four is mostly positive; this starts its sign near even odds.


def initialize_gabor_kernel(key: Array, shape: tuple[int, ...]) -> Array:
    """Returns Gabor filters [k, k, in, out] of four phases, two widths and many orientations."""
    size, features = shape[0], shape[3]
    index = jnp.arange(features)
    phase, frequency = index % 4 * jnp.pi / 2, jnp.where(index // 4 % 2, 0.85, 0.5)
    angle = index // 8 * jnp.pi * 8 / features
    y, x = (jnp.mgrid[:size, :size] - (size - 1) / 2)[..., None, None]
    along, across = x * jnp.cos(angle) + y * jnp.sin(angle), y * jnp.cos(angle) - x * jnp.sin(angle)
    envelope = jnp.exp(-((along / 4.5) ** 2 + (across * frequency / 1.6) ** 2) / 2)
    return jnp.broadcast_to(envelope * jnp.cos(frequency * across + phase), shape)


class _Block(nn.Module):
    """A linear layer, its batch normalization or bias, and its activation."""

    spec: ConvSpec | DenseSpec
    model: ModelConfig
    is_pooled_next: bool
    dtype: Any

    @nn.compact
    def __call__(self, x: Array, train: bool, progress: ArrayLike) -> Array:
        spec, model = self.spec, self.model
        layer = self._make_linear_layer(progress)
        nn.share_scope(self, layer)  # The kernel is stored directly under the block's name.
        x = layer(x if isinstance(spec, ConvSpec) else x.reshape(len(x), -1))
        if spec.pool:
            x = max_pool(x, spec.pool.window, spec.pool.stride)
        if spec.batch_norm:
            gain = model.output_gain if spec.activation == "tanh" else 1.0
            bias = _POOLED_BIAS * (model.binary and self.is_pooled_next)
            x = nn.BatchNorm(
                use_running_average=not train,
                momentum=0.9,
                epsilon=NORM_EPSILON,
                scale_init=nn.initializers.constant(gain),
                bias_init=nn.initializers.constant(bias),
                name="norm",
            )(x)
        else:
            x += self.param("bias", nn.initializers.zeros, (spec.features,))
        return self._apply_activation(x)

    @nn.nowrap
    def _make_linear_layer(self, progress: ArrayLike) -> nn.Module:
        spec, model = self.spec, self.model
        input_quantizer, kernel_quantizer = make_quantizers(
            model.estimator, model.balance_weights, progress
        )
        attributes: dict[str, Any] = {
            "input_quantizer": input_quantizer if spec.binary_input else None,
            "kernel_quantizer": kernel_quantizer if spec.binary_kernel else None,
            "dtype": self.dtype,
        }
        if not spec.binary_kernel:
            attributes["kernel_init"] = nn.initializers.lecun_normal()
        if isinstance(spec, DenseSpec):
            return BinaryDense(spec.features, **attributes)
        if spec.gabor_init:
            attributes["kernel_init"] = initialize_gabor_kernel
        geometry = ("kernel_size", "stride", "padding", "reflect")
        return BinaryConv(
            spec.features, **attributes, **{name: getattr(spec, name) for name in geometry}
        )

    @nn.nowrap
    def _apply_activation(self, x: Array) -> Array:
        match self.spec.activation:
            case "prelu":
                slope = self.param("slope", nn.initializers.constant(0.25), x.shape[-1:])
                return x * jnp.where(x >= 0, 1, slope)
            case "leaky":
                return nn.leaky_relu(x, LEAKY_SLOPE)
            case "relu":
                return nn.relu(x)
            case "tanh":
                return jnp.tanh(x)
        return x


class SequentialNetwork(nn.Module):
    """Applies resolved layer specifications to preprocessed images [n, h, w, c].

    Attributes:
        specs: The layers.
        model: Gives the quantizers and the output gain.
        dtype: The dtype of the products.
    """

    specs: LayerSpecs
    model: ModelConfig
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Array, train: bool = False, progress: ArrayLike = 1.0) -> Array:
        for spec, next_spec in zip(self.specs, (*self.specs[1:], None), strict=True):
            if isinstance(spec, PoolSpec):
                x = max_pool(x, spec.window, spec.stride)
            else:
                is_pooled_next = isinstance(next_spec, PoolSpec)
                block = _Block(spec, self.model, is_pooled_next, self.dtype, name=spec.name)
                x = block(x, train, progress)
        return x
