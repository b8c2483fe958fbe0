"""SIMD vectors for Numba kernels: one of 16 float32, and one of 32 int16.

Numba only vectorises simple loops, and only to 256 bits. These operations are portable LLVM vector
instructions, so a vector becomes one AVX-512 register, two of AVX2 or four of NEON. A *lane* is
one position in a vector.

The operations can only be called from kernels. A function under `@_operation` runs at compile
time, to write LLVM instructions, and its callers leave out the `builder` argument. The module also
has the decorators and the aligned arrays that the solver's kernels share.
"""

import math
import operator
import typing
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import DTypeLike

from evenrank.runtime.jit import kernel

LANES = 16
LINE = 64  # Bytes in a cache line.
TAG_LIMIT = 4096  # `keep_largest` has twelve bits for a position.

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)

# These kernels allocate nothing, so they can skip the atomic reference counts on their arrays.
entry_kernel = kernel(_nrt=False, no_cfunc_wrapper=True)
# For kernels that only other kernels call, and Python must not. Leaving out the wrapper that
# unpacks Python's arguments shortens compiling.
inner_kernel = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)
# A kernel is compiled anew for each integer type, and for each constant, that it is called with,
# so callers convert to this one. In a kernel the result is a plain integer, which NumPy's stubs
# cannot express.
as_index: Any = np.intp

Count = TypeVar("Count", int, np.ndarray)
# Writes an operation's LLVM instructions: it takes a builder and the arguments' values.
_Emitter = Callable[..., ir.Value]
# What a Numba intrinsic returns: its signature, and the function that writes its instructions.
_Lowering = tuple[Signature, _Emitter]


class Vector(Protocol):
    """A SIMD register, for annotations. Arithmetic is by lane, and only on vectors of floats."""

    def __add__(self, other: "Vector") -> "Vector": ...
    def __sub__(self, other: "Vector") -> "Vector": ...
    def __mul__(self, other: "Vector") -> "Vector": ...
    def __truediv__(self, other: "Vector") -> "Vector": ...


class _VectorType(types.Type):
    """Numba's type for a vector."""

    def __init__(self, name: str) -> None:
        super().__init__(f"evenrank.{name}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba which LLVM type holds each kind of vector."""

    def __init__(self, manager: DataModelManager, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _FLOATS if vector_type == _VECTOR else _SHORTS)


_VECTOR, _SHORT_VECTOR = _VectorType("Vector"), _VectorType("ShortVector")


@register_jitable
def round_up(count: Count, multiple: int) -> Count:
    """`count`, rounded up to a multiple of a power of two."""
    return (count + multiple - 1) & -multiple


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, since a vector across two lines costs two loads."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + LINE, np.uint8)
    start = -memory.ctypes.data % LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def _intrinsic(definition: Callable[..., _Lowering]) -> Callable[..., Any]:
    """Numba's `intrinsic`. The definition takes Numba types, but kernels call it with values."""
    return intrinsic(definition)


@typing.overload
def _operation(
    result: _VectorType, *arguments: types.Type
) -> Callable[[_Emitter], Callable[..., Vector]]: ...
@typing.overload
def _operation(
    result: types.Float, *arguments: types.Type
) -> Callable[[_Emitter], Callable[..., float]]: ...
@typing.overload
def _operation(
    result: types.Integer, *arguments: types.Type
) -> Callable[[_Emitter], Callable[..., int]]: ...
def _operation(
    result: types.Type, *arguments: types.Type
) -> Callable[[_Emitter], Callable[..., object]]:
    """Turn `emit(builder, *values)` into a function of fixed types that kernels can call."""

    def define(emit: _Emitter) -> Callable[..., object]:
        def lower(
            _context: BaseContext,
            builder: ir.IRBuilder,
            _signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            return emit(builder, *values)

        typed = result(*arguments), lower
        by_arity: list[Callable[..., _Lowering]] = [
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
        ]
        return _intrinsic(by_arity[len(arguments) - 1])

    return define


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    """Emit a call to the LLVM intrinsic `name`, which returns the type `result`."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _repeat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit a vector with a scalar in all 16 lanes."""
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


def _address(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    offset: ir.Value,
) -> ir.Value:
    """Emit a pointer to 16 entries of a contiguous array, from the flat index `offset`."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@_intrinsic
def _load(_: object, array: types.Array, offset: types.Integer) -> _Lowering:
    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        _signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        loaded = builder.load(_address(context, builder, array, *values), align=1)
        if array.dtype == types.uint8:
            return builder.uitofp(loaded, _FLOATS)
        return builder.bitcast(loaded, _FLOATS)

    return _VECTOR(array, types.intp), lower


@_intrinsic
def _load_lane(_: object, array: types.Array, offset: types.Integer) -> _Lowering:
    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        _signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        data = context.make_array(array)(context, builder, values[0]).data
        first, vector = builder.gep(data, [values[1]]), _FLOATS(ir.Undefined)
        for lane in range(LANES):
            cell = builder.load(builder.gep(first, [cgutils.intp_t(lane * LANES)]))
            vector = builder.insert_element(vector, cell, ir.IntType(32)(lane))
        return vector

    return _VECTOR(array, types.intp), lower


@_intrinsic
def _store(_: object, array: types.Array, offset: types.Integer, vector: _VectorType) -> _Lowering:
    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        _signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        address, stored = _address(context, builder, array, *values[:2]), values[2]
        if array.dtype == types.uint8:
            stored = builder.trunc(builder.fptosi(stored, _INTEGERS), address.type.pointee)
        builder.store(stored, address, align=1)

    return types.void(array, types.intp, _VECTOR), lower


@_intrinsic
def _load_shorts(_: object, array: types.Array, offset: types.Integer) -> _Lowering:
    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        _signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        address = builder.bitcast(_address(context, builder, array, *values), _SHORTS.as_pointer())
        return builder.load(address, align=1)

    return _SHORT_VECTOR(array, types.intp), lower


@_intrinsic
def _copy_padded(
    _: object,
    source: types.Array,
    start: types.Integer,
    count: types.Integer,
    filler: types.Integer,
    out: types.Array,
) -> _Lowering:
    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        _signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        places = _INTEGERS(list(range(LANES)))
        wanted = builder.icmp_signed("<", places, _repeat(builder, values[2]))
        padding = builder.add(places, _repeat(builder, values[3]))
        address, alignment = _address(context, builder, source, *values[:2]), ir.IntType(32)(4)
        name = "llvm.masked.load.v16i32.p0"
        loaded = _call(builder, name, _INTEGERS, address, alignment, wanted, padding)
        destination = _address(context, builder, out, values[4], cgutils.intp_t(0))
        builder.store(loaded, destination, align=1)

    return types.void(source, types.intp, types.int32, types.int32, out), lower


@_intrinsic
def _prefetch(_: object, array: types.Array, offset: types.Integer) -> _Lowering:
    def lower(
        context: BaseContext,
        builder: ir.IRBuilder,
        _signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        read, second_level, data = map(ir.IntType(32), (0, 2, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, second_level, data)

    return types.void(array, types.intp), lower


# load(array, offset) and store(array, offset, vector) index a contiguous array as if it were flat.
# Bytes are converted to and from floats; int32 keeps its bits, to serve as tags. load_lane takes
# every 16th entry.
load: Callable[[np.ndarray, int], Vector] = _load
load_lane: Callable[[np.ndarray, int], Vector] = _load_lane
store: Callable[[np.ndarray, int, Vector], None] = _store
# load_shorts(array, offset) takes 32 int16, which can be added, and widened half by half.
load_shorts: Callable[[np.ndarray, int], Vector] = _load_shorts
# copy_padded(source, start, count, filler, out) sets 16 integers of `out`: out[i] is
# source[start + i] for i < count, and filler + i after that.
copy_padded: Callable[[np.ndarray, int, int, int, np.ndarray], None] = _copy_padded
# prefetch(array, offset) asks for that entry's cache line.
prefetch: Callable[[np.ndarray, int], None] = _prefetch


@_operation(_VECTOR, types.float32)
def splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """`value` in every lane."""
    return _repeat(builder, value)


@_operation(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def multiply_add(
    builder: ir.IRBuilder, left: ir.Value, right: ir.Value, addend: ir.Value
) -> ir.Value:
    """left × right + addend."""
    return _call(builder, "llvm.fmuladd.v16f32", _FLOATS, left, right, addend)


@_operation(_VECTOR, _VECTOR, _VECTOR)
def maximum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """The larger in each lane."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_operation(_VECTOR, _VECTOR)
def magnitude(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The absolute value of each lane."""
    return _call(builder, "llvm.fabs.v16f32", _FLOATS, vector)


@_operation(types.float32, _VECTOR)
def largest(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The largest lane."""
    result = _call(builder, "llvm.vector.reduce.fmax.v16f32", ir.FloatType(), vector)
    result.fastmath.add("nnan")
    return result


@_operation(types.float64, _VECTOR)
def total_of(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The sum of the lanes, in order and in float64."""
    doubles = builder.fpext(vector, ir.VectorType(ir.DoubleType(), LANES))
    name = "llvm.vector.reduce.fadd.v16f64"
    return _call(builder, name, ir.DoubleType(), ir.DoubleType()(0), doubles)


@_operation(types.intp, _VECTOR, _VECTOR)
def count_above(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """The number of lanes in which left > right."""
    bits = builder.bitcast(builder.fcmp_ordered(">", left, right), ir.IntType(LANES))
    return builder.ctpop(builder.zext(bits, cgutils.intp_t))


@_operation(types.intp, _VECTOR, _VECTOR)
def lanes_above(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """A bit for each lane in which left > right."""
    bits = builder.bitcast(builder.fcmp_ordered(">", left, right), ir.IntType(LANES))
    return builder.zext(bits, cgutils.intp_t)


@_operation(types.uint64, _VECTOR, types.int32)
def lanes_with_bit(builder: ir.IRBuilder, masks: ir.Value, bit: ir.Value) -> ir.Value:
    """A bit for each lane whose integer has bit number `bit` set."""
    shifts = _repeat(builder, builder.sub(bit.type(31), bit))
    signs = builder.shl(builder.bitcast(masks, _INTEGERS), shifts)
    bits = builder.bitcast(builder.icmp_signed("<", signs, _INTEGERS(None)), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@_operation(types.uint64, types.uint64)
def lowest_bit(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """The number of the lowest bit that is set."""
    return builder.cttz(bits, cgutils.true_bit)


@_operation(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def where_positive(
    builder: ir.IRBuilder, tests: ir.Value, chosen: ir.Value, others: ir.Value
) -> ir.Value:
    """`chosen` in the lanes where `tests` is above 0, and `others` in the rest."""
    return builder.select(builder.fcmp_ordered(">", tests, _FLOATS([0] * LANES)), chosen, others)


@_operation(_SHORT_VECTOR, _SHORT_VECTOR, _SHORT_VECTOR)
def add_shorts(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """The sums, which must fit 16 bits."""
    return builder.add(left, right)


def _widen(builder: ir.IRBuilder, shorts: ir.Value, first: int) -> ir.Value:
    """Emit the 16 int16 from lane `first` on, converted to floats."""
    half = builder.shuffle_vector(shorts, shorts, _INTEGERS(list(range(first, first + LANES))))
    return builder.sitofp(half, _FLOATS)


@_operation(_VECTOR, _SHORT_VECTOR)
def first_half(builder: ir.IRBuilder, shorts: ir.Value) -> ir.Value:
    """The first 16 of 32 int16, as floats."""
    return _widen(builder, shorts, 0)


@_operation(_VECTOR, _SHORT_VECTOR)
def second_half(builder: ir.IRBuilder, shorts: ir.Value) -> ir.Value:
    """The last 16 of 32 int16, as floats."""
    return _widen(builder, shorts, LANES)


@_operation(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def keep_largest(
    builder: ir.IRBuilder, best: ir.Value, values: ir.Value, tags: ir.Value
) -> ir.Value:
    """One step of a running argmax of |values|. Returns the new `best`.

    Each value's lowest twelve bits are replaced by its tag, which is its position. Non-negative
    floats sort as integers do, so one integer maximum then tracks both value and position.
    """
    best, values, tags = (builder.bitcast(each, _INTEGERS) for each in (best, values, tags))
    tagged = builder.or_(builder.and_(values, _INTEGERS([2**31 - TAG_LIMIT] * LANES)), tags)
    return builder.bitcast(_call(builder, "llvm.smax.v16i32", _INTEGERS, best, tagged), _FLOATS)


@_operation(types.intp, _VECTOR)
def tag_of_largest(builder: ir.IRBuilder, best: ir.Value) -> ir.Value:
    """The position that `keep_largest` found."""
    bits = builder.bitcast(best, _INTEGERS)
    winner = _call(builder, "llvm.vector.reduce.smax.v16i32", ir.IntType(32), bits)
    return builder.zext(builder.and_(winner, winner.type(TAG_LIMIT - 1)), cgutils.intp_t)


def _define_operator(symbol: Callable[..., object], instruction: str) -> None:
    """Make a Python operator on two float vectors compile to one LLVM instruction."""
    apply = _operation(_VECTOR, _VECTOR, _VECTOR)(getattr(ir.IRBuilder, instruction))

    @overload(symbol)
    def on_vectors(left, right):  # type: ignore[no-untyped-def]
        if left == right == _VECTOR:
            return lambda left, right: apply(left, right)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
