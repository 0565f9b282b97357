"""A small reconstruction of PalmNet: PCA filters, selected Gabor filters, and block histograms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from palmjax.config import ModelConfig
from palmjax.encoders.distance import Distance
from palmjax.encoders.handcrafted.filter_bank_encoder import (
    FilterBankEncoder,
    FilterFn,
    make_filter_fn,
)
from palmjax.encoders.handcrafted.filters import make_line_bank
from palmjax.inference.tensors import Tensors, get_checked_tensor

if TYPE_CHECKING:
    import jax

ROI_SIZE = 64
PCA_FILTER_COUNT, PCA_SIZE = 6, 9
GABOR_FILTER_COUNT, GABOR_SIZE = 6, 17
BLOCK_SIDE, BLOCKS_PER_SIDE = 12, 5  # A block's count of pixels fits in a byte.

_BIN_COUNT = 2**GABOR_FILTER_COUNT
_HISTOGRAM_COUNT = PCA_FILTER_COUNT * BLOCKS_PER_SIDE**2
_GABOR_FREQUENCIES = (0.7, 1.0, 1.4)
_MAX_FIT_IMAGES = 200


def _apply_cascade(filter_fns: Sequence[FilterFn], rois: Any) -> Any:
    """Applies the second bank to each response of the first, as [n * first, h, w, second]."""
    first, second = filter_fns
    return second(first(rois).transpose(0, 3, 1, 2).reshape(-1, *rois.shape[1:]))


def fit_palmnet(rois: np.ndarray) -> dict[str, np.ndarray]:
    """Fits both filter banks, without labels.

    Args:
        rois: Training ROIs, uint8 [n, 64, 64, 1].

    Returns:
        The model's tensors: "pca" [9, 9, 6] and "gabor" [17, 17, 6].
    """
    rois = rois[:: -(-len(rois) // _MAX_FIT_IMAGES)]
    patches = sliding_window_view(rois[..., 0], (PCA_SIZE, PCA_SIZE), (1, 2))[:, ::3, ::3]
    patches = patches.reshape(-1, PCA_SIZE**2).astype(float)
    patches -= patches.mean(1, keepdims=True)
    components = np.linalg.eigh(patches.T @ patches)[1][:, ::-1][:, :PCA_FILTER_COUNT]
    pca = components.reshape(PCA_SIZE, PCA_SIZE, -1)

    # For each orientation, keep the frequency that most often has the strongest response.
    banks = np.stack([make_line_bank(frequency=f, size=GABOR_SIZE) for f in _GABOR_FREQUENCIES], -1)
    candidates = banks.reshape(GABOR_SIZE, GABOR_SIZE, -1)
    responses = _apply_cascade([make_filter_fn(bank, 1) for bank in (pca, candidates)], rois[::4])
    votes = np.bincount(np.abs(responses).argmax(-1).ravel(), minlength=candidates.shape[2])
    frequency_indices = votes.reshape(GABOR_FILTER_COUNT, -1).argmax(1)
    gabor = banks[:, :, np.arange(GABOR_FILTER_COUNT), frequency_indices]
    return {"pca": pca.astype(np.float32), "gabor": gabor.astype(np.float32)}


@dataclass(frozen=True)
class HellingerDistance(Distance):
    """The Hellinger distance between block histograms. The two forms agree up to rounding."""

    @property
    def template_bytes(self) -> int:
        return _HISTOGRAM_COUNT * _BIN_COUNT

    @property
    def max_integer_distance(self) -> int:
        return 4096

    def compute_on_host(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self._compute_distances(probes, gallery)

    def compute_on_device(self, probes: Any, gallery: Any) -> "jax.Array":
        import jax

        with jax.default_matmul_precision("highest"):
            return self._compute_distances(gallery, probes)

    def is_faster_on_device(self, platform: str) -> bool:
        return platform != "cpu"

    def _compute_distances(self, rows: Any, columns: Any) -> Any:
        xp = rows.__array_namespace__()
        overlap = xp.sqrt(rows.astype(np.float32)) @ xp.sqrt(columns.astype(np.float32)).T
        distances = xp.sqrt(xp.maximum(1 - overlap / (_HISTOGRAM_COUNT * BLOCK_SIDE**2), 0))
        return xp.rint(distances * self.max_integer_distance).astype(np.int32)


class PalmNetEncoder(FilterBankEncoder):
    """PalmNet. A template is histograms with one byte per bin. Distances span [0, 1]."""

    distance = HellingerDistance()

    def __init__(self, config: ModelConfig, tensors: Tensors) -> None:
        pca = get_checked_tensor(tensors, "pca", (PCA_SIZE, PCA_SIZE, PCA_FILTER_COUNT))
        gabor = get_checked_tensor(tensors, "gabor", (GABOR_SIZE, GABOR_SIZE, GABOR_FILTER_COUNT))
        super().__init__(config, tensors, [pca, gabor], stride=1)

    def _compute_templates(self, filter_fns: Sequence[FilterFn], rois: Any) -> Any:
        xp = rois.__array_namespace__()
        signs = _apply_cascade(filter_fns, rois) > 0
        margin = (ROI_SIZE - BLOCK_SIDE * BLOCKS_PER_SIDE) // 2
        labels = xp.packbits(signs, axis=3, bitorder="little")[:, margin:-margin, margin:-margin]
        blocks = labels.reshape(-1, BLOCKS_PER_SIDE, BLOCK_SIDE, BLOCKS_PER_SIDE, BLOCK_SIDE)
        blocks = blocks.swapaxes(2, 3).reshape(-1, BLOCK_SIDE**2)
        bins = (blocks + _BIN_COUNT * xp.arange(len(blocks))[:, None]).ravel()
        # JAX needs the exact length, and gives that argument another name.
        length = {"minlength" if xp is np else "length": len(blocks) * _BIN_COUNT}
        return xp.bincount(bins, **length).astype(np.uint8).reshape(len(rois), -1)
