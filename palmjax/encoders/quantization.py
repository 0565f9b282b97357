"""From a network's outputs to templates of bits, trits or floats (B-DHN, Eq. 12-19).

A trit template is two bit planes: which trits are +1, then which are not 0.
"""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from palmjax.config import CodeConfig
from palmjax.encoders.cosine import CosineDistance, pack_embeddings
from palmjax.encoders.distance import Distance
from palmjax.encoders.hamming import HammingDistance
from palmjax.errors import PalmjaxError
from palmjax.inference.tensors import Tensors

if TYPE_CHECKING:
    from palmjax.inference.onnx_builder import OnnxBuilder

_MEAN, _DEVIATION = "output/mean", "output/deviation"
_THRESHOLDS, _IS_FLOAT = "output/thresholds", "output/is_float"


def requires_fitting(config: CodeConfig) -> bool:
    """Returns whether the code depends on the outputs of training images."""
    return config.kind == "trits" or (config.kind == "bits" and config.balance_outputs)


def make_unfitted_quantizer(config: CodeConfig) -> dict[str, np.ndarray]:
    """Returns the tensors of a float code if `config` has one, and otherwise of plain bits."""
    return {_IS_FLOAT: np.ones(1, np.uint8)} if config.kind == "float" else {}


def fit_quantizer(
    outputs: np.ndarray, palm_ids: np.ndarray, config: CodeConfig
) -> dict[str, np.ndarray]:
    """Fits a code.

    Args:
        outputs: The network's outputs for training images, float32 [n, dimension].
        palm_ids: Their labels, [n].
        config: The kind of code.

    Returns:
        The tensors that `quantize_outputs` reads.
    """
    if not requires_fitting(config):
        return make_unfitted_quantizer(config)
    tensors = {}
    if config.balance_outputs:
        tensors[_MEAN] = outputs.mean(0)
        tensors[_DEVIATION] = np.maximum(outputs.std(0), np.float32(1e-6))
    if config.kind == "trits":
        standardized = _standardize_outputs(outputs, tensors)
        tensors[_THRESHOLDS] = fit_trit_thresholds(standardized, palm_ids, config.threshold_step)
    return tensors


def quantize_outputs(outputs: np.ndarray, tensors: Tensors) -> np.ndarray:
    """Maps float [n, dimension] to uint8 templates, under the code that `tensors` describe."""
    standardized = _standardize_outputs(outputs, tensors)
    if _IS_FLOAT in tensors:
        return pack_embeddings(standardized)
    if _THRESHOLDS in tensors:
        return pack_trits(to_trits(standardized, *tensors[_THRESHOLDS]))
    return np.packbits(standardized >= 0, axis=1)


def make_code_distance(dimension: int, tensors: Tensors) -> Distance:
    """Returns the distance between the templates of `quantize_outputs`."""
    if _IS_FLOAT in tensors:
        return CosineDistance(dimension)
    return HammingDistance(dimension, ternary=_THRESHOLDS in tensors)


def emit_code_bits(node: "OnnxBuilder", outputs: str, tensors: Tensors) -> str:
    """Appends `quantize_outputs` to an ONNX graph, and returns the name of bool [n, bits].

    Raises:
        PalmjaxError: If the code is float.
    """
    if _IS_FLOAT in tensors:
        raise PalmjaxError("code.kind='float' has no ONNX form: the graph gives bits or trits.")
    if _MEAN in tensors:
        outputs = node("Div", node("Sub", outputs, tensors[_MEAN]), tensors[_DEVIATION])
    if _THRESHOLDS not in tensors:
        return node("GreaterOrEqual", outputs, 0.0)
    low, high = tensors[_THRESHOLDS]
    is_positive = node("GreaterOrEqual", outputs, high)
    return node("Concat", is_positive, node("Or", is_positive, node("Less", outputs, low)), axis=1)


def to_trits(outputs: np.ndarray, low: float, high: float) -> np.ndarray:
    """Returns int8: -1 where `outputs` < `low`, +1 where `outputs` >= `high`, and 0 between."""
    return (outputs >= high).astype(np.int8) - (outputs < low)


def pack_trits(trits: np.ndarray) -> np.ndarray:
    """Packs trits [n, dimension] into templates, uint8 [n, dimension / 4]."""
    return np.packbits(np.concatenate([trits > 0, trits != 0], axis=1), axis=1)


def fit_trit_thresholds(outputs: np.ndarray, palm_ids: np.ndarray, step: float) -> np.ndarray:
    """Maximizes the mutual information between the trits of two images of one palm.

    Args:
        outputs: float [n, dimension].
        palm_ids: [n].
        step: The spacing of the candidate thresholds, which lie in (-4, 4).

    Returns:
        float32 [2]: the low and the high threshold. With no genuine pair, the tertiles.
    """
    step_count = int(np.ceil(4 / step)) - 1
    grid = (np.arange(-step_count, step_count + 1) * step).astype(np.float32)
    order = np.argsort(palm_ids, kind="stable")
    bins, bin_count = np.digitize(outputs[order], grid), len(grid) + 1
    is_genuine = palm_ids[order][1:] == palm_ids[order][:-1]
    if not is_genuine.any():
        return np.quantile(outputs, [1 / 3, 2 / 3]).astype(np.float32)
    pair_bins = (bins[1:] * bin_count + bins[:-1])[is_genuine].ravel()
    joint_counts = np.bincount(pair_bins, minlength=bin_count**2).reshape(bin_count, bin_count)

    def score_thresholds(indices: tuple[int, int]) -> float:
        starts = [0, indices[0] + 1, indices[1] + 1]
        trit_counts = np.add.reduceat(np.add.reduceat(joint_counts, starts), starts, axis=1)
        return _compute_mutual_information(trit_counts)

    return grid[list(max(itertools.combinations(range(len(grid)), 2), key=score_thresholds))]


def _compute_mutual_information(joint_counts: np.ndarray) -> float:
    joint = joint_counts / joint_counts.sum()
    independent = np.outer(joint.sum(1), joint.sum(0))
    is_present = joint > 0
    return float((joint[is_present] * np.log(joint[is_present] / independent[is_present])).sum())


def _standardize_outputs(outputs: np.ndarray, tensors: Tensors) -> np.ndarray:
    return (outputs - tensors[_MEAN]) / tensors[_DEVIATION] if _MEAN in tensors else outputs
