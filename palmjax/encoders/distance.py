"""The interface of a distance between templates."""

import abc
from typing import TYPE_CHECKING, Any

import numpy as np

from palmjax.errors import PalmjaxError

if TYPE_CHECKING:
    import jax


class Distance(abc.ABC):
    """An integer-valued distance between uint8 templates, with a host form and a JAX form.

    Integer distances make histograms exact. Subclasses are frozen dataclasses, so that equal
    distances share compiled programs, and import JAX only inside `compute_on_device`.
    """

    @property
    @abc.abstractmethod
    def template_bytes(self) -> int:
        """The length of a template."""

    @property
    @abc.abstractmethod
    def max_integer_distance(self) -> int:
        """The largest integer distance. The smallest is 0."""

    @property
    def scale(self) -> float:
        """The real distance of one integer step. By default, real distances span [0, 1]."""
        return 1 / self.max_integer_distance

    @abc.abstractmethod
    def compute_on_host(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Maps templates [p, bytes] and [g, bytes] to integer distances, int32 [p, g]."""

    def prepare_for_device(self, templates: np.ndarray) -> Any:
        """Converts templates [n, bytes] to the pytree of arrays that `compute_on_device` takes."""
        return templates

    def compute_on_device(self, probes: Any, gallery: Any) -> "jax.Array":
        """Computes the transpose of `compute_on_host` in JAX, traceably.

        Args:
            probes: `prepare_for_device` of p templates.
            gallery: `prepare_for_device` of g templates.

        Returns:
            int32 [g, p]. XLA reduces over the gallery fastest in this layout.
        """
        raise NotImplementedError

    def is_faster_on_device(self, platform: str) -> bool:
        """Whether the evaluator should use the JAX form on `platform` ("cpu", "gpu" or "tpu")."""
        return False

    def __call__(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Computes the distance of every probe to every gallery template. Lower is closer.

        Args:
            probes: uint8 [p, template_bytes].
            gallery: uint8 [g, template_bytes].

        Returns:
            float32 [p, g].

        Raises:
            PalmjaxError: If either array has another dtype or width.
        """
        distances = self.compute_on_host(*map(self._check_templates, (probes, gallery)))
        return np.multiply(distances, np.float32(self.scale), dtype=np.float32)

    def _check_templates(self, templates: np.ndarray) -> np.ndarray:
        templates = np.ascontiguousarray(templates)
        if templates.dtype != np.uint8 or templates.shape[1:] != (self.template_bytes,):
            raise PalmjaxError(
                f"Templates must be uint8 [n, {self.template_bytes}]; "
                f"got {templates.dtype} {list(templates.shape)}."
            )
        return templates
