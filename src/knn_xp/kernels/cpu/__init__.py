"""The inner loops in Numba, for NumPy arrays. Each function has a twin of the same name in `portable`."""

import math
from collections.abc import Iterator

import numpy as np

from ...arrays import Kind
from ...metrics import Metric, Spatial
from ...metrics.minkowski import Euclidean
from .. import FAMILIES, bounds, portable
from ..bounds import Codes, Frame
from ..protocol import Found, Pairs, Schedule
from . import encoding, keys, pairs, products, sweep, tallies
from .rows import describe
from .simd import LANES
from .trees import boxes_at, build_tree, is_tree_of, tree_near, tree_nearest

__all__ = ["boxes_at", "build_tree", "is_tree_of", "tree_near", "tree_nearest"]
NAME = "numba"
ROUTE = products.ROUTE
PANEL = products.PANEL
SMALLEST_GROUP = 1
#: The bytes of codes that stay in the cache while each panel of queries passes over them (measured).
_STAGE_BYTES = 1 << 18


def precisions(kind: Kind, metric: Spatial, features: int) -> tuple[str, ...]:
    if metric.power != 2:
        return ("float32",)
    return ("int8", "int16") if products.HAS_BYTES else ("int16",)


def pair_keys(
    metric: Metric, queries: np.ndarray, rows: np.ndarray, query_ids: np.ndarray, row_ids: np.ndarray, scratch: int
) -> np.ndarray:
    if metric.family not in FAMILIES[NAME]:
        return portable.pair_keys(metric, queries, rows, query_ids, row_ids, scratch)
    out, bench = np.empty(len(row_ids)), keys.make_bench(metric, rows.shape[1])
    keys.pair_keys(bench, describe(queries), describe(rows), *map(np.ascontiguousarray, (query_ids, row_ids)), out)
    return out


def table_keys(metric: Metric, queries: np.ndarray, rows: np.ndarray, ids: np.ndarray, scratch: int) -> np.ndarray:
    owners = np.arange(len(ids)).repeat(ids.shape[1])
    return pair_keys(metric, queries, rows, owners, ids.ravel(), scratch).reshape(ids.shape)


def block_keys(metric: Metric, queries: np.ndarray, rows: np.ndarray, scratch: int) -> np.ndarray:
    if metric.family not in FAMILIES[NAME]:
        return portable.block_keys(metric, queries, rows, scratch)
    out = np.empty((len(queries), len(rows)))
    keys.block_keys(keys.make_bench(metric, rows.shape[1]), describe(queries), describe(rows), out)
    return out


def warm_up() -> None:
    """Load the kernel that compares every pair."""
    block_keys(Euclidean(), np.zeros((1, 1)), np.zeros((1, 1)), 0)


def sort_pairs(chunks: list[Pairs], count: int) -> tuple[Pairs, np.ndarray]:
    counts = np.sum([np.bincount(chunk.owners, minlength=count) for chunk in chunks], axis=0)
    offsets = np.cumulative_sum(counts, include_initial=True)
    places, size = offsets.copy(), offsets[-1] + counts.max(initial=0) + 1
    ids, values = np.empty(size, np.int64), np.empty(size)
    for chunk in chunks:
        pairs.deal(*map(np.ascontiguousarray, chunk), places, ids, values)
    pairs.sort_runs(offsets, ids, values, np.empty(size - offsets[-1], np.int64))
    return Pairs(None, ids[: offsets[-1]], values[: offsets[-1]]), offsets


def blank_codes(precision: str, ids: np.ndarray, features: int) -> Codes:
    padded, words = len(ids) + sweep.OVERRUN, -(-features // LANES) * LANES * np.dtype(precision).itemsize // 4
    values = keys.aligned_zeros(padded * words, np.int32).reshape(padded, words)
    return Codes(precision, ids, values, *np.zeros((3, padded), np.float32))


def _words(codes: Codes) -> encoding.Words:
    return encoding.Words(codes.precision == "int8", *codes[1:6])


def _power(metric: Spatial) -> int | None:
    return None if metric.power == 2 else 0 if metric.power == math.inf else int(metric.power)


def _placement(frame: Frame) -> encoding.Placement:
    features = len(frame.centre)
    width = -(-features // LANES) * LANES
    vectors = keys.aligned_zeros((2 + max(1, min(8, 512 // width))) * width, np.float64).reshape(-1, width)
    vectors[0, :features], vectors[1, :features] = frame.centre, frame.gain
    return encoding.Placement(vectors[0], vectors[1], frame.unit, frame.floor, vectors[2:].ravel().view(np.float32))


def encode(metric: Spatial, frame: Frame, rows: np.ndarray, codes: Codes, span: slice, scratch: int) -> None:
    bench, limit = keys.make_bench(metric, rows.shape[1]), bounds.LIMITS.get(codes.precision, 0.0)
    rounding = bounds.rounding(codes.precision, rows.shape[1], metric.power)
    encoding.encode(bench, _placement(frame), rounding, limit, describe(rows), _words(codes), span.start, span.stop)


def stage_rows(codes: Codes) -> int:
    return max(1, _STAGE_BYTES // (codes.values.strides[0] + 12) // 48) * 48


def _probes(queries: Codes) -> sweep.Probes:
    return sweep.make_probes(queries.size, queries.values.shape[1], paneled=4 * queries.size > PANEL)


def near(
    metric: Spatial, queries: Codes, rows: Codes, radius: np.ndarray, room: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    probes, cursor, radius = _probes(queries), np.zeros(3, np.int64), radius.astype(np.float32)
    features = rows.values.shape[1] * 4 // np.dtype(rows.precision).itemsize  # padding adds nothing to a sum
    while cursor[0] < rows.size:
        out = np.empty((2, len(probes.hits) + room // 256), np.int64)
        sides = probes, _words(queries), _words(rows)
        filled = pairs.near(*sides, features, radius, stage_rows(rows), cursor, out, _power(metric))
        yield out[0, :filled], out[1, :filled]


def nearest(
    metric: Spatial,
    frame: Frame,
    queries: np.ndarray,
    rows: np.ndarray,
    query_codes: Codes,
    codes: Codes,
    k: int,
    schedule: Schedule,
    start: int,
) -> Found:
    """Find the k nearest of the codes from `start` on. This fuses all that `search.staged` does with `screen`."""
    tally, bench = tallies.make_tally(len(queries), k, schedule.room), keys.make_bench(metric, rows.shape[1])
    sides = describe(queries), describe(rows), _words(query_codes), _words(codes), _probes(query_codes)
    tallies.nearest(bench, _placement(frame), *sides, schedule, tally, start, _power(metric))
    return Found(tally.keys[:, :k], tally.ids[:, :k], tally.crowd, tally.reach)
