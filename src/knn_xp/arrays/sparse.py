"""SciPy's sparse rows, with as much of an array's face as a search needs. Only blocks are ever made dense."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from ..settings import get_config
from ..threads import run, spans

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def is_scipy(x: Any) -> bool:
    return type(x).__module__.startswith("scipy.sparse")


def _reversed(columns: np.ndarray, bits: int) -> np.ndarray:
    whole = _REVERSED_BYTES[columns.astype("<u4").view(np.uint8)].view(">u4")
    return (whole >> 32 - bits).astype(columns.dtype if bits < 31 else np.int64)


def _sort_rows(matrix: Any, span: slice) -> None:
    part = matrix[span]
    part.sort_indices()
    place = slice(matrix.indptr[span.start], matrix.indptr[span.stop])
    matrix.data[place], matrix.indices[place] = part.data, part.indices


class SparseRows:
    """`matrix` is a canonical CSR array whose column numbers have their bits reversed.

    That puts side by side the columns which `metrics.base.fold` adds first, so each fold is one pass in order.
    """

    ndim, device = 2, "cpu"

    def __init__(self, matrix: Any, features: int) -> None:
        self.matrix, self.shape, self.dtype = matrix, (matrix.shape[0], features), matrix.dtype

    @classmethod
    def of(cls, x: Any) -> "SparseRows":
        """Copy a sparse or dense matrix."""
        from scipy.sparse import csr_array

        if x.shape[1] > 2**32:
            raise ValueError(f"Sparse rows may have at most 2^32 columns; got {x.shape[1]:,}.")
        if isinstance(x, np.ndarray) and (x.dtype == np.float16 or not x.dtype.isnative):  # SciPy takes neither
            x = x.astype(np.float64)
        source, bits = csr_array(x), (x.shape[1] - 1).bit_length()
        source.check_format(full_check=True)
        parts = source.data.copy(), _reversed(source.indices, bits), source.indptr.copy()
        matrix = csr_array(parts, shape=(x.shape[0], 2**bits))
        threads = get_config().threads if matrix.nnz > 1 << 18 else 1
        run(partial(_sort_rows, matrix), spans(x.shape[0], -(-x.shape[0] // threads)), threads)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(matrix, x.shape[1])

    @cached_property
    def columns(self) -> np.ndarray:
        """The true column of each stored value."""
        return _reversed(self.matrix.indices, (self.shape[1] - 1).bit_length())

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.matrix.indptr)

    @cached_property
    def terms(self) -> int:
        return int(self.counts.max(initial=1))

    @cached_property
    def lengths(self) -> np.ndarray:
        """Room for a kernel to remember each row's squared length. NaN means not yet."""
        return np.full(self.shape[0], np.nan)

    @cached_property
    def magnitudes(self) -> tuple[float, float]:
        """The least and the greatest among the stored values."""
        sizes = abs(self.matrix.data.astype(np.float64, copy=False))
        return float(sizes.min(initial=1.0)), float(sizes.max(initial=1.0))

    @property
    def width(self) -> int:
        """The features of a dense row that would take about as much memory and time."""
        return 1 + 2 * self.matrix.nnz // max(1, self.shape[0])

    def __getitem__(self, key: Any) -> "SparseRows":
        """Take rows by a slice or an array. All the columns come with them."""
        rows = key[0] if isinstance(key, tuple) else key
        if isinstance(rows, slice) and rows.indices(self.shape[0]) == (0, self.shape[0], 1):
            return self
        return SparseRows(self.matrix[rows], self.shape[1])

    def to_scipy(self) -> Any:
        return type(self.matrix)((self.matrix.data.copy(), self.columns.copy(), self.matrix.indptr.copy()), self.shape)

    def to_dense(self) -> np.ndarray:
        return self.to_scipy().toarray()

    @staticmethod
    def stack(blocks: Any) -> "SparseRows":
        from scipy.sparse import vstack

        return SparseRows(vstack([block.matrix for block in blocks], format="csr"), blocks[0].shape[1])
