"""CCNet: Yang et al., IEEE Transactions on Information Forensics and Security 18, 2023."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from palmjax.inference.registry import register_network
from palmjax.models.gabor import BRANCH_SHAPES, GaborBank
from palmjax.models.layers import max_pool

_DIRECTION_COUNTS = (9, 36, 9)
# The weight of the softmax over each axis: channels, rows and columns.
_COMPETITION_WEIGHTS = {3: 0.8, 1: 0.1, 2: 0.1}


class CompetitionHead(nn.Module):
    """Softmaxes over channels and positions, squeeze-excitation, a convolution and a max pool."""

    @nn.compact
    def __call__(self, responses: Array) -> Array:
        """Maps Gabor responses [batch, h, w, channels] to features [batch, feature_count]."""
        x = jnp.zeros_like(responses)
        for axis, weight in _COMPETITION_WEIGHTS.items():
            x += weight * nn.softmax(responses, axis)
        gates = x.mean((1, 2), keepdims=True)
        for activation in (nn.relu, nn.sigmoid):
            gates = activation(nn.Dense(x.shape[-1], use_bias=False)(gates))
        x = nn.Conv(16, (5, 5), strides=2, padding="VALID")(x * gates)
        return max_pool(x, window=2, stride=2).reshape(len(x), -1)


@register_network("ccnet")
class CCNet(nn.Module):
    """Three branches of two Gabor banks in series, and two linear layers.

    Training can read the outputs of both linear layers, concatenated and before dropout, as the
    feature "dense_outputs".

    Attributes:
        bits: The size of the embedding; 2,048 in the paper.
        hidden_size: The size of the first linear layer.
        dropout_rate: The fraction of the embedding that training drops.
    """

    bits: int
    hidden_size: int = 4096
    dropout_rate: float = 0.5

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        """Maps standardized images [batch, size, size, channels] to embeddings [batch, bits]."""
        features = []
        for (size, scale), direction_count in zip(BRANCH_SHAPES, _DIRECTION_COUNTS, strict=True):
            responses = images
            for _ in range(2):
                bank = GaborBank(size, scale, direction_count, stride=2, padding=size // 2)
                responses = bank(responses)
                features.append(CompetitionHead()(responses))
        hidden = nn.Dense(self.hidden_size)(jnp.concatenate(features, axis=1))
        embeddings = nn.Dense(self.bits)(hidden)
        self.sow("features", "dense_outputs", jnp.concatenate([hidden, embeddings], axis=1))
        return nn.Dropout(self.dropout_rate, deterministic=not train)(embeddings)
