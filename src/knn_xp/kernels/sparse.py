"""The inner loops for `SparseRows`, in SciPy. Each function has a twin of the same name in `portable`.

Keys have the bits that dense rows would give. The screen works in float32: the commonest columns go through a dense
product, and the rest through a sparse one. Any other metric is left to `portable`, a few dense rows at a time.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, csr_matrix, vstack

from ..arrays import Kind, ops
from ..arrays.sparse import SparseRows
from ..metrics import Metric, Norm, Spatial
from ..metrics.angles import Cosine, rescaling
from ..metrics.counts import Boolean
from ..metrics.others import Custom
from ..threads import run, spans
from . import SPARSE_FAMILIES, bounds, portable
from .bounds import Codes, Frame
from .portable import GROUP, SMALLEST_GROUP, screening, sort_pairs

__all__ = ["GROUP", "SMALLEST_GROUP", "sort_pairs"]
NAME = "sparse"
TILE_BYTES = (16, 24)
#: A column that this share of the rows have is quicker in the dense product (measured).
_COMMON = 0.035


def precisions(kind: Kind, metric: Spatial, features: int) -> tuple[str, ...]:
    return ("float32",)


def _is_native(metric: Metric) -> bool:
    """Whether zeros stay zeros. A scale's centre matters only to metrics that are not of differences."""
    return metric.family in SPARSE_FAMILIES and (metric.weights is None or isinstance(metric, Norm))


def _with(matrix: Any, values: np.ndarray) -> Any:
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _each(matrix: Any, values: np.ndarray) -> np.ndarray:
    """Repeat a value for each row along its stored entries."""
    return np.repeat(values, np.diff(matrix.indptr))


def _reduce(function: np.ufunc, matrix: Any, values: np.ndarray) -> np.ndarray:
    out, filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    out[filled] = function.reduceat(values[: matrix.indptr[-1]], matrix.indptr[:-1][filled])
    return out


def _fold(terms: Any) -> np.ndarray:
    """The twin of `metrics.base.fold`, which also overwrites its `terms`."""
    for _ in range(terms.shape[1].bit_length() - 1):
        terms.indices >>= 1
        terms.has_canonical_format, terms.has_sorted_indices = False, True
        terms.sum_duplicates()
    return _reduce(np.add, terms, terms.data)


def _floats(metric: Metric, rows: SparseRows) -> Any:
    matrix = _with(rows.matrix, ops.as_float64(rows.matrix.data))
    if metric.family != "cosine" or not matrix.nnz or (rescaling(np.array(rows.magnitudes)) == 1).all():
        return matrix
    return _with(matrix, matrix.data * _each(matrix, rescaling(_reduce(np.maximum, matrix, abs(matrix.data)))))


def _norm_keys(metric: Metric, gaps: SparseRows) -> np.ndarray:
    terms = gaps.matrix
    sizes = abs(terms.data if metric.weights is None else terms.data * metric.weights[gaps.columns])
    terms.data = sizes * sizes if metric.family == "squares" else sizes
    if metric.factors is not None:
        terms.data *= metric.factors[gaps.columns]
    return _reduce(np.maximum, terms, terms.data) if metric.family == "largest" else _fold(terms)


def _pieces(sizes: np.ndarray, scratch: int) -> Iterator[slice]:
    """Cut a list of things with so many values each into pieces that fit the scratch memory."""
    ends = np.flatnonzero(np.diff(np.cumsum(sizes + 4, dtype=np.int64) // (scratch // 16 + 1), append=-1)) + 1
    return map(slice, [0, *ends[:-1]], ends)


def _lengths(metric: Metric, rows: SparseRows, ids: np.ndarray, scratch: int) -> np.ndarray:
    """Return cosine's squared lengths, working out those that the rows do not remember."""
    new = np.unique_counts(ids[np.isnan(rows.lengths[ids])]).values
    for span in _pieces(rows.counts[new], scratch):
        matrix = _floats(metric, rows[new[span]])
        rows.lengths[new[span]] = _fold(_with(matrix, matrix.data * matrix.data))
    return rows.lengths[ids]


def pair_keys(metric: Metric, queries: Any, rows: Any, query_ids: np.ndarray, row_ids: np.ndarray, scratch: int) -> Any:
    if isinstance(metric, Custom) and metric.weights is None:
        pairs = zip(query_ids[:, None], row_ids[:, None], strict=True)
        sides = ((csr_matrix(queries[q].to_scipy()), csr_matrix(rows[r].to_scipy())) for q, r in pairs)
        return np.array([metric.between(*both) for both in sides], np.float64)
    if not _is_native(metric):
        return portable.pair_keys(metric, queries, rows, query_ids, row_ids, scratch)
    keys = np.empty(len(row_ids))
    for span in _pieces(queries.counts[query_ids] + rows.counts[row_ids], scratch):
        a, b = _floats(metric, queries[query_ids[span]]), _floats(metric, rows[row_ids[span]])
        keys[span] = _norm_keys(metric, SparseRows(a - b, rows.shape[1])) if isinstance(metric, Norm) else _fold(a * b)
    if metric.family == "cosine":
        return Cosine.from_sums(
            keys, _lengths(metric, queries, query_ids, scratch) * _lengths(metric, rows, row_ids, scratch)
        )
    return 0.0 - keys if metric.family == "inner_product" else keys


def table_keys(metric: Metric, queries: Any, rows: Any, ids: np.ndarray, scratch: int) -> np.ndarray:
    return portable.table_keys(metric, queries, rows, ids, scratch, pair_keys)


def _shared(queries: SparseRows, rows: SparseRows) -> Any:
    """Count the columns that each query shares with each row."""
    columns = np.unique(queries.matrix.indices)
    a, b = (_renumbered(_with(side.matrix, np.ones(side.matrix.nnz)), columns) for side in (queries, rows))
    return a @ b.T


def block_keys(metric: Metric, queries: Any, rows: Any, scratch: int) -> np.ndarray:
    shape = queries.shape[0], rows.shape[0]
    if isinstance(metric, Boolean):
        in_a, in_b = (np.diff(side.matrix.indptr).astype(np.float64) for side in (queries, rows))
        return metric.from_counts(_shared(queries, rows).toarray(), in_a[:, None], in_b, rows.shape[1])
    if not (_is_native(metric) or (isinstance(metric, Custom) and metric.weights is None)):
        return portable.block_keys(metric, queries, rows, scratch)
    keys = np.zeros(shape)
    # Without a shared column, a product is 0.
    pairs = _shared(queries, rows).nonzero() if metric.family in ("cosine", "inner_product") else np.nonzero(keys == 0)
    keys[pairs] = pair_keys(metric, queries, rows, pairs[0], pairs[1], scratch)
    return keys


class Layout(NamedTuple):
    """Stands in for a frame's centre: the columns that any row has, ascending, and which of those are common."""

    common: np.ndarray
    rare: np.ndarray
    #: The most terms that any sum over a row has.
    terms: int


def frame(metric: Spatial, rows: SparseRows) -> Frame:
    columns, counts = np.unique(rows.matrix.indices, return_counts=True)
    is_common = (counts >= _COMMON * rows.shape[0]) & (metric.power == 2)
    top = 1.0 if metric.family == "cosine" else abs(_points(metric, rows).data).max(initial=0.0)
    unit, layout = bounds.unit_for(float(top)), Layout(columns[is_common], columns[~is_common], rows.terms)
    return Frame(layout, None, unit, 2.0**-50 + unit * metric.slack(rows.shape[1]))


def _points(metric: Spatial, rows: SparseRows) -> Any:
    matrix, stretch = _floats(metric, rows), metric.stretch
    return matrix if stretch is None else _with(matrix, matrix.data * stretch[rows.columns])


def _renumbered(matrix: Any, columns: np.ndarray) -> Any:
    """Keep the ascending `columns` alone, as columns 0, 1 and so on."""
    if matrix.shape[1] <= 16 * matrix.nnz:  # SciPy does it faster, by a table as long as a dense row
        return matrix[:, columns]
    places = np.searchsorted(columns, matrix.indices)
    kept = np.append(columns, -1)[places] == matrix.indices
    edges = np.cumulative_sum(kept, dtype=matrix.indptr.dtype, include_initial=True)[matrix.indptr]
    return csr_array((matrix.data[kept], places[kept].astype(edges.dtype), edges), (matrix.shape[0], len(columns)))


def encode_all(metric: Spatial, frame: Frame, rows: SparseRows, ids: np.ndarray, threads: int) -> Codes:
    """`values` are the dense and the sparse part of the points, and room to keep the tiles of the latter transposed.

    Columns that no row has count only in the norms. `scales` are the sums of the points' magnitudes.
    """
    layout, size, padded = frame.centre, len(ids), -(-len(ids) // GROUP) * GROUP
    rounding, head = bounds.rounding("float32", layout.terms), np.zeros((padded, len(layout.common)), np.float32)
    sums, norms, errors = np.zeros((3, padded), np.float32)
    norms[size:] = sums[size:] = np.inf

    def encode(span: slice) -> Any:
        points = _points(metric, rows[ids[span]])
        squares, aside = _reduce(np.add, points, points.data * points.data), 0.0
        factors = np.full(len(squares), frame.unit)
        if metric.family == "cosine":
            factors, aside = factors / np.sqrt(np.where(squares > 0, squares, 1.0)), (squares == 0) * frame.unit**2
        lengths = np.sqrt(squares) * factors
        tame = lengths < bounds.WILD
        values = (points.data * _each(points, np.where(tame, factors, 0.0))).astype(np.float32)
        if metric.power == 2:
            norms[span] = (np.where(tame, lengths * lengths, 0.0) + aside) * (1 - rounding.delta)
        else:
            sums[span] = lengths = _reduce(np.add, points, abs(values).astype(np.float64))
        errors[span] = np.where(tame, (4 * rounding.spill * lengths + frame.floor) * bounds.PAD, np.inf)
        _renumbered(_with(points, values), layout.common).toarray(out=head[span])
        return _renumbered(_with(points, values), layout.rare)

    tail = vstack(run(encode, spans(size, max(1024, (1 << 20) // rows.width)), threads), format="csr")
    tail.resize(padded, len(layout.rare))
    return Codes("float32", ids, (head, tail, {}), sums, norms, errors)


def _manhattan_scores(queries: Codes, rows: Codes, span: slice) -> np.ndarray:
    """The square of ‖q‖ + ‖x‖, less what each shared column takes off that."""
    probes, columns = queries.values[1], rows.values[1][span].tocsc()
    table = queries.scales[: queries.size, None].astype(np.float64) + rows.scales[span]
    for query, scores in enumerate(table):
        own = slice(*probes.indptr[query : query + 2])
        met = columns[:, probes.indices[own]]
        mine = np.repeat(probes.data[own], np.diff(met.indptr)).astype(np.float64)
        scores -= np.bincount(met.indices, abs(mine) + abs(met.data) - abs(mine - met.data), len(scores))
    return np.square(table, out=table)


def screen(metric: Spatial, queries: Codes, rows: Codes, span: slice, group: int, k: int) -> screening.Tile:
    if metric.power != 2:
        return screening.tile(queries, rows, span, group, _manhattan_scores(queries, rows, span))
    (head, tail, _), count = queries.values, queries.size
    if (turned := rows.values[2].get(span.start)) is None or turned.shape[1] != span.stop - span.start:
        if span.start == 0:  # tiles are cut anew
            rows.values[2].clear()
        turned = rows.values[1][span].T.tocsr()
        if turned.shape[0] <= 4 * turned.nnz:  # or its list of columns would outweigh it
            rows.values[2][span.start] = turned
    table = ((tail[:count] * np.float32(-2)) @ turned).toarray()
    table += (head[:count] * np.float32(-2)) @ rows.values[0][span].T
    table += rows.norms[span]
    return screening.tile(queries, rows, span, group, table)


def near(metric: Spatial, queries: Codes, rows: Codes, radius: np.ndarray, room: int) -> Iterator[tuple[Any, Any]]:
    return portable.near(metric, queries, rows, radius, room // 3, screen)  # a sparse product takes more room
