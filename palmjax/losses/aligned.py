"""Losses for local codes, which are compared block by block over a range of shifts."""

import itertools

import jax.numpy as jnp
from jax import Array

from palmjax.losses.classification import softmax_loss

BLOCK_SIDE, MAX_SHIFT = 8, 4  # In cells.


def compute_block_similarities(first: Array, second: Array) -> Array:
    """Compares each interior block of `first` with `second`, at the block's best shift.

    Args:
        first: Maps [n, h, w, bits].
        second: Maps [m, h, w, bits].

    Returns:
        The mean products, [blocks, n, m].
    """
    side, offsets = BLOCK_SIDE + 2 * MAX_SHIFT, range(2 * MAX_SHIFT + 1)
    corners = list(itertools.product(range(0, first.shape[1] - side + 1, BLOCK_SIDE), repeat=2))
    blocks, windows = (
        jnp.stack([maps[:, y : y + side, x : x + side] for y, x in corners])
        for maps in (first, second)
    )
    blocks = blocks[:, :, MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT]
    row_shifted = jnp.stack([windows[:, :, dy : dy + BLOCK_SIDE] for dy in offsets], 2)
    column_shifted = jnp.stack(
        [jnp.pad(blocks, [(0, 0)] * 3 + [(dx, 2 * MAX_SHIFT - dx), (0, 0)]) for dx in offsets], 2
    )
    # A convolution with kernels this large would have a very slow gradient on CPUs.
    products = jnp.einsum("bmiyxc,bnjyxc->bmijn", row_shifted, column_shifted)
    return products.max((2, 3)).mT / blocks[0, 0].size


def aligned_margin_loss(maps: Array, scale: float, margin: float) -> Array:
    """A cosine margin loss in which each block must identify its palm's other image.

    Blocks are classified separately, because whole palms soon become too easy to learn from.

    Args:
        maps: Local codes [2 * palms, h, w, bits] in [-1, 1], with a palm's two images adjacent.
        scale: The factor from similarities to logits.
        margin: Subtracted from each genuine similarity.

    Returns:
        The mean cross-entropy over blocks and palms.
    """
    similarities = compute_block_similarities(maps[0::2], maps[1::2])
    block_count, palm_count, _ = similarities.shape
    logits = scale * (similarities - margin * jnp.eye(palm_count))
    return softmax_loss(logits, jnp.tile(jnp.arange(palm_count), (block_count, 1)))


def local_balance_loss(maps: Array) -> Array:
    """Penalizes bits that are constant over an area: they encode skin type, which impostors share.

    Args:
        maps: Local codes [n, h, w, bits], with h and w multiples of 8.

    Returns:
        The mean square of each bit's mean over each block of 8x8 cells.
    """
    count, height, width, bits = maps.shape
    shape = (count, height // BLOCK_SIDE, BLOCK_SIDE, width // BLOCK_SIDE, BLOCK_SIDE, bits)
    return (maps.reshape(shape).mean((2, 4)) ** 2).mean()
