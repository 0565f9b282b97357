import numpy as np
import onnxruntime

import palmjax
from palmjax.encoders.aligned.network import LocalNetwork
from palmjax.encoders.flax_forward import make_forward_fn
from palmjax.encoders.model_file import SHIPPED_MODEL
from palmjax.encoders.onnx_export import to_onnx


def test_shipped_model_is_small_and_separates_unseen_palms(rois):
    model = palmjax.load_model()
    assert SHIPPED_MODEL.stat().st_size < 5e6
    assert (model.short_code_bytes, model.template_bytes) == (64, 64 + 2 * 4124)
    distance = model.distance(model.encode(rois[:, 2]), model.encode(rois[:, 0]))
    assert distance.diagonal().max() < distance[~np.eye(len(rois), dtype=bool)].min()
    np.testing.assert_array_equal(model.encode(rois[:, 0])[5], model.encode(rois[5:6, 0])[0])


def test_local_network_equals_flax(rois):
    model, images = palmjax.load_model(), rois[0, ..., None]
    maps = LocalNetwork(model.config, model.tensors)(images)
    expected = make_forward_fn(model.config, model.tensors)(images)
    np.testing.assert_allclose(np.tanh(maps[-1]), expected, atol=1e-3)


def test_rois_without_a_palm_are_unusable_and_match_nothing(rois, rng):
    flat = [np.full((128, 128), level, np.uint8) for level in (0, 128, 255)]
    bright = np.minimum(rois[0, 0] * 4.0, 255).astype(np.uint8)
    model = palmjax.load_model()
    unusable = model.encode([*flat, bright, rng.integers(0, 256, (128, 128), np.uint8)])
    assert not model.is_usable(unusable).any()
    assert (model.distance(unusable, np.vstack([unusable, model.encode(rois[0])])) == 1).all()


def test_onnx_runtime_gives_the_same_codes(rois):
    model, images = palmjax.load_model(), rois[2:, 0, ..., None]
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    (templates,) = session.run(None, {"rois": images})
    # A float output within rounding of zero may fall either way; the local code has 32,768.
    assert np.bitwise_count(templates ^ model.encode(images)).sum() <= 3
