"""The built-in networks and losses in PyTorch, initialized with palmjax's weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from palmjax.config import LossConfig, ModelConfig
from palmjax.inference.layer_specs import (
    LEAKY_SLOPE,
    ConvSpec,
    DenseSpec,
    PoolSpec,
    split_frozen_layers,
)
from palmjax.inference.registry import create_network

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "leaky": lambda: nn.LeakyReLU(LEAKY_SLOPE, inplace=True),
    "tanh": nn.Tanh,
}


class _Sign(torch.autograd.Function):
    """With the annealed slope at a sharpness of 1."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return torch.where(x >= 0, 1.0, -1.0)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * (1 - context.saved_tensors[0].tanh() ** 2)


class _Block(nn.Module):
    def __init__(self, layer: ConvSpec | DenseSpec, params: Any) -> None:
        super().__init__()
        self.layer, self.binary, self.binary_input = layer, layer.binary_kernel, layer.binary_input
        kernel = torch.tensor(np.asarray(params["kernel"]))
        self.weight = nn.Parameter(kernel.movedim(-1, 0).contiguous().movedim(-1, 1))
        self.norm = (nn.BatchNorm2d if isinstance(layer, ConvSpec) else nn.BatchNorm1d)(
            layer.features
        )
        self.norm.weight.data = torch.tensor(np.asarray(params["norm"]["scale"]))
        self.norm.bias.data = torch.tensor(np.asarray(params["norm"]["bias"]))
        self.activate = _ACTIVATIONS.get(layer.activation, lambda: nn.PReLU(layer.features))()

    def forward(self, x: Tensor) -> Tensor:
        layer, weight = self.layer, self.weight
        if self.binary:
            axes = tuple(range(1, weight.ndim))
            centered = weight - weight.mean(axes, keepdim=True)
            weight = _Sign.apply(centered * centered.square().mean(axes, keepdim=True).rsqrt())
        if self.binary_input:
            x = _Sign.apply(x)
        if isinstance(layer, DenseSpec):
            x = functional.linear(x.movedim(1, -1).flatten(1), weight)
        elif self.binary_input:
            padded = functional.pad(x, [layer.padding] * 4, value=-1)
            x = functional.conv2d(padded, weight, stride=layer.stride)
        else:
            x = functional.conv2d(x, weight, stride=layer.stride, padding=layer.padding)
        if layer.pool:
            x = functional.max_pool2d(x, layer.pool.window, layer.pool.stride)
        return self.activate(self.norm(x))


def make_torch_network(model: ModelConfig, params: Any) -> nn.Module:
    """Returns the trained layers. They take [n, c, h, w], fastest with channels last."""
    return nn.Sequential(
        *(
            nn.MaxPool2d(layer.window, layer.stride)
            if isinstance(layer, PoolSpec)
            else _Block(layer, params[layer.name])
            for layer in split_frozen_layers(create_network(model), model)[1]
        )
    )


def torch_loss(config: LossConfig, outputs: Tensor, labels: Tensor, centers: Tensor) -> Tensor:
    loss = config.weights.get("quantization", 0) * (outputs.abs() - 1).square().mean()
    if config.weights.get("cosine"):
        cosines = functional.normalize(outputs) @ functional.normalize(centers).T
        margins = config.cosine_margin * functional.one_hot(labels, len(centers))
        return loss + functional.cross_entropy(config.cosine_scale * (cosines - margins), labels)
    norms = outputs.square().sum(1)
    distance = norms[:, None] + norms - 2 * outputs @ outputs.T
    hinge = (4 * config.margin_bits - distance).relu()
    pair_losses = torch.where(labels[:, None] == labels, distance, hinge)
    return loss + pair_losses.sum() / (2 * len(labels) * (len(labels) - 1))
