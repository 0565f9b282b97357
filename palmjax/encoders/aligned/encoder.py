"""The shipped model: a short code to search with, and local codes to align and decide with."""

from collections.abc import Callable

import numpy as np

from palmjax import roi
from palmjax.config import ModelConfig
from palmjax.encoders.aligned import artifacts, short_code
from palmjax.encoders.aligned.distance import AlignedDistance
from palmjax.encoders.aligned.network import LocalNetwork
from palmjax.encoders.aligned.scores import compute_periodicity_scores
from palmjax.encoders.aligned.views import CELL_COUNT, VIEW_WORDS, pack_views
from palmjax.encoders.base import Encoder, Rois
from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.inference.tensors import Tensors, get_checked_tensor
from palmjax.kernels.aligned import BITS, SIDE
from palmjax.kernels.convolve import Convolution
from palmjax.kernels.threads import map_slices_in_parallel
from palmjax.roi.quality import check_image_quality
from palmjax.utils.batching import map_batches

_BATCH_SIZE = 4  # Keeps the feature maps in the L2 cache.
_OPERATIONS_PER_ROI = 4 * 10**6
_MIN_VALID_FRACTION = 0.3
_MAX_PATTERN_FRACTION = 0.5  # A larger pattern reaches into the cells between its parts.
_MAX_PERIODICITY_SCORE = 400
_REFUSED_COHERENCE = 0.3  # Lower than that of any clean hand measured.


class AlignedEncoder(Encoder):
    """Encodes a short code and the local code of the square ROI. Distances run from 0 to 1.

    A failure to acquire gets a template of zeros, which is at distance 1 from every template.
    """

    distance: AlignedDistance

    def __init__(self, config: ModelConfig, tensors: Tensors) -> None:
        super().__init__(config, tensors)
        self.short_code_bytes = config.bits // 8
        self.distance = AlignedDistance(self.short_code_bytes, is_whole_palm(config))
        self._network = LocalNetwork(config, tensors)
        basis = get_checked_tensor(tensors, "short/basis", (short_code.DIMENSION, config.bits))
        # BLAS would round by batch size, and leave threads spinning on the matcher's cores.
        self._project = Convolution(basis[None, None], stride=1)
        self._center = get_checked_tensor(tensors, "short/centre", (short_code.DIMENSION,))

    def encode(self, rois: Rois, contexts: np.ndarray | None = None) -> np.ndarray:
        if contexts is None or not len(rois):
            return super().encode(rois)
        if contexts.dtype != roi.CONTEXT_DTYPE or contexts.shape != (len(rois),):
            raise PalmjaxError(
                f"contexts must hold one Roi.context for each of the {len(rois)} ROIs; "
                f"got shape {contexts.shape}."
            )
        return self._encode_in_parallel(rois, contexts)

    def is_usable(self, templates: np.ndarray) -> np.ndarray:
        return templates[:, self.short_code_bytes :].max(1) > 0

    def unpack_local_bits(self, template: np.ndarray) -> np.ndarray:
        code = template[self.short_code_bytes :][: CELL_COUNT * BITS // 8]
        return np.unpackbits(code).reshape(SIDE, SIDE, BITS)

    def _encode_batch(self, rois: np.ndarray) -> np.ndarray:
        return self._encode_in_parallel(rois, np.zeros(len(rois), roi.CONTEXT_DTYPE))

    def _encode_in_parallel(self, rois: Rois, contexts: np.ndarray) -> np.ndarray:
        def encode_rows(rows: np.ndarray) -> np.ndarray:
            squares = np.stack([self._prepare_square(rois[row]) for row in rows])
            maps = self._network(squares[..., None])
            words = self._encode_local_codes(squares, maps[-1], contexts[rows])
            short_codes = self._encode_short_codes(maps) * words.any(1, keepdims=True)
            return np.hstack([short_codes, words.view(np.uint8)])

        def encode_slice(part: slice) -> np.ndarray:
            return map_batches(encode_rows, np.arange(len(rois))[part], _BATCH_SIZE)

        return np.concatenate(map_slices_in_parallel(encode_slice, len(rois), _OPERATIONS_PER_ROI))

    def _prepare_square(self, pixels: np.ndarray) -> np.ndarray:
        return self._resize_roi(pixels)[..., 0]

    def _encode_short_codes(self, maps: list[np.ndarray]) -> np.ndarray:
        features = short_code.pool_features(maps) - self._center
        projected = self._project(np.resize(features, (1, 1, _BATCH_SIZE, short_code.DIMENSION)))
        return np.packbits(projected[0, 0, : len(features)] >= 0, axis=1)

    def _encode_local_codes(
        self, squares: np.ndarray, outputs: np.ndarray, contexts: np.ndarray
    ) -> np.ndarray:
        """Returns the uint32 words that follow the short codes, given the network's `outputs`."""
        codes = _pack_signs(outputs)
        for code, pixels, is_hand in zip(codes, squares, _is_whole_hand(contexts), strict=True):
            code *= _is_clean_hand(pixels) if is_hand else _passes_check(roi.check_roi, pixels)
        return _drop_unusable_codes(codes, squares)


class WholePalmEncoder(AlignedEncoder):
    """Encodes a short code and two views, the square and the whole palm, without their dust.

    A cell is masked where the context shows no skin, or the crop shows a pattern. A cropped ROI has
    only the square.
    """

    accepts_mirror_images = True

    def _prepare_square(self, pixels: np.ndarray) -> np.ndarray:
        return artifacts.remove_dust(super()._prepare_square(pixels))

    def _encode_local_codes(
        self, squares: np.ndarray, outputs: np.ndarray, contexts: np.ndarray
    ) -> np.ndarray:
        crops, masks = np.stack([squares, contexts["palm"]], 1), contexts["masks"].copy()
        for row in np.flatnonzero(~_is_whole_hand(contexts)):  # `extract_roi` checked the others.
            masks[row, roi.SQUARE_VIEW] = _passes_check(roi.check_roi, squares[row])
        has_view = masks.max((2, 3))
        smudged = np.zeros_like(has_view)
        for row, view in np.argwhere(has_view):
            if view == roi.PALM_VIEW:
                crops[row, view] = artifacts.remove_dust(crops[row, view])
            is_pattern = artifacts.find_pattern_cells(crops[row, view])
            masks[row, view] &= ~is_pattern & (is_pattern.mean() <= _MAX_PATTERN_FRACTION)
            smudged[row, view] = artifacts.is_smudged(crops[row, view])

        codes = np.zeros((len(squares), 2, CELL_COUNT), np.uint32)
        codes[:, roi.SQUARE_VIEW] = _pack_signs(outputs)
        if (has_palm := has_view[:, roi.PALM_VIEW]).any():
            palm_outputs = self._network(crops[has_palm, roi.PALM_VIEW, ..., None])[-1]
            codes[has_palm, roi.PALM_VIEW] = _pack_signs(palm_outputs)
        codes = _drop_unusable_codes(codes * masks.reshape(codes.shape), crops)
        views = pack_views(codes, contexts["transforms"], smudged) * codes.any(2, keepdims=True)
        return views.reshape(len(squares), 2 * VIEW_WORDS)


def is_whole_palm(config: ModelConfig) -> bool:
    """Returns whether `config` is that of a `WholePalmEncoder`."""
    return bool(config.options.get("whole_palm"))


def _is_whole_hand(contexts: np.ndarray) -> np.ndarray:
    return np.count_nonzero(contexts["transforms"], (1, 2, 3)) > 0


def _passes_check(check: Callable[[np.ndarray], None], pixels: np.ndarray) -> bool:
    try:
        check(pixels)
    except UnusableImage:
        return False
    return True


def _is_clean_hand(pixels: np.ndarray) -> bool:
    """Without the crop's transform the matcher cannot discount dirt, so dirt is refused."""
    is_dirty = artifacts.has_dark_marks(pixels) or artifacts.is_smudged(pixels, _REFUSED_COHERENCE)
    return not is_dirty and _passes_check(check_image_quality, pixels)


def _pack_signs(outputs: np.ndarray) -> np.ndarray:
    """Maps the network's outputs [n, 32, 32, 32] to uint32 codes [n, 1024]."""
    return np.packbits(outputs >= 0).view(np.uint32).reshape(len(outputs), CELL_COUNT)


def _drop_unusable_codes(codes: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """Zeroes each of the codes [..., 1024] that is mostly masked, or whose crop shows a pattern."""
    is_usable = np.count_nonzero(codes, -1) >= _MIN_VALID_FRACTION * CELL_COUNT
    is_usable[is_usable] = compute_periodicity_scores(codes[is_usable]) <= _MAX_PERIODICITY_SCORE
    is_usable[is_usable] = [
        not (artifacts.has_bright_overlay(crop) or artifacts.has_dappled_shadow(crop))
        for crop in crops[is_usable]
    ]
    return codes * is_usable[..., None]
