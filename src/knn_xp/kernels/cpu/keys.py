"""Float64 keys, with the very bits of `metrics`: the same operations, in the same order."""

from typing import Any

import numpy as np

from ...metrics.angles import FAINT
from ...metrics.minkowski import PLAIN
from .bench import (
    BRAY_CURTIS,
    CANBERRA,
    COSINE,
    FACTORS,
    HAMMING,
    INNER,
    LARGEST,
    NAN,
    POWERS,
    QUERY,
    SQUARES,
    TILE,
    WEIGHTS,
    Bench,
    part,
    slots_for,
    spread,
    terms_start,
)
from .compiler import inline, kernel, routine
from .fetching import fetch_listed, fetch_run
from .masks import below, choose, first_lanes, store_some
from .rows import Rows, prefetch_row, rows_ahead
from .simd import LANES, load, magnitude, smallest, splat, store, where_positive
from .sums import ADDED, GREATEST, sums


@inline
def _rarer_term(bench: Bench, a: Any, b: Any, at: int, turn: int, top: Any) -> Any:
    ones = part(bench, FACTORS, at)
    if bench.family == HAMMING:
        return where_positive(magnitude(a - b), ones)
    if bench.family == CANBERRA:
        return where_positive(magnitude(a - b), magnitude(a - b) / (magnitude(a) + magnitude(b)))
    if bench.family == BRAY_CURTIS:
        return magnitude(a + b if turn else a - b)
    sizes = magnitude((a - b) * part(bench, WEIGHTS, at))
    if bench.family == NAN:
        return where_positive(sizes + 1.0, ones if turn else sizes * sizes)
    sizes = where_positive(ones, sizes / top if turn == 2 else sizes)
    if turn == 1:
        return sizes
    terms = sizes * sizes
    for _ in range(int(bench.parameter) - 2):
        terms = terms * sizes
    return terms * ones


@routine
def _rarer_sums(bench: Bench, query: int, count: int, turn: int, out: int) -> None:
    """List the first, second or third sum of a family. Minkowski's second is the greatest difference."""
    terms = terms_start(bench)
    for slot in range(slots_for(bench, count)):
        top = spread(bench, bench.others, slot)
        for at in range(0, bench.width, LANES):
            a, b = load(bench.buffers, query + at, LANES), part(bench, TILE + slot, at)
            store(bench.buffers, terms + slot * bench.width + at, _rarer_term(bench, a, b, at, turn, top))
    sums(bench, GREATEST if bench.family == POWERS and turn == 1 else ADDED, terms, np.intp(0), terms, count, out)


@inline
def _rarer_keys(bench: Bench, query: int, count: int) -> None:
    buffers, family, is_extended = bench.buffers, bench.family, False
    _rarer_sums(bench, query, count, np.intp(0), bench.keys)
    for row in range(count * (family == POWERS)):
        is_extended |= not PLAIN[0] <= buffers[np.uintp(bench.keys + row)] <= PLAIN[1]
    if family == BRAY_CURTIS or family == NAN or is_extended:  # noqa: SIM109
        _rarer_sums(bench, query, count, np.intp(1), bench.others)
    if is_extended:
        _rarer_sums(bench, query, count, np.intp(2), bench.lengths)
    for row in range(count * (family != CANBERRA)):
        key, second = buffers[np.uintp(bench.keys + row)], buffers[np.uintp(bench.others + row)]
        if family == HAMMING:
            key /= bench.features
        elif family == BRAY_CURTIS:
            key = key / second if key else 0.0
        elif family == NAN:
            key = key * (bench.features / second) if second else np.inf
        elif not PLAIN[0] <= key <= PLAIN[1]:
            edge, root = PLAIN[0] if key < PLAIN[0] else PLAIN[1], 1 / bench.parameter
            key = second * buffers[np.uintp(bench.lengths + row)] ** root * (edge / edge**root) if second else 0.0
        buffers[np.uintp(bench.keys + row)] = key


@inline
def _from_products(bench: Bench, products: Any, lengths: Any) -> Any:
    zeros = splat(0.0, LANES)
    if bench.family >= COSINE:
        products = products * magnitude(products) / choose(below(zeros, lengths), lengths, splat(1.0, LANES))
    return zeros - products


@routine
def _finished_keys(bench: Bench, query: int, length: float, count: int) -> None:
    if bench.family < INNER:
        _rarer_keys(bench, query, count)
        return
    sums(bench, np.intp(INNER), query, np.intp(0), TILE * bench.width, count, bench.keys)
    for at in range(0, count, LANES):
        keys = load(bench.buffers, bench.keys + at, LANES)
        lengths = load(bench.buffers, bench.lengths + at, LANES) * length
        store(bench.buffers, bench.keys + at, _from_products(bench, keys, lengths))


@inline
def compare(bench: Bench, query: int, length: float, count: int) -> None:
    """List the keys between the slot that starts at `query`, with that squared `length`, and the rows of the tile."""
    if bench.family <= LARGEST:
        sums(bench, bench.family, query, np.intp(0), TILE * bench.width, count, bench.keys)
    else:
        _finished_keys(bench, query, length, count)


@inline
def one_key(bench: Bench, query: int, length: int, slot: int) -> Any:
    """Return the key of one row of the tile, for a family with one sum. The query's squared length is at `length`."""
    buffers = bench.buffers
    sums(bench, min(bench.family, INNER), query, np.intp(0), (TILE + slot) * bench.width, np.intp(1), bench.keys)
    key, lengths = buffers[np.uintp(bench.keys)], buffers[np.uintp(length)] * buffers[np.uintp(bench.lengths + slot)]
    return smallest(_from_products(bench, splat(key, LANES), splat(lengths, LANES))) if bench.family >= INNER else key


@inline
def copy_keys(bench: Bench, count: int, out: np.ndarray, start: int) -> None:
    for at in range(0, count, LANES):
        store_some(out, start + at, load(bench.buffers, bench.keys + at, LANES), first_lanes(count - at))


@routine
def listed_keys(
    bench: Bench, queries: Rows, query: int, rows: Rows, ids: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    """Fill `out` from `start` to `stop` with the keys between a query and the rows that `ids` has in those places."""
    for at in range(start, min(start + rows_ahead(rows), stop)):
        prefetch_row(rows, np.intp(ids[np.uintp(at)]))
    fetch_run(bench, queries, query, np.intp(1), np.intp(QUERY), bench.lengths)
    length = bench.buffers[np.uintp(bench.lengths)]
    for first in range(start, stop, bench.capacity):
        count = min(bench.capacity, stop - first)
        fetch_listed(bench, rows, ids, first, count, stop)
        compare(bench, np.intp(QUERY), length, count)
        copy_keys(bench, count, out, first)


@routine
def apart(bench: Bench, value: float) -> float:
    """The twin of `Spatial.apart`, for the query that `listed_keys` had last."""
    if bench.family == POWERS:
        edge = min(max(value, PLAIN[0]), PLAIN[1])
        return edge ** (1 / bench.parameter) * (value / edge)
    if bench.family == INNER:
        sums(bench, bench.family, np.intp(QUERY), np.intp(0), np.intp(QUERY), np.intp(1), bench.others)
        square, longest = bench.buffers[bench.others], bench.parameter
        return np.sqrt(max(0.0, 2 * longest * (longest + value / np.sqrt(square)))) if square >= FAINT else np.inf
    if bench.family >= COSINE:
        return np.sqrt(max(0.0, 2.0 + 2.0 * np.copysign(np.sqrt(abs(value)), value)))
    return np.sqrt(value) if bench.family == SQUARES else value


@kernel
def pair_keys(
    bench: Bench, queries: Rows, rows: Rows, query_ids: np.ndarray, row_ids: np.ndarray, out: np.ndarray
) -> None:
    start: Any = np.intp(0)
    ahead = rows_ahead(rows)
    for stop in range(1, len(out) + 1):
        if stop == len(out) or query_ids[stop] != query_ids[start]:
            prefetch_row(rows, np.intp(row_ids[min(stop + ahead, len(out) - 1)]))
            listed_keys(bench, queries, query_ids[start], rows, row_ids, start, stop, out)
            start = stop
