"""The papers' networks and the shipped model's, as layer specifications."""

from collections.abc import Iterator

from palmjax.inference.layer_specs import (
    ActivationName,
    ConvSpec,
    DenseSpec,
    LayerSpec,
    LayerSpecs,
    PoolSpec,
)
from palmjax.inference.registry import register_network


def _make_stem_specs(activation: ActivationName) -> LayerSpecs:
    return (
        ConvSpec("conv1", 16, activation, kernel_size=3, stride=4, padding=0),
        PoolSpec(),
        ConvSpec("conv2", 32, activation, kernel_size=5, stride=2, padding=2),
        PoolSpec(),
    )


@register_network("table1")
def make_table1_specs(bits: int) -> LayerSpecs:
    """Table 1 of the B-DHN paper."""
    return (
        *_make_stem_specs("prelu"),
        ConvSpec("conv3", 64, "prelu"),
        ConvSpec("conv4", 64, "prelu"),
        ConvSpec("conv5", 128, "prelu"),
        PoolSpec(),
        DenseSpec("full6", 2048, "prelu"),
        DenseSpec("full7", 2048, "prelu"),
        DenseSpec("code", bits, "tanh"),
    )


@register_network("student")
def make_student_specs(bits: int) -> LayerSpecs:
    """Figure 6 of the DDH paper."""
    return (
        *_make_stem_specs("leaky"),
        DenseSpec("full3", 512, "leaky"),
        DenseSpec("full4", 128, "leaky"),
        DenseSpec("code", bits, "tanh"),
    )


def _generate_vgg_backbone() -> Iterator[LayerSpec]:
    for block, (features, depth) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3)], start=1):
        for index in range(1, depth + 1):
            yield ConvSpec(
                f"conv{block}_{index}", features, "relu", batch_norm=False, pretrained=True
            )
        yield PoolSpec(stride=2)


VGG_BACKBONE: LayerSpecs = tuple(_generate_vgg_backbone())


@register_network("vgg16")
def make_vgg16_specs(bits: int) -> LayerSpecs:
    """The DDH teacher: ImageNet's VGG-16 through pool4, with the rest trained from scratch."""
    return (
        *VGG_BACKBONE,
        *(ConvSpec(f"conv5_{index}", 512, "leaky") for index in (1, 2, 3)),
        PoolSpec(stride=2),
        DenseSpec("full6", 4096, "leaky"),
        DenseSpec("full7", 4096, "leaky"),
        DenseSpec("full8", 2048, "leaky"),
        DenseSpec("code", bits, "tanh"),
    )


@register_network("dhpn")
def make_dhpn_specs(bits: int) -> LayerSpecs:
    """VGG-16's features and one projection, which is fitted by PCA."""
    return (*VGG_BACKBONE, DenseSpec("code", bits, "none", batch_norm=False))


@register_network("alexnet")
def make_alexnet_specs(bits: int) -> LayerSpecs:
    """AlexNet with batch normalization and a code layer."""
    return (
        ConvSpec("conv1", 64, "relu", kernel_size=11, stride=4, padding=2),
        PoolSpec(3, 2),
        ConvSpec("conv2", 192, "relu", kernel_size=5, padding=2),
        PoolSpec(3, 2),
        ConvSpec("conv3", 384, "relu"),
        ConvSpec("conv4", 256, "relu"),
        ConvSpec("conv5", 256, "relu"),
        PoolSpec(3, 2),
        DenseSpec("full6", 4096, "relu"),
        DenseSpec("full7", 4096, "relu"),
        DenseSpec("code", bits, "tanh"),
    )


@register_network("aligned")
def make_aligned_specs(whole_palm: bool = False) -> LayerSpecs:
    """The shipped model: 32 local bits for every cell of 4x4 pixels.

    Args:
        whole_palm: Whether templates have masks, transforms and a second view, of the whole palm.
            It selects the encoder; the layers are the same.
    """
    # Padding with zeros would stamp the same frame on every code.
    return (
        ConvSpec(
            "lines", 64, "relu", kernel_size=16, stride=4, padding=6, reflect=True, gabor_init=True
        ),
        ConvSpec("conv2", 32, "relu", reflect=True),
        ConvSpec("conv3", 32, "relu", reflect=True),
        ConvSpec("code", 32, "tanh", reflect=True),
    )
