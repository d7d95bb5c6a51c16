"""Encode rows, and screen them by a matrix product."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...arrays import Array, Kind, namespace, ops
from ...metrics import Spatial
from ...threads import spans
from .. import bounds
from ..bounds import Codes, Frame
from ..protocol import Leaders, Survivors
from .keys import TERM_BYTES

#: Codes are padded to a multiple of this many rows, which is also the largest group.
GROUP = 64
SMALLEST_GROUP = 1
#: The bytes that a tile takes for each score, and for each group.
TILE_BYTES = (4, 24)


class _Layout(NamedTuple):
    #: A norm is stored in one column for each unit, as a multiple of it.
    units: tuple[float, ...] = (1.0,)
    #: The error that covers what those columns leave out.
    floor: float = 0.0
    #: The length from which a point has no code.
    wild: float = bounds.WILD
    #: The first of those columns for padding, which puts it beyond any code.
    far: float = 2.0**100
    #: The columns are a multiple of this.
    align: int = 1


_LAYOUTS = {
    "float16": _Layout((2.0**15, 2.0**4, 2.0**-7), 2.0**-15, 2.0**13, 65504.0, 16),
    "float32": _Layout(),
    "float64": _Layout(),
}


def precisions(kind: Kind, metric: Spatial, features: int) -> tuple[str, ...]:
    """Name the types of code to screen in, narrowest first."""
    if metric.power != 2:
        return ()
    return ("float16", "float32") if ops.has_half_products(kind) else ("float32",)


def blank_codes(precision: str, ids: Array, features: int) -> Codes:
    """Allocate codes. The last columns of `values` hold the norm, so that one product gives the whole score."""
    xp, size, layout = namespace(ids), ids.shape[0], _LAYOUTS[precision]
    padded, columns = -(-size // GROUP) * GROUP, -(-(features + len(layout.units)) // layout.align) * layout.align
    values = ops.empty((padded, columns), getattr(xp, precision), ids)
    sides = ops.empty((2, padded), xp.float64 if precision == "float64" else xp.float32, ids)
    values[size:, :] = values[:, features:] = sides[:, size:] = 0.0
    values[size:, -len(layout.units)] = layout.far
    return Codes(precision, ids, values, None, sides[0, :], sides[1, :])


def points(metric: Spatial, frame: Frame, rows: Array) -> tuple[Array, Array]:
    """Return the float64 points of `rows`, and any squared length that each has on an axis of its own."""
    embedded, aside = metric.embed(ops.as_float64(rows))
    placed = embedded - frame.centre
    placed *= frame.gain
    return placed, namespace(rows).zeros_like(placed[:, 0]) if aside is None else aside * frame.unit * frame.unit


def encode(metric: Spatial, frame: Frame, rows: Array, codes: Codes, span: slice, scratch: int) -> None:
    """Fill in `span` of `codes`, using about `scratch` bytes."""
    for part in spans(span.stop - span.start, scratch // (TERM_BYTES * rows.shape[1])):
        _encode_block(metric, frame, rows, codes, slice(span.start + part.start, span.start + part.stop))


def _encode_block(metric: Spatial, frame: Frame, rows: Array, codes: Codes, span: slice) -> None:
    xp, features, layout = namespace(rows), frame.centre.shape[0], _LAYOUTS[codes.precision]
    rounding, dtype = bounds.rounding(codes.precision, features), codes.values.dtype
    placed, aside = points(metric, frame, ops.take(rows, codes.ids[span]))
    squares = ops.squared_lengths(placed) + aside
    errors = rounding.spill * xp.sqrt(squares) + (frame.floor + layout.floor)
    tame = squares < layout.wild**2
    if not xp.all(tame):
        placed, squares, aside = (
            xp.where(tame[:, None], placed, 0.0),
            *(xp.where(tame, x, 0.0) for x in (squares, aside)),
        )
        errors = xp.where(tame, errors, xp.inf)
    codes.values[span, :features] = values = xp.astype(placed, dtype, copy=False)
    if codes.precision == "float16":  # the others' errors are too small to be worth measuring
        values = xp.astype(values, xp.float64)
        placed -= values
        squares = ops.squared_lengths(values) + aside
        errors += rounding.grow * xp.sqrt(ops.squared_lengths(placed))
    squares *= 1 - rounding.delta
    codes.norms[span] = xp.astype(squares, codes.norms.dtype)
    codes.errors[span] = xp.astype(errors * bounds.PAD, codes.errors.dtype)
    for column, unit in enumerate(layout.units, -len(layout.units)):
        codes.values[span, column] = digits = xp.astype(squares * (1 / unit), dtype)
        if column < -1:
            squares -= xp.astype(digits, xp.float64) * unit


def scores(queries: Codes, rows: Codes, span: slice) -> Array:
    """Return N_x − 2·q̂·x̂ for each query and each code in `span`."""
    probes, units = queries.values[: queries.size, :] * -2.0, _LAYOUTS[rows.precision].units
    for column, unit in enumerate(units, -len(units)):
        probes[:, column] = unit
    return ops.product(probes, rows.values[span, :])


class Tile(NamedTuple):
    """The scores of some queries against a span of codes, in groups. Member j of group g is code j·groups + g."""

    queries: Codes
    codes: Codes
    span: slice
    scores: Array
    #: The least score in each group, as queries x groups, and the greatest error in each.
    minima: Array
    errors: Array

    def leaders(self, k: int) -> Leaders:
        """Pool the groups, down to a few for each neighbour."""
        xp, (count, pools) = namespace(self.minima), self.minima.shape
        while pools % 2 == 0 and pools >= 2 * max(4 * k, 64):
            pools //= 2
        norms, errors = (_greatest(side, pools) for side in (self.codes.norms[self.span], self.errors))
        return Leaders(None, xp.min(xp.reshape(self.minima, (count, -1, pools)), axis=1), norms, errors)

    def passing(self, radius: Array, scratch: int) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the queries, positions and scores of the pairs that may lie within the query's `radius`."""
        (count, groups), width = self.minima.shape, self.scores.shape[1]
        norms, errors = self.queries.norms[:count, None], self.queries.errors[:count, None]
        limits = bounds.limit(radius[:, None], norms, errors, self.errors)
        every, members = ops.where_true(self.minima <= limits), ops.arange(width // groups, radius) * groups
        for part in spans(every.shape[0], scratch // (64 * members.shape[0])):
            opened = every[part]
            places = (opened + opened // groups * (width - groups))[:, None] + members
            scores = ops.take(ops.flat(self.scores), places)
            passed = scores <= ops.take(ops.flat(limits), opened)[:, None]
            if self.span.stop > self.codes.size:
                passed &= places % width < self.codes.size - self.span.start
            kept = ops.where_true(passed)
            places = ops.take(ops.flat(places), kept)
            owners = places // width
            yield owners, places - owners * width + self.span.start, ops.take(ops.flat(scores), kept)

    def collect(self, radius: Array, held: Survivors, scratch: int) -> Survivors:
        """Add to `held` the codes that may lie within each query's `radius`."""
        xp, queries = namespace(radius), self.queries
        wanted = xp.where(held.counts > held.positions.shape[1], xp.nan, radius)
        for owners, positions, scores in self.passing(wanted, scratch):
            both = ops.take(queries.errors, owners) + ops.take(self.codes.errors, positions)
            held = _append(held, owners, positions, bounds.lower(scores, ops.take(queries.norms, owners), both))
        return held


def _greatest(values: Array, groups: int) -> Array:
    xp = namespace(values)
    return xp.max(xp.reshape(values, (-1, groups)), axis=0)


def _append(held: Survivors, owners: Array, positions: Array, lowers: Array) -> Survivors:
    """Add survivors, whose `owners` ascend. Those that do not fit all land in their query's last place."""
    xp, shape = namespace(owners), held.positions.shape
    edges = xp.searchsorted(owners, ops.arange(shape[0] + 1, owners))
    slots = ops.arange(owners.shape[0], owners) + ops.take(held.counts - edges[:-1], owners)
    places = owners * shape[1] + xp.where(slots < shape[1], slots, shape[1] - 1)
    tables = (
        xp.reshape(ops.put(ops.flat(table), places, xp.astype(values, table.dtype, copy=False)), shape)
        for table, values in ((held.positions, positions), (held.lowers, lowers))
    )
    return Survivors(held.counts + xp.astype(edges[1:] - edges[:-1], xp.int32), *tables)


def screen(metric: Spatial, queries: Codes, rows: Codes, span: slice, group: int, k: int) -> Tile:
    """Score the codes in `span`, a whole number of groups."""
    return tile(queries, rows, span, group, scores(queries, rows, span))


def tile(queries: Codes, rows: Codes, span: slice, group: int, table: Array) -> Tile:
    xp = namespace(table)
    minima = xp.min(xp.reshape(table, (queries.size, group, -1)), axis=1)
    return Tile(queries, rows, span, table, minima, _greatest(rows.errors[span], minima.shape[1]))


def near(
    metric: Spatial, queries: Codes, rows: Codes, radius: Array, room: int, screen: Any = screen
) -> Iterator[tuple[Array, Array]]:
    """Yield the queries and positions of all pairs within the query's `radius`, and of a few more, in `room` bytes."""
    for span in spans(rows.norms.shape[0], max(1, room // (8 * queries.size * GROUP)) * GROUP):
        for owners, positions, _ in screen(metric, queries, rows, span, 16, 0).passing(radius, room // 4):
            yield owners, positions
