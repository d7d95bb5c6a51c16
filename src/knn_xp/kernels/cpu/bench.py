"""One thread's room to compute keys: a query, a *tile* of rows, and the metric's vectors, all in float64.

Each of them takes a *slot* of whole vectors. Wide rows lie *along* the lanes, one to a slot, with zeros after the last
feature. Narrow ones may lie *across* them, sixteen to a slot, with a vector for each feature; the query and the
metric's vectors are then the same in every lane. The same arithmetic serves both.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...metrics import Metric
from .. import FAMILIES
from .compiler import inline
from .simd import LANES, load, splat

#: In the order of `FAMILIES`. Those from CANBERRA on see rows with any scale applied, rather than differences.
SQUARES, MAGNITUDES, LARGEST, POWERS, HAMMING, NAN, CANBERRA, BRAY_CURTIS, INNER, COSINE, CORRELATION = range(11)
#: The slots. The tile takes several, and as many more follow it for terms.
QUERY, WEIGHTS, FACTORS, CENTRE, FOLDS, TILE = range(6)
#: The values in a tile, which should stay in the first cache beside the query (measured).
_TILE_VALUES = 2048
#: The values that a block may write past a run of slots.
GAP = 8 * LANES
_FAMILIES = {name: number for number, name in enumerate(FAMILIES["numba"])}


class Bench(NamedTuple):
    family: int
    weighted: bool
    #: Minkowski's p; or the inner product's longest row, negated when queries are encoded.
    parameter: float
    features: int
    across: bool
    width: int  # of a slot
    #: The rows that the tile holds.
    capacity: int
    #: Where three lists start that have a value for each of those rows. Any `spare` slots start at `rest`.
    keys: int
    lengths: int
    others: int
    rest: int
    buffers: np.ndarray


def aligned(count: int, dtype: Any, allocate: Any = np.empty) -> np.ndarray:
    """Allocate an array that starts on a cache line."""
    raw = allocate(count + 64, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + count]


aligned_zeros = partial(aligned, allocate=np.zeros)


def whole_vectors(count: int) -> int:
    return count + LANES - 1 & -LANES


def make_bench(metric: Metric, features: int, *, across: bool = False, spare: int = 0, most: int = 512) -> Bench:
    """Make room for a tile of about `most` rows at most, and for `spare` values more."""
    lanes, width = (LANES, features * LANES) if across else (1, whole_vectors(features))
    slots, family = min(_TILE_VALUES // width, most // lanes) + 1, _FAMILIES[metric.family]
    keys, step = (TILE + 2 * slots) * width + 2 * GAP, whole_vectors(slots * lanes)
    buffers, weighted = aligned_zeros(keys + 3 * step + spare, np.float64), metric.weights is not None
    if weighted or POWERS <= family < INNER or family == CORRELATION:
        vectors = buffers[WEIGHTS * width : FOLDS * width].reshape(3, -1, lanes)
        vectors[:, :features] = np.array([metric.weights, metric.factors, metric.centre])[..., None] if weighted else 1
    lists = range(keys, keys + 4 * step, step)
    return Bench(family, weighted, metric.parameter, features, across, width, slots * lanes, *lists, buffers)  # type: ignore[call-arg]


@inline
def slots_for(bench: Bench, rows: int) -> int:
    return rows + LANES - 1 >> 4 if bench.across else rows


@inline
def terms_start(bench: Bench) -> int:
    return (TILE + slots_for(bench, bench.capacity)) * bench.width + GAP


@inline
def part(bench: Bench, slot: int, at: int) -> Any:
    return load(bench.buffers, slot * bench.width + at, LANES)


@inline
def spread(bench: Bench, values: int, slot: int) -> Any:
    """From a list with a value for each row, return those of a slot's rows, each in the lanes of its row."""
    if bench.across:
        return load(bench.buffers, values + slot * LANES, LANES)
    return splat(bench.buffers[np.uintp(values + slot)], LANES)


@inline
def first_value(bench: Bench, start: int, row: int) -> tuple[int, int]:
    """Return where a row of the slots from `start` begins, and the step between its features."""
    if bench.across:
        return start + (row >> 4) * bench.width + (row & LANES - 1), LANES
    return start + row * bench.width, 1
