"""Flax networks, and the binary layers and quantizers to build them with."""

from palmjax.inference.registry import register_network
from palmjax.models.ccnet import CCNet
from palmjax.models.compnet import CompNet
from palmjax.models.layers import BinaryConv, BinaryDense
from palmjax.models.quantizers import annealed_sign, balanced_sign, clipped_sign

__all__ = [
    "BinaryConv",
    "BinaryDense",
    "CCNet",
    "CompNet",
    "annealed_sign",
    "balanced_sign",
    "clipped_sign",
    "register_network",
]
