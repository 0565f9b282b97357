"""The pointwise costs of the coding methods, written as terms for the shift matcher.

Codes are bit planes: uint32 [n, planes, 32], with one row in each word.
"""

import abc
import functools

import numpy as np

from palmjax.kernels.shifted import CostTerms


class PointCost(abc.ABC):
    """The cost of a probe's point against a gallery code's point.

    Attributes:
        terms: The gallery plane and the weight of each term.
        is_symmetric: Whether exchanging the probe and the gallery code leaves the cost unchanged.
    """

    terms: CostTerms
    is_symmetric = True

    @abc.abstractmethod
    def make_probe_masks(self, codes: np.ndarray) -> np.ndarray:
        """Returns uint32 [n, 2, terms, 32]: where each term costs if its plane is clear or set."""

    @abc.abstractmethod
    def make_gallery_planes(self, codes: np.ndarray) -> np.ndarray:
        """Returns the planes that the terms read, uint32 [n, planes, 32]."""


def _encode_one_hot(codes: np.ndarray, state_count: int, field_count: int = 1) -> np.ndarray:
    """Converts the planes of each field's binary digits to a plane for each of its states."""
    count, plane_count, side = codes.shape
    fields = codes.reshape(count, field_count, 1, plane_count // field_count, side)
    digits = np.arange(state_count)[:, None] >> np.arange(fields.shape[3]) & 1
    matches = np.where(digits[..., None] == 1, fields, ~fields)
    return np.bitwise_and.reduce(matches, axis=3).reshape(count, field_count * state_count, side)


def _make_masks_for_set_bits(masks: np.ndarray) -> np.ndarray:
    return np.stack([np.zeros_like(masks), masks], axis=1)


class HammingCost(PointCost):
    """The number of planes that differ."""

    def __init__(self, plane_count: int) -> None:
        self.terms = CostTerms(np.arange(plane_count), np.ones(plane_count, int), plane_count)

    def make_probe_masks(self, codes: np.ndarray) -> np.ndarray:
        return np.stack([codes, ~codes], axis=1)

    def make_gallery_planes(self, codes: np.ndarray) -> np.ndarray:
        return codes


class TableCost(PointCost):
    """The sum over `field_count` numbered states of `table[probe state, gallery state]`."""

    def __init__(self, table: np.ndarray, field_count: int = 1) -> None:
        self._state_count, self._field_count = len(table), field_count
        max_cost = int(table.max())
        # There is a term for each gallery state and each binary digit of its cost.
        fields, states, digits = np.indices((field_count, len(table), max_cost.bit_length()))
        self._probe_planes = [
            field * len(table) + np.flatnonzero(table[:, state] >> digit & 1)
            for field, state, digit in np.ndindex(fields.shape)
        ]
        plane_indices = (fields * len(table) + states).ravel()
        self.terms = CostTerms(plane_indices, 1 << digits.ravel(), max_cost * field_count)

    def make_probe_masks(self, codes: np.ndarray) -> np.ndarray:
        one_hot = self.make_gallery_planes(codes)
        masks = [np.bitwise_or.reduce(one_hot[:, planes], axis=1) for planes in self._probe_planes]
        return _make_masks_for_set_bits(np.stack(masks, axis=1))

    def make_gallery_planes(self, codes: np.ndarray) -> np.ndarray:
        return _encode_one_hot(codes, self._state_count, self._field_count)


class PointToAreaCost(PointCost):
    """1 unless the probe has the gallery point's orientation there or at a 4-neighbor."""

    terms = CostTerms(np.arange(6), np.ones(6, int), 1)
    is_symmetric = False

    def make_probe_masks(self, codes: np.ndarray) -> np.ndarray:
        one_hot = self.make_gallery_planes(codes)
        padded = np.pad(one_hot, [(0, 0), (0, 0), (1, 1)])
        neighbors = [one_hot, one_hot << 1, one_hot >> 1, padded[..., 2:], padded[..., :-2]]
        return _make_masks_for_set_bits(~functools.reduce(np.bitwise_or, neighbors))

    def make_gallery_planes(self, codes: np.ndarray) -> np.ndarray:
        return _encode_one_hot(codes, 6)
