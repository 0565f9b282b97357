import itertools

import jax
import numpy as np
import pytest

import palmjax
from palmjax.config import ModelConfig
from palmjax.encoders.families import build_encoder
from palmjax.encoders.handcrafted import device
from palmjax.encoders.handcrafted.methods import CODING_METHODS
from palmjax.encoders.model_file import save_model
from palmjax.encoders.palmnet import PalmNetEncoder, fit_palmnet
from palmjax.utils.images import resize_image

ORIENTATION_PAIRS = np.array(list(itertools.combinations(range(6), 2)))


def decode_states(bits):
    return bits @ (1 << np.arange(bits.shape[-1]))


def compute_angular_distance(a, b):
    return np.minimum(abs(a - b), 6 - abs(a - b))


def compute_doc_cost(a, b):
    a, b = ORIENTATION_PAIRS[decode_states(a)], ORIENTATION_PAIRS[decode_states(b)]
    pairings = [np.exp(-1.6 * compute_angular_distance(a, x)).mean(-1) for x in (b, b[..., ::-1])]
    return np.rint(7 * (1 - np.maximum(*pairings))) / 7


def compute_dcc_cost(a, b):
    angle = compute_angular_distance(decode_states(a[..., 1:]), decode_states(b[..., 1:]))
    return np.where(angle, angle, a[..., 0] != b[..., 0]) / 3


POINT_COSTS = {
    "doc": compute_doc_cost,
    "dcc": compute_dcc_cost,
    "drcc": compute_dcc_cost,
    "hoc": lambda a, b: (a != b).reshape(*a.shape[:2], 2, 3).any(-1).mean(-1),
    "rloc": lambda a, b: 1 - np.take_along_axis(a, decode_states(b)[..., None], -1)[..., 0],
}


def dilate_orientations(bits):
    x = np.pad(decode_states(bits)[..., None] == np.arange(6), [(1, 1), (1, 1), (0, 0)])
    return x[1:-1, 1:-1] | x[2:, 1:-1] | x[:-2, 1:-1] | x[1:-1, 2:] | x[1:-1, :-2]


def crop_overlap(bits, dy, dx):
    return bits[max(dy, 0) : 32 + min(dy, 0), max(dx, 0) : 32 + min(dx, 0)]


def compute_reference_distance(name, a, b, max_shift):
    cost_fn = POINT_COSTS.get(name, lambda a, b: (a != b).mean(-1))
    a = dilate_orientations(a) if name == "rloc" else a
    shifts = itertools.product(range(-max_shift, max_shift + 1), repeat=2)
    return min(cost_fn(crop_overlap(a, y, x), crop_overlap(b, -y, -x)).mean() for y, x in shifts)


def compute_on_device(distance, probes, gallery):
    inputs = map(distance.prepare_for_device, (probes, gallery))
    return jax.jit(distance.compute_on_device)(*inputs).T


def compute_rank1(model, rois):
    distances = model.distance(model.encode(rois[:, 1]), model.encode(rois[:, 0]))
    return (distances.argmin(1) == np.arange(len(rois))).mean()


@pytest.fixture(scope="module")
def palmnet(rois):
    tensors = fit_palmnet(np.array([resize_image(roi, 64, 1) for roi in rois[:, 2]]))
    return PalmNetEncoder(ModelConfig("palmnet", 64), tensors)


@pytest.mark.parametrize("name", CODING_METHODS)
def test_distances_equal_reference(name, rois):
    model = palmjax.load_model(name)
    templates = model.encode(rois[[0, 0, 1], [0, 1, 0]])
    maps = [model.unpack_local_bits(template).astype(int) for template in templates]
    expected = np.array(
        [[compute_reference_distance(name, a, b, model.config.shifts) for b in maps] for a in maps]
    )
    expected = np.minimum(expected, expected.T) if name == "rloc" else expected
    np.testing.assert_allclose(model.distance(templates, templates), expected, atol=1.3e-4)


@pytest.mark.parametrize("name", ["palmcode", "rloc", "hoc", "doc"])
def test_device_distances_equal_host_distances(name, rois, monkeypatch):
    monkeypatch.setattr(device, "_GALLERY_TILE_SIZE", 3)
    monkeypatch.setattr(device, "_SHIFTED_PROBES_PER_TILE", 100)
    model = palmjax.load_model(name)
    probes, gallery = model.encode(rois[:3, 0]), model.encode(rois[:5, 1])
    expected = model.distance.compute_on_host(probes, gallery)
    np.testing.assert_array_equal(compute_on_device(model.distance, probes, gallery), expected)


@pytest.mark.parametrize("name", ["fusioncode", "compcode", "hoc", "doc", "drcc", "bocv"])
def test_device_templates_equal_host_templates_up_to_ties(name, rois):
    model = palmjax.load_model(name)
    templates = model.to_accelerator().encode(rois[:3, 0])
    assert np.unpackbits(templates ^ model.encode(rois[:3, 0])).mean() < 1e-3


def test_palmnet_device_forms_equal_host_forms_up_to_rounding(palmnet, rois):
    probes, gallery = palmnet.encode(rois[:3, 0]), palmnet.encode(rois[:4, 1])
    assert (palmnet.to_accelerator().encode(rois[:3, 0]) != probes).mean() < 1e-2
    expected = palmnet.distance.compute_on_host(probes, gallery)
    distances = compute_on_device(palmnet.distance, probes, gallery)
    np.testing.assert_allclose(distances, expected, atol=1)


@pytest.mark.parametrize("name", CODING_METHODS)
def test_coding_method_identifies_synthetic_palms(name, rois):
    assert compute_rank1(palmjax.load_model(name), rois) > 0.6


def test_palmnet_identifies_synthetic_palms(palmnet, rois):
    assert compute_rank1(palmnet, rois) > 0.6


@pytest.mark.parametrize("name", CODING_METHODS)
def test_filters_have_zero_mean(name):
    bank = CODING_METHODS[name].make_filters(ModelConfig())
    np.testing.assert_allclose(bank.sum((0, 1)), 0, atol=1e-9)


def test_gabor_sigma_changes_templates_and_is_stored(rois, tmp_path):
    model = build_encoder(ModelConfig("palmcode", gabor_sigma=4.0), {})
    save_model(model, tmp_path / "model.safetensors")
    templates = model.encode(rois[0])
    np.testing.assert_array_equal(palmjax.load_model(tmp_path).encode(rois[0]), templates)
    assert (palmjax.load_model("palmcode").encode(rois[0]) != templates).mean() > 0.1


def test_compcode_hamming_distance_is_angular_distance():
    bits = CODING_METHODS["compcode"].encode_responses(-np.eye(6))
    expected = compute_angular_distance(np.arange(6)[:, None], np.arange(6))
    np.testing.assert_array_equal((bits[:, None] != bits[None]).sum(2), expected)


def test_templates_are_bit_packed():
    sizes = {name: palmjax.load_model(name).template_bytes * 8 for name in CODING_METHODS}
    assert (sizes["palmcode"], sizes["compcode"], sizes["bocv"]) == (2048, 3072, 6144)
