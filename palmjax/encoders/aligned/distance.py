"""The distance between templates of the aligned model."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from palmjax.encoders.aligned.scores import MAX_SCORE, compute_view_scores
from palmjax.encoders.aligned.views import CELL_COUNT, VIEW_WORDS
from palmjax.encoders.distance import Distance

if TYPE_CHECKING:
    import jax

# Below the thresholds that the weights of each kind of template have at a rate of 1e-3.
_MAX_UNCHECKED_SCORE, _MAX_UNCHECKED_SQUARE_SCORE = 288, 352


@dataclass(frozen=True)
class AlignedDistance(Distance):
    """`MAX_SCORE` minus the highest score of a view that both templates have.

    Attributes:
        short_code_bytes: The length of the template's prefix, which this distance ignores.
        whole_palm: Whether the prefix is followed by two views, the square and the whole palm.
            Otherwise it is followed by the square's code alone.
        discounts_patterns: Whether scores are limited to what a shared pattern cannot explain.
    """

    short_code_bytes: int
    whole_palm: bool = False
    discounts_patterns: bool = True

    @property
    def template_bytes(self) -> int:
        return self.short_code_bytes + 4 * (2 * VIEW_WORDS if self.whole_palm else CELL_COUNT)

    @property
    def max_integer_distance(self) -> int:
        return MAX_SCORE

    def unpack_views(self, templates: np.ndarray) -> np.ndarray:
        """Maps uint8 templates [n, bytes] to uint32 views [1 or 2, n, VIEW_WORDS]."""
        words = np.ascontiguousarray(templates)[:, self.short_code_bytes :].view(np.uint32)
        if self.whole_palm:
            return words.reshape(len(words), 2, VIEW_WORDS).swapaxes(0, 1)
        return np.pad(words, [(0, 0), (0, VIEW_WORDS - CELL_COUNT)])[None]

    def compute_on_host(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self._combine_views(compute_view_scores, *map(self.unpack_views, (probes, gallery)))

    def prepare_for_device(self, templates: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(self.unpack_views(templates))

    def compute_on_device(self, probes: Any, gallery: Any) -> "jax.Array":
        from palmjax.encoders.aligned import device

        return self._combine_views(device.compute_view_scores, probes, gallery)

    def is_faster_on_device(self, platform: str) -> bool:
        return platform != "cpu"

    def _combine_views(
        self, score_fn: Callable[[Any, Any, int], Any], probes: Any, gallery: Any
    ) -> Any:
        max_unchecked = _MAX_UNCHECKED_SCORE if self.whole_palm else _MAX_UNCHECKED_SQUARE_SCORE
        max_unchecked = max_unchecked if self.discounts_patterns else np.iinfo(np.int32).max
        scores = [score_fn(*views, max_unchecked) for views in zip(probes, gallery, strict=True)]
        best = functools.reduce(scores[0].__array_namespace__().maximum, scores)
        return (MAX_SCORE - best).clip(0, MAX_SCORE)
