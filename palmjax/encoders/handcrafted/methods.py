"""The ten coding methods: a filter bank, a coding rule, and a pointwise cost.

A coding rule maps responses [..., filters] to bits, bool [..., planes]. The rules take NumPy and
JAX arrays alike.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from palmjax.config import ModelConfig
from palmjax.encoders.handcrafted import filters
from palmjax.encoders.handcrafted.costs import HammingCost, PointCost, PointToAreaCost, TableCost

_ORIENTATION_PAIRS = np.array(list(itertools.combinations(range(6), 2)))
_FUSION_ANGLES = np.arange(4) * np.pi / 4


@dataclass(frozen=True)
class CodingMethod:
    """A handcrafted palmprint code.

    Attributes:
        title: The name in the literature.
        make_bank: Takes the `bank_settings` by keyword, and returns [size, size, filters].
        encode_responses: The coding rule.
        cost: The cost of one point of a probe against one of a gallery code.
        bank_settings: The names of the fields of `ModelConfig` that the filters depend on.
    """

    title: str
    make_bank: Callable[..., np.ndarray]
    encode_responses: Callable[[Any], Any]
    cost: PointCost
    bank_settings: tuple[str, ...] = ()

    def make_filters(self, model: ModelConfig) -> np.ndarray:
        """Returns the filter bank for the settings in `model`."""
        return self.make_bank(**{key: getattr(model, key) for key in self.bank_settings})


def _unpack_digits(states: Any, digit_count: int) -> Any:
    return (states[..., None] >> np.arange(digit_count) & 1).astype(bool)


def _compute_angular_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the circular difference between indices of the six orientations."""
    return np.minimum((a - b) % 6, (b - a) % 6)


def _gather_responses(responses: Any, indices: Any) -> Any:
    return responses.__array_namespace__().take_along_axis(responses, indices, axis=-1)


def _encode_signs(responses: Any) -> Any:
    return responses < 0


def _encode_strongest_phase(responses: Any) -> Any:
    count = responses.shape[-1] // 2
    magnitudes = responses[..., :count] ** 2 + responses[..., count:] ** 2
    strongest = magnitudes.argmax(-1, keepdims=True)
    return _gather_responses(responses, strongest + np.array([0, count])) < 0


def _encode_orientation_ring(responses: Any) -> Any:
    """Returns three bits whose Hamming distance is the angular distance of the orientations."""
    return (responses.argmin(-1, keepdims=True) - np.arange(1, 4)) % 6 < 3


def _encode_orientations(responses: Any) -> Any:
    """Returns the dominant orientation in each bank of six filters."""
    *shape, filter_count = responses.shape
    orientations = responses.reshape(*shape, filter_count // 6, 6).argmin(-1)
    return _unpack_digits(orientations, 3).reshape(*shape, filter_count // 2)


def _encode_orientation_pair(responses: Any) -> Any:
    return _unpack_digits(responses[..., _ORIENTATION_PAIRS].sum(-1).argmin(-1), 4)


def _make_orientation_pair_table() -> np.ndarray:
    """Returns 1 - exp(-1.6 x angular distance) for the better pairing, in sevenths."""
    pairs = _ORIENTATION_PAIRS
    angles = _compute_angular_distance(pairs[:, None, :, None], pairs[None, :, None, :])
    similarity = np.exp(-1.6 * angles)
    straight = similarity[..., 0, 0] + similarity[..., 1, 1]
    crossed = similarity[..., 0, 1] + similarity[..., 1, 0]
    return np.rint(7 * (1 - np.maximum(straight, crossed) / 2)).astype(int)


def _encode_orientation_and_side(responses: Any) -> Any:
    orientation = responses.argmin(-1)
    neighbors = _gather_responses(responses, (orientation[..., None] + np.array([1, -1])) % 6)
    return _unpack_digits(2 * orientation + (neighbors[..., 0] < neighbors[..., 1]), 4)


def _make_orientation_and_side_table() -> np.ndarray:
    orientation, side = np.divmod(np.arange(12), 2)
    angles = _compute_angular_distance(orientation[:, None], orientation[None])
    return np.where(angles == 0, side[:, None] != side[None], angles)


_DCC_COST = TableCost(_make_orientation_and_side_table())

CODING_METHODS = {
    method.title.lower(): method
    for method in (
        CodingMethod(
            "PalmCode",
            functools.partial(filters.make_circular_gabor_bank, _FUSION_ANGLES[1:2]),
            _encode_signs,
            HammingCost(2),
            bank_settings=("gabor_sigma",),
        ),
        CodingMethod("OrdinalCode", filters.make_ordinal_bank, _encode_signs, HammingCost(3)),
        CodingMethod(
            "FusionCode",
            functools.partial(filters.make_circular_gabor_bank, _FUSION_ANGLES),
            _encode_strongest_phase,
            HammingCost(2),
            bank_settings=("gabor_sigma",),
        ),
        CodingMethod("CompCode", filters.make_line_bank, _encode_orientation_ring, HammingCost(3)),
        CodingMethod("RLOC", filters.make_radon_bank, _encode_orientations, PointToAreaCost()),
        CodingMethod(
            "HOC",
            lambda: np.dstack([filters.make_line_bank(half=half) for half in (1, -1)]),
            _encode_orientations,
            TableCost(1 - np.eye(6, dtype=int), field_count=2),
        ),
        CodingMethod(
            "DOC",
            filters.make_line_bank,
            _encode_orientation_pair,
            TableCost(_make_orientation_pair_table()),
        ),
        CodingMethod("DCC", filters.make_line_bank, _encode_orientation_and_side, _DCC_COST),
        CodingMethod(
            "DRCC",
            lambda: filters.blur_bank(filters.make_line_bank()),
            _encode_orientation_and_side,
            _DCC_COST,
        ),
        CodingMethod("BOCV", filters.make_line_bank, _encode_signs, HammingCost(6)),
    )
}
