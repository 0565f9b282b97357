"""The shipped model's network on the CPU kernels, so that a process starts without JAX."""

import numpy as np

from palmjax.config import ModelConfig
from palmjax.inference import graph, numba_backend
from palmjax.inference.preprocessing import preprocess
from palmjax.inference.registry import create_network
from palmjax.inference.tensors import Tensors


class LocalNetwork:
    """Maps ROIs to the feature maps of every layer."""

    def __init__(self, model: ModelConfig, tensors: Tensors) -> None:
        self._model = model
        layers = graph.build_graph(create_network(model), model, tensors)
        layers[-1].remove(graph.Tanh())  # Only the signs of the last map are used.
        self._run_graph = numba_backend.compile_graph(layers)

    def __call__(self, rois: np.ndarray) -> list[np.ndarray]:
        """Maps uint8 [n, 128, 128, 1] to each layer's float32 [n, 32, 32, features]."""
        return self._run_graph(preprocess(rois, self._model))
