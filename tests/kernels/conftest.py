import pytest

from palmjax.kernels import simd


@pytest.fixture(scope="module", params=["popcount", "nibble_tables"])
def bit_count_form(request):
    """Runs a test with both ways of counting bits."""
    uses_nibble_tables = request.param == "nibble_tables"
    if uses_nibble_tables and not simd.TARGET.has_avx2:
        pytest.skip("Nibble tables need AVX2.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simd.TARGET, "uses_nibble_tables", uses_nibble_tables)
        yield
