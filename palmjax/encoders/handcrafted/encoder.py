"""The encoder of the coding methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from palmjax.config import ModelConfig
from palmjax.encoders.handcrafted.distance import ShiftDistance
from palmjax.encoders.handcrafted.filter_bank_encoder import FilterBankEncoder, FilterFn
from palmjax.encoders.handcrafted.methods import CODING_METHODS
from palmjax.inference.tensors import Tensors
from palmjax.kernels.shifted import SIDE

STRIDE = 4


class HandcraftedEncoder(FilterBankEncoder):
    """A coding method. A template is planes of 32 rows of 32 bits. Distances span [0, 1]."""

    def __init__(self, config: ModelConfig, tensors: Tensors) -> None:
        self._method = CODING_METHODS[config.name]
        bank = self._method.make_filters(config)
        super().__init__(config, tensors, [bank], STRIDE)
        plane_count = len(self._method.encode_responses(bank[0, 0]))
        self.distance = ShiftDistance(self._method.cost, plane_count, config.shifts)

    def unpack_local_bits(self, template: np.ndarray) -> np.ndarray:
        return np.moveaxis(np.unpackbits(template, bitorder="little").reshape(-1, SIDE, SIDE), 0, 2)

    def _compute_templates(self, filter_fns: Sequence[FilterFn], rois: Any) -> Any:
        planes = self._method.encode_responses(filter_fns[0](rois)).transpose(0, 3, 1, 2)
        xp = rois.__array_namespace__()
        return xp.packbits(planes.reshape(len(rois), -1), axis=1, bitorder="little")
