"""The base of encoders that apply fixed filters, on the host or in JAX."""

import abc
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from palmjax.config import ModelConfig
from palmjax.encoders.base import Encoder
from palmjax.inference.tensors import Tensors
from palmjax.kernels.convolve import Convolution
from palmjax.kernels.threads import map_slices_in_parallel

# Maps NumPy or JAX images [n, h, w, 1] to responses [n, h / stride, w / stride, filters].
FilterFn = Callable[[Any], Any]

_ACCELERATOR_BATCH_SIZE = 512


def _filter_with_reflection(convolution: Callable, size: int, stride: int, images: Any) -> Any:
    margin = size - stride
    edges = (margin // 2, margin - margin // 2)
    xp = images.__array_namespace__()
    return convolution(xp.pad(images, [(0, 0), edges, edges, (0, 0)], mode="reflect"))


def make_filter_fn(bank: np.ndarray, stride: int, convolution_type: Any = Convolution) -> FilterFn:
    """Makes a function that applies `bank` [size, size, filters], padding by reflection."""
    convolution = convolution_type(bank[:, :, None], stride)
    return functools.partial(_filter_with_reflection, convolution, len(bank), stride)


class FilterBankEncoder(Encoder):
    """An encoder whose `_compute_templates` is written once for NumPy and JAX arrays.

    The two forms round sums differently, so a response that is nearly tied can give another bit.
    """

    def __init__(
        self, config: ModelConfig, tensors: Tensors, banks: Sequence[np.ndarray], stride: int
    ) -> None:
        super().__init__(config, tensors)
        self._banks, self._stride = banks, stride
        self._filter_fns = [make_filter_fn(bank, stride) for bank in banks]
        self._device_fn: Callable[[np.ndarray], np.ndarray] | None = None

    def to_accelerator(self) -> Encoder:
        from palmjax.encoders.handcrafted import device
        from palmjax.models.inference import make_apply_fn

        fns = [make_filter_fn(bank, self._stride, device.make_convolution) for bank in self._banks]
        encoder = copy.copy(self)
        encoder.batch_size = _ACCELERATOR_BATCH_SIZE
        encoder._device_fn = make_apply_fn(lambda _, rois: self._compute_templates(fns, rois), None)
        return encoder

    def _encode_batch(self, rois: np.ndarray) -> np.ndarray:
        if self._device_fn:
            return self._device_fn(rois)
        tap_count = sum(bank.size for bank in self._banks)
        parts = map_slices_in_parallel(
            lambda rows: self._compute_templates(self._filter_fns, rois[rows]),
            len(rois),
            (self.config.size // self._stride) ** 2 * tap_count,
        )
        return np.concatenate(parts)

    @abc.abstractmethod
    def _compute_templates(self, filter_fns: Sequence[FilterFn], rois: Any) -> Any:
        """Maps uint8 [n, size, size, 1] to templates, given a function for each bank."""
