"""Code variants and failures to acquire in `evaluate_encoder`."""

import dataclasses
import json

import numpy as np
import pytest
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import cosine_similarity

import palmjax
from palmjax.experiments.evaluation import evaluate_encoder
from palmjax.experiments.loading import load_split


@pytest.fixture(scope="module")
def dataset_and_split(tiny):
    return load_split(tiny().data, tiny().model)


def test_run_reports_float_trits_and_bits(finished_run, dataset_and_split):
    dataset, split = dataset_and_split
    metrics = json.loads((finished_run / "metrics.json").read_text())
    codes = metrics["codes"]
    assert {kind: codes[kind]["template_bits"] for kind in codes} == {
        "float": 128 * 32,
        "trits": 256,
        "bits": 128,
    }
    assert metrics["code"] == "trits" and codes["trits"]["eer"] == metrics["eer"]
    embeddings = palmjax.load_model(finished_run).embed(dataset.images).astype(float)
    is_genuine = dataset.palm_ids[split.probes, None] == dataset.palm_ids[split.gallery]
    similarities = cosine_similarity(embeddings[split.probes], embeddings[split.gallery])
    far, tar, _ = roc_curve(is_genuine.ravel(), similarities.ravel(), drop_intermediate=False)
    assert codes["float"]["eer"] == pytest.approx(np.interp(0, far + tar - 1, far), abs=2e-3)


def test_variants_are_not_fitted_on_probes(tiny, finished_run, dataset_and_split):
    dataset, split = dataset_and_split
    images = dataset.images.copy()
    images[split.probes] = 255 - images[split.probes]
    encoder = palmjax.load_model(finished_run)
    first, second = (
        evaluate_encoder(encoder, data, split, tiny().code).variants["bits"].pairs
        for data in (dataset, dataclasses.replace(dataset, images=images))
    )
    np.testing.assert_array_equal(first.gallery.templates, second.gallery.templates)
    assert not np.array_equal(first.probes.templates, second.probes.templates)


def test_unusable_templates_are_failures_to_acquire(dataset_and_split):
    dataset, split = dataset_and_split
    encoder = palmjax.load_model("bocv")
    rejected = encoder.encode(dataset.images[split.probes[:1]])
    encoder.is_usable = lambda templates: (templates != rejected).any(1)
    histograms = evaluate_encoder(encoder, dataset, split).histograms
    assert (histograms.genuine.sum(), histograms.genuine[:, -1].sum()) == (32, 2)
    assert histograms.impostor.sum() == 224 - 14
