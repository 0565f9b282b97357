"""The JAX forms of the kernels that the coding methods use."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from palmjax.encoders.device_tiles import map_tiles, unpack_bits
from palmjax.kernels.shifted import FRACTION_BITS, SIDE, CostTerms, compute_overlap_scales

_GALLERY_TILE_SIZE = 4096
_SHIFTED_PROBES_PER_TILE = 4096  # With 16 planes, each operand of the product takes 134 MB.


def make_convolution(kernel: np.ndarray, stride: int) -> Callable[[jax.Array], jax.Array]:
    """Returns the JAX form of `kernels.convolve.Convolution`."""
    return lambda inputs: jax.lax.conv_general_dilated(
        inputs.astype(jnp.float32),
        jnp.asarray(kernel, jnp.float32),
        (stride, stride),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def compute_shifted_distances(
    probe_masks: jax.Array, gallery_planes: jax.Array, terms: CostTerms, max_shift: int
) -> jax.Array:
    """Computes the transpose of `kernels.shifted.compute_shifted_distances`, int32 [g, p].

    The total cost at a shift is affine in the gallery's bits, so it is a matrix product. Its
    coefficients are small integers, which are exact in bfloat16, and its sums are exact in float32.
    """
    scales = compute_overlap_scales(terms.max_cost, max_shift)
    plane_weights = np.eye(gallery_planes.shape[1])[terms.plane_indices].T * terms.weights
    # The probe's point for each shift and gallery point. Index SIDE selects padding.
    indices = np.arange(SIDE) + np.arange(-max_shift, max_shift + 1)[:, None]
    indices[(indices < 0) | (indices >= SIDE)] = SIDE

    def shift_planes(planes: jax.Array) -> jax.Array:
        padded = jnp.pad(planes, [(0, 0), (0, 1), (0, 1)])
        return padded[:, indices][..., indices]  # [planes, dy, y, dx, x]

    def match_probe(masks: jax.Array, gallery_bits: jax.Array) -> jax.Array:
        weights = jnp.asarray(plane_weights, jnp.bfloat16)
        if_clear, if_set = jnp.einsum("pt,styx->spyx", weights, unpack_bits(masks))
        offsets = shift_planes(if_clear.sum(0, jnp.float32, keepdims=True)).sum((0, 2, 4))
        changes = jnp.einsum(
            "pvyux,gpyx->vug",
            shift_planes(if_set - if_clear),
            gallery_bits,
            preferred_element_type=jnp.float32,
        )
        totals = (offsets[..., None] + changes).astype(jnp.int32)
        best = (totals * scales[..., None]).min((0, 1))
        return (best + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS

    tile_shape = (_GALLERY_TILE_SIZE, max(1, _SHIFTED_PROBES_PER_TILE // scales.size))
    return map_tiles(match_probe, unpack_bits, probe_masks, gallery_planes, tile_shape)
