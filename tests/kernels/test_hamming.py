import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from palmjax import HammingIndex, PalmjaxError
from palmjax.encoders.quantization import pack_trits
from palmjax.kernels.hamming import compute_hamming_distances

pytestmark = pytest.mark.usefixtures("bit_count_form")

SEEDS, COUNTS = st.integers(0, 2**32 - 1), st.integers(0, 200)
# Each number of words is compiled separately: 4, and 18, whose sums overflow a byte twice.
BYTE_COUNTS = st.sampled_from([13, 16, 70])


def compute_reference_distances(probes, gallery):
    return np.bitwise_count(probes[:, None] ^ gallery[None]).sum(2)


@given(SEEDS, BYTE_COUNTS, st.lists(COUNTS, max_size=3), st.integers(0, 20), st.integers(1, 200))
def test_search_is_exact_with_ties_in_order(seed, byte_count, batch_sizes, query_count, k):
    rng, index = np.random.default_rng(seed), HammingIndex(8 * byte_count)
    codes, queries = (
        rng.integers(0, 256, (count, byte_count), np.uint8)
        for count in (sum(batch_sizes), query_count)
    )
    for batch in np.split(codes, np.cumsum(batch_sizes, dtype=int)):
        index.add(batch)
    expected = compute_reference_distances(queries, codes)
    distances, ids = index.search(queries, k)
    np.testing.assert_array_equal(compute_hamming_distances(queries, codes), expected)
    np.testing.assert_array_equal(ids[:, : len(codes)], np.argsort(expected, stable=True)[:, :k])
    np.testing.assert_array_equal(distances[:, : len(codes)], np.sort(expected)[:, :k])
    assert ids.shape == (query_count, k) and (ids[:, len(codes) :] == -1).all()


@pytest.mark.parametrize("query_count", [1, 7])
@pytest.mark.parametrize("byte_count", [16, 70])
def test_largest_distance_does_not_overflow(byte_count, query_count):
    index = HammingIndex(8 * byte_count)
    index.add(np.full((1, byte_count), 255, np.uint8))
    distances, _ = index.search(np.zeros((query_count, byte_count), np.uint8))
    assert (distances == 8 * byte_count).all()


@pytest.mark.parametrize(("query_count", "code_count"), [(2, 600_001), (13, 100_001)])
def test_search_split_between_threads(rng, query_count, code_count):
    codes = rng.integers(0, 256, (code_count, 16), np.uint8)
    index, queries = HammingIndex(128), codes[-query_count:]
    index.add(codes)
    expected = compute_reference_distances(queries.view(np.uint64), codes.view(np.uint64))
    nearest = np.argsort(expected.astype(np.uint8), stable=True)[:, :7]
    np.testing.assert_array_equal(index.search(queries, 7)[1], nearest)


@given(SEEDS, st.sampled_from([40, 64, 264]), st.sampled_from([2, 9]))
def test_kleene_distance_equals_definition(seed, trit_count, query_count):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(-1, 2, (count, trit_count)) for count in (query_count, 70))
    b[0] = -a[0]
    expected = ((1 - a[:, None] * b[None]) / 2).sum(2)
    distances = compute_hamming_distances(pack_trits(a), pack_trits(b), trit_count)
    np.testing.assert_array_equal(distances / 2, expected)
    index = HammingIndex(2 * trit_count, trits=True)
    index.add(pack_trits(b))
    np.testing.assert_array_equal(index.search(pack_trits(a), 70)[0], np.sort(expected))


def test_invalid_arguments_raise():
    with pytest.raises(PalmjaxError, match=r"uint8 \[n, 16\]"):
        HammingIndex(128).add(np.zeros((3, 8), np.uint8))
    with pytest.raises(PalmjaxError, match="multiple of 8"):
        HammingIndex(12)
    with pytest.raises(PalmjaxError, match="k must be at least 1"):
        HammingIndex(128).search(np.zeros((1, 16), np.uint8), k=0)


def test_search_with_codes_in_descending_order_of_distance():
    codes = np.packbits(np.tri(128, dtype=bool)[::-1].repeat(3, 0), axis=1)
    index, queries = HammingIndex(128), np.zeros((1100, 16), np.uint8)
    index.add(codes)
    assert (index.search(queries, 4)[1] == [381, 382, 383, 378]).all()
