"""Layer specifications: a sequential network as data, from which all of its forms are derived."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from palmjax.config import ModelConfig
from palmjax.errors import PalmjaxError, make_unknown_name_error

NORM_EPSILON = 1e-5
LEAKY_SLOPE = 0.2

ActivationName = Literal["prelu", "leaky", "relu", "tanh", "none"]
Shape = tuple[int, int, int]


@dataclass(frozen=True)
class PoolSpec:
    """Max pooling over square windows, without padding."""

    window: int = 2
    stride: int = 1


@dataclass(frozen=True)
class WeightSpec:
    """A linear map, its batch normalization or bias, and its activation.

    Attributes:
        name: The prefix of the layer's tensors.
        features: The number of output channels.
        activation: The function that ends the layer.
        batch_norm: Whether batch normalization follows the linear map. Otherwise a bias does.
        pretrained: Whether the layer belongs to the ImageNet backbone.
        binary_kernel: Whether the weights are signs. `resolve_layer_specs` sets it.
        binary_input: Whether the layer takes the signs of its input. Likewise.
        pool: Pooling between the linear map and the normalization. Likewise.
    """

    name: str
    features: int
    activation: ActivationName
    _: dataclasses.KW_ONLY
    batch_norm: bool = True
    pretrained: bool = False
    binary_kernel: bool = False
    binary_input: bool = False
    pool: PoolSpec | None = None


@dataclass(frozen=True)
class DenseSpec(WeightSpec):
    """A dense layer. It reads a feature map in the order rows, columns, channels."""


@dataclass(frozen=True, kw_only=True)
class ConvSpec(WeightSpec):
    """A square convolution.

    Attributes:
        kernel_size: The side of the kernel.
        stride: The stride along both axes.
        padding: The padding on each side.
        reflect: Whether it pads by reflection. Otherwise it pads with `pad_value`.
        gabor_init: Whether the initial kernel is a Gabor bank.
    """

    kernel_size: int = 3
    stride: int = 1
    padding: int = 1
    reflect: bool = False
    gabor_init: bool = False

    @property
    def pad_value(self) -> int:
        """0, or -1 for a binary input, in which zero has no representation."""
        return -1 if self.binary_input else 0


LayerSpec = ConvSpec | DenseSpec | PoolSpec
LayerSpecs = tuple[LayerSpec, ...]


def resolve_layer_specs(specs: LayerSpecs, model: ModelConfig) -> LayerSpecs:
    """Applies `model.binary`, `model.float_layers` and `model.pool_before_norm` to `specs`.

    Raises:
        PalmjaxError: If `model.float_layers` names no layer, or a pretrained layer would be binary.
    """
    names = [spec.name for spec in specs if not isinstance(spec, PoolSpec)]
    for name in set(model.float_layers) - set(names):
        raise make_unknown_name_error("layer in config.model.float_layers", name, names)

    resolved: list[LayerSpec] = []
    for spec in specs:
        if not isinstance(spec, PoolSpec):
            resolved.append(_binarize_spec(spec, model, spec.name == names[0]))
        elif model.pool_before_norm and resolved and _can_absorb_pool(resolved[-1]):
            resolved[-1] = dataclasses.replace(resolved[-1], pool=spec)  # type: ignore[arg-type]
        else:
            resolved.append(spec)
    return tuple(resolved)


def _can_absorb_pool(spec: LayerSpec) -> bool:
    return isinstance(spec, ConvSpec) and spec.batch_norm and spec.pool is None


def _binarize_spec(spec: ConvSpec | DenseSpec, model: ModelConfig, is_first: bool) -> LayerSpec:
    if not model.binary:
        return spec
    if spec.pretrained:
        raise PalmjaxError(
            f"model.name={model.name!r} starts from float ImageNet weights; got model.binary=True."
        )
    is_binary = spec.name not in model.float_layers
    return dataclasses.replace(
        spec,
        # The sign of a ReLU is always +1, so a binary network uses PReLU instead.
        activation="prelu" if spec.activation == "relu" else spec.activation,
        binary_kernel=is_binary,
        binary_input=is_binary and not is_first,
    )


def split_frozen_layers(specs: LayerSpecs, model: ModelConfig) -> tuple[LayerSpecs, LayerSpecs]:
    """Splits `specs` into the frozen backbone, which may be empty, and the trained layers."""
    is_trained = [isinstance(spec, WeightSpec) and not spec.pretrained for spec in specs]
    frozen_count = is_trained.index(True) if model.freeze_trunk and has_backbone(specs) else 0
    return specs[:frozen_count], specs[frozen_count:]


def has_backbone(specs: LayerSpecs | None) -> bool:
    """Returns whether a network starts with ImageNet's layers."""
    return any(isinstance(spec, WeightSpec) and spec.pretrained for spec in specs or ())


def infer_layer_shapes(
    specs: LayerSpecs, model: ModelConfig
) -> Iterator[tuple[LayerSpec, Shape, Shape]]:
    """Yields each layer with its input shape and output shape, as (height, width, channels).

    Raises:
        PalmjaxError: If `model.size` is too small for the network.
    """
    input_shape: Shape = (model.size, model.size, model.channels)
    for spec in specs:
        side, pool = _infer_unpooled_side(spec, input_shape[0]), _get_pool(spec)
        side = (side - pool.window) // pool.stride + 1
        if side < 1:
            raise PalmjaxError(f"config.model.size={model.size} is too small for {model.name}.")
        output_shape = (side, side, input_shape[2] if isinstance(spec, PoolSpec) else spec.features)
        yield spec, input_shape, output_shape
        input_shape = output_shape


def _infer_unpooled_side(spec: LayerSpec, input_side: int) -> int:
    if isinstance(spec, ConvSpec):
        return (input_side + 2 * spec.padding - spec.kernel_size) // spec.stride + 1
    return 1 if isinstance(spec, DenseSpec) else input_side


def _get_pool(spec: LayerSpec) -> PoolSpec:
    return spec if isinstance(spec, PoolSpec) else spec.pool or PoolSpec(1, 1)


def infer_kernel_shapes(
    specs: LayerSpecs, model: ModelConfig
) -> dict[ConvSpec | DenseSpec, tuple[int, ...]]:
    """Returns each kernel's shape: [k, k, in, out] for a convolution, or [in, out]."""
    shapes: dict[ConvSpec | DenseSpec, tuple[int, ...]] = {}
    for spec, input_shape, _ in infer_layer_shapes(specs, model):
        if isinstance(spec, ConvSpec):
            shapes[spec] = (spec.kernel_size, spec.kernel_size, input_shape[2], spec.features)
        elif isinstance(spec, DenseSpec):
            shapes[spec] = (math.prod(input_shape), spec.features)
    return shapes


def count_weights_and_macs(specs: LayerSpecs, model: ModelConfig) -> dict[str, int]:
    """Counts kernel "weights", one image's "macs", and the "flops" of those that are not XNOR."""
    kernel_shapes = infer_kernel_shapes(specs, model)
    counts = {"weights": 0, "macs": 0, "flops": 0}
    for spec, input_shape, _ in infer_layer_shapes(specs, model):
        if not isinstance(spec, PoolSpec):
            weight_count = math.prod(kernel_shapes[spec])
            mac_count = weight_count * _infer_unpooled_side(spec, input_shape[0]) ** 2
            counts["weights"] += weight_count
            counts["macs"] += mac_count
            counts["flops"] += 0 if spec.binary_input else 2 * mac_count
    return counts
