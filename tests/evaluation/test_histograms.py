"""The evaluator against plain loops. Run as a script, this file checks the local devices."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

from palmjax.encoders.cosine import CosineDistance, pack_embeddings
from palmjax.encoders.hamming import HammingDistance
from palmjax.errors import PalmjaxError
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms
from palmjax.evaluation.pairs import score_templates

BIT_COUNT = 8  # So few distances that ties are everywhere.


class HostDistance(HammingDistance):
    def is_faster_on_device(self, platform):
        return False


def make_template_set(rng, image_count, palm_count, failure_rate):
    palms = rng.integers(0, palm_count, image_count)
    noise = np.bitwise_and(*rng.integers(0, 256, (2, image_count)))
    codes = ((palms * 37) ^ noise).astype(np.uint8)[:, None]
    return TemplateSet(codes, 3 * palms, palms // 2, rng.random(image_count) >= failure_rate)


def make_probes_and_gallery(all_pairs, probe_count=53, failure_rate=0.15):
    rng = np.random.default_rng(0)
    probes = make_template_set(rng, probe_count, 9, failure_rate)
    return probes, probes if all_pairs else make_template_set(rng, 31, 7, failure_rate)


def compute_reference_histograms(probes, gallery, all_pairs):
    distances = np.bitwise_count(probes.templates ^ gallery.templates.T)
    histograms, ranks = np.zeros((2, probes.subject_ids.max() + 1, BIT_COUNT + 2), int), []
    for i, probe_palm in enumerate(probes.palm_ids):
        palm_distances, has_mate = {}, False
        for j, palm in enumerate(gallery.palm_ids):
            if all_pairs and i == j:
                continue
            is_usable, is_genuine = probes.usable[i] and gallery.usable[j], probe_palm == palm
            has_mate |= is_genuine
            if is_usable:
                palm_distances[palm] = min(palm_distances.get(palm, 99), distances[i, j])
            if (is_usable or is_genuine) and (not all_pairs or i < j):
                column = distances[i, j] if is_usable else -1
                histograms[int(not is_genuine), probes.subject_ids[i], column] += 1
        if has_mate:
            mate_distance = int(palm_distances.get(probe_palm, -1))
            ranks.append(sum(int(d) <= mate_distance for d in palm_distances.values()))
    return *histograms[:, np.unique(probes.subject_ids)], ranks


def check_against_reference(distance, all_pairs, probe_count, block_pairs, failure_rate):
    probes, gallery = make_probes_and_gallery(all_pairs, probe_count, failure_rate)
    histograms = compute_score_histograms(distance, probes, gallery, all_pairs, block_pairs)
    genuine, impostor, ranks = compute_reference_histograms(probes, gallery, all_pairs)
    np.testing.assert_array_equal(histograms.genuine, genuine)
    np.testing.assert_array_equal(histograms.impostor.sum(0), impostor.sum(0))
    assert all_pairs or np.array_equal(histograms.impostor, impostor)
    np.testing.assert_array_equal(histograms.ranks, ranks)


CASES = [
    (distance, all_pairs, *sizes)
    for distance, all_pairs, sizes in itertools.product(
        [HostDistance(BIT_COUNT), HammingDistance(BIT_COUNT)],
        [False, True],
        [(53, 200, 0.15), (9, 10**6, 0)],  # With four devices, 9 probes leave one all padding.
    )
]


@pytest.mark.parametrize("case", CASES)
def test_histograms_equal_reference(case):
    check_against_reference(*case)


def test_histograms_equal_reference_on_four_devices(python):
    assert python(__file__, devices=4).split() == ["4", str(len(CASES))]


@pytest.mark.parametrize(
    ("transform", "message"),
    [(lambda d: d / 8, "returned float64 distances"), (lambda d: d - 4, "expected 0 to 8")],
)
def test_invalid_host_distances_are_refused(transform, message):
    class InvalidDistance(HostDistance):
        def compute_on_host(self, probes, gallery):
            return transform(super().compute_on_host(probes, gallery))

    with pytest.raises(PalmjaxError, match=message):
        compute_score_histograms(InvalidDistance(BIT_COUNT), *make_probes_and_gallery(False))


def test_float_device_distances_are_refused():
    class FloatDistance(HammingDistance):
        def compute_on_device(self, probes, gallery):
            return super().compute_on_device(probes, gallery) / 8

        def is_faster_on_device(self, platform):
            return True

    with pytest.raises(PalmjaxError, match="returned float32 distances"):
        compute_score_histograms(FloatDistance(BIT_COUNT), *make_probes_and_gallery(False))


@pytest.mark.parametrize("all_pairs", [False, True])
def test_listed_and_worst_pairs_agree_with_histograms(rng, all_pairs):
    probes, gallery = (
        dataclasses.replace(side, templates=pack_embeddings(rng.normal(size=(len(side), 4))))
        for side in make_probes_and_gallery(all_pairs)
    )
    scored = score_templates(CosineDistance(4), probes, probes if all_pairs else gallery, all_pairs)
    pairs = scored.list_pairs(np.arange(len(probes)), np.arange(len(gallery)))
    genuine, impostor = (np.sort(pairs["distance"][pairs["is_genuine"] == g]) for g in (1, 0))
    assert len(genuine) == scored.histograms.genuine.sum()
    assert len(impostor) == scored.histograms.impostor.sum()
    assert np.isinf(genuine).sum() == scored.histograms.genuine[:, -1].sum() > 0
    worst_genuine = genuine[np.isfinite(genuine)][::-1][:5]
    np.testing.assert_allclose(scored.find_worst_genuine_pairs(5)["distance"], worst_genuine)
    np.testing.assert_allclose(scored.find_worst_impostor_pairs(5)["distance"], impostor[:5])


if __name__ == "__main__":
    print(jax.local_device_count(), len([check_against_reference(*case) for case in CASES]))
