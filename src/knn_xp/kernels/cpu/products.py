"""Integer products on each instruction set. Codes are read as 32-bit *words*: four int8 values or two int16."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiler import FEATURES
from .simd import I32, call, shuffle

#: The instruction set in use, and the words in one of its registers.
ROUTE, REGISTER = next(
    (route, words)
    for flag, route, words in (
        ("avx512vnni", "AVX-512 VNNI", 16),
        ("avxvnni", "AVX-VNNI", 8),
        ("avx512bw", "AVX-512", 16),
        ("avx2", "AVX2", 8),
        (None, "generic SIMD", 8),
    )
    if flag is None or flag in FEATURES
)
#: Without VNNI, int8 products cost as much as int16 ones and leave more survivors.
HAS_BYTES = "VNNI" in ROUTE
#: The queries in a panel. With six rows, their sums fill three quarters of the registers.
PANEL = 64 if REGISTER == 16 else 16


def _add_products(builder: Any, narrow: Any, sums: Any, rows: Any, queries: Any) -> Any:
    if HAS_BYTES:
        name = f"llvm.x86.avx512.vpdp{{}}.{32 * REGISTER}"
        quads, pairs = (call(builder, name.format(kind), sums.type, sums, rows, queries) for kind in ("busd", "wssd"))
        return builder.select(narrow, quads, pairs)
    halves = [builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * REGISTER)) for words in (rows, queries)]
    if ROUTE != "generic SIMD":
        name = "llvm.x86.avx2.pmadd.wd" if ROUTE == "AVX2" else "llvm.x86.avx512.pmaddw.d.512"
        return builder.add(sums, call(builder, name, sums.type, *halves))
    terms = builder.mul(*(builder.sext(half, ir.VectorType(I32, 2 * REGISTER)) for half in halves))
    even, odd = (shuffle(builder, terms, terms, range(start, 2 * REGISTER, 2)) for start in (0, 1))
    return builder.add(sums, builder.add(even, odd))


@intrinsic
def add_products(typing: Any, sums: Any, rows: Any, queries: Any, narrow: Any) -> Any:
    """Add to each lane of `sums` the inner product of a word of `rows` and a word of `queries`.

    If `narrow`, which must be a constant once inlined, rows hold unsigned bytes and queries signed ones.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [
            _add_products(builder, args[3], *(shuffle(builder, v, v, range(at, at + REGISTER)) for v in args[:3]))
            for at in range(0, sums.lanes, REGISTER)
        ]
        while len(parts) > 1:
            parts = [
                shuffle(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        return parts[0]

    return sums(sums, rows, queries, types.boolean), emit
