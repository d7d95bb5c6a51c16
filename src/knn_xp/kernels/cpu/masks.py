"""Compare vectors, and act on some of their lanes. A *mask* is an integer with a bit for each lane."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiler import FEATURES, inline
from .simd import I32, LANES, Vector, address, call, compare, operands, shuffle

I64 = ir.IntType(64)


def _flags(builder: Any, mask: Any, lanes: int) -> Any:
    return builder.bitcast(builder.trunc(mask, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))


def _comparing(sign: str) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            flags = builder.fcmp_ordered(sign, *operands(context, builder, signature, args, a))
            return builder.zext(builder.bitcast(flags, ir.IntType(a.lanes)), I64)

        return types.int64(a, b), emit

    return apply


below, at_most, at_least = _comparing("<"), _comparing("<="), _comparing(">=")


@inline
def first_lanes(count: int) -> int:
    return (1 << min(LANES, count)) - 1


@intrinsic
def count_bits(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def choose(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """The lanes of `a` that `mask` has, and the others of `b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_flags(builder, args[0], a.lanes), args[1], args[2])

    return a(types.int64, a, b), emit


def _packing(is_tidy: bool) -> Any:
    @intrinsic
    def apply(typing: Any, array: Any, place: Any, a: Any, mask: Any) -> Any:
        # LLVM 22 stores misaligned when it splits a compression over several registers, so that is done here.
        step = min(a.lanes, 512 // a.dtype.bitwidth) if "avx512vl" in FEATURES else 1

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            pointer = address(context, builder, signature, args, args[2].type.element)
            suffix = Vector(a.dtype, step).suffix
            for first in range(0, a.lanes, step):
                bits = builder.and_(builder.lshr(args[3], I64(first)), I64((1 << step) - 1))
                values, count = shuffle(builder, args[2], args[2], range(first, first + step)), builder.ctpop(bits)
                target = builder.bitcast(pointer, values.type.as_pointer())
                if step > 1:
                    name, kind = f"llvm.experimental.vector.compress.{suffix}", values.type
                    values = call(builder, name, kind, values, _flags(builder, bits, step), values)
                if step > 1 and is_tidy:
                    front = _flags(builder, builder.sub(builder.shl(I64(1), count), I64(1)), step)
                    call(builder, f"llvm.masked.store.{suffix}.p0", ir.VoidType(), values, target, I32(1), front)
                else:
                    builder.store(values, target, align=1)
                pointer = builder.gep(pointer, [count])

        return types.none(array, types.intp, a, types.int64), emit

    return apply


#: Store the lanes that a mask has, side by side. The first may change the one place after them, and the second, which
#: is faster, any of a whole vector's places.
store_chosen, spill_chosen = _packing(True), _packing(False)


@intrinsic
def store_some(typing: Any, array: Any, place: Any, a: Any, mask: Any) -> Any:
    """Store the lanes that `mask` has, each in its own place."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, flags = address(context, builder, signature, args, args[2].type), _flags(builder, args[3], a.lanes)
        call(builder, f"llvm.masked.store.{a.suffix}.p0", ir.VoidType(), args[2], target, I32(1), flags)

    return types.none(array, types.intp, a, types.int64), emit


@intrinsic
def before(typing: Any, keys: Any, ids: Any, other_keys: Any, other_ids: Any) -> Any:
    """Whether the first (key, id) comes before the second, as a vector of flags for `pick`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, i, b, j = args
        tied = builder.and_(builder.fcmp_ordered("==", a, b), builder.icmp_signed("<", i, j))
        return builder.or_(builder.fcmp_ordered("<", a, b), tied)

    return Vector(types.boolean, keys.lanes)(keys, ids, other_keys, other_ids), emit


@intrinsic
def pick(typing: Any, flags: Any, a: Any, b: Any) -> Any:
    return a(flags, a, b), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def bits(typing: Any, flags: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(flags.lanes)), I64)

    return types.int64(flags), emit


def _flagging(sign: str) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return compare(builder, a, sign, *operands(context, builder, signature, args, a))

        return Vector(types.boolean, a.lanes)(a, b), emit

    return apply


#: These give flags, which unlike a mask stay in the vector unit.
is_above, is_equal = _flagging(">"), _flagging("==")


@intrinsic
def masked_halves(typing: Any, a: Any, masks: Any) -> Any:
    """The bits of `a` that a vector of the same size has, as that vector's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(builder.bitcast(args[0], args[1].type), args[1])

    return masks(a, masks), emit
