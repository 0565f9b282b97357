"""The ONNX nodes from the shipped network's feature maps to the template of a cropped ROI."""

from palmjax.encoders.aligned import short_code
from palmjax.encoders.aligned.views import CELL_COUNT
from palmjax.encoders.base import Encoder
from palmjax.inference.onnx_builder import OnnxBuilder
from palmjax.kernels.aligned import BITS


def emit_templates(node: OnnxBuilder, layer_outputs: list[str], encoder: Encoder) -> str:
    """Appends the short code and the local code, and returns the name of uint8 [n, bytes]."""
    x = node("Concat", *(layer_outputs[index] for index in short_code.LAYERS), axis=1)
    x = node("MatMul", node("MatMul", short_code.POOLING_MATRIX, x), short_code.POOLING_MATRIX.T)
    x = node("Flatten", node("Transpose", node("Sqrt", x), perm=[0, 2, 3, 1]))
    x = node("Sub", node("LpNormalization", x), encoder.tensors["short/centre"])
    short = node("MatMul", x, encoder.tensors["short/basis"])
    local = node("Flatten", node("Transpose", layer_outputs[-1], perm=[0, 2, 3, 1]))
    bits = node("GreaterOrEqual", node("Concat", short, local, axis=1), 0.0)
    bit_count = encoder.config.bits + CELL_COUNT * BITS
    packed = node.pack_bits(bits, bit_count)
    # A cropped ROI has neither a transform nor a whole-palm view.
    return node("Pad", packed, [0, 0, 0, encoder.template_bytes - bit_count // 8])
