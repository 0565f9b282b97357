"""The float, trit and bit codes of one hashing network, which show what hashing costs."""

import dataclasses

import numpy as np

from palmjax.config import CodeConfig
from palmjax.encoders.distance import Distance
from palmjax.encoders.hamming import HammingDistance
from palmjax.encoders.quantization import fit_quantizer, make_code_distance, quantize_outputs

CODE_KINDS = ("float", "trits", "bits")


def get_code_kind(distance: Distance) -> str:
    """Returns the element of `CODE_KINDS` that a hashing network's `distance` compares."""
    if isinstance(distance, HammingDistance):
        return "trits" if distance.ternary else "bits"
    return "float"


def compute_code_variant(
    kind: str,
    code: CodeConfig,
    embeddings: np.ndarray,
    train_embeddings: np.ndarray,
    train_palm_ids: np.ndarray,
) -> tuple[Distance, np.ndarray]:
    """Encodes embeddings as a run with `code.kind=kind` would.

    Args:
        kind: One of `CODE_KINDS`.
        code: The other settings of the code.
        embeddings: float32 [n, dimension].
        train_embeddings: float32 [m, dimension]. Statistics and thresholds depend on these only.
        train_palm_ids: int [m].

    Returns:
        The code's distance, and the templates of `embeddings`, uint8 [n, template_bytes].
    """
    code = dataclasses.replace(code, kind=kind)  # type: ignore[arg-type]
    tensors = fit_quantizer(train_embeddings, train_palm_ids, code)
    return make_code_distance(embeddings.shape[1], tensors), quantize_outputs(embeddings, tensors)
