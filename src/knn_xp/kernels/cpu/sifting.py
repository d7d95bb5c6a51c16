"""Copy rows, from either memory order, and see in the same pass whether their values are ordinary.

The kernel works on bytes, so one compilation serves every dtype.
"""

from typing import Any

import numpy as np

from ...arrays import BFLOAT16
from .compiler import inline, kernel
from .masks import masked_halves
from .simd import greatest, load, maximum, splat, store, turn

#: The rows that go together, so that each column is read in whole cache lines (measured).
_ROWS = 128
_LINE = 64
#: By dtype, the first 16 bits of magnitudes between which a matrix's greatest is far from any limit.
_ORDINARY = {
    np.dtype(name): bits for name, bits in (("f2", (0, 0x7C00)), ("f4", (0, 0x7F80)), ("f8", (0x2800, 0x5800)))
}
_ORDINARY[BFLOAT16] = _ORDINARY[np.dtype("f4")]
#: By itemsize, a line's worth of masks that keep those bits of each value.
_MASKS = {size: np.resize(np.array([0] * (size // 2 - 1) + [0x7FFF], np.int16), 32) for size in (1, 2, 4, 8)}


def _turner(size: int) -> Any:
    @inline
    def turn_strip(columns: np.ndarray, pitch: int, features: int, first: int, count: int, out: np.ndarray) -> None:
        whole = count & -8 if features >= 8 else 0
        for feature in range(0, features if whole else 0, 8):
            at = min(feature, features - 8)
            for row in range(0, whole, 8):
                start, place = (at * pitch + first + row) * size, (row * features + at) * size
                turn(columns, start, pitch * size, out, place, features * size, size)
        for feature in range(features if whole < count else 0):
            for row in range(whole, count):
                store(
                    out, (row * features + feature) * size, load(columns, (feature * pitch + first + row) * size, size)
                )

    return turn_strip


_turn_1, _turn_2, _turn_4, _turn_8 = map(_turner, (1, 2, 4, 8))


@inline
def _top(values: np.ndarray, start: int, stop: int, masks: np.ndarray, out: np.ndarray, copy: bool) -> Any:
    """Return the greatest masked half-word of some bytes, which are a line or more."""
    tops, keep = splat(np.int16(0), 32), load(masks, 0, 32)
    for line in range(start, stop, _LINE):
        at = min(line, stop - _LINE)
        chunk = load(values, at, _LINE)
        tops = maximum(masked_halves(chunk, keep), tops)
        if copy:
            store(out, at - start, chunk)
    return greatest(tops)


@kernel
def _sift(
    values: np.ndarray, size: int, pitch: int, features: int, first: int, count: int, masks: np.ndarray, out: np.ndarray
) -> int:
    """A `pitch` between the columns means Fortran order. With an empty `out` nothing is copied."""
    width, top = features * size, 0
    if not pitch:
        return int(_top(values, first * width, (first + count) * width, masks, out, len(out) > 0))
    for start in range(0, count, _ROWS):
        some, strip = min(_ROWS, count - start), out[start * width :]
        if size == 4:
            _turn_4(values, pitch, features, first + start, some, strip)
        elif size == 8:
            _turn_8(values, pitch, features, first + start, some, strip)
        elif size == 1:
            _turn_1(values, pitch, features, first + start, some, strip)
        else:
            _turn_2(values, pitch, features, first + start, some, strip)
        end = (start + some) * width
        top = max(top, _top(out, min(start * width, end - _LINE), end, masks, out, False))
    return top


def sift(matrix: np.ndarray, span: slice, out: np.ndarray | None) -> bool:
    """Say whether a span of rows is ordinary: finite, and neither huge nor all tiny. Copy it to any `out`.

    The matrix is contiguous, and in C order unless it is copied.
    """
    (size, features), count, is_by_rows = matrix.shape, span.stop - span.start, matrix.flags.c_contiguous
    if count * features * matrix.itemsize < _LINE:
        if out is not None:
            out[...] = matrix[span]
        return False
    values = matrix.ravel("K").view(np.uint8)
    values.setflags(write=False)  # or a matrix that is read-only would compile the kernel again
    target = np.empty(0, np.uint8) if out is None else out.ravel().view(np.uint8)
    pitch, masks = 0 if is_by_rows else size, _MASKS[matrix.itemsize]
    top, (low, high) = (
        _sift(values, matrix.itemsize, pitch, features, span.start, count, masks, target),
        _ORDINARY.get(matrix.dtype, (-1, 0x8000)),
    )
    return bool(low < top < high)
