"""The distance of the coding methods."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from palmjax.encoders.distance import Distance
from palmjax.encoders.handcrafted.costs import PointCost
from palmjax.kernels.shifted import MAX_INTEGER_DISTANCE, SIDE, compute_shifted_distances

if TYPE_CHECKING:
    import jax


@dataclass(frozen=True)
class ShiftDistance(Distance):
    """The minimum over shifts of the mean cost in the overlap.

    Attributes:
        cost: The cost of one point. If it is not symmetric, the smaller direction counts.
        plane_count: The number of 32x32 bit planes in a template.
        max_shift: The largest shift in each direction, in points.
    """

    cost: PointCost
    plane_count: int
    max_shift: int

    @property
    def template_bytes(self) -> int:
        return self.plane_count * SIDE * SIDE // 8

    @property
    def max_integer_distance(self) -> int:
        return MAX_INTEGER_DISTANCE

    def compute_on_host(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        def match_one_way(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            masks = self.cost.make_probe_masks(self._get_planes(first))
            planes = self.cost.make_gallery_planes(self._get_planes(second))
            return compute_shifted_distances(masks, planes, self.cost.terms, self.max_shift)

        distances = match_one_way(probes, gallery)
        if self.cost.is_symmetric:
            return distances
        return np.minimum(distances, match_one_way(gallery, probes).T)

    def prepare_for_device(self, templates: np.ndarray) -> dict[str, np.ndarray]:
        codes = self._get_planes(templates)
        return {
            "masks": self.cost.make_probe_masks(codes),
            "planes": self.cost.make_gallery_planes(codes),
        }

    def compute_on_device(self, probes: Any, gallery: Any) -> "jax.Array":
        import jax.numpy as jnp

        from palmjax.encoders.handcrafted import device

        def match_one_way(first: Any, second: Any) -> "jax.Array":
            return device.compute_shifted_distances(
                first["masks"], second["planes"], self.cost.terms, self.max_shift
            )

        distances = match_one_way(probes, gallery)
        if self.cost.is_symmetric:
            return distances
        return jnp.minimum(distances, match_one_way(gallery, probes).T)

    def is_faster_on_device(self, platform: str) -> bool:
        return platform != "cpu"

    def _get_planes(self, templates: np.ndarray) -> np.ndarray:
        words = np.ascontiguousarray(templates).view("<u4")
        return words.reshape(len(templates), self.plane_count, SIDE)
