import itertools

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from palmjax.config import CodeConfig
from palmjax.encoders.quantization import (
    fit_quantizer,
    fit_trit_thresholds,
    quantize_outputs,
    to_trits,
)


def test_bits_take_zero_as_positive():
    assert quantize_outputs(np.array([[0, -1, 1, -1, -1, -1, -1, 2.0]]), {}).tolist() == [
        [0b10100001]
    ]


def test_trits_pack_as_sign_plane_then_mask_plane():
    outputs = np.array([[-2, -0.1, 0.1, 2, 2, 0, 0, -2]])
    templates = quantize_outputs(outputs, {"output/thresholds": np.array([-0.5, 0.5])})
    assert templates.tolist() == [[0b00011000, 0b10011001]]


@pytest.mark.parametrize("step", [1, 0.5])
def test_thresholds_maximize_mutual_information(rng, step):
    outputs = np.repeat(rng.normal(0.4, 1, (100, 8)), 2, 0) + rng.normal(0, 0.3, (200, 8))

    def compute_information(thresholds):
        trits = to_trits(outputs, *thresholds)
        return mutual_info_score(trits[0::2].ravel(), trits[1::2].ravel())

    best = max(itertools.combinations(np.arange(step - 4, 4, step), 2), key=compute_information)
    assert tuple(fit_trit_thresholds(outputs, np.arange(200) // 2, step)) == best


def test_output_balancing_equalizes_bit_frequencies(rng):
    outputs, palm = rng.normal(3, 1, (400, 8)), np.arange(400) // 2
    for balanced, fraction in ((False, 1), (True, 0.5)):
        tensors = fit_quantizer(outputs, palm, CodeConfig("bits", balanced))
        assert np.unpackbits(quantize_outputs(outputs, tensors)).mean() == pytest.approx(
            fraction, abs=0.03
        )
