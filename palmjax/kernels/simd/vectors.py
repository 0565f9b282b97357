"""Vector types and lane-wise operations for Numba kernels.

They are plain LLVM vectors, which LLVM maps to the processor's registers. An `offset` counts
elements of a C-contiguous array, and is not bounds-checked. A `lanes` argument is an integer
literal, a `make_constant` value, or a vector of the same length. 32-bit integer lanes are signed.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = numba.extending.intrinsic  # Its own annotations miscount the arguments.

INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `lanes` elements of `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype: Any = types.int32 if dtype == types.uint32 else dtype
        self.lanes = lanes
        self.is_float = dtype == types.float32
        self.element = ir.FloatType() if self.is_float else ir.IntType(dtype.bitwidth)
        self.llvm = ir.VectorType(self.element, lanes)
        super().__init__(f"{self.dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def get_lane_count(lanes: Any) -> int:
    """Reads the compile-time value from the Numba type of a `lanes` argument."""
    if isinstance(lanes, types.IntegerLiteral):
        return lanes.literal_value
    return lanes.lanes if isinstance(lanes, Vector) else lanes.count


def emit_call(builder: Any, name: str, *operands: Any) -> Any:
    """Calls an LLVM intrinsic whose result has the type of its operands."""
    signature = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def emit_lanewise_call(builder: Any, name: str, *operands: Any) -> Any:
    """Calls an LLVM intrinsic that is overloaded on the vector type."""
    vector = operands[0].type
    return emit_call(builder, f"{name}.v{vector.count}{vector.element.intrinsic_name}", *operands)


def emit_select_lanes(builder: Any, vector: Any, indices: Any, second: Any = None) -> Any:
    """Gathers the lanes at constant `indices` from `vector` followed by `second`."""
    mask = ir.VectorType(INT32, len(indices))(list(indices))
    return builder.shuffle_vector(vector, vector if second is None else second, mask)


def emit_splat(builder: Any, scalar: Any, lane_count: int) -> Any:
    """Copies `scalar` to every lane."""
    vector = builder.insert_element(ir.VectorType(scalar.type, lane_count)(None), scalar, INT32(0))
    return emit_select_lanes(builder, vector, [0] * lane_count)


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def emit_load(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, value_type: Any
) -> Any:
    """Loads a value of any LLVM type from `array`, with no assumption of alignment."""
    address = _emit_address(context, builder, array_type, array, offset)
    return builder.load(builder.bitcast(address, value_type.as_pointer()), typ=value_type, align=1)


@intrinsic(prefer_literal=True)
def zeros(_: Any, dtype: Any, lanes: Any) -> Any:
    """Returns a vector of zeros."""
    vector = Vector(dtype.dtype, get_lane_count(lanes))
    return vector(dtype, lanes), lambda *_: vector.llvm(None)


@intrinsic(prefer_literal=True)
def fill(_: Any, value: Any, lanes: Any) -> Any:
    """Returns `value` in every lane: as the dtype of `lanes` if it is a vector, else 32-bit."""
    default_dtype = types.float32 if isinstance(value, types.Float) else types.int32
    vector = lanes if isinstance(lanes, Vector) else Vector(default_dtype, get_lane_count(lanes))

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        scalar = context.cast(builder, args[0], value, vector.dtype)
        return emit_splat(builder, scalar, vector.lanes)

    return vector(value, lanes), emit_code


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Returns consecutive elements of `array`."""
    vector = Vector(array.dtype, get_lane_count(lanes))

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit_load(context, builder, array, args[0], args[1], vector.llvm)

    return vector(array, types.intp, lanes), emit_code


@intrinsic
def load_scalar(_: Any, array: Any, offset: Any) -> Any:
    """Returns one element of `array`."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit_load(context, builder, array, args[0], args[1], Vector(array.dtype, 1).element)

    return array.dtype(array, types.intp), emit_code


@intrinsic(prefer_literal=True)
def broadcast(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Returns one element of `array` in every lane."""
    vector = Vector(array.dtype, get_lane_count(lanes))

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        scalar = emit_load(context, builder, array, args[0], args[1], vector.element)
        return emit_splat(builder, scalar, vector.lanes)

    return vector(array, types.intp, lanes), emit_code


def emit_convert(builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    if source.element == target.element:
        return value
    if source.dtype.bitwidth > target.dtype.bitwidth:
        return builder.trunc(value, target.llvm)
    return (builder.sext if source.dtype.signed else builder.zext)(value, target.llvm)


@intrinsic
def convert(_: Any, vector: Any, like: Any) -> Any:
    """Converts integer lanes to the dtype of `like`, a vector or an array."""
    target = Vector(like.dtype, vector.lanes)
    return target(vector, like), lambda _, builder, __, args: emit_convert(
        builder, args[0], vector, target
    )


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Writes consecutive elements of `array`, converting integer lanes to its dtype."""
    target = Vector(array.dtype, vector.lanes)

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _emit_address(context, builder, array, *args[:2])
        address = builder.bitcast(address, target.llvm.as_pointer())
        builder.store(emit_convert(builder, args[2], vector, target), address, align=1)

    return types.void(array, types.intp, vector), emit_code


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, total: Any) -> Any:
    """Returns `a * b + total` for float lanes."""
    return a(a, a, a), lambda _, builder, __, args: emit_lanewise_call(
        builder, "llvm.fmuladd", *args
    )


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Returns the lane-wise minimum of integer vectors."""
    name = "llvm.smin" if a.dtype.signed else "llvm.umin"
    return a(a, a), lambda _, builder, __, args: emit_lanewise_call(builder, name, *args)


@intrinsic
def less(_: Any, a: Any, b: Any) -> Any:
    """Returns a uint64 whose bit i is `a[i] < b[i]`, for up to 64 integer lanes."""

    def emit_code(_: Any, builder: Any, __: Any, args: Any) -> Any:
        compare = builder.icmp_signed if a.dtype.signed else builder.icmp_unsigned
        mask = builder.bitcast(compare("<", *args), ir.IntType(a.lanes))
        mask = builder.zext(mask, ir.IntType(64))
        if a.dtype.bitwidth == 32:
            return mask
        # Empty assembly hides the mask's origin, or LLVM would extract its halves lane by lane.
        return builder.asm(ir.FunctionType(mask.type, [mask.type]), "", "=r,0", [mask], False)

    return types.uint64(a, a), emit_code


@intrinsic
def count_trailing_zeros(_: Any, mask: Any) -> Any:
    """Returns the index of the first lane that is set in a mask from `less`."""
    is_zero_poison = ir.IntType(1)(0)
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(
        *args, is_zero_poison
    )


def _register_integer_operator(python_operator: Callable, instruction: str) -> None:
    def infer_type(a: Any, b: Any) -> Any:
        return a if isinstance(a, Vector) and a == b and not a.is_float else None

    type_callable(python_operator)(lambda _: infer_type)
    lower_builtin(python_operator, Vector, Vector)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args)
    )


for _operator, _instruction in [
    (operator.add, "add"),
    (operator.iadd, "add"),
    (operator.sub, "sub"),
    (operator.mul, "mul"),
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.xor, "xor"),
    (operator.rshift, "lshr"),
]:
    _register_integer_operator(_operator, _instruction)
