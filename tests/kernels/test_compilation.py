"""Each test compiles in a new process, from a copy of the package."""

import shutil
from pathlib import Path

import pytest

import palmjax
from palmjax.kernels import simd

PROBE_MODULE = """
import numpy as np
from palmjax.kernels import simd


@simd.kernel
def get_lane_count():
    zeros = simd.load(np.zeros(8, np.int32), 0, 8)
    return simd.count_trailing_zeros(simd.less(zeros, simd.fill(1, 8)) + 1)
"""
RUN_PROBE = """
import sys
sys.path.insert(0, sys.argv[1])
from palmjax.kernels.probe import get_lane_count
print(get_lane_count(), sum(get_lane_count.stats.cache_hits.values()))
"""
RUN_WITHOUT_AVX2 = """
import numpy as np
import palmjax
from palmjax.kernels import simd

index = palmjax.HammingIndex(32)
index.add(np.arange(12, dtype=np.uint8).reshape(3, 4))
distances, _ = index.search(np.zeros((8, 4), np.uint8), 3)
print(simd.TARGET.uses_nibble_tables, *distances[-1])
"""


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "*.safetensors")
    package = shutil.copytree(Path(palmjax.__file__).parent, tmp_path / "palmjax", ignore=ignored)
    (package / "kernels/probe.py").write_text(PROBE_MODULE)
    return package


def test_cache_is_used_until_the_simd_layer_changes(python, package):
    def run_probe():
        return python("-c", RUN_PROBE, package.parent, NUMBA_CACHE_DIR="").split()

    assert [run_probe(), run_probe()] == [["8", "0"], ["8", "1"]]
    source = package / "kernels/simd/vectors.py"
    source.write_text(source.read_text().replace('compare("<"', 'compare(">"'))
    assert run_probe() == ["0", "0"]


def test_kernels_run_without_a_writable_cache_directory(python, package):
    # A regular file where a directory is needed stops the superuser too.
    blocker = package / "kernels/__pycache__"
    blocker.touch()
    environment = {"HOME": str(blocker), "XDG_CACHE_HOME": str(blocker), "NUMBA_CACHE_DIR": ""}
    assert python("-c", RUN_PROBE, package.parent, **environment).split() == ["8", "0"]
    assert not list(package.parent.rglob("*.nbi"))


@pytest.mark.skipif(not simd.TARGET.has_avx2, reason="All tests then run without AVX2.")
def test_processor_without_avx2_gets_the_portable_form(python):
    output = python("-c", RUN_WITHOUT_AVX2, NUMBA_CPU_NAME="generic")
    assert output.split() == ["False", "4", "8", "8"]
