"""Model families: what validating, building and exporting a model depend on.

A family imports its encoder on first use, so that no model pays for another's libraries.
"""

import abc
from typing import TYPE_CHECKING, Any

from palmjax.config import CodeConfig, ModelConfig
from palmjax.encoders import quantization
from palmjax.encoders.base import Encoder
from palmjax.encoders.handcrafted.methods import CODING_METHODS
from palmjax.errors import PalmjaxError
from palmjax.inference.layer_specs import count_weights_and_macs
from palmjax.inference.registry import find_layer_specs
from palmjax.inference.tensors import Tensors

if TYPE_CHECKING:
    from palmjax.inference.onnx_builder import OnnxBuilder


class ModelFamily(abc.ABC):
    """Models that share an encoder class.

    Attributes:
        required_settings: Values of `ModelConfig` that every model of the family must have.
    """

    required_settings: tuple[tuple[str, Any], ...] = ()

    def validate(self, model: ModelConfig) -> None:
        """Raises `PalmjaxError`, naming the setting, if `model` cannot be built."""
        for key, required in self.required_settings:
            if (value := getattr(model, key)) != required:
                raise PalmjaxError(
                    f"model.name={model.name!r} requires model.{key}={required}; got {key}={value}."
                )
        if model.preprocess == "imagenet" and model.channels != 3:
            raise PalmjaxError(
                "model.preprocess='imagenet' requires model.channels=3; "
                f"got channels={model.channels}."
            )
        if model.bits % 8:
            raise PalmjaxError(f"config.model.bits must be a multiple of 8; got {model.bits}.")
        if specs := find_layer_specs(model):
            count_weights_and_macs(specs, model)  # Checks that the input is large enough.

    @abc.abstractmethod
    def build_encoder(self, model: ModelConfig, tensors: Tensors, cache_features: bool) -> Encoder:
        """Builds the encoder of valid settings. See `build_encoder`."""

    def make_provisional_tensors(self, model: ModelConfig, code: CodeConfig) -> Tensors:
        """Returns stand-ins for the tensors that are fitted after training, for a checkpoint."""
        return {}

    def emit_templates(
        self, node: "OnnxBuilder", layer_outputs: list[str], encoder: Encoder
    ) -> tuple[str, int]:
        """Appends the ONNX nodes after the network. Returns their uint8 output and its width."""
        raise PalmjaxError(f"model.name={encoder.config.name!r} has no ONNX form.")


class HandcraftedFamily(ModelFamily):
    """The coding methods."""

    required_settings = (("size", 128), ("channels", 1))

    def build_encoder(self, model: ModelConfig, tensors: Tensors, cache_features: bool) -> Encoder:
        from palmjax.encoders.handcrafted.encoder import HandcraftedEncoder

        return HandcraftedEncoder(model, tensors)


class PalmNetFamily(ModelFamily):
    """PalmNet."""

    required_settings = (("size", 64), ("channels", 1))

    def build_encoder(self, model: ModelConfig, tensors: Tensors, cache_features: bool) -> Encoder:
        from palmjax.encoders.palmnet import PalmNetEncoder

        return PalmNetEncoder(model, tensors)


class HashingFamily(ModelFamily):
    """Any registered network whose output vector is quantized to a code."""

    def validate(self, model: ModelConfig) -> None:
        super().validate(model)
        if model.binary and find_layer_specs(model) is None:
            raise PalmjaxError(
                f"model.binary=True asks for the packed form, and model.name={model.name!r} has "
                "none: it is not registered as layer specifications. Build a binary module from "
                "palmjax.models.BinaryConv and BinaryDense, and leave model.binary=False."
            )

    def build_encoder(self, model: ModelConfig, tensors: Tensors, cache_features: bool) -> Encoder:
        from palmjax.encoders.hashing import HashingEncoder

        return HashingEncoder(model, tensors, cache_features)

    def make_provisional_tensors(self, model: ModelConfig, code: CodeConfig) -> Tensors:
        return quantization.make_unfitted_quantizer(code)

    def emit_templates(
        self, node: "OnnxBuilder", layer_outputs: list[str], encoder: Encoder
    ) -> tuple[str, int]:

        bits = quantization.emit_code_bits(
            node, node("Flatten", layer_outputs[-1]), encoder.tensors
        )
        return node.pack_bits(bits, 8 * encoder.template_bytes), encoder.template_bytes


class DhpnFamily(HashingFamily):
    """A hashing network whose one layer is fitted by PCA on a frozen backbone."""


class AlignedFamily(ModelFamily):
    """The shipped model: a short code and a local code."""

    required_settings = (("size", 128), ("channels", 1), ("binary", False))

    def build_encoder(self, model: ModelConfig, tensors: Tensors, cache_features: bool) -> Encoder:
        from palmjax.encoders.aligned.encoder import AlignedEncoder, WholePalmEncoder, is_whole_palm

        return (WholePalmEncoder if is_whole_palm(model) else AlignedEncoder)(model, tensors)

    def make_provisional_tensors(self, model: ModelConfig, code: CodeConfig) -> Tensors:
        from palmjax.encoders.aligned import short_code

        return short_code.make_unfitted_tensors(model.bits)

    def emit_templates(
        self, node: "OnnxBuilder", layer_outputs: list[str], encoder: Encoder
    ) -> tuple[str, int]:
        from palmjax.encoders.aligned import onnx_head

        return onnx_head.emit_templates(node, layer_outputs, encoder), encoder.template_bytes


FAMILIES: dict[str, ModelFamily] = {
    **dict.fromkeys(CODING_METHODS, HandcraftedFamily()),
    "palmnet": PalmNetFamily(),
    "dhpn": DhpnFamily(),
    "aligned": AlignedFamily(),
}


def get_family(model: ModelConfig) -> ModelFamily:
    """Returns the family of `model.name`. Any name not in `FAMILIES` is a hashing network."""
    return FAMILIES.get(model.name, HashingFamily())


def build_encoder(model: ModelConfig, tensors: Tensors, cache_features: bool = False) -> Encoder:
    """Builds a model from its settings and tensors.

    Args:
        model: The settings.
        tensors: The arrays of a model file.
        cache_features: Whether a frozen backbone's features of each image are cached on disk.

    Raises:
        PalmjaxError: If the settings are invalid, or the tensors do not fit them.
    """
    family = get_family(model)
    family.validate(model)
    return family.build_encoder(model, tensors, cache_features)
