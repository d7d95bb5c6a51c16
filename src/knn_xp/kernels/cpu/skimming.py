"""Screen rows as they are read, in float32, and refine the survivors. No codes are made: see `bounds.Skim`.

A pair's *rough* value is its key summed in any order, or minus its product with a query of length 1. A row or a query
whose length float32 cannot handle gives NaN, which survives every test.
"""

from typing import Any, NamedTuple

import numpy as np

from ..bounds import SKIMMED, Skim
from .bench import COSINE, INNER, LARGEST, MAGNITUDES, SQUARES, TILE, Bench, aligned_zeros, whole_vectors
from .compiler import inline, kernel, routine
from .fetching import fetch_run
from .holding import Held, line_up, prune, refine, settle
from .keys import one_key
from .masks import below, count_bits, first_lanes, spill_chosen
from .ordering import ceiling, ranked
from .products import REGISTER
from .rows import Rows, prefetch_row, read_row
from .scanning import board, tile_in_turn
from .simd import (
    LANES,
    fma,
    lane_numbers,
    load,
    magnitude,
    maximum,
    minimum,
    pair_maxima,
    pair_sums,
    prefetch,
    splat,
    store,
    store_four,
    total,
)

#: The rows whose rough values are all found before any is looked at.
_CHUNK = 256
#: The values in a tile of rows, and in a group of queries, which should stay in the first and second cache (measured).
_TILE_VALUES, _GROUP_VALUES = 6144, 1 << 17


class Sheet(NamedTuple):
    """One thread's room. All but the first two say where something starts among the `values`."""

    width: int
    values: np.ndarray
    #: The rows in a tile and the queries in a group. The tile comes first.
    tile: int
    group: int
    queries: int
    roughs: int  # a chunk of them for each query
    #: A rough product is scale · product + offset, with those of its row.
    scales: int
    offsets: int
    #: For each query, the greatest rough value that survives, and the length of the query.
    bars: int
    lengths: int


def make_sheet(queries: int, features: int, k: int) -> Sheet:
    width = whole_vectors(features)
    tile = min(_CHUNK, 1 << max(2, (_TILE_VALUES // width).bit_length() - 1))
    group = min(queries, max(8, min(64, _GROUP_VALUES // (width + 2 * k)))) + 1 & -2
    roughs = (tile + group) * width
    scales = roughs + group * _CHUNK
    bars = scales + 2 * _CHUNK
    values = aligned_zeros(bars + 2 * group, np.float32)
    return Sheet(width, values, tile, group, tile * width, roughs, scales, scales + _CHUNK, bars, bars + group)


@inline
def _length(sheet: Sheet, start: int, rows: int) -> Any:
    a = b = c = d = splat(np.float32(0), LANES)
    for at in range(start, start + rows * sheet.width, LANES):
        values = load(sheet.values, at, LANES)
        a, b, c, d = b, c, d, fma(values, values, a)
    return np.sqrt(total((a + b) + (c + d)))


@inline
def _board(bench: Bench, sheet: Sheet, queries: Rows, first: int, count: int) -> None:
    for query in range(count):
        start = sheet.queries + query * sheet.width
        prefetch_row(queries, first + query + 2)
        read_row(queries, first + query, sheet.values, start)
        length = _length(sheet, start, np.intp(1))
        sheet.values[np.uintp(sheet.bars + query)], sheet.values[np.uintp(sheet.lengths + query)] = np.inf, length
        shrink = 1 / length if SKIMMED[0] < length < SKIMMED[1] else np.nan
        for at in range(start, start + sheet.width * (bench.family >= INNER), LANES):
            store(sheet.values, at, load(sheet.values, at, LANES) * shrink)


@inline
def _read_tile(bench: Bench, skim: Skim, sheet: Sheet, rows: Rows, first: int, count: int, place: int) -> float:
    """Read rows that have this `place` in their chunk. Returns the greatest length that the inner product has met."""
    longest = 0.0
    for row in range(count):
        read_row(rows, first + row, sheet.values, row * sheet.width)
    for row in range(count * (bench.family >= INNER)):
        length = _length(sheet, row * sheet.width, np.intp(1))
        if bench.family == COSINE:
            scale, offset = np.float32(-1) / length if SKIMMED[0] < length < SKIMMED[1] else np.nan, 0.0
        else:
            length = max(length, SKIMMED[0]) if length < SKIMMED[1] else np.nan
            scale, offset, longest = -1.0, -2 * skim.delta * length, length if length > longest else longest
        sheet.values[np.uintp(sheet.scales + place + row)] = scale
        sheet.values[np.uintp(sheet.offsets + place + row)] = offset
    return longest


@inline
def _add(how: int, sums: Any, query: Any, row: Any, one: float) -> Any:
    if how == INNER:
        return fma(query, row, sums)
    gaps = query - row
    if how == SQUARES:
        return fma(gaps, gaps, sums)
    # Multiplying by one sends the addition to the units that the subtraction leaves idle.
    return maximum(magnitude(gaps), sums) if how == LARGEST else fma(magnitude(gaps), one, sums)


@inline
def _pairs(how: int, a: Any, b: Any) -> Any:
    return pair_maxima(a, b) if how == LARGEST else pair_sums(a, b)


@inline
def _fill(how: int, sheet: Sheet, queries: int, count: int, place: int, coming: int, pace: int) -> None:
    """Two queries meet four rows at a time. Meanwhile the next tile is fetched from the address `coming`."""
    values, width, one = sheet.values, sheet.width, np.float32(min(1, sheet.width))
    for query in range(0, queries, 2):
        start, out = sheet.queries + query * width, sheet.roughs + query * _CHUNK + place
        for row in range(0, count, 4):
            a = b = c = d = e = f = g = h = splat(np.float32(0), REGISTER)
            at = 0
            while True:
                p, q = load(values, start + at, REGISTER), load(values, start + width + at, REGISTER)
                x = load(values, row * width + at, REGISTER)
                a, e = _add(how, a, p, x, one), _add(how, e, q, x, one)
                x = load(values, (row + 1) * width + at, REGISTER)
                b, f = _add(how, b, p, x, one), _add(how, f, q, x, one)
                x = load(values, (row + 2) * width + at, REGISTER)
                c, g = _add(how, c, p, x, one), _add(how, g, q, x, one)
                x = load(values, (row + 3) * width + at, REGISTER)
                d, h = _add(how, d, p, x, one), _add(how, h, q, x, one)
                prefetch(coming)
                at, coming = at + REGISTER, coming + pace
                if at == width:
                    break
            a, e = _pairs(how, _pairs(how, a, b), _pairs(how, c, d)), _pairs(how, _pairs(how, e, f), _pairs(how, g, h))
            a = _pairs(how, a, e)
            a = _pairs(how, a, a) if REGISTER == 16 else a
            store_four(values, out + row, a, 0)
            store_four(values, out + _CHUNK + row, a, 4)


@routine
def _rough_values(family: int, sheet: Sheet, queries: int, rows: Rows, first: int, count: int, place: int) -> None:
    coming = rows.address + (first + count) * rows.pitch
    pace = min(64, 8 * REGISTER * rows.pitch // (sheet.width * (queries + 1 & -2)) + 1)
    if family == SQUARES:
        _fill(np.intp(SQUARES), sheet, queries, count, place, coming, pace)
    elif family == MAGNITUDES:
        _fill(np.intp(MAGNITUDES), sheet, queries, count, place, coming, pace)
    elif family == LARGEST:
        _fill(np.intp(LARGEST), sheet, queries, count, place, coming, pace)
    else:
        _fill(np.intp(INNER), sheet, queries, count, place, coming, pace)


@inline
def _lower_bar(bench: Bench, skim: Skim, sheet: Sheet, query: int, kth: float, longest: float) -> Any:
    """Let no row survive that is certainly beyond k rows whose rough values are at most `kth`."""
    if bench.family >= INNER:
        bar = kth + 5 * skim.delta * (1.0 if bench.family == COSINE else longest)
    else:
        slack = skim.spill * sheet.values[np.uintp(sheet.lengths + query)] + skim.floor
        bar = ((np.sqrt(kth) if bench.family == SQUARES else kth) + slack) * (1 + 3 * skim.delta)
        bar = bar * bar if bench.family == SQUARES else bar
    if bar < sheet.values[np.uintp(sheet.bars + query)]:
        sheet.values[np.uintp(sheet.bars + query)] = bar
    return sheet.values[np.uintp(sheet.bars + query)]


@routine
def _cut(bench: Bench, skim: Skim, sheet: Sheet, held: Held, query: int, longest: float) -> int:
    """Lower a query's bar by the rows that it holds, and return how many it holds then."""
    count, start = held.counts[0, query], query * held.lowers.shape[1]
    if count <= held.k:
        return count
    for at in range(0, count, LANES):
        store(held.spare, at, minimum(load(held.lowers, start + at, LANES), np.inf))
    kth = ranked(held.spare, np.intp(0), count, held.k - 1, held.spare)[0]
    return prune(held, query, _lower_bar(bench, skim, sheet, query, kth, longest))


@routine
def _refine_together(
    bench: Bench, queries: Rows, first: int, count: int, rows: Rows, size: int, held: Held, exact: np.ndarray
) -> None:
    """Fill `exact` with the keys of all that a group holds, reading each row once. Its last column counts them.

    The group lies in the bench's spare values.
    """
    lengths, chunks = bench.rest + count * bench.width, -(-size // _CHUNK)
    board(bench, queries, first, count, lengths)
    for query in range(count):
        exact[query, -1], held.places[query, held.counts[0, query]] = 0, -1
    for turn in range(chunks):
        chunk = tile_in_turn(turn, chunks) * _CHUNK
        for start in range(chunk, min(chunk + _CHUNK, size), bench.capacity):
            some = min(bench.capacity, min(chunk + _CHUNK, size) - start)
            fetch_run(bench, rows, start, some, TILE * bench.width, bench.lengths)
            for query in range(count):
                at = np.uintp(exact[query, -1])
                while 0 <= held.places[np.uintp(query), at] - start < some:
                    slot = held.places[np.uintp(query), at] - start
                    exact[np.uintp(query), at] = one_key(bench, bench.rest + query * bench.width, lengths + query, slot)
                    at += np.uintp(1)
                exact[query, -1] = at


@kernel
def skim_rows(
    bench: Bench,
    skim: Skim,
    queries: Rows,
    rows: Rows,
    size: int,
    sheet: Sheet,
    held: Held,
    exact: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
) -> tuple[int, float]:
    """Fill the tables with each query's nearest of `size` rows. Returns how many queries it has done, and the sum of
    the tiles' float32 lengths. It stops after a group that had to refine a third of the rows more than it wanted.

    If `exact` has room for a group's keys, the group is refined together.
    """
    values, chunks, lengths = sheet.values, -(-size // _CHUNK), 0.0
    for first in range(0, len(keys), sheet.group):
        count, longest = min(sheet.group, len(keys) - first), 0.0
        _board(bench, sheet, queries, first, count)
        for turn in range(chunks):
            start = tile_in_turn(turn, chunks) * _CHUNK
            filled = min(_CHUNK, size - start)
            for place in range(0, filled, sheet.tile):
                some = min(sheet.tile, filled - place)
                longest = max(longest, _read_tile(bench, skim, sheet, rows, start + place, some, place))
                lengths += 0 if first else _length(sheet, np.intp(0), some)
                _rough_values(bench.family, sheet, count, rows, start + place, some, place)
            for query in range(count):
                roughs, head = sheet.roughs + query * _CHUNK, query * held.places.shape[1]
                for at in range(0, filled * (bench.family >= INNER), LANES):
                    scales, offsets = load(values, sheet.scales + at, LANES), load(values, sheet.offsets + at, LANES)
                    store(values, roughs + at, fma(load(values, roughs + at, LANES), scales, offsets))
                if not turn:
                    held.counts[0, query] = held.counts[1, query] = 0
                    _lower_bar(bench, skim, sheet, query, ceiling(values, roughs, filled, held.k, held.spare), longest)
                at = 0
                while at < filled:
                    waiting, bars = held.counts[0, query], splat(values[np.uintp(sheet.bars + query)], LANES)
                    while at < filled and waiting < held.room:
                        lowers = load(values, roughs + at, LANES)
                        taken = ~below(bars, lowers) & first_lanes(filled - at)
                        if taken:
                            spill_chosen(held.lowers, head + waiting, lowers, taken)
                            spill_chosen(held.places, head + waiting, lane_numbers() + (start + at), taken)
                            waiting += count_bits(taken)
                        at += LANES
                    held.counts[0, query], is_last = waiting, turn + 1 == chunks and at >= filled
                    if waiting < held.room and not is_last:
                        continue
                    is_crowded = 4 * _cut(bench, skim, sheet, held, query, longest) > 3 * held.room
                    if not len(exact) if is_last else is_crowded:
                        refine(bench, queries, rows, held, query, keys, ids, first + query)
        if len(exact):
            _refine_together(bench, queries, first, count, rows, size, held, exact)
        for query in range(count if len(exact) else 0):
            kept, listed = line_up(held, query, keys, ids, first + query)
            for at in range(listed - kept):
                held.keys[np.uintp(kept + at)] = exact[np.uintp(query), np.uintp(at)]
            settle(held, query, listed, keys, ids, first + query)
        refined = 0
        for query in range(count):
            refined += held.counts[1, query] - held.k
        if 3 * refined > count * size:
            return first + count, lengths
    return len(keys), lengths
