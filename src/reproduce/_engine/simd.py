"""A numba type for SIMD vectors of float64, and bit operations on comparison masks.

numba vectorizes loops but keeps their accumulators in memory. `FloatVector` arithmetic stays in
registers, covers a whole tree leaf and rounds exactly as scalar code does. A comparison returns an
int64 mask with one bit per lane.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Callers leave out an intrinsic's first parameter, which its type does not show.
intrinsic: Any = extending.intrinsic

WIDTH = 32
#: Lanes per hardware register. Operating on several whole rows would spill to memory.
REGISTER_WIDTH = 8 if binding.get_host_cpu_features().get("avx512f") else 4


class FloatVector(types.Type):
    """A vector of `width` float64 values."""

    def __init__(self, width: int) -> None:
        super().__init__(f"FloatVector({width})")
        self.vector = ir.VectorType(ir.DoubleType(), width)


_row_type = FloatVector(WIDTH)
_register_type = FloatVector(REGISTER_WIDTH)
register_model(FloatVector)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, numba_type.vector)
)


def _get_pointer(
    context: Any, builder: Any, signature: Any, args: Any, vector_type: FloatVector
) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, vector_type.vector.as_pointer()), [args[1]])


def _make_loader(vector_type: FloatVector) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, args, vector_type), align=8)

    return intrinsic(lambda _, array, index: (vector_type(array, types.intp), generate_code))


#: Read the `index`-th `WIDTH` or `REGISTER_WIDTH` values of a C-ordered float64 array.
load = _make_loader(_row_type)
load_part = _make_loader(_register_type)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to C-ordered float64 `array`, at flat offset `index` times its width."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_pointer(context, builder, signature, args, vector), align=8)

    return types.none(array, types.intp, vector), generate_code


def _broadcast_scalar(builder: Any, value: Any, vector_type: FloatVector) -> Any:
    first = builder.insert_element(vector_type.vector(None), value, cgutils.int32_t(0))
    mask = ir.VectorType(cgutils.int32_t, vector_type.vector.count)(None)
    return builder.shuffle_vector(first, first, mask)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Return a vector with `value` in each of its `WIDTH` lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast_scalar(builder, args[0], _row_type)

    return _row_type(types.float64), generate_code


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """Return ``total + factor * vector``, for a scalar `factor` and vectors of equal width."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = _broadcast_scalar(builder, args[1], vector)
        return builder.fadd(args[0], builder.fmul(factors, args[2]))

    return vector(vector, types.float64, vector), generate_code


def _register_operator(
    function: Callable, result: Any, generate_code: Callable[[Any, Any, Any], Any]
) -> None:
    @intrinsic
    def apply_operator(_: Any, a: Any, b: Any) -> Any:
        return result(a, b), lambda context, builder, signature, args: generate_code(builder, *args)

    overload(function)(
        lambda a, b: (lambda a, b: apply_operator(a, b)) if a == b == _row_type else None
    )


def _make_comparison(comparison: str) -> Callable[[Any, Any, Any], Any]:
    def generate_code(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(comparison, a, b), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return generate_code


_register_operator(operator.add, _row_type, ir.IRBuilder.fadd)
_register_operator(operator.sub, _row_type, ir.IRBuilder.fsub)
_register_operator(operator.mul, _row_type, ir.IRBuilder.fmul)
_register_operator(operator.lt, types.int64, _make_comparison("<"))
_register_operator(operator.le, types.int64, _make_comparison("<="))
_register_operator(
    max, _row_type, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)


@intrinsic
def sort_pairs(_: Any, key: Any, tag: Any, other_key: Any, other_tag: Any) -> Any:
    """In each lane, return the lower of two (key, tag) pairs and then the higher one."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        key, tag, other_key, other_tag = args
        less = partial(builder.fcmp_ordered, "<")
        tied = builder.and_(builder.fcmp_ordered("==", key, other_key), less(tag, other_tag))
        in_order = builder.or_(less(key, other_key), tied)
        swapped = (other_key, other_tag, key, tag)
        chosen = [builder.select(in_order, a, b) for a, b in zip(args, swapped, strict=True)]
        return context.make_tuple(builder, signature.return_type, chosen)

    return types.UniTuple(_register_type, 4)(*[_register_type] * 4), generate_code


@intrinsic
def find_lowest_bit(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of a nonzero `mask`."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(
        args[0], cgutils.true_bit
    )


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """Return the number of set bits."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctpop(args[0])
