"""The Flax, Numba and ONNX forms of a network give the same codes."""

import jax
import numpy as np
import onnxruntime
import pytest

import palmjax
from palmjax.config import CodeConfig, ModelConfig
from palmjax.encoders.families import build_encoder
from palmjax.encoders.onnx_export import to_onnx
from palmjax.encoders.quantization import fit_quantizer
from palmjax.inference import numba_backend, onnx_backend
from palmjax.inference.layer_specs import ConvSpec, DenseSpec, PoolSpec, count_weights_and_macs
from palmjax.inference.onnx_builder import OnnxBuilder
from palmjax.inference.registry import create_network
from palmjax.models.networks import infer_variable_shapes


@palmjax.register_network("test_reflected")
def make_reflected_specs(bits):
    """Reflection in binary layers, a hidden tanh, and no batch normalization."""
    return (
        ConvSpec("first", 40, "relu", stride=4, reflect=True),
        ConvSpec("second", 8, "tanh", reflect=True),
        PoolSpec(2, 2),
        DenseSpec("code", bits, "none", batch_norm=False),
    )


def test_table1_matches_the_papers_table8():
    model = ModelConfig("table1", binary=True)
    counts = count_weights_and_macs(create_network(model), model)
    assert (counts["macs"], counts["flops"]) == (88_291_328, 2 * 9 * 16 * 32 * 32)
    assert round(counts["weights"] / 8 / 2**20, 2) == 6.67


@pytest.mark.parametrize(("name", "millions"), [("student", 12.04), ("vgg16", 142.93)])
def test_parameter_count_at_224(name, millions):
    shapes = infer_variable_shapes(ModelConfig(name, 224, 3, freeze_trunk=False))
    parameter_count = sum(leaf.size for leaf in jax.tree.leaves(shapes["params"]))
    assert parameter_count / 1e6 == pytest.approx(millions, abs=0.01)


@pytest.mark.parametrize(
    "model",
    [
        ModelConfig("table1", 48, binary=True, preprocess="contrast", smoothing=8),
        ModelConfig("student", 70, 3, bits=72, binary=True, balance_weights=False),
        ModelConfig(
            "student",
            48,
            binary=True,
            preprocess="standardize",
            pool_before_norm=True,
            float_layers=("code",),
        ),
        ModelConfig(
            "student",
            48,
            binary=True,
            pool_before_norm=True,
            float_layers=("conv1", "conv2", "full4"),
        ),
        ModelConfig("test_reflected", 32, binary=True),
        ModelConfig("student", 48, 3, preprocess="imagenet"),
    ],
    ids=["table1", "color", "pool_first", "mixed", "reflected", "float"],
)
def test_every_backend_gives_the_flax_codes(random_weights, rois, model):
    tensors = random_weights(model)
    images = np.repeat(rois[:, 0, : model.size, : model.size, None], model.channels, 3)
    outputs = build_encoder(model, tensors).to_accelerator().embed(images)
    tensors |= fit_quantizer(
        outputs, np.arange(len(images)) // 2, CodeConfig("trits", model.binary)
    )
    encoder = build_encoder(model, tensors)
    templates = encoder.encode(images)
    np.testing.assert_allclose(encoder.embed(images), outputs, atol=1e-4)
    np.testing.assert_array_equal(encoder.to_accelerator().encode(images), templates)
    np.testing.assert_array_equal(encoder.encode(images[3:4])[0], templates[3])
    assert len(np.unique(templates, axis=0)) == len(images)

    session = onnxruntime.InferenceSession(to_onnx(encoder).SerializeToString())
    np.testing.assert_array_equal(session.run(None, {"rois": images})[0], templates)


def test_backends_reject_an_unknown_operation():
    with pytest.raises(palmjax.PalmjaxError, match="Numba backend has no operation str"):
        numba_backend.compile_graph([["softmax"]])
    with pytest.raises(palmjax.PalmjaxError, match="ONNX backend has no operation str"):
        onnx_backend.emit_network(OnnxBuilder(), [["softmax"]], ModelConfig())
