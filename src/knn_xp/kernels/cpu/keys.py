"""Float64 keys, with the very bits of `metrics`: the same operations, in the same order."""

from typing import NamedTuple

import numpy as np

from ...metrics import Metric
from ...metrics.cosine import RESCALING
from .. import FAMILIES
from .compiler import inline, kernel, routine
from .rows import Rows, prefetch_row, read_row, rows_ahead
from .simd import LANES, greatest, load, magnitude, maximum, splat, store, total

SQUARES, COSINE, MAGNITUDES, LARGEST = map(FAMILIES["numba"].index, ("squares", "cosine", "magnitudes", "largest"))
#: The buffers in a `Bench`. Each is zero beyond the last feature.
QUERY, ROW, TERMS, WEIGHTS, CENTRE = range(5)


class Bench(NamedTuple):
    """A metric, and one thread's room to compute its keys."""

    family: int
    weighted: bool
    features: int
    width: int  # of each buffer: a power of two
    buffers: np.ndarray


def aligned_zeros(count: int, dtype: type) -> np.ndarray:
    """Allocate zeros that start on a cache line."""
    raw = np.zeros(count * np.dtype(dtype).itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start - 64].view(dtype)


def make_bench(metric: Metric, features: int) -> Bench:
    width = max(2 * LANES, 1 << (features - 1).bit_length())
    buffers = aligned_zeros(5 * width, np.float64)
    if metric.weights is not None:
        buffers.reshape(5, width)[WEIGHTS:, :features] = metric.weights, metric.centre
    return Bench(FAMILIES["numba"].index(metric.family), metric.weights is not None, features, width, buffers)


@inline
def _fold(bench: Bench) -> float:
    """Finish a sum whose first fold is in TERMS."""
    buffers, start, half = bench.buffers, TERMS * bench.width, bench.width >> 2
    while half >= LANES:
        for at in range(start, start + half, LANES):
            store(buffers, at, load(buffers, at, LANES) + load(buffers, at + half, LANES))
        half >>= 1
    return total(load(buffers, start, LANES))


@routine
def _inner(bench: Bench, first: int, second: int) -> float:
    buffers, half = bench.buffers, bench.width >> 1
    a, b = first * bench.width, second * bench.width
    for at in range(0, half, LANES):
        low = load(buffers, a + at, LANES) * load(buffers, b + at, LANES)
        high = load(buffers, a + half + at, LANES) * load(buffers, b + half + at, LANES)
        store(buffers, TERMS * bench.width + at, low + high)
    return _fold(bench)


@routine
def _prepare_cosine(bench: Bench, buffer: int) -> float:
    buffers, start, tops = bench.buffers, buffer * bench.width, splat(0.0, LANES)
    for at in range(0, bench.features, LANES):
        values = load(buffers, start + at, LANES)
        if bench.weighted:
            values = values - load(buffers, CENTRE * bench.width + at, LANES)
            values = values * load(buffers, WEIGHTS * bench.width + at, LANES)
            store(buffers, start + at, values)
        tops = maximum(magnitude(values), tops)
    top, factor = greatest(tops), 1.0
    for limit, value in RESCALING:
        if top < limit:
            factor = value
    if factor != 1.0:
        for at in range(start, start + bench.features, LANES):
            store(buffers, at, load(buffers, at, LANES) * factor)
    return _inner(bench, buffer, buffer)


@inline
def fetch(bench: Bench, rows: Rows, row: int, buffer: int) -> float:
    """Put a row in a buffer, ready for `key`. Returns its squared length if the metric needs that."""
    read_row(rows, row, bench.buffers, buffer * bench.width)
    return _prepare_cosine(bench, np.intp(buffer)) if bench.family == COSINE else 0.0


@inline
def _difference(bench: Bench, at: int) -> np.ndarray:
    difference = load(bench.buffers, at, LANES) - load(bench.buffers, ROW * bench.width + at, LANES)
    return difference * load(bench.buffers, WEIGHTS * bench.width + at, LANES) if bench.weighted else difference


@inline
def key(bench: Bench, query_length: float, rows: Rows, row: int) -> float:
    """Return the key between a row and the query that was fetched last."""
    lengths = query_length * fetch(bench, rows, row, np.intp(ROW))
    if bench.family == COSINE:
        inner = _inner(bench, np.intp(QUERY), np.intp(ROW))
        return 0.0 - inner * abs(inner) / (lengths if lengths > 0 else 1.0)
    if bench.family == LARGEST:
        tops = splat(0.0, LANES)
        for at in range(0, bench.features, LANES):
            tops = maximum(magnitude(_difference(bench, at)), tops)
        return greatest(tops)
    half = bench.width >> 1
    for at in range(0, half, LANES):
        low, high = _difference(bench, at), _difference(bench, half + at)
        terms = low * low + high * high if bench.family == SQUARES else magnitude(low) + magnitude(high)
        store(bench.buffers, TERMS * bench.width + at, terms)
    return _fold(bench)


@inline
def to_squares(bench: Bench, value: float) -> float:
    """The twin of `Embedded.to_squares`."""
    if bench.family == COSINE:
        return max(0.0, 2.0 + 2.0 * np.copysign(np.sqrt(abs(value)), value))
    return value


@kernel
def pair_keys(
    bench: Bench, queries: Rows, rows: Rows, query_ids: np.ndarray, row_ids: np.ndarray, out: np.ndarray
) -> None:
    held, length, ahead = -1, 0.0, rows_ahead(rows)
    for pair in range(len(out)):
        if query_ids[pair] != held:
            held = query_ids[pair]
            length = fetch(bench, queries, held, np.intp(QUERY))
        prefetch_row(rows, row_ids[min(pair + ahead, len(out) - 1)])
        out[pair] = key(bench, length, rows, row_ids[pair])


@kernel
def block_keys(bench: Bench, queries: Rows, rows: Rows, out: np.ndarray) -> None:
    step = max(16, (1 << 17) // (rows.features * rows.itemsize))  # these rows stay in the cache for all queries
    ahead = rows_ahead(rows)
    for start in range(0, out.shape[1], step):
        for query in range(out.shape[0]):
            length = fetch(bench, queries, query, np.intp(QUERY))
            for row in range(start, min(start + step, out.shape[1])):
                if not query:
                    prefetch_row(rows, row + ahead)
                out[query, row] = key(bench, length, rows, row)
