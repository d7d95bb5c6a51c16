"""Column statistics and scaling. Statistics are NumPy float64 vectors, with the same bits from every backend."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, kind_of, namespace, ops, to_host
from .settings import get_config
from .threads import run, spans

SCALES = (None, "standard", "minmax")


class Moments(NamedTuple):
    #: The values that are not NaN.
    known: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    def merged(self, other: "Moments") -> "Moments":
        count, gap = self.known + other.known, other.mean - self.mean
        mine, theirs = self.known / np.maximum(count, 1), other.known / np.maximum(count, 1)
        within = np.hypot(np.sqrt(mine) * self.deviation, np.sqrt(theirs) * other.deviation)
        return Moments(count, self.mean + gap * theirs, np.hypot(within, np.sqrt(mine * theirs) * gap))


class Extremes(NamedTuple):
    """Infinite, and the wrong way round, for a column that is all NaN."""

    least: np.ndarray
    greatest: np.ndarray

    def merged(self, other: "Extremes") -> "Extremes":
        return Extremes(np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest))


def _blocks(rows: Array) -> list[slice]:
    """Cut rows into blocks of a power of two, which fit a CPU's cache or keep a GPU busy."""
    values = 1 << 24 if kind_of(rows).is_gpu else 1 << 16
    return spans(rows.shape[0], 1 << max(3, (values // rows.shape[1]).bit_length()))


def _over_blocks(work: Callable[[slice], Array], combine: Callable[[Array], Array], rows: Array, threads: int) -> Array:
    """Map over blocks of rows, and `combine` the stacked results in a binary tree, so that few are held at once."""
    xp, threads, most = namespace(rows), threads if kind_of(rows).is_threaded else 1, max(4, (1 << 18) // rows.shape[1])

    def over(blocks: list[slice]) -> Array:
        if len(blocks) <= most:
            return combine(xp.stack(run(work, blocks, threads)))
        half = 1 << (len(blocks) - 1).bit_length() - 1
        return combine(xp.stack([over(blocks[:half]), over(blocks[half:])]))

    return over(_blocks(rows))


def _add_pairs(terms: Array) -> Array:
    """Add up rows in a binary tree of neighbours, which gives the same bits for any power-of-two block size."""
    xp = namespace(terms)
    while (count := terms.shape[0]) > 1:
        sums = terms[0 : count - 1 : 2, ...] + terms[1:count:2, ...]
        terms = xp.concat([sums, terms[-1:, ...]]) if count % 2 else sums
    return terms[0, ...]


def extremes(rows: Array, threads: int, allow_nan: bool = False) -> Extremes:
    xp = namespace(rows)

    def scan(span: slice) -> Array:
        low = high = ops.as_float64(rows[span, :])
        if allow_nan:
            low, high = xp.where(xp.isnan(low), xp.inf, low), xp.where(xp.isnan(low), -xp.inf, low)
        return xp.stack([xp.min(low, axis=0), -xp.max(high, axis=0)])

    ends = to_host(_over_blocks(scan, lambda ends: xp.min(ends, axis=0), rows, threads))
    return Extremes(ends[0], -ends[1])


def moments(rows: Array, threads: int, allow_nan: bool = False) -> Moments:
    """Return each column's mean and standard deviation, from one pass about a median, so that no digits cancel."""
    xp, kind, size = namespace(rows), kind_of(rows).dense, rows.shape[0]
    sample = ops.as_float64(ops.take(rows, ops.scattered(size, min(size, 63), rows)))
    shift = xp.sort(sample, axis=0, stable=False)[sample.shape[0] // 2, :]
    units = np.ones(rows.shape[1])
    if ops.float_bits(rows) == 64 or allow_nan:  # only float64 reaches sizes whose squares leave its range
        least, greatest = extremes(rows, threads, allow_nan)
        powers = np.frexp(np.maximum(greatest - least, 0))[1]
        units = np.ldexp(1.0, np.where(abs(powers) > 300, np.maximum(powers, -1000), 0))
        if allow_nan:
            shift = xp.where(xp.isnan(shift), kind.adopt(np.where(least < np.inf, least, 0.0)), shift)
    factors = None if (units == 1).all() else kind.adopt(1 / units)

    def scan(span: slice) -> Array:
        terms = ops.as_float64(rows[span, :]) - shift
        if factors is not None:
            terms *= factors
        known = xp.full_like(shift, terms.shape[0])
        if allow_nan:
            known -= xp.astype(xp.count_nonzero(xp.isnan(terms), axis=0), xp.float64)
            terms = xp.where(xp.isnan(terms), 0.0, terms)
        first = _add_pairs(terms) + 0.0
        terms *= terms
        return xp.stack([known, first, _add_pairs(terms)])

    count, *sums = to_host(_over_blocks(scan, _add_pairs, rows, threads))
    first, second = sums / np.maximum(count, 1)
    return Moments(count, to_host(shift) + first * units, np.sqrt(np.maximum(second - first * first, 0)) * units)


def divisors(spread: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return `spread`, but 1 for each column that is constant to within float64's rounding at its `level`."""
    return np.where(spread > np.maximum(2.0**-51 * abs(level), 1e-300), spread, 1.0)


def summarise(rows: Array, scale: str, allow_nan: bool) -> Moments | Extremes:
    """Return the statistics that ``scale=`` needs."""
    with kind_of(rows).active():
        return (moments if scale == "standard" else extremes)(rows, get_config().threads, allow_nan)


def centre_and_weights(summaries: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors that stand for ``scale=``. Weights keep 24 significant bits, so that shards can agree."""
    whole = reduce(lambda some, more: some.merged(more), summaries)
    if isinstance(whole, Moments):
        _, centre, spread = whole
    else:
        centre, spread = np.where(whole.least < np.inf, whole.least, 0.0), whole.greatest - whole.least
    fractions, powers = np.frexp(1 / divisors(spread, centre))
    return centre, np.ldexp(np.rint(fractions * 2.0**24), powers - 24)


def transform(rows: Array, formula: Callable[[Array], Array], threads: int) -> Array:
    """Apply `formula` to blocks of rows in float64. Narrower floats come back as float32, and all else as float64."""
    xp = namespace(rows)
    narrow = 0 < ops.float_bits(rows) < 64
    out = ops.empty(tuple(rows.shape), xp.float32 if narrow else xp.float64, rows)

    def fill(span: slice) -> None:
        out[span, :] = xp.astype(formula(ops.as_float64(rows[span, :])), out.dtype, copy=False)

    run(fill, _blocks(rows), threads if kind_of(rows).is_threaded else 1)
    return out
