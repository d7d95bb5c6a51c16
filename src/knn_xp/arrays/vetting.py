"""Check a matrix's values, and lay it out as the kernels read it."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..settings import get_config
from ..threads import run, spans
from . import host, ops
from .kinds import BFLOAT16, Array, library_of, namespace, to_host
from .sparse import SparseRows

#: Beyond this magnitude a sum of squared differences could overflow float64.
LARGEST = 1e150
#: Bytes that a scan handles at a time on the host, so that a second look finds them in the cache (measured).
_BLOCK = 1 << 20
#: A tuned loop that copies a span of a matrix's rows into any packed one, and says whether they need no closer look.
Sift: TypeAlias = Callable[[Array, slice, Array | None], bool]


def is_packed(x: Array) -> bool:
    """Whether the kernels can read `x` in place: each row is contiguous, aligned and in native byte order."""
    library = library_of(x)
    if library == "numpy":
        return bool((x.strides[1] == x.itemsize or x.shape[1] == 1) and x.dtype.isnative and x.flags.aligned)
    if library == "torch":
        return bool(x.is_contiguous())
    return library != "cupy" or x.flags.c_contiguous


def packed(x: Array, sift: Sift | None = None, threads: int = 1) -> Array:
    """Return `x`, or a copy if the kernels cannot read it in place."""
    if is_packed(x):
        return x
    copy = _blank(x)
    blocks = spans(x.shape[0], max(128, 2 * _BLOCK // (x.shape[1] * ops.itemsize(x))) if sift else x.shape[0])
    run(lambda span: (sift or _copy_rows)(x, span, copy[span, :]), blocks, threads)
    return copy


def _copy_rows(x: Array, span: slice, out: Array) -> None:
    """Columns that lie apart, as in a frame, go a few at a time, so that their cache lines stay in use (measured)."""
    is_apart = isinstance(x, np.ndarray) and abs(x.strides[1]) > abs(x.strides[0])
    for columns in spans(x.shape[1], 32 if is_apart else x.shape[1]):
        out[:, columns] = x[span, columns]


def _blank(x: Array) -> Array:
    return ops.empty(tuple(x.shape), x.dtype.newbyteorder("=") if isinstance(x, np.ndarray) else x.dtype, x)


def checked(
    x: Array,
    name: str,
    *,
    copy: bool = False,
    allow_nan: bool = False,
    first_row: int = 0,
    sift: Sift | None = None,
) -> tuple[Array, float]:
    """Refuse NaN, infinity and values past `LARGEST`, and make a packed copy on the way if asked.

    Returns the matrix and its largest magnitude, or 1 where that is known to be in range.
    """
    if isinstance(x, SparseRows):  # it is a copy already
        values = x.matrix.data
        largest = _magnitude(values) if len(values) else 0.0
        for row in (
            np.searchsorted(x.matrix.indptr, np.flatnonzero(~(abs(values) <= LARGEST)), "right") - 1
            if not largest <= LARGEST
            else ()
        ):
            checked(x[row : row + 1].to_dense(), name, allow_nan=allow_nan, first_row=row)
        return x, largest
    if type(x) is np.ndarray and 0 < x.nbytes <= _BLOCK and not sift and (top := _magnitude(x)) <= LARGEST:
        return np.array(x, x.dtype.newbyteorder("="), order="C") if copy else x, top
    out = _blank(x) if copy else x
    on_host = isinstance(x, np.ndarray)

    def scan(span: slice) -> float:
        if sift and sift(x, span, out[span, :] if copy else None):
            return 1.0
        if copy and not sift:
            _copy_rows(x, span, out[span, :])
        top = _magnitude(block := out[span, :])
        if allow_nan and not top <= LARGEST:
            xp, block = namespace(block), ops.as_float64(block)
            top = _magnitude(block := xp.where(xp.isnan(block), 0.0, block))
        if not top <= LARGEST:
            _refuse(block, first_row + span.start, name)
        return top

    def scan_blocks(blocks: list[slice]) -> float:
        top = max(map(scan, blocks))
        if on_host and x.nbytes > 1 << 26:
            host.release(x[blocks[0].start : blocks[-1].stop])
        return top

    row_bytes = x.shape[1] * ops.itemsize(x)
    if sift and x.nbytes <= 4 * _BLOCK:
        return out, scan(slice(0, x.shape[0]))
    blocks = spans(
        x.shape[0], max(128, (2 if sift else 1) * _BLOCK // row_bytes) if on_host else (1 << 32) // row_bytes
    )
    # Each task takes a run of blocks, so that threads seldom fault in the same huge page.
    tops = run(
        scan_blocks,
        [blocks[span] for span in spans(len(blocks), 1 + min(7, len(blocks) // 8))],
        get_config().threads if on_host else 1,
    )
    return out, max(tops, default=0.0)


def _magnitude(x: Array) -> float:
    if type(x) is np.ndarray and x.dtype.char in "fd":
        return max(
            float(np.maximum.reduce(x, None)), -float(np.minimum.reduce(x, None))
        )  # a NaN comes first, so it wins
    if x.shape[1:] == (2,) and ops.float_bits(x) < 32:  # these may be angles, whose range is checked too
        x = ops.as_float64(x)
    xp, bits = namespace(x), ops.float_bits(x)
    if not bits:
        return 1.0
    if isinstance(x, np.ndarray) and bits == 16:  # NumPy's float16 arithmetic is slow, so look for an exponent of ones
        raw = x.view(np.dtype(np.uint16).newbyteorder(x.dtype.byteorder))
        return 1.0 if (raw & 0x7FFF).max() < (0x7F80 if x.dtype == BFLOAT16 else 0x7C00) else np.inf
    least, greatest = x.aminmax() if library_of(x) == "torch" else (xp.min(x), xp.max(x))
    return float(xp.maximum(greatest, -least))


def _refuse(block: Array, first_row: int, name: str) -> None:
    bad = ~(namespace(block).abs(ops.as_float64(block)) <= LARGEST)
    row, column = divmod(int(ops.where_true(bad)[0]), block.shape[1])
    value = float(ops.as_float64(to_host(block[row, :]))[column])
    where = f"in row {first_row + row}, column {column}"
    if np.isfinite(value):
        raise ValueError(f"{name} holds {value:g} {where}, too large: the limit is {LARGEST:g}. Rescale the data.")
    word = "NaN" if np.isnan(value) else "infinity"
    raise ValueError(f"{name} contains {word} {where}. Fill in such values, or drop their rows.")
