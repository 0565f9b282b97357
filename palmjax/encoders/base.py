"""The interface between a model and everything that uses it."""

import abc
from collections.abc import Callable, Sequence

import numpy as np

from palmjax.config import ModelConfig
from palmjax.encoders.distance import Distance
from palmjax.errors import PalmjaxError
from palmjax.inference.tensors import Tensors
from palmjax.utils.batching import map_batches
from palmjax.utils.images import resize_image

Rois = np.ndarray | Sequence[np.ndarray]


class Encoder(abc.ABC):
    """Converts ROIs to templates.

    Attributes:
        config: The model's settings.
        tensors: The model's arrays. With `config`, they are its whole state.
        distance: Compares templates: `encoder.distance(probes, gallery)` is float32
            [probes, gallery], and lower is closer.
        short_code_bytes: The length of the template's prefix that a Hamming search can use.
        accepts_mirror_images: Whether a gallery also tries each probe's mirror image.
        batch_size: The number of ROIs that are encoded at a time.
    """

    distance: Distance
    short_code_bytes = 0
    accepts_mirror_images = False
    batch_size = 64

    def __init__(self, config: ModelConfig, tensors: Tensors) -> None:
        self.config = config
        self.tensors = tensors

    @property
    def template_bytes(self) -> int:
        """The length of a template."""
        return self.distance.template_bytes

    @property
    def training_image_digests(self) -> np.ndarray:
        """The int64 digests of the images that the model was fitted or calibrated on."""
        return self.tensors.get("seen", np.zeros(0, np.int64))

    def encode(self, rois: Rois, contexts: np.ndarray | None = None) -> np.ndarray:
        """Computes templates.

        Args:
            rois: uint8 [n, h, w] or [n, h, w, 3], or a sequence of images of any sizes.
            contexts: The `Roi.context` of each ROI, if they were cropped from whole hands. Only
                the shipped model uses them.

        Returns:
            uint8 [n, template_bytes].

        Raises:
            PalmjaxError: If an ROI has another dtype or rank.
        """
        if not len(rois):
            return np.zeros((0, self.template_bytes), np.uint8)
        return self._map_rois(self._encode_batch, rois)

    def embed(self, rois: Rois) -> np.ndarray:
        """Computes embeddings before quantization. A model that has none gives its bits as +-1.

        Args:
            rois: As for `encode`.

        Returns:
            float32 [n, dimension].

        Raises:
            PalmjaxError: If an ROI has another dtype or rank.
        """
        if not len(rois):
            return self.embed(np.zeros((1, self.config.size, self.config.size), np.uint8))[:0]
        return self._map_rois(self._embed_batch, rois)

    def is_usable(self, templates: np.ndarray) -> np.ndarray:
        """Returns bool [n]: False for each of `templates` that is a failure to acquire."""
        return np.ones(len(templates), bool)

    def to_accelerator(self) -> "Encoder":
        """Returns this model with its encoding done in JAX, if it has such a form, else itself."""
        return self

    def unpack_local_bits(self, template: np.ndarray) -> np.ndarray | None:
        """Returns a template as a map [32, 32, bits] over the ROI, or None if it is global."""
        return None

    @abc.abstractmethod
    def _encode_batch(self, rois: np.ndarray) -> np.ndarray:
        """Maps uint8 [n, size, size, channels] to templates."""

    def _embed_batch(self, rois: np.ndarray) -> np.ndarray:
        return np.unpackbits(self._encode_batch(rois), axis=1) * np.float32(2) - 1

    def _map_rois(self, batch_fn: Callable[[np.ndarray], np.ndarray], rois: Rois) -> np.ndarray:
        return map_batches(
            lambda batch: batch_fn(np.stack([self._resize_roi(roi) for roi in batch])),
            rois,
            self.batch_size,
        )

    def _resize_roi(self, roi: np.ndarray) -> np.ndarray:
        roi = np.asarray(roi)
        is_image = roi.ndim >= 2 and roi.shape[2:] in ((), (1,), (3,)) and min(roi.shape[:2]) > 3
        if roi.dtype != np.uint8 or not is_image:
            raise PalmjaxError(
                "rois must be uint8 [n, h, w] or [n, h, w, 3]; "
                f"one element is {roi.dtype} {list(roi.shape)}."
            )
        return resize_image(roi, self.config.size, self.config.channels)
