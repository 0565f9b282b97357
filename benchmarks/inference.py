"""Packed B-DHN against the same network in float. Both include preprocessing."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import onnxruntime
import torch

from benchmarks.timing import measure_interleaved, print_timing
from benchmarks.torch_peer import make_torch_network
from palmjax.config import load_config
from palmjax.data.synthetic import draw_palm
from palmjax.encoders.hashing import HashingEncoder
from palmjax.encoders.onnx_export import to_onnx
from palmjax.encoders.quantization import quantize_outputs
from palmjax.inference.preprocessing import preprocess
from palmjax.models.networks import build_module
from palmjax.models.variables import to_tensors

EncodeFn = Callable[[np.ndarray], np.ndarray]


def initialize_encoder(preset: str, rois: np.ndarray) -> tuple[HashingEncoder, Any]:
    """Returns a preset's encoder with untrained weights, and its parameters."""
    config = load_config(preset).model
    variables = jax.jit(build_module(config).init)(jax.random.key(0), rois[:1])
    return HashingEncoder(config, to_tensors(variables, config)), variables["params"]


def make_float_peers(rois: np.ndarray) -> dict[str, EncodeFn]:
    encoder, params = initialize_encoder("dhn", rois)
    session = onnxruntime.InferenceSession(to_onnx(encoder).SerializeToString())
    network = make_torch_network(encoder.config, params).eval()

    @torch.inference_mode()
    def encode_with_torch(batch: np.ndarray) -> np.ndarray:
        outputs = network(torch.from_numpy(preprocess(batch, encoder.config)).movedim(3, 1))
        return quantize_outputs(outputs.numpy(), {})

    peers: dict[str, EncodeFn] = {
        "JAX": encoder.encode,
        "PyTorch": encode_with_torch,
        "ONNX Runtime": lambda batch: session.run(None, {"rois": batch})[0],
    }
    expected, *others = (encode_fn(rois) for encode_fn in peers.values())
    assert all(np.bitwise_count(codes ^ expected).mean() < 0.01 for codes in others)
    return peers


def main() -> None:
    rois = np.array([roi for palm in range(32) for _, roi in draw_palm(0, palm, 1)])[..., None]
    packed, _ = initialize_encoder("bdhn", rois)
    np.testing.assert_array_equal(packed.encode(rois), packed.to_accelerator().encode(rois))
    encode_fns = make_float_peers(rois) | {"packed": packed.encode}
    for batch in (rois[:1], rois):
        tasks = {name: functools.partial(fn, batch) for name, fn in encode_fns.items()}
        times = measure_interleaved(tasks, budget=0.2)
        print_timing(f"packed B-DHN, {len(batch)} ROIs", times.pop("packed"), times)
