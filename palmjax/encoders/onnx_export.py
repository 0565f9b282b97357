"""Exporting a network as an ONNX graph from ROIs to templates."""

import onnx

from palmjax.encoders.base import Encoder
from palmjax.encoders.families import get_family
from palmjax.errors import PalmjaxError
from palmjax.inference.graph import build_graph
from palmjax.inference.onnx_backend import emit_network
from palmjax.inference.onnx_builder import OnnxBuilder
from palmjax.inference.registry import find_layer_specs
from palmjax.utils.files import PathLike, write_atomically


def to_onnx(encoder: Encoder) -> onnx.ModelProto:
    """Returns the graph from uint8 [n, size, size, channels] to uint8 [n, template bytes].

    Raises:
        PalmjaxError: If the model has no ONNX form.
    """
    model, node = encoder.config, OnnxBuilder()
    if (specs := find_layer_specs(model)) is None:
        raise PalmjaxError(
            f"model.name={model.name!r} has no ONNX form: only networks that are registered as "
            "layer specifications can be exported."
        )
    layer_outputs = emit_network(node, build_graph(specs, model, encoder.tensors), model)
    templates, template_bytes = get_family(model).emit_templates(node, layer_outputs, encoder)
    return node.build_model([model.size, model.size, model.channels], templates, template_bytes)


def export_onnx(encoder: Encoder, path: PathLike) -> None:
    """Writes `to_onnx(encoder)` to `path`."""
    content = to_onnx(encoder).SerializeToString()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
