"""Counting the bits of 32-bit words, by vector popcount or, on AVX2, by nibble tables.

AVX2 has no vector popcount, but one byte shuffle looks up 32 nibbles in a table of 16 entries.
The table is selected by the scalar operand, so the lookup also performs the XOR and the mask.

The dtype of an array of words selects the implementation. A vector of n words is stored as:

- uint32 [n]: whole words, for the popcount.
- uint8 [4, n]: a row for each byte. It takes the same memory, and is split on every use.
- int8 [8, n]: a row for each nibble. It takes twice the memory and half the instructions.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from palmjax.kernels.simd.compilation import TARGET
from palmjax.kernels.simd.vectors import (
    INT32,
    Vector,
    emit_call,
    emit_convert,
    emit_lanewise_call,
    emit_load,
    emit_select_lanes,
    emit_splat,
    get_lane_count,
    intrinsic,
)

_ROWS_PER_WORD = {types.uint32: 1, types.int32: 1, types.uint8: 4, types.int8: 8}
_SHUFFLE_LANES = 32
_TABLE_SIZE = 16
_MAX_WORDS_PER_BYTE_SUM = 255 // 32


def get_count_dtype(max_count: int) -> np.dtype:
    """Returns the fastest dtype for lanes that hold counts from 0 to `max_count`."""
    if not TARGET.uses_nibble_tables or max_count >= 2**15:
        return np.dtype(np.int32)
    return np.dtype(np.uint8 if max_count < 2**8 else np.int16)  # AVX2 compares uint16 slowly.


def _emit_shuffle(builder: Any, table: Any, nibbles: Any) -> Any:
    table = emit_select_lanes(builder, table, [*range(_TABLE_SIZE)] * 2)
    parts = _emit_split(builder, nibbles, _SHUFFLE_LANES)
    name = "llvm.x86.avx2.pshuf.b"
    return _emit_concatenate(builder, [emit_call(builder, name, table, p) for p in parts])


def _emit_mismatch_table(builder: Any, reference: Any, mask: Any) -> Any:
    """Loads popcount(reference ^ (nibble & mask)) for each nibble, from the scalars' low bits."""
    name = "palmjax.mismatch_tables"
    tables = builder.module.globals.get(name)
    if tables is None:
        masks, references, nibbles = np.indices((_TABLE_SIZE,) * 3)
        entries = np.bitwise_count(references ^ (nibbles & masks)).tobytes()
        tables = cgutils.global_constant(builder.module, name, cgutils.make_bytearray(entries))
        tables.align = 64
    reference, mask = (builder.and_(scalar, INT32(15)) for scalar in (reference, mask))
    offset = builder.shl(builder.or_(builder.shl(mask, INT32(4)), reference), INT32(4))
    table_type = ir.VectorType(ir.IntType(8), _TABLE_SIZE)
    address = builder.bitcast(builder.gep(tables, [INT32(0), offset]), table_type.as_pointer())
    return builder.load(address, typ=table_type)


def _emit_split(builder: Any, vector: Any, lane_count: int) -> list[Any]:
    starts = range(0, vector.type.count, lane_count)
    return [emit_select_lanes(builder, vector, range(i, i + lane_count)) for i in starts]


def _emit_concatenate(builder: Any, parts: list[Any]) -> Any:
    """Joins vectors of one length. Their number must be a power of two."""
    while len(parts) > 1:
        indices = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [emit_select_lanes(builder, first, indices, second) for first, second in pairs]
    return parts[0]


def _emit_nibble_rows(builder: Any, words: Any, words_type: Vector) -> list[Any]:
    rows = _emit_split(builder, words, words_type.lanes // _ROWS_PER_WORD[words_type.dtype])
    if words_type.dtype == types.int8:
        return rows
    row_type = rows[0].type
    four, fifteen = row_type([4] * row_type.count), row_type([15] * row_type.count)
    return [half for row in rows for half in (builder.and_(row, fifteen), builder.lshr(row, four))]


@intrinsic(prefer_literal=True)
def load_words(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Returns a vector of words in any of the three forms. `offset` and `lanes` count words."""
    row_count = _ROWS_PER_WORD[array.dtype]
    words = Vector(array.dtype, get_lane_count(lanes) * row_count)

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = builder.mul(args[1], args[1].type(row_count))
        return emit_load(context, builder, array, args[0], start, words.llvm)

    return words(array, types.intp, lanes), emit_code


@intrinsic
def fill_words(_: Any, word: Any, like: Any) -> Any:
    """Returns a scalar `word` in every lane, in the form of the vector of words `like`."""
    row_count = _ROWS_PER_WORD[like.dtype]
    width = 32 // row_count

    def emit_code(_: Any, builder: Any, __: Any, args: Any) -> Any:
        rows = []
        for shift in range(0, 32, width):
            field = builder.and_(builder.lshr(args[0], INT32(shift)), INT32(2**width - 1))
            field = builder.trunc(field, like.element)
            rows.append(emit_splat(builder, field, like.lanes // row_count))
        return _emit_concatenate(builder, rows)

    return like(types.uint32, like), emit_code


@intrinsic
def lookup_nibbles(_: Any, table: Any, nibbles: Any) -> Any:
    """Returns `table[nibble]` for int8 lanes, or 0 where a lane is negative. It needs AVX2."""
    result = Vector(table.dtype, nibbles.lanes)
    return result(table, nibbles), lambda _, builder, __, args: _emit_shuffle(builder, *args)


@intrinsic
def popcount(_: Any, vector: Any) -> Any:
    """Returns the number of set bits in each lane."""
    return vector(vector), lambda _, builder, __, args: emit_lanewise_call(
        builder, "llvm.ctpop", *args
    )


@intrinsic
def count_set_bits(_: Any, word: Any) -> Any:
    """Returns the number of set bits in a scalar word."""
    return types.int32(types.uint32), lambda _, builder, __, args: builder.ctpop(*args)


@intrinsic(prefer_literal=True)
def create_counter(_: Any, array: Any, dtype: Any, lanes: Any) -> Any:
    """Returns a counter, at zero, for the bits of words that are loaded from `array`.

    A counter is (totals of `dtype`, partial sums, words in the partial sums). Table lookups give
    bytes, so it adds them as bytes for as long as they cannot overflow.
    """
    partial_dtype = types.int32 if _ROWS_PER_WORD[array.dtype] == 1 else types.uint8
    sums = [Vector(each, get_lane_count(lanes)) for each in (dtype.dtype, partial_dtype)]
    counter = types.Tuple([*sums, types.intp])
    return counter(array, dtype, lanes), lambda context, *_: context.get_constant_null(counter)


def _emit_total(builder: Any, counter_type: Any, counter: Any) -> Any:
    total, partial, _ = cgutils.unpack_tuple(builder, counter)
    return builder.add(total, emit_convert(builder, partial, counter_type[1], counter_type[0]))


@intrinsic
def get_total(_: Any, counter: Any) -> Any:
    """Returns the vector of a counter's sums."""
    return counter[0](counter), lambda _, builder, __, args: _emit_total(builder, counter, *args)


@intrinsic
def add_mismatches(_: Any, counter: Any, words: Any, reference: Any, mask: Any) -> Any:
    """Returns `counter` plus popcount(reference ^ (word & mask)) for each of `words`.

    `reference` and `mask` are scalar words.
    """

    def emit_popcount(context: Any, builder: Any, _: Any, args: Any) -> Any:
        reference, mask = (emit_splat(builder, scalar, words.lanes) for scalar in args[2:])
        differences = builder.xor(reference, builder.and_(args[1], mask))
        counts = emit_lanewise_call(builder, "llvm.ctpop", differences)
        partial = builder.add(builder.extract_value(args[0], 1), counts)
        return builder.insert_value(args[0], partial, 1)

    def emit_lookups(context: Any, builder: Any, _: Any, args: Any) -> Any:
        state = cgutils.alloca_once_value(builder, args[0])
        word_count = builder.extract_value(args[0], 2)
        is_full = builder.icmp_signed("==", word_count, word_count.type(_MAX_WORDS_PER_BYTE_SUM))
        with builder.if_then(is_full):
            total = _emit_total(builder, counter, args[0])
            builder.store(builder.insert_value(args[0].type(None), total, 0), state)
        total, partial, word_count = cgutils.unpack_tuple(builder, builder.load(state))
        for index, nibbles in enumerate(_emit_nibble_rows(builder, args[1], words)):
            scalars = (builder.lshr(scalar, INT32(4 * index)) for scalar in args[2:])
            table = _emit_mismatch_table(builder, *scalars)
            partial = builder.add(partial, _emit_shuffle(builder, table, nibbles))
        word_count = builder.add(word_count, word_count.type(1))
        return context.make_tuple(builder, counter, [total, partial, word_count])

    emit_code = emit_popcount if words.dtype == types.int32 else emit_lookups
    return counter(counter, words, types.uint32, types.uint32), emit_code
