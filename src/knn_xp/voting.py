"""Turn neighbours into votes. Classes are the numbers 0 to C − 1, and nothing here grows with C but the shares."""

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
    top = xp.max(weights, axis=1, keepdims=True)
    if xp.all((xp.min(weights, axis=1, keepdims=True) >= 0) & (top > 0) & (top < 1e290)):
        return weights
    if not xp.all(weights >= 0):
        raise ValueError("Neighbours' weights must not be negative or NaN. Check the weights function.")
    if not xp.all(top > 0):
        raise ValueError(
            "All the neighbours of a query have zero weight, so nothing decides its class. "
            "Check the weights function and class_weight, or use more neighbours."
        )
    tamed = xp.where(top < 1e290, weights, weights * 2.0**-100)  # so that no sum overflows
    return xp.where(top == xp.inf, xp.astype(weights == xp.inf, weights.dtype), tamed)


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


def winners(ballot: Ballot, tie_break: str) -> Array:
    """Return each query's class. Of tied classes the smallest wins, or the one with the nearest neighbour."""
    xp, scores = namespace(ballot.totals), ballot.totals
    if tie_break == "nearest":
        scores = xp.where(scores == xp.max(scores, axis=1, keepdims=True), -ballot.ranks, -scores.shape[1])
    return ops.take_along(ballot.classes, xp.argmax(scores, axis=1, keepdims=True))[:, 0]


def shares(ballot: Ballot, n_classes: int) -> Array:
    """Return each class's share of each query's vote."""
    xp, queries = namespace(ballot.totals), ballot.totals.shape[0]
    leads, totals = ballot.totals >= 0, xp.where(ballot.totals >= 0, ballot.totals, 0.0)
    parts = totals / fold(totals + 0.0)[:, None]
    places = ballot.classes + ops.arange(queries, totals)[:, None] * n_classes
    table = ops.put(ops.full((queries * n_classes,), 0.0, totals.dtype, totals), places[leads], parts[leads])
    return xp.reshape(table, (queries, n_classes))
