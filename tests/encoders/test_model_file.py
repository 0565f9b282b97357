import json

import numpy as np
import pytest
import safetensors.numpy

import palmjax
from palmjax.encoders.families import build_encoder
from palmjax.encoders.model_file import deserialize_model, serialize_model


def test_serialize_and_deserialize_round_trip(finished_run, rois):
    model = palmjax.load_model(finished_run)
    templates = model.encode(rois[0])
    assert (templates.dtype, templates.shape) == (np.uint8, (4, 32))
    np.testing.assert_array_equal(
        deserialize_model(serialize_model(model), "copy").encode(rois[0]), templates
    )
    np.testing.assert_array_equal(model.encode(np.repeat(rois[0, ..., None], 3, 3)), templates)
    assert model.distance(templates[:0], templates).shape == (0, 4)
    assert model.embed(rois[0, :0]).shape == (0, 128)


def test_a_binary_model_file_takes_one_bit_a_weight(random_weights):
    model = palmjax.config.ModelConfig("table1", binary=True)
    assert len(serialize_model(build_encoder(model, random_weights(model)))) < 7 * 2**20


def test_invalid_files_name_the_cause(finished_run):
    model = palmjax.load_model(finished_run)
    header = {"format_version": 1, "model": vars(model.config)}

    def serialize_tensors(tensors, header):
        return safetensors.numpy.save(tensors, header and {"palmjax": json.dumps(header)})

    cases = {
        "not a complete": serialize_model(model)[:-10],
        "not a palmjax model": serialize_tensors(model.tensors, None),
        "Upgrade": serialize_tensors(model.tensors, header | {"format_version": 99}),
        "'code/signs' has shape": serialize_tensors(
            model.tensors | {"code/signs": np.zeros(1)}, header
        ),
        "Unknown network 'mine'.*--plugin": serialize_tensors(
            {}, header | {"model": {"name": "mine"}}
        ),
    }
    for message, content in cases.items():
        with pytest.raises(palmjax.PalmjaxError, match=message):
            deserialize_model(content, "file")
    with pytest.raises(palmjax.PalmjaxError, match="no model at"):
        palmjax.load_model("absent")


@pytest.mark.parametrize("invalid", [np.zeros((2, 128, 128)), np.zeros((128, 128), np.uint8)])
def test_invalid_arrays_are_refused(invalid):
    with pytest.raises(palmjax.PalmjaxError, match="must be uint8"):
        palmjax.load_model("bocv").encode(invalid)
