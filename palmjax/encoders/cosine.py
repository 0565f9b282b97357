"""The cosine distance between float embeddings."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from palmjax.encoders.distance import Distance

if TYPE_CHECKING:
    import jax

_STEP_COUNT = 2**14
_MIN_RANGE = 2**-10  # One step is then the resolution of a float32 cosine.


def pack_embeddings(embeddings: np.ndarray) -> np.ndarray:
    """Converts embeddings [n, d] to templates, uint8 [n, 4 d]: their unit vectors in float32."""
    norms = np.linalg.norm(embeddings.astype(float), axis=1, keepdims=True)
    return np.ascontiguousarray(embeddings / np.where(norms, norms, 1), "<f4").view(np.uint8)


@dataclass(frozen=True)
class CosineDistance(Distance):
    """One minus the cosine of two `pack_embeddings` templates.

    Attributes:
        dimension: The number of values in an embedding.
        max_distance: The range that the integer distances span. Larger distances are clipped.
    """

    dimension: int
    max_distance: float = 2.0

    def fit_range(self, templates: np.ndarray) -> "CosineDistance":
        """Returns a copy with the finest steps that clip no pair of `templates` [n, bytes]."""
        vectors = self.prepare_for_device(templates)
        # 1 - cos(a, b) = |a - b|^2 / 2, and |a - b| is at most twice the radius about the mean.
        bound = 2 * np.square(vectors - vectors.mean(0)).sum(1).max()
        max_distance = 2 ** np.ceil(np.log2(np.clip(bound, _MIN_RANGE, 2)))
        return dataclasses.replace(self, max_distance=float(max_distance))

    @property
    def template_bytes(self) -> int:
        return 4 * self.dimension

    @property
    def max_integer_distance(self) -> int:
        return _STEP_COUNT

    @property
    def scale(self) -> float:
        return self.max_distance / _STEP_COUNT

    def compute_on_host(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self._quantize_cosines(
            self.prepare_for_device(probes) @ self.prepare_for_device(gallery).T
        )

    def prepare_for_device(self, templates: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(templates).view("<f4")

    def compute_on_device(self, probes: Any, gallery: Any) -> "jax.Array":
        import jax.numpy as jnp

        return self._quantize_cosines(jnp.matmul(gallery, probes.T, precision="highest"))

    def is_faster_on_device(self, platform: str) -> bool:
        return True

    def _quantize_cosines(self, cosines: Any) -> Any:
        return ((1 - cosines) / self.scale).round().clip(0, _STEP_COUNT).astype(np.int32)
