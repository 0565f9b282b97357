"""The SIMD layer: every choice that depends on the processor is made in this package."""

from palmjax.kernels.simd.bit_counts import (
    add_mismatches,
    count_set_bits,
    create_counter,
    fill_words,
    get_count_dtype,
    get_total,
    load_words,
    lookup_nibbles,
    popcount,
)
from palmjax.kernels.simd.compilation import TARGET, inlined, kernel, make_constant
from palmjax.kernels.simd.vectors import (
    broadcast,
    convert,
    count_trailing_zeros,
    fill,
    less,
    load,
    load_scalar,
    minimum,
    multiply_add,
    store,
    zeros,
)

__all__ = [
    "TARGET",
    "add_mismatches",
    "broadcast",
    "convert",
    "count_set_bits",
    "count_trailing_zeros",
    "create_counter",
    "fill",
    "fill_words",
    "get_count_dtype",
    "get_total",
    "inlined",
    "kernel",
    "less",
    "load",
    "load_scalar",
    "load_words",
    "lookup_nibbles",
    "make_constant",
    "minimum",
    "multiply_add",
    "popcount",
    "store",
    "zeros",
]
