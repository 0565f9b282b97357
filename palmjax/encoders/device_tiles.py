"""Computing a distance matrix in JAX with bounded intermediate arrays."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def unpack_bits(packed: jax.Array) -> jax.Array:
    """Maps unsigned integers [...] to bfloat16 zeros and ones [..., bits], lowest bit first."""
    bit_indices = jnp.arange(8 * packed.dtype.itemsize, dtype=packed.dtype)
    return (packed[..., None] >> bit_indices & 1).astype(jnp.bfloat16)


def map_tiles(
    pair_fn: Callable[[Any, Any], jax.Array],
    expand_fn: Callable[[jax.Array], Any],
    probes: Any,
    gallery: jax.Array,
    tile_shape: tuple[int, int],
) -> jax.Array:
    """Evaluates `pair_fn(probe, expand_fn(gallery))` for every probe, one tile at a time.

    Args:
        pair_fn: Maps one probe and an expanded gallery tile of m templates to an array [m].
        expand_fn: Unpacks a gallery tile [m, ...]. It runs once for each.
        probes: Pytree of arrays [p, ...].
        gallery: Array [g, ...].
        tile_shape: Maximum numbers of gallery templates and of probes in a tile.

    Returns:
        Array [g, p].
    """
    probe_count = len(jax.tree.leaves(probes)[0])
    probe_tiles = jax.tree.map(lambda leaf: _split_rows(leaf, tile_shape[1]), probes)

    def compute_rows(gallery_tile: jax.Array) -> jax.Array:
        expanded = expand_fn(gallery_tile)
        tiles = jax.lax.map(jax.vmap(lambda probe: pair_fn(probe, expanded)), probe_tiles)
        return jax.lax.collapse(tiles, 0, 2)[:probe_count].T

    rows = jax.lax.map(compute_rows, _split_rows(gallery, tile_shape[0]))
    return jax.lax.collapse(rows, 0, 2)[: len(gallery)]


def _split_rows(rows: jax.Array, max_size: int) -> jax.Array:
    """Reshapes [n, ...] to [tiles, size, ...], padding with zeros."""
    tile_count = max(1, -(-len(rows) // max_size))
    size = -(-len(rows) // tile_count)
    size += -size % min(8, max_size)  # Tensor cores need multiples of 8.
    padded = jnp.pad(rows, [(0, tile_count * size - len(rows))] + [(0, 0)] * (rows.ndim - 1))
    return padded.reshape(tile_count, size, *rows.shape[1:])
