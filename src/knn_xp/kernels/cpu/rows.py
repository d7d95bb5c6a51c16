"""Read rows of any dtype as floats, so that each kernel is compiled once for all of them."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic

from ...arrays import BFLOAT16
from .compiler import inline, routine
from .simd import I32, LANES, Vector, broadcast, call, emit_conversion, prefetch, store

_DTYPES = [*map(np.dtype, ("f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "?")), BFLOAT16]
_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}


class Rows(NamedTuple):
    """A packed matrix, which its owner must keep alive."""

    address: int
    pitch: int
    itemsize: int
    dtype: int
    features: int


def describe(matrix: np.ndarray) -> Rows:
    assert matrix.strides[1] == matrix.itemsize or matrix.shape[1] == 1 or not len(matrix)
    return Rows(matrix.ctypes.data, matrix.strides[0], matrix.itemsize, _CODES[matrix.dtype], matrix.shape[1])


def _emit_read(context: Any, builder: Any, dtype: np.dtype, address: Any, mask: Any, result: Vector) -> Any:
    raw = dtype in (np.float16, np.bool_, BFLOAT16)
    stored = Vector(from_dtype(np.dtype(f"u{dtype.itemsize}") if raw else dtype), LANES)
    kind, doubles = context.get_value_type(stored), ir.VectorType(ir.DoubleType(), LANES)
    pointer, floats = builder.inttoptr(address, kind.as_pointer()), context.get_value_type(result)
    if mask is None:
        value = builder.load(pointer, align=1)
    else:
        name = f"llvm.masked.load.{stored.suffix}.p0"
        value = call(builder, name, kind, pointer, I32(1), mask, ir.Constant(kind, None))
    if not raw:
        return emit_conversion(builder, value, stored.dtype, result.dtype, floats)
    if dtype == np.bool_:
        return builder.uitofp(builder.icmp_unsigned("!=", value, ir.Constant(kind, None)), floats)
    # Move the sign, exponent and mantissa to their places in a float64, then correct the exponent's bias.
    shift, bias = (42, 15) if dtype == np.float16 else (45, 127)
    bits = builder.zext(value, ir.VectorType(ir.IntType(64), LANES))
    sign, size = (
        builder.shl(builder.and_(bits, ir.Constant(bits.type, field)), ir.Constant(bits.type, places))
        for field, places in ((0x8000, 48), (0x7FFF, shift))
    )
    top = ir.Constant(bits.type, (2 * bias + 1) << 52)  # an exponent of all ones, as NaN and infinity have, stays so
    size = builder.select(
        builder.icmp_unsigned(">=", size, top), builder.or_(size, ir.Constant(bits.type, 0x7FF << 52)), size
    )
    value = builder.fmul(builder.bitcast(builder.or_(sign, size), doubles), ir.Constant(doubles, 2.0 ** (1023 - bias)))
    return emit_conversion(builder, value, types.float64, result.dtype, floats)


@intrinsic
def _read(typing: Any, address: Any, dtype: Any, count: Any, out: Any) -> Any:
    """Read a vector for `out`, or with a `count` only that many values, followed by zeros."""
    result = Vector(out.dtype, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = None
        if count != types.none:
            places = ir.Constant(ir.VectorType(I32, LANES), list(range(LANES)))
            mask = builder.icmp_signed("<", places, broadcast(builder, builder.trunc(args[2], I32), LANES))
        cases = [builder.append_basic_block() for _ in _DTYPES]
        done = builder.append_basic_block()
        switch = builder.switch(args[1], cases[0])
        builder.position_at_end(done)
        value = builder.phi(context.get_value_type(result))
        for code, case in enumerate(cases):
            switch.add_case(code, case)
            builder.position_at_end(case)
            value.add_incoming(_emit_read(context, builder, _DTYPES[code], args[0], mask, result), case)
            builder.branch(done)
        builder.position_at_end(done)
        return value

    return result(types.intp, types.intp, count, out), emit


@inline
def _read_row(address: int, itemsize: int, dtype: int, features: int, out: np.ndarray, start: int) -> None:
    whole = features & -LANES
    for at in range(0, whole, LANES):
        store(out, start + at, _read(address + at * itemsize, dtype, None, out))
    if whole < features:
        store(out, start + whole, _read(address + whole * itemsize, dtype, features - whole, out))


@routine
def read_values(address: int, itemsize: int, dtype: int, count: int, out: np.ndarray, start: int) -> None:
    _read_row(address, itemsize, dtype, count, out, start)


@inline
def read_row(rows: Rows, row: int, out: np.ndarray, start: int) -> None:
    """Write a row to `out` from `start`, with zeros up to the end of its last vector."""
    address = rows.address + row * rows.pitch
    if rows.dtype == 0:  # float32, the commonest type, is spared a call and a switch
        _read_row(address, np.intp(4), np.intp(0), rows.features, out, start)
    else:
        read_values(address, rows.itemsize, rows.dtype, rows.features, out, start)


@inline
def rows_ahead(rows: Rows) -> int:
    """How many rows ahead to prefetch (measured)."""
    return max(1, min(16, 4096 // (rows.features * rows.itemsize)))


@inline
def prefetch_row(rows: Rows, row: int) -> None:
    address, size = rows.address + row * rows.pitch, min((rows.features + LANES - 1 & -LANES) * rows.itemsize, 8192)
    at = 0  # a read touches whole vectors, even where its mask drops their ends
    while at < size:
        prefetch(address + at)
        at += 64
    prefetch(address + size - 1)
