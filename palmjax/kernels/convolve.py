"""Float convolution, for filter banks and for layers that run without JAX."""

from typing import Any

import numpy as np

from palmjax.kernels import simd
from palmjax.kernels.layout import interleave_rows

_COLUMNS = 4  # Outputs that share each load of the weights.
_MAX_LANES = 64 if simd.TARGET.has_avx512 else 16  # Their sums must stay in registers.


@simd.inlined
def _add_product(inputs: Any, offset: int, weights: Any, total: Any) -> Any:
    return simd.multiply_add(simd.broadcast(inputs, offset, total), weights, total)


@simd.kernel
def _convolve_maps(
    inputs: Any, weights: Any, size: int, stride: int, lanes: Any, outputs: Any
) -> None:
    _, height, width, channels = inputs.shape
    _, rows, columns, features = outputs.shape
    row_taps, step = size * channels, stride * channels
    for image in range(len(inputs)):
        for block in range(len(weights)):
            for y in range(rows):
                for start in range(0, columns, _COLUMNS):
                    x = min(start, columns - _COLUMNS)  # The last group may overlap.
                    a = b = c = d = simd.fill(0.0, lanes)
                    for dy in range(size):
                        pixel = (image * height + y * stride + dy) * width + x * stride
                        first_tap = (block * size + dy) * row_taps
                        for tap in range(row_taps):
                            w = simd.load(weights, (first_tap + tap) * len(lanes), lanes)
                            offset = pixel * channels + tap
                            a = _add_product(inputs, offset, w, a)
                            b = _add_product(inputs, offset + step, w, b)
                            c = _add_product(inputs, offset + 2 * step, w, c)
                            d = _add_product(inputs, offset + 3 * step, w, d)
                    offset = ((image * rows + y) * columns + x) * features + block * len(lanes)
                    simd.store(outputs, offset, a)
                    simd.store(outputs, offset + features, b)
                    simd.store(outputs, offset + 2 * features, c)
                    simd.store(outputs, offset + 3 * features, d)


class Convolution:
    """Cross-correlation of float feature maps with a fixed kernel, without padding.

    Args:
        kernel: [size, size, channels, features].
        stride: The step between outputs, in both directions.
    """

    def __init__(self, kernel: np.ndarray, stride: int) -> None:
        self._size, _, self._channels, self._features = kernel.shape
        self._stride = stride
        lanes = min(next((n for n in (16, 32) if self._features <= n), _MAX_LANES), _MAX_LANES)
        self._lanes = simd.make_constant(lanes)
        self._weights = interleave_rows(
            kernel.reshape(-1, self._features).T.astype(np.float32), lanes
        )

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Maps [n, h, w, channels] to float32 [n, rows, columns, features].

        Raises:
            ValueError: If `channels` differs from the kernel's, or `columns` would be under 4.
        """
        rows, columns = ((side - self._size) // self._stride + 1 for side in inputs.shape[1:3])
        if inputs.shape[3] != self._channels or columns < _COLUMNS:
            raise ValueError(
                f"inputs has shape {inputs.shape}; expected {self._channels} channels and a width "
                f"that gives at least {_COLUMNS} outputs."
            )
        padded_features = len(self._weights) * len(self._lanes)
        outputs = np.empty((len(inputs), rows, columns, padded_features), np.float32)
        inputs = np.ascontiguousarray(inputs, np.float32)
        _convolve_maps(inputs, self._weights, self._size, self._stride, self._lanes, outputs)
        return outputs[..., : self._features]
