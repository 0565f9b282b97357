"""The inference graph: layer specifications and tensors, lowered once to a list of operations.

All padding and folding is decided here. A value is a batch of feature maps, either of real
numbers or of signs; a backend chooses their layout. A dense layer is a convolution whose kernel
covers its input.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from palmjax.config import ModelConfig
from palmjax.errors import PalmjaxError
from palmjax.inference.layer_specs import (
    LEAKY_SLOPE,
    ConvSpec,
    DenseSpec,
    LayerSpecs,
    PoolSpec,
    Shape,
    WeightSpec,
    infer_layer_shapes,
)
from palmjax.inference.tensors import Tensors
from palmjax.inference.weights import (
    check_weights,
    fold_batch_norm,
    fold_into_threshold,
    unpack_signs,
)


@dataclass(frozen=True)
class Convolve:
    """Pads, correlates with `kernel`, and then adds `bias` or compares with `threshold`.

    Attributes:
        kernel: [k, k, in, out]: float32, or bool with True for +1 and False for -1.
        input_side: The side of the input before padding.
        stride: The stride along both axes.
        padding: The padding on each side.
        pad_value: The value of the padding, or None for reflection.
        binary_input: Whether the input is signs.
        bias: float32 [out], or None.
        threshold: [out], or None. With it, the output is signs: +1 where sum >= threshold.
    """

    kernel: np.ndarray
    input_side: int
    stride: int
    padding: int
    pad_value: int | None
    binary_input: bool
    bias: np.ndarray | None = None
    threshold: np.ndarray | None = None

    @property
    def output_side(self) -> int:
        """The side of the output."""
        return (self.input_side + 2 * self.padding - len(self.kernel)) // self.stride + 1

    @property
    def numeric_kernel(self) -> np.ndarray:
        """The kernel as float32, or as int8 if it is binary."""
        return self.kernel.astype(np.int8) * 2 - 1 if self.kernel.dtype == bool else self.kernel


@dataclass(frozen=True)
class MaxPool:
    """Max pooling without padding, of signs if `binary_input`."""

    window: int
    stride: int
    binary_input: bool


@dataclass(frozen=True)
class NegateSigns:
    """Negates the channels of a map of signs that are set in `mask`, bool [channels]."""

    mask: np.ndarray


@dataclass(frozen=True)
class Affine:
    """`x * scale + offset`, with both [channels]."""

    scale: np.ndarray
    offset: np.ndarray


@dataclass(frozen=True)
class Rectify:
    """ReLU, with `slope` (a scalar or [channels]) below 0 unless that is None."""

    slope: np.ndarray | None


@dataclass(frozen=True)
class Tanh:
    """The hyperbolic tangent."""


Operation = Convolve | MaxPool | NegateSigns | Affine | Rectify | Tanh
Graph = list[list[Operation]]  # The operations of each layer.


def build_graph(specs: LayerSpecs, model: ModelConfig, tensors: Tensors) -> Graph:
    """Lowers resolved layer specifications and their tensors.

    Returns:
        For each of `specs`, its operations. The input is preprocessed images.

    Raises:
        PalmjaxError: If a tensor is missing or has another shape.
    """
    check_weights(specs, model, tensors)
    graph = []
    for index, (spec, input_shape, _) in enumerate(infer_layer_shapes(specs, model)):
        consumers = [later for later in specs[index + 1 :] if isinstance(later, WeightSpec)]
        emits_signs = bool(consumers) and consumers[0].binary_input
        if isinstance(spec, PoolSpec):
            graph.append(list(_lower_pool(spec, emits_signs)))
        else:
            lower_layer = _lower_sign_layer if emits_signs else _lower_real_layer
            graph.append(
                list(
                    lower_layer(
                        spec, _load_kernel(spec, input_shape, tensors), input_shape[0], tensors
                    )
                )
            )
    return graph


def make_unsupported_operation_error(operation: object, backend: str) -> PalmjaxError:
    """Returns the error of a `backend` that has no implementation of `operation`."""
    return PalmjaxError(f"The {backend} backend has no operation {type(operation).__name__}.")


def _load_kernel(spec: ConvSpec | DenseSpec, input_shape: Shape, tensors: Tensors) -> np.ndarray:
    size = spec.kernel_size if isinstance(spec, ConvSpec) else input_shape[0]
    shape = (size, size, input_shape[2], spec.features)
    if spec.binary_kernel:
        return unpack_signs(tensors, spec.name, shape)
    return tensors[f"{spec.name}/kernel"].reshape(shape)


def _make_convolve(
    spec: ConvSpec | DenseSpec, kernel: np.ndarray, side: int, **epilogue: np.ndarray
) -> Convolve:
    if isinstance(spec, DenseSpec):
        return Convolve(kernel, side, 1, 0, 0, spec.binary_input, **epilogue)
    pad_value = None if spec.reflect else spec.pad_value
    return Convolve(
        kernel, side, spec.stride, spec.padding, pad_value, spec.binary_input, **epilogue
    )


def _lower_pool(pool: PoolSpec | None, binary_input: bool) -> Iterator[Operation]:
    if pool:
        yield MaxPool(pool.window, pool.stride, binary_input)


def _lower_sign_layer(
    spec: ConvSpec | DenseSpec, kernel: np.ndarray, side: int, tensors: Tensors
) -> Iterator[Operation]:
    flip, threshold = fold_into_threshold(tensors, spec)
    if spec.pool is None:
        kernel = kernel ^ flip if spec.binary_kernel else np.where(flip, -kernel, kernel)
        yield _make_convolve(spec, kernel, side, threshold=threshold)
        return
    # -max(sums) >= threshold holds where no sum exceeds -threshold.
    yield _make_convolve(spec, kernel, side, threshold=np.where(flip, -threshold, threshold))
    yield from _lower_pool(spec.pool, binary_input=True)
    if flip.any():
        yield NegateSigns(flip)


def _lower_real_layer(
    spec: ConvSpec | DenseSpec, kernel: np.ndarray, side: int, tensors: Tensors
) -> Iterator[Operation]:
    scale, offset = fold_batch_norm(tensors, spec)
    if spec.binary_kernel or spec.pool:
        yield _make_convolve(spec, kernel, side)
        yield from _lower_pool(spec.pool, binary_input=False)
        yield Affine(scale, offset)
    else:
        scaled_kernel = (kernel * scale).astype(np.float32)
        yield _make_convolve(spec, scaled_kernel, side, bias=offset.astype(np.float32))

    match spec.activation:
        case "relu":
            yield Rectify(None)
        case "leaky":
            yield Rectify(np.full(spec.features, LEAKY_SLOPE, np.float32))
        case "prelu":
            yield Rectify(tensors[f"{spec.name}/slope"])
        case "tanh":
            yield Tanh()
