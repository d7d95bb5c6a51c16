"""The inner loops in Numba, for NumPy arrays. Each function has a twin of the same name in `portable`."""

import numpy as np

from ...arrays import Kind
from ...metrics import Embedded, Metric
from .. import bounds
from ..bounds import Codes, Frame
from ..protocol import Found, Schedule
from . import encoding, keys, products, sweep, tallies
from .rows import describe
from .simd import LANES

NAME = "numba"
ROUTE = products.ROUTE
PANEL = products.PANEL
SMALLEST_GROUP = 1


def precisions(kind: Kind, features: int) -> tuple[str, ...]:
    return ("int8", "int16") if products.HAS_BYTES else ("int16",)


def is_ready(screening: bool) -> bool:
    """Whether a screened search, or a direct one, can start without the compiler or its cache."""
    return bool((tallies.nearest if screening else keys.block_keys).signatures)


def pair_keys(
    metric: Metric, queries: np.ndarray, rows: np.ndarray, query_ids: np.ndarray, row_ids: np.ndarray, scratch: int
) -> np.ndarray:
    out, bench = np.empty(len(row_ids)), keys.make_bench(metric, rows.shape[1])
    keys.pair_keys(bench, describe(queries), describe(rows), *map(np.ascontiguousarray, (query_ids, row_ids)), out)
    return out


def block_keys(metric: Metric, queries: np.ndarray, rows: np.ndarray, scratch: int) -> np.ndarray:
    out = np.empty((len(queries), len(rows)))
    keys.block_keys(keys.make_bench(metric, rows.shape[1]), describe(queries), describe(rows), out)
    return out


def blank_codes(precision: str, ids: np.ndarray, features: int) -> Codes:
    padded, words = len(ids) + sweep.OVERRUN, -(-features // LANES) * LANES * np.dtype(precision).itemsize // 4
    values = keys.aligned_zeros(padded * words, np.int32).reshape(padded, words)
    return Codes(precision, ids, values, *np.zeros((3, padded), np.float32))


def _words(codes: Codes) -> encoding.Words:
    return encoding.Words(codes.precision == "int8", *codes[1:6])


def _placement(frame: Frame) -> encoding.Placement:
    features = len(frame.centre)
    width = -(-features // LANES) * LANES
    vectors = keys.aligned_zeros((2 + max(1, min(8, 512 // width))) * width, np.float64).reshape(-1, width)
    vectors[0, :features], vectors[1, :features] = frame.centre, frame.gain
    return encoding.Placement(vectors[0], vectors[1], frame.unit, frame.floor, vectors[2:].ravel().view(np.float32))


def encode(metric: Embedded, frame: Frame, rows: np.ndarray, codes: Codes, span: slice, scratch: int) -> None:
    bench, rounding = keys.make_bench(metric, rows.shape[1]), bounds.rounding(codes.precision, rows.shape[1])
    limit = bounds.LIMITS[codes.precision]
    encoding.encode(bench, _placement(frame), rounding, limit, describe(rows), _words(codes), span.start, span.stop)


def near(queries: Codes, rows: Codes, radius: np.ndarray) -> np.ndarray:
    out = np.zeros((queries.size, rows.size), np.bool_)
    probes = sweep.make_probes(queries.size, rows.values.shape[1], paneled=False)
    sweep.near(probes, _words(queries), _words(rows), radius.astype(np.float32), out)
    return out


def nearest(
    metric: Embedded,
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
    count = len(queries)
    probes = sweep.make_probes(count, codes.values.shape[1], paneled=4 * count > PANEL)
    tally = tallies.make_tally(count, k, schedule.room)
    bench, sides = keys.make_bench(metric, rows.shape[1]), (_words(query_codes), _words(codes))
    tallies.nearest(bench, _placement(frame), describe(queries), describe(rows), *sides, probes, schedule, tally, start)
    return Found(tally.keys[:, :k], tally.ids[:, :k], tally.crowd, tally.reach)
