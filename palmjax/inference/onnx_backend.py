"""Translates preprocessing and an inference graph to ONNX nodes.

Maps are float32 [n, channels, h, w], and signs are +-1.
"""

import numpy as np

from palmjax.config import ModelConfig
from palmjax.inference import graph, preprocessing
from palmjax.inference.onnx_builder import INPUT_NAME, OnnxBuilder


def emit_network(node: OnnxBuilder, layers: graph.Graph, model: ModelConfig) -> list[str]:
    """Appends the nodes from the input ROIs through every layer.

    Returns:
        The name of each layer's output.

    Raises:
        PalmjaxError: If the graph has an operation that this backend does not implement.
    """
    x, outputs = _emit_preprocessing(node, model), []
    for layer in layers:
        for operation in layer:
            x = _emit_operation(node, x, operation)
        outputs.append(x)
    return outputs


def _emit_operation(node: OnnxBuilder, x: str, operation: graph.Operation) -> str:
    match operation:
        case graph.Convolve():
            return _emit_convolution(node, x, operation)
        case graph.MaxPool(window, stride):
            return node("MaxPool", x, kernel_shape=[window] * 2, strides=[stride] * 2)
        case graph.NegateSigns(mask):
            return node("Mul", x, _to_channel_axis(np.where(mask, -1.0, 1.0)))
        case graph.Affine(scale, offset):
            return node("Add", node("Mul", x, _to_channel_axis(scale)), _to_channel_axis(offset))
        case graph.Rectify(slope):
            return node("Relu", x) if slope is None else node("PRelu", x, _to_channel_axis(slope))
        case graph.Tanh():
            return node("Tanh", x)
    raise graph.make_unsupported_operation_error(operation, "ONNX")


def _emit_convolution(node: OnnxBuilder, x: str, operation: graph.Convolve) -> str:
    kernel = operation.numeric_kernel.transpose(3, 2, 0, 1)
    if operation.padding:
        mode = "reflect" if operation.pad_value is None else "constant"
        widths = [0, 0, operation.padding, operation.padding] * 2
        x = node("Pad", x, widths, float(operation.pad_value or 0), mode=mode)
    if len(operation.kernel) == operation.input_side + 2 * operation.padding:
        matrix = node.cast_to_float(kernel.reshape(len(kernel), -1).T)  # Faster than a Conv.
        x = node("Reshape", node("MatMul", node("Flatten", x), matrix), [0, len(kernel), 1, 1])
    else:
        x = node("Conv", x, node.cast_to_float(kernel), strides=[operation.stride] * 2)
    if operation.threshold is not None:
        is_positive = node("GreaterOrEqual", x, _to_channel_axis(operation.threshold))
        return node("Where", is_positive, 1.0, -1.0)
    return x if operation.bias is None else node("Add", x, _to_channel_axis(operation.bias))


def _emit_preprocessing(node: OnnxBuilder, model: ModelConfig) -> str:
    x = node("Transpose", node.cast_to_float(INPUT_NAME), perm=[0, 3, 1, 2])
    if model.preprocess == "imagenet":
        centered = node("Sub", x, _to_channel_axis(preprocessing.IMAGENET_MEAN))
        return node("Div", centered, _to_channel_axis(preprocessing.IMAGENET_DEVIATION))
    if model.preprocess == "plain":
        x = node("Sub", x, 128.0)
    elif model.preprocess == "standardize":
        x = _emit_standardization(node, x)
    else:
        x = _emit_contrast_normalization(node, x, model)
    return node("Div", x, float(preprocessing.UNIT))


def _emit_standardization(node: OnnxBuilder, x: str) -> str:
    centered = node("Sub", x, node("Round", node("ReduceMean", x, [1, 2, 3])))
    deviation = node("Sqrt", node("ReduceMean", node("Mul", centered, centered), [1, 2, 3]))
    steps = float(preprocessing.STEPS_PER_GRAY_LEVEL)
    divisor = node("Max", node("Round", node("Mul", deviation, steps)), 1.0)
    return node("Round", node("Div", node("Mul", centered, preprocessing.UNIT * steps), divisor))


def _emit_contrast_normalization(node: OnnxBuilder, x: str, model: ModelConfig) -> str:
    def emit_filter(x: str, taps: np.ndarray) -> str:
        x = node("Pad", x, [0, 0, len(taps) // 2, len(taps) // 2] * 2, mode="reflect")
        for shape in ((-1, 1), (1, -1)):
            kernel = np.tile(taps.reshape(shape), (model.channels, 1, 1, 1))
            x = node("Conv", x, kernel, group=model.channels)
        return x

    fine_taps, coarse_taps, window_taps = preprocessing.make_contrast_filters(model.smoothing)
    detail = node("Sub", emit_filter(x, fine_taps), emit_filter(x, coarse_taps))
    detail = node("Round", node("Mul", detail, float(preprocessing.STEPS_PER_GRAY_LEVEL)))
    magnitude = emit_filter(node("Abs", detail), window_taps)
    ratio = node("Div", detail, node("Add", magnitude, float(preprocessing.CONTRAST_FLOOR)))
    steps = node("Round", node("Mul", ratio, float(preprocessing.CONTRAST_GAIN)))
    return node("Clip", steps, -127.0, 127.0)


def _to_channel_axis(values: np.ndarray) -> np.ndarray:
    return values[:, None, None]
