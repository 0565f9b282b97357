"""The host form against the JAX form of each model's encoding and distance."""

import functools

import jax
import numpy as np

import palmjax
from benchmarks.timing import measure_seconds, print_timing
from palmjax.config import ModelConfig
from palmjax.data.synthetic import draw_palm
from palmjax.encoders.base import Encoder
from palmjax.encoders.palmnet import PalmNetEncoder, fit_palmnet

IS_CPU = jax.default_backend() == "cpu"
# The numbers of ROIs to encode, and of templates on each side of the timed matrix.
ROI_COUNT, TEMPLATE_COUNT = (128, 32) if IS_CPU else (2048, 2048)


def compare_forms(name: str, encoder: Encoder, rois: np.ndarray) -> None:
    """Prints both forms' times per item, and how much their results differ."""
    batch, accelerated = np.resize(rois, (ROI_COUNT, *rois.shape[1:])), encoder.to_accelerator()
    templates = encoder.encode(rois)
    differing = np.unpackbits(accelerated.encode(batch)[: len(rois)] ^ templates).mean()
    print_timing(
        f"{name}, one ROI on the device ({differing:.1e} of the bits differ)",
        measure_seconds(lambda: accelerated.encode(batch), 0.1) / len(batch),
        {"host": measure_seconds(lambda: encoder.encode(rois), 0.1) / len(rois)},
    )

    distance, indices = encoder.distance, np.arange(TEMPLATE_COUNT) % len(templates)
    run_host = functools.partial(distance.compute_on_host, templates, templates)
    inputs = jax.device_put(distance.prepare_for_device(templates[indices]))
    device_fn = jax.jit(distance.compute_on_device)
    error = np.abs(device_fn(inputs, inputs).T - run_host()[np.ix_(indices, indices)]).max()
    device_seconds = measure_seconds(lambda: device_fn(inputs, inputs).block_until_ready(), 0.1)
    print_timing(
        f"{name}, a million pairs on the device (largest difference {error} steps)",
        1e6 * device_seconds / len(indices) ** 2,
        {"host": 1e6 * measure_seconds(run_host, 0.1) / len(templates) ** 2},
    )


def main() -> None:
    print(jax.devices()[0].device_kind)
    rois = np.array([roi for palm in range(64) for _, roi in draw_palm(0, palm, 1)])
    for name in ("default", "bocv", "doc"):
        compare_forms(name, palmjax.load_model(name), rois)
    palmnet = PalmNetEncoder(ModelConfig("palmnet", 64), fit_palmnet(rois[:, ::2, ::2, None]))
    compare_forms("palmnet", palmnet, rois)
