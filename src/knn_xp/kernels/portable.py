"""The inner loops in Array API calls: the reference for the tuned twins, and the path that runs everywhere."""

from typing import NamedTuple

from ..arrays import Array, Kind, namespace, ops
from ..metrics import Embedded, Metric
from ..threads import spans
from . import bounds
from .bounds import Codes, Frame

NAME = "portable"
#: Codes are padded to a multiple of this many rows, which is also the largest group.
GROUP = 64
#: The norm of padding, beyond any code's.
_FAR = 2.0**100
#: The most that one feature of one pair takes while its key is computed.
_TERM_BYTES = 48


def precisions(kind: Kind) -> tuple[str, ...]:
    """Name the types of code to screen in, narrowest first."""
    return ("float32",)


def pair_keys(metric: Metric, queries: Array, rows: Array, query_ids: Array, row_ids: Array, scratch: int) -> Array:
    """Return the key of each pair ``queries[query_ids[i]], rows[row_ids[i]]``, using about `scratch` bytes."""
    keys = ops.empty((row_ids.shape[0],), namespace(rows).float64, rows)
    for span in spans(row_ids.shape[0], scratch // (_TERM_BYTES * rows.shape[1])):
        a, b = ops.take(queries, query_ids[span]), ops.take(rows, row_ids[span])
        keys[span] = metric.keys(ops.as_float64(a), ops.as_float64(b))
    return keys


def block_keys(metric: Metric, queries: Array, rows: Array, scratch: int) -> Array:
    """Return the queries x rows matrix of keys, using about `scratch` bytes more."""
    (count, features), size = queries.shape, rows.shape[0]
    keys, pairs = ops.empty((count, size), namespace(rows).float64, rows), scratch // (_TERM_BYTES * features)
    for columns in spans(size, pairs):
        block = ops.as_float64(rows[columns, :])
        if features < min(block.shape[0], 16 * count):  # the copy pays for itself in longer loops
            block = ops.column_major(block)
        for span in spans(count, pairs // block.shape[0]):
            keys[span, columns] = metric.keys(ops.as_float64(queries[span, None, :]), block[None, :, :])
    return keys


def blank_codes(precision: str, ids: Array, features: int) -> Codes:
    """Allocate codes. The last column of `values` holds the norm, so that one product gives the whole score."""
    dtype, size = getattr(namespace(ids), precision), ids.shape[0]
    padded = -(-size // GROUP) * GROUP
    values, sides = ops.empty((padded, features + 1), dtype, ids), ops.empty((2, padded), dtype, ids)
    values[size:, :] = sides[:, size:] = 0.0
    values[size:, features] = _FAR
    return Codes(precision, ids, values, None, sides[0, :], sides[1, :])


def points(metric: Embedded, frame: Frame, rows: Array) -> tuple[Array, Array | None]:
    """Return the float64 points of `rows`, and any squared length that each has on an axis of its own."""
    embedded, aside = metric.embed(ops.as_float64(rows))
    placed = embedded - frame.centre
    placed *= frame.gain
    return placed, None if aside is None else aside * frame.unit * frame.unit


def encode(metric: Embedded, frame: Frame, rows: Array, codes: Codes, span: slice, scratch: int) -> None:
    """Fill in `span` of `codes`, using about `scratch` bytes."""
    for part in spans(span.stop - span.start, scratch // (_TERM_BYTES * rows.shape[1])):
        _encode_block(metric, frame, rows, codes, slice(span.start + part.start, span.start + part.stop))


def _encode_block(metric: Embedded, frame: Frame, rows: Array, codes: Codes, span: slice) -> None:
    xp, rounding = namespace(rows), bounds.rounding(codes.precision, rows.shape[1])
    placed, aside = points(metric, frame, ops.take(rows, codes.ids[span]))
    squares = xp.vecdot(placed, placed)
    if aside is not None:
        squares += aside
    errors = rounding.spill * xp.sqrt(squares) + frame.floor
    tame = squares < bounds.WILD**2
    if not xp.all(tame):
        placed, squares = xp.where(tame[:, None], placed, 0.0), xp.where(tame, squares, 0.0)
        errors = xp.where(tame, errors, xp.inf)
    dtype = codes.values.dtype
    codes.values[span, :-1] = xp.astype(placed, dtype, copy=False)
    codes.values[span, -1] = codes.norms[span] = xp.astype(squares * (1 - rounding.delta), dtype)
    codes.errors[span] = xp.astype(errors * bounds.PAD, dtype)


def scores(queries: Codes, rows: Codes, span: slice) -> Array:
    """Return N_x − 2·q̂·x̂ for each query and each code in `span`."""
    probes = queries.values[: queries.size, :] * -2.0
    probes[:, -1] = 1.0
    return ops.product(probes, rows.values[span, :])


def near(queries: Codes, rows: Codes, radius: Array) -> Array:
    """Return a queries x codes mask that is true at least where a row lies within the query's `radius`."""
    count, size = queries.size, rows.size
    limits = bounds.limit(
        radius[:, None], queries.norms[:count, None], queries.errors[:count, None], rows.errors[:size]
    )
    return scores(queries, rows, slice(0, size)) <= limits


class Tile(NamedTuple):
    """The scores of some queries against a span of codes, in groups. Member j of group g is code j·groups + g."""

    #: The least score in each group, as queries x groups.
    minima: Array
    scores: Array
    start: int

    def per_group(self, values: Array) -> Array:
        """Return the greatest of `values`, one for each code, in each group."""
        xp, stop = namespace(values), self.start + self.scores.shape[1]
        return xp.max(xp.reshape(values[self.start : stop], (-1, self.minima.shape[1])), axis=0)

    def below(self, limits: Array) -> tuple[Array, Array, Array]:
        """Return the query, position and score of each code whose score is within its query's and group's limit."""
        xp, groups, width = namespace(limits), self.minima.shape[1], self.scores.shape[1]
        opened = ops.where_true(self.minima <= limits)
        members = ops.arange(width // groups, opened) * groups
        places = (opened + opened // groups * (width - groups))[:, None] + members
        found = ops.take(xp.reshape(self.scores, (-1,)), places)
        kept = ops.where_true(found <= ops.take(xp.reshape(limits, (-1,)), opened)[:, None])
        places = ops.take(xp.reshape(places, (-1,)), kept)
        queries = places // width
        return queries, places - queries * width + self.start, ops.take(xp.reshape(found, (-1,)), kept)


def screen(queries: Codes, rows: Codes, span: slice, group: int) -> Tile:
    """Score the codes in `span`, a whole number of groups."""
    table = scores(queries, rows, span)
    xp = namespace(table)
    return Tile(xp.min(xp.reshape(table, (queries.size, group, -1)), axis=1), table, span.start)
