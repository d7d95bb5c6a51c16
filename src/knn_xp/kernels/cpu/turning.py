"""Copy a matrix whose columns are contiguous, as a frame's are, into one whose rows are."""

import numpy as np

from .compiler import kernel
from .simd import turn

#: The rows that go together, so that each column is read in whole cache lines (measured).
_ROWS = 128


@kernel
def _turn_all(columns: np.ndarray, pitch: int, first: int, out: np.ndarray) -> None:
    count, features = out.shape
    whole = count & -8 if features >= 8 else 0
    for start in range(0, whole, _ROWS):
        for feature in range(0, features, 8):
            at = min(feature, features - 8)
            for row in range(start, min(start + _ROWS, whole), 8):
                turn(columns, at * pitch + first + row, pitch, out, row * features + at, features)
    for start in range(whole, count, _ROWS):
        for feature in range(features):
            for row in range(start, min(start + _ROWS, count)):
                out[np.uintp(row), np.uintp(feature)] = columns[np.uintp(feature * pitch + first + row)]


def copy_rows(matrix: np.ndarray, span: slice, out: np.ndarray) -> None:
    """Fill `out` with some rows of a `matrix` in Fortran order."""
    bits = f"u{matrix.itemsize}"
    columns = matrix.T.reshape(-1).view(bits)
    columns.flags.writeable = False  # so that one compilation serves whether the matrix is writable or not
    _turn_all(columns, len(matrix), span.start, out.view(bits))
