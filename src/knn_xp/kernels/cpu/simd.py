"""A SIMD vector type for Numba. LLVM splits a vector into as many registers as the CPU needs.

Vectors support ``+``, ``-``, ``*`` and ``/``, with each other or with a scalar on the right. Each operation rounds
once, as IEEE 754 says: only `fma` may fuse. Places are flat offsets into C-contiguous arrays, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

#: The lanes of most vectors here.
LANES = 16
I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def suffix(self) -> str:
        """This type as LLVM spells it in the names of intrinsics."""
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{self.dtype.bitwidth}"


#: Emits an operation on two vectors.
Operation = Callable[[Any, Vector, Any, Any], Any]


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call to an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    """Emit a choice of `lanes` from `a` followed by `b`."""
    lanes = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, lanes), None), scalar, I32(0))
    return shuffle(builder, one, one, [0] * lanes)


def operands(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> list[Any]:
    return [
        arg
        if isinstance(kind, Vector)
        else broadcast(builder, context.cast(builder, arg, kind, vector.dtype), vector.lanes)
        for kind, arg in zip(signature.args, args, strict=True)
    ]


def _keep_rolled(builder: Any) -> None:
    """Stop LLVM from unrolling the loop around this. Most loops here turn a few times, and unrolling slows those."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("convergent", "nounwind", "readnone"))


def address(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    place = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [place]), target.as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, place: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature, args, context.get_value_type(vector)), align=1)

    return vector(array, types.intp, lanes), emit


@intrinsic
def store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    """Store the bits of `vector`, whatever the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _keep_rolled(builder)
        builder.store(args[2], address(context, builder, signature, args, args[2].type), align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def store_four(typing: Any, array: Any, place: Any, vector: Any, first: Any) -> Any:
    """Store four lanes, from the `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        four = shuffle(builder, args[2], args[2], range(first.literal_value, first.literal_value + 4))
        builder.store(four, address(context, builder, signature, args, four.type), align=1)

    return types.none(array, types.intp, vector, first), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, scalar: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[0], lanes.literal_value)

    return Vector(scalar, lanes.literal_value)(scalar, lanes), emit


def emit_conversion(builder: Any, value: Any, source: Any, target: Any, result: Any) -> Any:
    """Emit a conversion of lanes from one Numba number type to another."""
    if source == target:
        return value
    wider = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        name = ("fpext" if wider else "fptrunc") if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        name = ("sext" if source.signed else "zext") if wider else "trunc"
    return getattr(builder, name)(value, result)


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    result = Vector(dtype.instance_type, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_conversion(builder, args[0], vector.dtype, result.dtype, context.get_value_type(result))

    return result(vector, dtype), emit


def _lanewise(operation: Operation) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return operation(builder, a, *operands(context, builder, signature, args, a))

        return a(a, b), emit

    return apply


def _define(symbol: Any, name: str) -> None:
    apply = _lanewise(lambda builder, vector, a, b: getattr(builder, "f" * vector.is_float + name)(a, b))

    @overload(symbol, jit_options={"forceinline": True})
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the signatures of both functions to be equal
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
_define(operator.truediv, "div")


def compare(builder: Any, vector: Vector, sign: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if vector.is_float else builder.icmp_signed)(sign, a, b)


def _sum(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return builder.fadd(a, b) if vector.is_float else builder.add(a, b)


def _greater(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return builder.select(compare(builder, vector, ">", a, b), a, b)


def _lesser(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return builder.select(compare(builder, vector, "<", a, b), a, b)


#: Where either side is NaN, these give the second.
maximum = _lanewise(_greater)
minimum = _lanewise(_lesser)
#: The second vector where the first is above zero, and else zero.
where_positive = _lanewise(
    lambda builder, vector, a, b: builder.select(
        compare(builder, vector, ">", a, ir.Constant(a.type, None)), b, ir.Constant(a.type, None)
    )
)
#: The last lane of the second vector, then all but the last of the first.
shift_in = _lanewise(
    lambda builder, vector, a, b: shuffle(builder, b, a, range(vector.lanes - 1, 2 * vector.lanes - 1))
)


def _unary(name: str) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any) -> Any:
        return a(a), lambda context, builder, signature, args: call(builder, f"{name}.{a.suffix}", args[0].type, *args)

    return apply


magnitude, root = _unary("llvm.fabs"), _unary("llvm.sqrt")


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the CPU can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.fmuladd.{a.suffix}", args[0].type, *operands(context, builder, signature, args, a))

    return a(a, b, c), emit


def _folding(operation: Operation) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                halves = (shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
                value = operation(builder, a, *halves)
            return builder.extract_element(value, I32(0))

        return a.dtype(a), emit

    return apply


#: The sum of the lanes, folding the upper half onto the lower as `metrics.base.fold` does.
total = _folding(_sum)
greatest = _folding(_greater)
smallest = _folding(_lesser)


@intrinsic
def as_float(typing: Any, a: Any) -> Any:
    """The bits of int32 lanes, as float32."""
    result = Vector(types.float32, a.lanes)
    return result(a), lambda context, builder, signature, args: builder.bitcast(args[0], context.get_value_type(result))


@intrinsic
def with_low_bits(typing: Any, a: Any, bits: Any) -> Any:
    """Float64 lanes with their low 31 bits replaced."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = builder.bitcast(args[0], ir.VectorType(args[1].type, a.lanes))
        high = builder.and_(whole, ir.Constant(whole.type, -(2**31)))
        return builder.bitcast(builder.or_(high, broadcast(builder, args[1], a.lanes)), args[0].type)

    return a(a, types.int64), emit


@intrinsic
def low_bits(typing: Any, a: Any) -> Any:
    """The low 31 bits of float64 lanes, as int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low = builder.trunc(
            builder.bitcast(args[0], ir.VectorType(ir.IntType(64), a.lanes)), ir.VectorType(I32, a.lanes)
        )
        return builder.and_(low, ir.Constant(low.type, 2**31 - 1))

    return Vector(types.int32, a.lanes)(a), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return Vector(types.int32, LANES)(), lambda *_: ir.Constant(ir.VectorType(I32, LANES), list(range(LANES)))


@intrinsic
def gather(typing: Any, array: Any, places: Any) -> Any:
    result = Vector(array.dtype, places.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, value = context.make_array(array)(context, builder, args[0]).data, context.get_constant_undef(result)
        for lane in map(I32, range(places.lanes)):
            value = builder.insert_element(
                value, builder.load(builder.gep(data, [builder.extract_element(args[1], lane)])), lane
            )
        return value

    return result(array, places), emit


def _pairing(operation: Operation) -> Any:
    """Make a function that joins adjacent lanes of its first vector, and then those of its second."""
    return _lanewise(
        lambda builder, vector, a, b: operation(
            builder, vector, *(shuffle(builder, a, b, range(start, 2 * vector.lanes, 2)) for start in (0, 1))
        )
    )


pair_sums, pair_maxima = _pairing(_sum), _pairing(_greater)


@intrinsic(prefer_literal=True)
def any_sign_clear(typing: Any, a: Any, lanes: Any) -> Any:
    """Whether any float32 lane has a clear sign bit. Registers of `lanes` are merged first, so one test serves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, step = builder.bitcast(args[0], ir.VectorType(I32, a.lanes)), lanes.literal_value
        merged, *rest = (shuffle(builder, bits, bits, range(at, at + step)) for at in range(0, a.lanes, step))
        for part in rest:
            merged = builder.and_(merged, part)
        clear = builder.bitcast(builder.icmp_signed(">=", merged, ir.Constant(merged.type, None)), ir.IntType(step))
        return builder.icmp_unsigned("!=", clear, clear.type(0))

    return types.boolean(a, lanes), emit


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _keep_rolled(builder)
        pointer = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.none(types.intp), emit


@intrinsic(prefer_literal=True)
def turn(typing: Any, source: Any, start: Any, step: Any, target: Any, place: Any, stride: Any, size: Any) -> Any:
    """Copy 8 x 8 values of `size` bytes, whose rows lie `step` apart, so that columns become rows `stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(ir.IntType(8 * size.literal_value), 8)

        def row(side: int, number: int) -> Any:
            array, first, gap = args[side : side + 3]
            data = context.make_array(signature.args[side])(context, builder, array).data
            offset = builder.add(first, builder.mul(gap, gap.type(number)))
            return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())

        rows = [builder.load(row(0, number), align=1) for number in range(8)]
        for _ in range(3):
            halves = [(rows[at], rows[at + 4], half) for at in range(4) for half in (0, 4)]
            rows = [shuffle(builder, a, b, (half + at // 2 + at % 2 * 8 for at in range(8))) for a, b, half in halves]
        for number, values in enumerate(rows):
            builder.store(values, row(3, number), align=1)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp, size), emit
