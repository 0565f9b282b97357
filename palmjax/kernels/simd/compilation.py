"""Compiling kernels with Numba: the target processor, the decorators and the disk cache."""

import contextlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen
from numba.core.runtime import rtsys


@dataclass
class Target:
    """The properties of the processor that kernels are compiled for.

    Attributes:
        has_avx2: Whether byte shuffles of 32 lanes are available.
        has_avx512: Whether there are 32 vector registers of 512 bits.
        uses_nibble_tables: Whether to count bits by table lookup in place of a vector popcount.
            Only Python code reads it, to choose array layouts. Kernels specialize on the
            resulting dtypes, so both forms can run in one process.
    """

    has_avx2: bool
    has_avx512: bool
    uses_nibble_tables: bool


def _detect_target() -> Target:
    override = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    features = (codegen.get_host_cpu_features() if override is None else override).split(",")
    has_avx2 = "+avx2" in features
    return Target(has_avx2, "+avx512f" in features, has_avx2 and "+avx512vpopcntdq" not in features)


TARGET = _detect_target()

_SOURCE_CHECKSUM = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
)


class _KernelCache(caching.FunctionCache):
    """Numba's disk cache, keyed on the whole package and faster to load."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy, which takes a quarter of a second.
        # Cached code needs only the memory runtime.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, code_generator: Any) -> tuple:
        # Numba checks only a kernel's own file, but kernels inline code from other files.
        return (*super()._index_key(signature, code_generator), _SOURCE_CHECKSUM)


def kernel(function: Callable) -> Any:
    """Compiles `function` on its first call. The compiled code releases the GIL.

    It is cached on disk if `NUMBA_CACHE_DIR`, the package or the user's cache directory is
    writable. Otherwise, each process compiles it again.
    """
    # NumPy's error model leaves division unchecked, which lets loops vectorize.
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # Numba found no writable directory.
        dispatcher._cache = _KernelCache(function)
    return dispatcher


inlined = numba.njit(inline="always")


def make_constant(count: int) -> tuple[int, ...]:
    """Passes `count` to a kernel as a compile-time constant: the length of a tuple."""
    return (0,) * count
