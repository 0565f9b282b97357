"""The EER of 36 million pairs, from templates."""

import functools
import time

import numpy as np
import torch
from sklearn.metrics import roc_curve

import palmjax
from benchmarks.timing import measure_once, measure_seconds, print_timing
from benchmarks.torch_peer import DEVICE
from palmjax.encoders.distance import Distance
from palmjax.encoders.hamming import HammingDistance
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms
from palmjax.evaluation.metrics import compute_eer, compute_roc

PALM_IDS = np.arange(6000) // 10


def make_noisy_codes(byte_count: int) -> list[np.ndarray]:
    """Returns probes and a gallery: each palm's random code, with a quarter of its bits flipped."""
    rng = np.random.default_rng(0)
    clean = rng.integers(0, 256, (PALM_IDS[-1] + 1, byte_count), np.uint8)[PALM_IDS]
    shape = (len(PALM_IDS), 8 * byte_count)
    return [clean ^ np.packbits(rng.random(shape) < 0.25, axis=1) for _ in range(2)]


def compute_eer_with_palmjax(distance: Distance, codes: list[np.ndarray]) -> float:
    usable = np.ones(len(PALM_IDS), bool)
    probes, gallery = (TemplateSet(side, PALM_IDS, PALM_IDS // 2, usable) for side in codes)
    return compute_eer(*compute_score_histograms(distance, probes, gallery).compute_roc())


def compute_eer_with_sklearn(codes: list[np.ndarray]) -> float:
    probes, gallery = (side.view(np.uint64).T for side in codes)
    distances = sum(np.bitwise_count(a[:, None] ^ b) for a, b in zip(probes, gallery, strict=True))
    is_genuine = PALM_IDS[:, None] == PALM_IDS
    far, tar, _ = roc_curve(is_genuine.ravel(), 255 - np.ravel(distances), drop_intermediate=False)
    return float(np.interp(0, far + tar - 1, far))


def compute_eer_with_torch(codes: list[np.ndarray]) -> float:
    """Computes only two histograms of the whole matrix, with no ranks or counts per subject."""
    dtype = torch.float32 if DEVICE == "cpu" else torch.float16
    probes, gallery = (
        torch.tensor(np.unpackbits(side, axis=1), device=DEVICE).to(dtype) * 2 - 1 for side in codes
    )
    palm_ids = torch.tensor(PALM_IDS, device=DEVICE)
    bins = (64 - probes @ gallery.T / 2).short() + 130 * (palm_ids[:, None] == palm_ids).short()
    impostor, genuine = bins.ravel().bincount(minlength=260).reshape(2, 130).cpu().numpy()
    return compute_eer(*compute_roc(genuine, impostor))


def main() -> None:
    codes = make_noisy_codes(16)
    run_palmjax = functools.partial(compute_eer_with_palmjax, HammingDistance(128), codes)
    run_torch = functools.partial(compute_eer_with_torch, codes)
    start = time.perf_counter()
    expected = compute_eer_with_sklearn(codes)
    peers = {"NumPy and scikit-learn": time.perf_counter() - start}
    np.testing.assert_allclose([run_palmjax(), run_torch()], expected)
    peers["PyTorch"] = measure_seconds(run_torch)
    print_timing("128-bit codes", measure_seconds(run_palmjax), peers)
    bocv = palmjax.load_model("bocv")
    codes = make_noisy_codes(bocv.template_bytes)
    seconds = measure_once(lambda: compute_eer_with_palmjax(bocv.distance, codes))
    print_timing("BOCV with 49 shifts, one run", seconds)
