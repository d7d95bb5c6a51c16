"""Turn neighbours into votes and means. Classes are the numbers 0 to C − 1, and only the shares grow with C."""

from collections.abc import Iterator
from typing import NamedTuple

from .arrays import Array, namespace, ops
from .metrics.base import fold

TIE_BREAKS = ("smallest", "nearest")


class Ballot(NamedTuple):
    """Each query's neighbours, sorted by class. The first of each class holds the class's total, and the others −1."""

    classes: Array
    ranks: Array  # each one's place by distance
    totals: Array


def usable(weights: Array) -> Array:
    """Check weights. Where a query has infinite ones, as exact matches get from 1 / distance, they alone count."""
    xp = namespace(weights)
    if not weights.shape[0] or (xp.min(weights) > 0 and xp.max(weights) < 1e100):
        return weights
    top = xp.max(weights, axis=1, keepdims=True)
    if not xp.all(weights >= 0):
        raise ValueError("Neighbours' weights must not be negative or NaN. Check the weights function and the metric.")
    if not xp.all(top > 0):
        raise ValueError(
            "All neighbors of some query have zero weight, so nothing decides its class or value. "
            "Check the weights function, class_weight and sample_weight, or use more neighbours."
        )
    tamed = xp.where(top < 1e100, weights, weights * 2.0**-700)  # so that no sum or product overflows
    return xp.where(top == xp.inf, xp.astype(weights == xp.inf, weights.dtype), tamed)


def times(weights: Array, factors: Array) -> Array:
    """Multiply usable or infinite weights by finite `factors`. Exact matches alone count, each by its factor."""
    xp = namespace(weights)
    exact = (weights == xp.inf) & (factors > 0)
    plain = xp.where(factors > 0, weights * factors, 0.0)
    return xp.where(xp.any(exact, axis=1, keepdims=True), xp.where(exact, factors, 0.0), plain)


def count(classes: Array, weights: Array) -> Ballot:
    """Add up each class's weights, in an order that depends only on their own sequence, so that ties stay ties."""
    xp, k = namespace(classes), classes.shape[1]
    ranks = xp.argsort(classes, axis=1, stable=True)
    classes, totals = ops.take_along(classes, ranks), ops.take_along(weights, ranks)
    step = 1
    while step < k:
        totals[:, :-step] += xp.where(classes[:, step:] == classes[:, :-step], totals[:, step:], 0.0)
        step *= 2
    totals[:, 1:] = xp.where(classes[:, 1:] == classes[:, :-1], -1.0, totals[:, 1:])
    return Ballot(classes, ranks, totals)


def _head_counts(classes: Array, n_classes: int) -> Array | None:
    """Count each query's neighbours in each class, if that table is small enough to beat a sort."""
    queries, k = classes.shape
    if n_classes > 4 * k + 16:
        return None
    places = classes + ops.arange(queries, classes)[:, None] * n_classes if queries != 1 else classes
    return namespace(classes).reshape(ops.tally(ops.flat(places), queries * n_classes), (queries, n_classes))


def winners(classes: Array, weights: Array | None, n_classes: int, tie_break: str) -> Array:
    """Return each query's class. Of tied classes the smallest wins, or the one with the nearest neighbour."""
    xp = namespace(classes)
    if weights is None and (heads := _head_counts(classes, n_classes)) is not None:
        if tie_break == "smallest":
            return xp.argmax(heads, axis=1)
        return ops.take_along(classes, xp.argmax(ops.take_along(heads, classes), axis=1, keepdims=True))[:, 0]
    classes, ranks, scores = count(classes, xp.ones_like(classes, dtype=xp.float64) if weights is None else weights)
    if tie_break == "nearest":
        scores = xp.where(scores == xp.max(scores, axis=1, keepdims=True), -ranks, -scores.shape[1])
    return ops.take_along(classes, xp.argmax(scores, axis=1, keepdims=True))[:, 0]


def shares(classes: Array, weights: Array | None, n_classes: int) -> Array:
    """Return each class's share of each query's vote."""
    xp, (queries, k) = namespace(classes), classes.shape
    if weights is None and (heads := _head_counts(classes, n_classes)) is not None:
        return xp.astype(heads, xp.float64) / ops.full((1,), k, xp.float64, classes)
    ballot = count(classes, xp.ones_like(classes, dtype=xp.float64) if weights is None else weights)
    leads, totals = ballot.totals >= 0, xp.where(ballot.totals >= 0, ballot.totals, 0.0)
    parts = totals / fold(totals + 0.0)[:, None]
    places = ballot.classes + ops.arange(queries, totals)[:, None] * n_classes
    table = ops.put(ops.full((queries * n_classes,), 0.0, totals.dtype, totals), places[leads], parts[leads])
    return xp.reshape(table, (queries, n_classes))


def means(values: Array, weights: Array | None) -> Array:
    """Return the weighted mean of float64 values, queries x neighbours x outputs, over the neighbours."""
    xp = namespace(values)
    values = xp.permute_dims(values, (0, 2, 1))
    if weights is None:
        return fold(values) / ops.full((1,), values.shape[2], xp.float64, values)
    return fold(values * weights[:, None, :]) / fold(weights + 0.0)[:, None]


def tables(offsets: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Lay out lists of many lengths as tables, one for each power of two. Empty lists are in none.

    Yields the lists in a table, the places of their entries, and which of those are not repeats to fill it out.
    """
    xp, sizes, width = namespace(offsets), offsets[1:] - offsets[:-1], 1
    longest = int(xp.max(sizes)) if sizes.shape[0] else 0
    while width // 2 < longest:
        chosen = ops.where_true((sizes > width // 2) & (sizes <= width))
        if chosen.shape[0]:
            real = ops.arange(width, sizes) < ops.take(sizes, chosen)[:, None]
            yield chosen, ops.take(offsets, chosen)[:, None] + xp.where(real, ops.arange(width, sizes), 0), real
        width *= 2
