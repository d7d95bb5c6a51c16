"""The screen's inner loops: multiply codes, apply the bound, and list the pairs that pass.

`bounds` keeps a row where N_q + N_x − 2·s_q·s_x·(a·b) ≤ (ρ + e_x)², for integer codes a and b with scales s, and
ρ = radius + e_q. With w = 1 / (2·s_q), that is where this *margin* is not negative:

    s_x·(a·b) + w·(e_x² − N_x) + 2wρ·e_x + w·(ρ² − N_q)
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..bounds import PAD
from .bench import aligned_zeros
from .compiler import inline, routine
from .encoding import Words
from .masks import at_least
from .products import HAS_BYTES, PANEL, REGISTER, add_products
from .simd import LANES, any_sign_clear, convert, fma, greatest, load, pair_sums, prefetch, splat, store

#: Rows of padding that codes need, since the loops run past their end.
OVERRUN = 2 * LANES
#: A sweep stops once this many rows have passed, so that radii tighten (measured).
QUEUE = 24
#: How many bytes ahead a single query prefetches codes (measured).
_AHEAD = 8192
#: The rows of `Probes.terms`: the radius, the query's N and e, and the margin's three factors.
RADIUS, NORM, ERROR, W, SLOPE, BAR = range(6)


class Probes(NamedTuple):
    """Queries laid out for a sweep, and room for the pairs that it finds."""

    paneled: bool
    words: np.ndarray  # panels x words x PANEL if paneled, else queries x words
    starts: np.ndarray  # what each sum starts from, to cancel the 128 in the rows' bytes
    terms: np.ndarray
    queue: np.ndarray  # sums of rows that may have passed, then their positions
    hits: np.ndarray  # query, position, sum


def make_probes(count: int, words: int, paneled: bool) -> Probes:
    padded, rows = -(-count // PANEL) * PANEL, QUEUE + 6
    ints = aligned_zeros(padded * (-(-words // LANES) * LANES + 1) + rows * (PANEL + 1), np.int32)
    queue = len(ints) - rows * (PANEL + 1)
    terms = aligned_zeros(6 * padded, np.float32).reshape(6, padded)
    hits = np.empty((rows * PANEL, 3), np.int32)
    return Probes(paneled, ints[padded:queue], ints[:padded], terms, ints[queue:], hits)


@inline
def _pitch(codes: Words) -> int:
    return (codes.values.shape[1] + LANES - 1) & -LANES


@inline
def retire(probes: Probes, query: int) -> None:
    """Let no more rows pass for a query."""
    probes.terms[RADIUS, query], probes.terms[ERROR, query], probes.terms[NORM, query] = 0, 0, np.inf


@routine
def lay_out(probes: Probes, queries: Words) -> None:
    words = queries.values.shape[1]
    for query in range(len(queries.ids)):
        start, step = query * _pitch(queries), 1
        if probes.paneled:
            start, step = query // PANEL * PANEL * words + query % PANEL, PANEL
        total = 0
        for at in range(words):
            word = queries.values[query, at]
            total += (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24 & 255) - 512
            probes.words[start + at * step] = word ^ 0x80808080 if queries.narrow else word
        probes.starts[query] = -128 * total if queries.narrow else 0
        probes.terms[RADIUS, query], probes.terms[W, query] = np.inf, 0.5 / queries.scales[query]
        probes.terms[NORM, query], probes.terms[ERROR, query] = queries.norms[query], queries.errors[query]
    for query in range(len(queries.ids), len(probes.starts)):
        probes.terms[W, query] = 1
        retire(probes, query)


@inline
def _refresh(probes: Probes, first: int) -> None:
    """Bring the margin's factors up to date with the radii of a panel."""
    terms, size = probes.terms, probes.terms.shape[1]
    reach = fma(load(terms, RADIUS * size + first, PANEL), PAD, load(terms, ERROR * size + first, PANEL))
    w = load(terms, W * size + first, PANEL)
    store(terms, SLOPE * size + first, (w + w) * reach)
    store(terms, BAR * size + first, w * (reach * reach - load(terms, NORM * size + first, PANEL)))


@inline
def _factors(probes: Probes, first: int, error: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a panel's w, and the last two terms of its margins for a row with this `error`."""
    terms, size = probes.terms, probes.terms.shape[1]
    rest = fma(load(terms, SLOPE * size + first, PANEL), error, load(terms, BAR * size + first, PANEL))
    return load(terms, W * size + first, PANEL), rest


@inline
def _margins(factors: tuple[np.ndarray, np.ndarray], codes: Words, position: int, sums: np.ndarray) -> np.ndarray:
    row = np.uintp(position)
    rest = fma(factors[0], codes.errors[row] * codes.errors[row] - codes.norms[row], factors[1])
    return fma(convert(sums, np.float32), codes.scales[row], rest)


@inline
def _enqueue(probes: Probes, factors: Any, codes: Words, position: int, sums: np.ndarray, queued: int) -> int:
    """Keep a row's sums if any query may pass. Always storing them costs less than an unpredictable branch."""
    store(probes.queue, queued * PANEL, sums)
    probes.queue[np.uintp((QUEUE + 6) * PANEL + queued)] = position
    return queued + any_sign_clear(_margins(factors, codes, position, sums), REGISTER)


@inline
def _word(codes: Words, position: int, at: int) -> np.ndarray:
    return splat(codes.values[np.uintp(position), np.uintp(at)], PANEL)


@inline
def _fill_queue(
    probes: Probes, first: int, codes: Words, words: int, p: int, stop: int, narrow: bool
) -> tuple[int, int]:
    queued, panel = 0, first * codes.values.shape[1]
    while p < stop and queued < QUEUE:
        a = b = c = d = e = f = load(probes.starts, first, PANEL)
        at = 0
        while True:
            queries = load(probes.words, panel + at * PANEL, PANEL)
            a = add_products(a, _word(codes, p, at), queries, narrow)
            b = add_products(b, _word(codes, p + 1, at), queries, narrow)
            c = add_products(c, _word(codes, p + 2, at), queries, narrow)
            d = add_products(d, _word(codes, p + 3, at), queries, narrow)
            e = add_products(e, _word(codes, p + 4, at), queries, narrow)
            f = add_products(f, _word(codes, p + 5, at), queries, narrow)
            at += 1
            if at == words:
                break
        factors = _factors(probes, first, greatest(load(codes.errors, p, 8)))  # one error serves all six, for now
        queued = _enqueue(probes, factors, codes, p, a, queued)
        queued = _enqueue(probes, factors, codes, p + 1, b, queued)
        queued = _enqueue(probes, factors, codes, p + 2, c, queued)
        queued = _enqueue(probes, factors, codes, p + 3, d, queued)
        queued = _enqueue(probes, factors, codes, p + 4, e, queued)
        queued = _enqueue(probes, factors, codes, p + 5, f, queued)
        p += 6
    return p, queued


@inline
def record(probes: Probes, hit: int, query: int, position: int, value: int) -> int:
    at = np.uintp(hit)
    probes.hits[at, 0], probes.hits[at, 1], probes.hits[at, 2] = query, position, value
    return hit + 1


@routine
def sweep_panel(probes: Probes, first: int, codes: Words, features: int, start: int, stop: int) -> tuple[int, int]:
    """Screen a panel of queries from `first`. Returns the position reached and the number of hits."""
    _refresh(probes, first)
    if HAS_BYTES and codes.narrow:
        start, queued = _fill_queue(probes, first, codes, (features + 3) >> 2, start, stop, True)
    else:
        start, queued = _fill_queue(probes, first, codes, (features + 1) >> 1, start, stop, False)
    hits = 0
    for entry in range(queued):
        position = np.intp(probes.queue[(QUEUE + 6) * PANEL + entry])
        if position >= stop:
            break
        factors = _factors(probes, first, codes.errors[np.uintp(position)])
        passed = at_least(_margins(factors, codes, position, load(probes.queue, entry * PANEL, PANEL)), 0)
        while passed:
            lane = np.intp(trailing_zeros(passed))
            passed &= passed - 1
            hits = record(probes, hits, first + lane, position, probes.queue[np.uintp(entry * PANEL + lane)])
    return start, hits


@inline
def _four_rows(probes: Probes, query: int, codes: Words, position: int, narrow: bool) -> np.ndarray:
    """Return four partial sums for each of four rows. Words past a row's end meet zeros in the query."""
    pitch, values = codes.values.shape[1], codes.values
    a = b = c = d = splat(np.int32(0), LANES)
    for at in range(0, pitch, LANES):
        words, row = load(probes.words, query * _pitch(codes) + at, LANES), position * pitch + at
        for ahead in range(4):
            prefetch(np.intp(values.ctypes.data) + 4 * (row + ahead * pitch) + _AHEAD)
        a = add_products(a, load(values, row, LANES), words, narrow)
        b = add_products(b, load(values, row + pitch, LANES), words, narrow)
        c = add_products(c, load(values, row + 2 * pitch, LANES), words, narrow)
        d = add_products(d, load(values, row + 3 * pitch, LANES), words, narrow)
    return pair_sums(pair_sums(a, b), pair_sums(c, d))


@inline
def _sixteen_rows(probes: Probes, query: int, codes: Words, p: int, narrow: bool) -> np.ndarray:
    low = pair_sums(_four_rows(probes, query, codes, p, narrow), _four_rows(probes, query, codes, p + 4, narrow))
    high = pair_sums(_four_rows(probes, query, codes, p + 8, narrow), _four_rows(probes, query, codes, p + 12, narrow))
    return pair_sums(low, high) + probes.starts[query]


@routine
def sweep_one(probes: Probes, query: int, codes: Words, start: int, stop: int) -> tuple[int, int]:
    """Screen one query, with rows across the lanes. Returns the position reached and the number of hits."""
    w, reach = probes.terms[W, query], probes.terms[RADIUS, query] * np.float32(PAD) + probes.terms[ERROR, query]
    slope, bar, hits = (w + w) * reach, w * (reach * reach - probes.terms[NORM, query]), 0
    while start < stop and hits < QUEUE:
        if HAS_BYTES and codes.narrow:
            sums = _sixteen_rows(probes, query, codes, start, True)
        else:
            sums = _sixteen_rows(probes, query, codes, start, False)
        errors = load(codes.errors, start, LANES)
        margins = fma(errors * errors - load(codes.norms, start, LANES), w, fma(errors, slope, bar))
        passed = at_least(fma(convert(sums, np.float32), load(codes.scales, start, LANES), margins), 0)
        store(probes.queue, 0, sums)
        while passed:
            lane = np.intp(trailing_zeros(passed))
            passed &= passed - 1
            if start + lane < stop:
                hits = record(probes, hits, query, start + lane, probes.queue[lane])
        start += LANES
    return start, hits
