"""The inner loops in Numba, for NumPy arrays. Each function has a twin of the same name in `portable`."""

import math
from collections.abc import Iterator

import numpy as np

from ...arrays import Kind, ops
from ...metrics import Metric, Spatial
from .. import FAMILIES, bounds, portable
from ..bounds import Codes, Frame
from ..protocol import NO_ROW, Found, Pairs, Schedule
from . import (
    encoding,
    growing,
    holding,
    keys,
    ordering,
    pairs,
    products,
    scanning,
    shortlists,
    skimming,
    sweep,
    tallies,
)
from .bench import Bench, aligned, aligned_zeros, make_bench, whole_vectors
from .compiler import is_on_disk
from .hashing import first_copies
from .rows import describe
from .sifting import sift
from .trees import boxes_at, build_tree, is_tree_of, tree_near, tree_nearest

__all__ = ["boxes_at", "build_tree", "first_copies", "is_tree_of", "sift", "tree_near", "tree_nearest"]
NAME = "numba"
ROUTE = products.ROUTE
PANEL = products.PANEL
SMALLEST_GROUP = 1
#: The bytes of codes that stay in the cache while each panel of queries passes over them (measured).
_STAGE_BYTES = 1 << 18


def is_cached(method: str) -> bool:
    """Whether a method's main loop is on disk, so that its first use is a short wait."""
    loops = {"direct": scanning.scan, "skim": skimming.skim_rows, "screen": tallies.nearest, "tree": growing.grow}
    return is_on_disk(loops[method])


def precisions(kind: Kind, metric: Spatial, features: int) -> tuple[str, ...]:
    if metric.power != 2:
        return ("float32",)
    return ("int8", "int16") if products.HAS_BYTES else ("int16",)


def pair_keys(
    metric: Metric, queries: np.ndarray, rows: np.ndarray, query_ids: np.ndarray, row_ids: np.ndarray, scratch: int
) -> np.ndarray:
    if metric.family not in FAMILIES[NAME]:
        return portable.pair_keys(metric, queries, rows, query_ids, row_ids, scratch)
    out, bench = np.empty(len(row_ids)), make_bench(metric, rows.shape[1], most=64)
    keys.pair_keys(bench, describe(queries), describe(rows), np.ascontiguousarray(query_ids), row_ids.astype("i4"), out)
    return out


def table_keys(metric: Metric, queries: np.ndarray, rows: np.ndarray, ids: np.ndarray, scratch: int) -> np.ndarray:
    owners = np.arange(len(ids)).repeat(ids.shape[1])
    return pair_keys(metric, queries, rows, owners, ids.ravel(), scratch).reshape(ids.shape)


def block_keys(metric: Metric, queries: np.ndarray, rows: np.ndarray, scratch: int) -> np.ndarray:
    if metric.family not in FAMILIES[NAME]:
        return portable.block_keys(metric, queries, rows, scratch)
    out = np.empty((len(queries), len(rows)))
    block_nearest(metric, queries, rows, out, np.empty((0, 0), np.int64))
    return out


def block_nearest(metric: Metric, queries: np.ndarray, rows: np.ndarray, out: np.ndarray, ids: np.ndarray) -> None:
    """Fill two tables with the keys and places of each query's nearest rows: `block_keys` and their choice, fused."""
    size, features = rows.shape
    bench, group = scanning.prepare(metric, len(queries), size, features, ids.shape[1])
    lists = shortlists.make_shortlists(group, ids.shape[1])
    scanning.scan(bench, describe(queries), describe(rows), size, group, lists, out, ids)


def skim_nearest(metric: Spatial, queries: np.ndarray, rows: np.ndarray, out: np.ndarray, ids: np.ndarray) -> bool:
    """Like `block_nearest`, but screen the rows in float32 on the way.

    Returns whether it saw that their values are ordinary: finite, and neither huge nor all tiny.
    """
    (size, features), k, sides = rows.shape, ids.shape[1], (describe(queries), describe(rows))
    sheet, room = skimming.make_sheet(len(queries), features, k), shortlists.room_for(k)
    # Reading all the rows once more pays if a group would otherwise read each of them twice (measured).
    together = sheet.group * (features >= 96 and sheet.group * k >= 2 * size)
    bench = make_bench(metric, features, spare=together * (sheet.width + 2), most=31 if together else min(k, 31))
    held = holding.make_held(sheet.group, k, room, guessing=False), np.empty((together, room + 32))
    coefficients = bounds.skim(features, metric.power, not (ops.fits_float32(rows) and ops.fits_float32(queries)))
    done, lengths = skimming.skim_rows(bench, coefficients, *sides, size, sheet, *held, out, ids)
    if done < len(queries):
        block_nearest(metric, queries[done:], rows, out[done:], ids[done:])
    return bool(0 < lengths < math.inf)


def _sort_runs(values: np.ndarray, ids: np.ndarray, offsets: np.ndarray, longest: int, k: int) -> None:
    places = longest + ordering.spare_places(longest)
    ordering.sort_runs(values, ids, offsets, k, np.empty(places), np.empty(places, np.int32))


def first_pairs(values: np.ndarray, ids: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    values, ids, width = np.ascontiguousarray(values), np.ascontiguousarray(ids), values.shape[1]
    _sort_runs(values.ravel(), ids.ravel(), np.arange(0, values.size + 1, width), width, k)
    return values[:, :k], ids[:, :k]


def sort_pairs(chunks: list[Pairs], count: int) -> tuple[Pairs, np.ndarray]:
    if max(chunk.ids.max(initial=0) for chunk in chunks) >= NO_ROW:  # an index that has had many rows added and removed
        return portable.sort_pairs(chunks, count)
    counts = np.sum([np.bincount(chunk.owners, minlength=count) for chunk in chunks], axis=0)
    offsets, longest = np.cumulative_sum(counts, include_initial=True), int(counts.max(initial=0))
    places, ids, values = offsets.copy(), np.empty(offsets[-1], np.int64), np.empty(offsets[-1])
    for chunk in chunks:
        ordering.deal(*map(np.ascontiguousarray, chunk), places, ids, values)
    _sort_runs(values, ids, offsets, longest, longest)
    return Pairs(None, ids, values), offsets


def blank_codes(precision: str, ids: np.ndarray, features: int) -> Codes:
    padded, words = len(ids) + sweep.OVERRUN, whole_vectors(features) * np.dtype(precision).itemsize // 4
    values = aligned(padded * words, np.int32).reshape(padded, words)
    values[len(ids) :] = 0
    return Codes(precision, ids, values, *np.zeros((3, padded), np.float32))


def _words(codes: Codes) -> encoding.Words:
    return encoding.Words(codes.precision == "int8", *codes[1:6])


def _power(metric: Spatial) -> int | None:
    return None if metric.power == 2 else 0 if metric.power == math.inf else int(metric.power)


def _placement(frame: Frame, bench: Bench) -> encoding.Placement:
    width, listed = bench.width, whole_vectors(bench.capacity)
    values = aligned_zeros(2 * width + listed + bench.capacity * width // 2, np.float64)
    values[: bench.features], values[width : width + bench.features] = frame.centre, frame.gain
    room = values[2 * width :].view(np.float32)
    sizes = room[: 2 * listed].reshape(2, listed)
    return encoding.Placement(values[:width], values[width:], frame.unit, frame.floor, room[2 * listed :], sizes)


def encode(metric: Spatial, frame: Frame, rows: np.ndarray, codes: Codes, span: slice, scratch: int) -> None:
    bench, limit = make_bench(metric, rows.shape[1], most=31), bounds.LIMITS.get(codes.precision, 0.0)
    rounding, placement = bounds.rounding(codes.precision, rows.shape[1], metric.power), _placement(frame, bench)
    encoding.encode(bench, placement, rounding, limit, describe(rows), _words(codes), span.start, span.stop)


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
    schedule: Schedule,
    start: int,
    found: Found,
) -> None:
    """Fill `found` from the codes from `start` on. This fuses all that `search.staged` does with `screen`."""
    held, bench = (
        tallies.prepare(len(queries), found.ids.shape[1], schedule.room),
        make_bench(metric, rows.shape[1], most=31),
    )
    sides = describe(queries), describe(rows), _words(query_codes), _words(codes), _probes(query_codes)
    tallies.nearest(bench, frame.unit, *sides, schedule, *held, found, start, _power(metric))
