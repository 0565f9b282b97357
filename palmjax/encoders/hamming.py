"""The Hamming distance between bit codes and the Kleene distance between trit codes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from palmjax.encoders.distance import Distance
from palmjax.kernels.hamming import compute_hamming_distances, pack_code_words

if TYPE_CHECKING:
    import jax


@dataclass(frozen=True)
class HammingDistance(Distance):
    """The number of differing bits or, with `ternary`, the Kleene distance.

    Attributes:
        length: The number of bits, or of trits, in a code. A multiple of 8.
        ternary: Whether codes are two bit planes of trits. An integer step is then a half.
    """

    length: int
    ternary: bool = False

    @property
    def template_bytes(self) -> int:
        return self.max_integer_distance // 8

    @property
    def max_integer_distance(self) -> int:
        return self.length + self._trit_count

    @property
    def scale(self) -> float:
        return 0.5 if self.ternary else 1.0

    @property
    def _trit_count(self) -> int:
        return self.length if self.ternary else 0

    def compute_on_host(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return compute_hamming_distances(probes, gallery, self._trit_count)

    def prepare_for_device(self, templates: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(pack_code_words(templates, self._trit_count).T)

    def compute_on_device(self, probes: Any, gallery: Any) -> "jax.Array":
        import jax.numpy as jnp

        def popcount(words: "jax.Array") -> "jax.Array":
            return jnp.bitwise_count(words).astype(jnp.int32)

        # The sums over words are unrolled, so that XLA fuses them.
        pairs = [(a[:, None], b) for a, b in zip(gallery, probes, strict=True)]
        if not self.ternary:
            return sum((popcount(a ^ b) for a, b in pairs), jnp.int32(0))
        signs, masks = pairs[: len(pairs) // 2], [a & b for a, b in pairs[len(pairs) // 2 :]]
        costs = (
            2 * popcount(mask & (a ^ b)) - popcount(mask)
            for (a, b), mask in zip(signs, masks, strict=True)
        )
        return sum(costs, jnp.int32(self.length))

    def is_faster_on_device(self, platform: str) -> bool:
        return True
