"""The encoder of a hashing network."""

from collections.abc import Callable

import numpy as np

from palmjax.config import ModelConfig
from palmjax.encoders.base import Encoder, Rois
from palmjax.encoders.quantization import make_code_distance, quantize_outputs
from palmjax.inference.graph import build_graph
from palmjax.inference.layer_specs import LayerSpecs, count_weights_and_macs
from palmjax.inference.numba_backend import compile_graph
from palmjax.inference.preprocessing import preprocess
from palmjax.inference.registry import find_layer_specs
from palmjax.inference.tensors import Tensors
from palmjax.kernels.threads import map_slices_in_parallel
from palmjax.utils.batching import map_batches

_PACKED_BATCH_SIZE = 16  # Shares each read of the weights, and keeps the maps in the cache.
_ACCELERATOR_BATCH_SIZE = 256


class HashingEncoder(Encoder):
    """Quantizes a network's outputs to bits, trits or floats.

    A binary network runs packed on the CPU kernels, without JAX. Any other runs on JAX.
    """

    def __init__(
        self,
        config: ModelConfig,
        tensors: Tensors,
        cache_features: bool = False,
        use_jax: bool = False,
    ) -> None:
        super().__init__(config, tensors)
        self.distance = make_code_distance(config.bits, tensors)
        self._cache_features = cache_features
        if config.binary and not use_jax and (specs := find_layer_specs(config)):
            self._forward_fn = _make_packed_forward_fn(specs, config, tensors)
        else:
            from palmjax.encoders.flax_forward import make_forward_fn

            self._forward_fn = make_forward_fn(config, tensors, cache_features)

    def preprocess(self, rois: Rois) -> np.ndarray:
        """Maps ROIs, as for `encode`, to the module's input, float32 [n, size, size, channels]."""
        return self._map_rois(lambda batch: preprocess(batch, self.config), rois)

    def to_accelerator(self) -> Encoder:
        encoder = HashingEncoder(self.config, self.tensors, self._cache_features, use_jax=True)
        encoder.batch_size = _ACCELERATOR_BATCH_SIZE
        return encoder

    def _embed_batch(self, rois: np.ndarray) -> np.ndarray:
        return self._forward_fn(rois)

    def _encode_batch(self, rois: np.ndarray) -> np.ndarray:
        return quantize_outputs(self._forward_fn(rois), self.tensors)


def _make_packed_forward_fn(
    specs: LayerSpecs, model: ModelConfig, tensors: Tensors
) -> Callable[[np.ndarray], np.ndarray]:
    run_graph = compile_graph(build_graph(specs, model, tensors))
    word_operation_count = count_weights_and_macs(specs, model)["macs"] // 32

    def embed_batch(rois: np.ndarray) -> np.ndarray:
        return run_graph(preprocess(rois, model))[-1].reshape(len(rois), -1).astype(np.float32)

    def embed_rois(rois: np.ndarray) -> np.ndarray:
        parts = map_slices_in_parallel(
            lambda rows: map_batches(embed_batch, rois[rows], _PACKED_BATCH_SIZE),
            len(rois),
            word_operation_count,
        )
        return np.concatenate(parts)

    return embed_rois
