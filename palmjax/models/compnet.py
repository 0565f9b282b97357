"""CompNet: Liang et al., IEEE Signal Processing Letters 28, 2021."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from palmjax.inference.registry import register_network
from palmjax.models.gabor import BRANCH_SHAPES, GaborBank
from palmjax.models.layers import max_pool


class CompetitiveBlock(nn.Module):
    """One branch: Gabor responses, a softmax over their directions, and two convolutions.

    Attributes:
        size: The side of the Gabor filters, in pixels.
        scale: Their initial scale, as in `GaborBank`.
    """

    size: int
    scale: float

    @nn.compact
    def __call__(self, images: Array) -> Array:
        """Maps images [batch, h, w, channels] to features [batch, feature_count]."""
        responses = GaborBank(self.size, self.scale, direction_count=9, stride=3)(images)
        gain = self.param("gain", nn.initializers.ones, ())
        offset = self.param("offset", nn.initializers.zeros, ())
        x = nn.softmax(gain * (responses - offset))
        x = nn.Conv(32, (5, 5), padding="VALID")(x)
        x = max_pool(x, window=2, stride=2)
        return nn.Conv(12, (1, 1))(x).reshape(len(x), -1)


@register_network("compnet")
class CompNet(nn.Module):
    """Three competitive blocks of different scales, and one dense layer.

    Attributes:
        bits: The size of the embedding; 512 in the paper.
        dropout_rate: The fraction of the embedding that training drops.
    """

    bits: int
    dropout_rate: float = 0.25

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        """Maps standardized images [batch, size, size, channels] to embeddings [batch, bits]."""
        features = [CompetitiveBlock(size, scale)(images) for size, scale in BRANCH_SHAPES]
        embeddings = nn.Dense(self.bits)(jnp.concatenate(features, axis=1))
        return nn.Dropout(self.dropout_rate, deterministic=not train)(embeddings)
