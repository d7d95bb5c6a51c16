"""Bring rows onto a bench, as the metric sees them."""

import numpy as np

from ...metrics.angles import RESCALING
from .bench import (
    CANBERRA,
    CENTRE,
    CORRELATION,
    COSINE,
    FACTORS,
    INNER,
    TILE,
    WEIGHTS,
    Bench,
    first_value,
    part,
    slots_for,
    spread,
    terms_start,
)
from .compiler import inline, routine
from .rows import Rows, prefetch_row, read_row, read_values, rows_ahead
from .simd import LANES, load, store, turn
from .sums import ADDED, sums

#: `RESCALING` leaves alone any row whose squared length lies between these.
_TAME = (2.0**-360, 2.0**399)


@inline
def _subtract_means(bench: Bench, start: int, count: int) -> None:
    """The twin of `Correlation._seen`. The factors are 1 for each feature, and 0 beyond."""
    buffers = bench.buffers
    for row in range(count):
        buffers[np.uintp(bench.others + row)] = buffers[np.uintp(first_value(bench, start, row)[0])]
    for times in (1.0, float(bench.features)):
        for slot in range(slots_for(bench, count)):
            place, taken = start + slot * bench.width, spread(bench, bench.others, slot)
            for at in range(0, bench.width, LANES):
                store(buffers, place + at, load(buffers, place + at, LANES) * times - part(bench, FACTORS, at) * taken)
        sums(bench, np.intp(ADDED), start, np.intp(0), start, count, bench.others)


@inline
def _rescale(bench: Bench, start: int, row: int) -> bool:
    """Returns whether that changed the row."""
    (first, step), top, factor = first_value(bench, start, row), 0.0, 1.0
    for at in range(first, first + bench.features * step, step):
        top = max(top, abs(bench.buffers[np.uintp(at)]))
    for limit, value in RESCALING:
        if top < limit:
            factor = value
    for at in range(first, first + bench.features * step, step):
        bench.buffers[np.uintp(at)] *= factor
    return top > 0


@routine
def _prepare(bench: Bench, start: int, count: int, lengths: int) -> None:
    buffers = bench.buffers
    for slot in range(slots_for(bench, count) * bench.weighted):
        for at in range(0, bench.width, LANES):
            place = start + slot * bench.width + at
            store(buffers, place, (load(buffers, place, LANES) - part(bench, CENTRE, at)) * part(bench, WEIGHTS, at))
    if bench.family == CORRELATION:
        _subtract_means(bench, start, count)
    if bench.family >= COSINE:
        sums(bench, np.intp(INNER), start, bench.width, start, count, lengths)
        changed = False
        for row in range(count):
            if not _TAME[0] < buffers[np.uintp(lengths + row)] < _TAME[1]:
                changed |= _rescale(bench, start, row)
        if changed:
            sums(bench, np.intp(INNER), start, bench.width, start, count, lengths)


@routine
def fetch_run(bench: Bench, rows: Rows, first: int, count: int, start: int, lengths: int) -> None:
    """Put a tile's worth of rows or less in the slots from `start`. List any squared lengths that the metric needs."""
    buffers, features, staging = bench.buffers, bench.features, terms_start(bench)
    if not bench.across:
        ahead = rows_ahead(rows)
        for row in range(count):
            prefetch_row(rows, first + row + ahead)
            read_row(rows, first + row, buffers, start + row * bench.width)
    else:
        is_flat, target = rows.pitch == features * rows.itemsize, start if features == 1 else staging
        for row in range(1 if is_flat else count):
            address, values = rows.address + (first + row) * rows.pitch, features * (count if is_flat else 1)
            read_values(address, rows.itemsize, rows.dtype, values, buffers, target + row * features)
        # What a block writes past the last feature is overwritten by the next slot, or lands in the gap after the last.
        for slot in range(0, slots_for(bench, count) * bench.width * (features > 1), bench.width):
            for feature in range(0, features, 8):
                source, place = staging + slot + feature, start + slot + feature * LANES
                turn(buffers, source, features, buffers, place, LANES, 8)
                turn(buffers, source + 8 * features, features, buffers, place + 8, LANES, 8)
    if bench.family >= CANBERRA:
        _prepare(bench, start, count, lengths)


@inline
def fetch_listed(bench: Bench, rows: Rows, ids: np.ndarray, first: int, count: int, stop: int) -> None:
    """Fill the tile, along the lanes, with `count` of the rows in `ids`. Those up to `stop` will be wanted next."""
    ahead = rows_ahead(rows)
    for at in range(first, first + count):
        if at + ahead < stop:
            prefetch_row(rows, np.intp(ids[np.uintp(at + ahead)]))
        read_row(rows, np.intp(ids[np.uintp(at)]), bench.buffers, (TILE + at - first) * bench.width)
    if bench.family >= CANBERRA:
        _prepare(bench, TILE * bench.width, count, bench.lengths)
