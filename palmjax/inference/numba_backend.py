"""Runs an inference graph on the CPU kernels.

Real maps are [n, h, w, channels]. Maps of signs are packed, as uint32 [n, h, w, words].
"""

import functools
from collections.abc import Callable

import numpy as np

from palmjax.inference import graph
from palmjax.kernels.convolve import Convolution
from palmjax.kernels.xnor import BinaryConvolution, or_pool

Stage = Callable[[np.ndarray], np.ndarray]

_WORD_BITS = 32
_MIN_CONVOLUTION_SIDE = 4  # The float kernel computes four columns at a time.


def compile_graph(layers: graph.Graph) -> Callable[[np.ndarray], list[np.ndarray]]:
    """Prepares a graph for execution.

    Returns:
        A thread-safe function from preprocessed images, float32 [n, size, size, channels], to
        the output of each layer.

    Raises:
        PalmjaxError: If the graph has an operation that this backend does not implement.
    """
    stages = [[_compile_operation(operation) for operation in layer] for layer in layers]

    def run_graph(x: np.ndarray) -> list[np.ndarray]:
        outputs = []
        for layer in stages:
            for stage in layer:
                x = stage(x)
            outputs.append(x)
        return outputs

    return run_graph


def _compile_operation(operation: graph.Operation) -> Stage:
    match operation:
        case graph.Convolve(binary_input=True):
            return _compile_binary_convolution(operation)
        case graph.Convolve():
            return _compile_float_convolution(operation)
        case graph.MaxPool(window, stride, binary_input):
            pool = or_pool if binary_input else _max_pool
            return functools.partial(pool, window=window, stride=stride)
        case graph.NegateSigns(mask):
            words = np.packbits(_pad_channels(mask, _WORD_BITS), bitorder="little").view(np.uint32)
            return lambda x: x ^ words
        case graph.Affine(scale, offset):
            return lambda x: x * scale + offset
        case graph.Rectify(None):
            return lambda x: np.maximum(x, 0, out=x)
        case graph.Rectify(slope) if slope is not None:
            return lambda x: np.where(x >= 0, x, x * slope)
        case graph.Tanh():
            return np.tanh
    raise graph.make_unsupported_operation_error(operation, "Numba")


def _compile_binary_convolution(operation: graph.Convolve) -> Stage:
    if operation.pad_value is not None:  # The kernel pads with -1 itself.
        return BinaryConvolution(
            operation.kernel, operation.stride, operation.padding, operation.threshold
        )
    convolution = BinaryConvolution(operation.kernel, operation.stride, 0, operation.threshold)
    return lambda x: convolution(_pad_input(x, operation))


def _compile_float_convolution(operation: graph.Convolve) -> Stage:
    kernel, side = operation.numeric_kernel, operation.output_side
    if operation.threshold is None:
        correlate = _make_correlator(kernel, operation)
        bias = np.float32(0) if operation.bias is None else operation.bias
        return lambda x: correlate(_pad_input(x, operation)) + bias

    # Channels that are never set fill the last unit, so that whole rows are compared and packed.
    unit = np.dtype(np.uint16 if kernel.shape[3] <= 16 else np.uint32)
    correlate = _make_correlator(_pad_channels(kernel, 8 * unit.itemsize), operation)
    thresholds = _pad_channels(operation.threshold, 8 * unit.itemsize, np.inf)
    thresholds = np.tile(thresholds, side).astype(np.float32)

    def compute_signs(x: np.ndarray) -> np.ndarray:
        sums = correlate(_pad_input(x, operation)).reshape(-1, len(thresholds))
        units = np.packbits(sums >= thresholds, bitorder="little").view(unit)
        return units.astype(np.uint32, copy=False).reshape(len(x), side, side, -1)

    return compute_signs


def _make_correlator(kernel: np.ndarray, operation: graph.Convolve) -> Stage:
    if operation.output_side >= _MIN_CONVOLUTION_SIDE:
        return Convolution(kernel, operation.stride)
    # In float64, so that BLAS's rounding, which depends on the batch size, changes no code.
    matrix = kernel.transpose(2, 0, 1, 3).reshape(-1, kernel.shape[3]).astype(float)

    def multiply_windows(x: np.ndarray) -> np.ndarray:
        windows = _extract_windows(x, len(kernel), operation.stride)
        products = windows.reshape(-1, len(matrix)) @ matrix
        return products.reshape(*windows.shape[:3], -1).astype(np.float32)

    return multiply_windows


def _extract_windows(x: np.ndarray, window: int, stride: int) -> np.ndarray:
    """Maps [n, h, w, c] to a view [n, rows, columns, c, window, window]."""
    return np.lib.stride_tricks.sliding_window_view(x, (window, window), (1, 2))[
        :, ::stride, ::stride
    ]


def _max_pool(x: np.ndarray, window: int, stride: int) -> np.ndarray:
    return _extract_windows(x, window, stride).max((4, 5))


def _pad_input(x: np.ndarray, operation: graph.Convolve) -> np.ndarray:
    if not operation.padding:
        return x
    widths = [(0, 0), *[(operation.padding, operation.padding)] * 2, (0, 0)]
    if operation.pad_value is None:
        return np.pad(x, widths, "reflect")
    return np.pad(x, widths, constant_values=operation.pad_value)


def _pad_channels(values: np.ndarray, multiple: int, fill: float = 0) -> np.ndarray:
    widths = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % multiple)]
    return np.pad(values, widths, constant_values=fill)
