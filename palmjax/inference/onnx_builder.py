"""A small builder of ONNX graphs from ROIs to templates."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_OPSET, _IR_VERSION = 18, 9
INPUT_NAME, OUTPUT_NAME = "rois", "templates"


class OnnxBuilder:
    """Collects nodes. `builder("Add", x, 1.0)` appends one and returns the name of its output."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        output = f"{operator.lower()}{len(self._nodes)}"
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def cast_to_float(self, value: Any) -> str:
        """Appends a cast of a named value or an array to float32."""
        return self("Cast", value, to=onnx.TensorProto.FLOAT)

    def pack_bits(self, bits: str, bit_count: int) -> str:
        """Appends nodes that pack bool [n, bit_count] into bytes, most significant bit first."""
        octets = self("Reshape", self.cast_to_float(bits), [0, bit_count // 8, 8])
        values = self("MatMul", octets, 2.0 ** np.arange(7, -1, -1))
        return self("Cast", values, to=onnx.TensorProto.UINT8)

    def build_model(
        self, roi_shape: list[int], templates: str, template_bytes: int
    ) -> onnx.ModelProto:
        """Returns the model from uint8 [n, *roi_shape] to `templates`, [n, template_bytes]."""
        self._nodes.append(helper.make_node("Identity", [templates], [OUTPUT_NAME]))
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, ["n", *shape])]
            for name, shape in ((INPUT_NAME, roi_shape), (OUTPUT_NAME, [template_bytes]))
        )
        graph = helper.make_graph(self._nodes, "palmjax", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _add_constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant{len(self._constants)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name))
        return name
