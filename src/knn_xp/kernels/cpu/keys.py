"""Float64 keys, with the very bits of `metrics`: the same operations, in the same order."""

from typing import Any, NamedTuple

import numpy as np

from ...metrics import Metric
from ...metrics.angles import FAINT, RESCALING
from ...metrics.minkowski import PLAIN
from .. import FAMILIES
from .compiler import inline, kernel, routine
from .rows import Rows, prefetch_row, read_row, rows_ahead
from .simd import LANES, greatest, load, magnitude, maximum, splat, store, total, where_positive

#: In the order of `FAMILIES`. Those from CANBERRA on see rows with any scale applied, rather than differences.
SQUARES, MAGNITUDES, LARGEST, POWERS, HAMMING, NAN, CANBERRA, BRAY_CURTIS, INNER, COSINE, CORRELATION = range(11)
#: The buffers in a `Bench`. Each is zero beyond the last feature.
QUERY, ROW, TERMS, WEIGHTS, FACTORS, CENTRE = range(6)


class Bench(NamedTuple):
    """A metric, and one thread's room to compute its keys."""

    family: int
    weighted: bool
    #: Minkowski's p; or the inner product's longest row, negated when queries are encoded.
    parameter: float
    features: int
    width: int  # of each buffer: a power of two
    buffers: np.ndarray


def aligned_zeros(count: int, dtype: type) -> np.ndarray:
    """Allocate zeros that start on a cache line."""
    raw = np.zeros(count * np.dtype(dtype).itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start - 64].view(dtype)


def make_bench(metric: Metric, features: int, vectors: bool = False) -> Bench:
    """With `vectors`, weights and factors of 1 stand in where the metric has none."""
    width, family = max(2 * LANES, 1 << (features - 1).bit_length()), FAMILIES["numba"].index(metric.family)
    buffers, weighted = aligned_zeros(6 * width, np.float64), metric.weights is not None
    if weighted:
        buffers.reshape(6, width)[WEIGHTS:, :features] = metric.weights, metric.factors, metric.centre
    elif vectors or family >= POWERS:
        buffers.reshape(6, width)[WEIGHTS:CENTRE, :features] = 1.0
    return Bench(family, weighted, metric.parameter, features, width, buffers)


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
def inner(bench: Bench, first: int, second: int) -> float:
    buffers, half = bench.buffers, bench.width >> 1
    a, b = first * bench.width, second * bench.width
    for at in range(0, half, LANES):
        low = load(buffers, a + at, LANES) * load(buffers, b + at, LANES)
        high = load(buffers, a + half + at, LANES) * load(buffers, b + half + at, LANES)
        store(buffers, TERMS * bench.width + at, low + high)
    return _fold(bench)


@inline
def _part(bench: Bench, buffer: int, at: int) -> Any:
    return load(bench.buffers, buffer * bench.width + at, LANES)


@routine
def _prepare(bench: Bench, buffer: int) -> float:
    buffers, start = bench.buffers, buffer * bench.width
    if bench.weighted:
        for at in range(0, bench.features, LANES):
            store(
                buffers, start + at, (_part(bench, buffer, at) - _part(bench, CENTRE, at)) * _part(bench, WEIGHTS, at)
            )
    if bench.family < COSINE:
        return 0.0
    if bench.family == CORRELATION:  # the factors are 1 for each feature, and 0 beyond
        first = buffers[start]
        for at in range(0, bench.features, LANES):
            store(buffers, start + at, _part(bench, buffer, at) - _part(bench, FACTORS, at) * first)
        whole = inner(bench, buffer, np.intp(FACTORS))
        for at in range(0, bench.features, LANES):
            store(buffers, start + at, _part(bench, buffer, at) * bench.features - _part(bench, FACTORS, at) * whole)
    tops = splat(0.0, LANES)
    for at in range(0, bench.features, LANES):
        tops = maximum(magnitude(_part(bench, buffer, at)), tops)
    top, factor = greatest(tops), 1.0
    for limit, value in RESCALING:
        if top < limit:
            factor = value
    if factor != 1.0:
        for at in range(start, start + bench.features, LANES):
            store(buffers, at, load(buffers, at, LANES) * factor)
    return inner(bench, buffer, buffer)


@inline
def fetch(bench: Bench, rows: Rows, row: int, buffer: int) -> float:
    """Put a row in a buffer, ready for `key`. Returns its squared length if the metric needs that."""
    read_row(rows, row, bench.buffers, buffer * bench.width)
    return _prepare(bench, np.intp(buffer)) if bench.family >= CANBERRA else 0.0


@inline
def _difference(bench: Bench, at: int) -> Any:
    difference = _part(bench, QUERY, at) - _part(bench, ROW, at)
    return difference * _part(bench, WEIGHTS, at) if bench.weighted else difference


@inline
def _term(bench: Bench, at: int) -> Any:
    difference = _difference(bench, at)
    term = difference * difference if bench.family == SQUARES else magnitude(difference)
    return term * _part(bench, FACTORS, at) if bench.weighted else term


@inline
def _rarer_term(bench: Bench, at: int, second: bool, top: float) -> Any:
    a, b, ones = _part(bench, QUERY, at), _part(bench, ROW, at), _part(bench, FACTORS, at)
    if bench.family == HAMMING:
        return where_positive(magnitude(a - b), ones)
    if bench.family == CANBERRA:
        return where_positive(magnitude(a - b), magnitude(a - b) / (magnitude(a) + magnitude(b)))
    if bench.family == BRAY_CURTIS:
        return magnitude(a + b if second else a - b)
    sizes = magnitude(_difference(bench, at))
    if bench.family == NAN:
        return where_positive(sizes + 1.0, ones if second else sizes * sizes)
    sizes = where_positive(ones, sizes / top if second else sizes)
    terms = sizes * sizes
    for _ in range(int(bench.parameter) - 2):
        terms = terms * sizes
    return terms * ones


@routine
def _rarer_sum(bench: Bench, second: bool, top: float) -> float:
    """Return a family's first sum, or its `second`."""
    half = bench.width >> 1
    for at in range(0, half, LANES):
        terms = _rarer_term(bench, at, second, top)
        if half + at < bench.features:
            terms = terms + _rarer_term(bench, half + at, second, top)
        store(bench.buffers, TERMS * bench.width + at, terms)
    return _fold(bench)


@routine
def _rarer_key(bench: Bench, lengths: float) -> float:
    if bench.family >= INNER:
        product = inner(bench, np.intp(QUERY), np.intp(ROW))
        return 0.0 - (product if bench.family == INNER else product * abs(product) / (lengths if lengths > 0 else 1.0))
    first = _rarer_sum(bench, np.bool_(False), 1.0)
    if bench.family == HAMMING:
        return first / bench.features
    if bench.family == BRAY_CURTIS:
        return first / _rarer_sum(bench, np.bool_(True), 1.0) if first else 0.0
    if bench.family == NAN:
        shared = _rarer_sum(bench, np.bool_(True), 1.0)
        return first * (bench.features / shared) if shared else np.inf
    if bench.family == CANBERRA or PLAIN[0] <= first <= PLAIN[1]:
        return first
    tops = splat(0.0, LANES)
    for at in range(0, bench.features, LANES):
        tops = maximum(where_positive(_part(bench, FACTORS, at), magnitude(_difference(bench, at))), tops)
    top, edge, root = greatest(tops), PLAIN[0] if first < PLAIN[0] else PLAIN[1], 1 / bench.parameter
    return top * _rarer_sum(bench, np.bool_(True), top) ** root * (edge / edge**root) if top else 0.0


@inline
def key(bench: Bench, query_length: float, rows: Rows, row: int) -> float:
    """Return the key between a row and the query that was fetched last."""
    lengths = query_length * fetch(bench, rows, row, np.intp(ROW))
    if bench.family > LARGEST:
        return _rarer_key(bench, lengths)
    if bench.family == LARGEST:
        tops = splat(0.0, LANES)
        for at in range(0, bench.features, LANES):
            tops = maximum(_term(bench, at), tops)
        return greatest(tops)
    if bench.features <= LANES:
        return total(_term(bench, np.intp(0)))
    half = bench.width >> 1
    for at in range(0, half, LANES):
        store(bench.buffers, TERMS * bench.width + at, _term(bench, at) + _term(bench, half + at))
    return _fold(bench)


@routine
def apart(bench: Bench, value: float) -> float:
    """The twin of `Spatial.apart`, for the query that was fetched last."""
    if bench.family == POWERS:
        edge = min(max(value, PLAIN[0]), PLAIN[1])
        return edge ** (1 / bench.parameter) * (value / edge)
    if bench.family == INNER:
        square, longest = inner(bench, np.intp(QUERY), np.intp(QUERY)), bench.parameter
        return np.sqrt(max(0.0, 2 * longest * (longest + value / np.sqrt(square)))) if square >= FAINT else np.inf
    if bench.family >= COSINE:
        return np.sqrt(max(0.0, 2.0 + 2.0 * np.copysign(np.sqrt(abs(value)), value)))
    return np.sqrt(value) if bench.family == SQUARES else value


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
