"""Column statistics and scaling. Statistics are NumPy float64 vectors, with the same bits from every backend."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import Array, kind_of, namespace, ops, to_host
from .threads import run, spans

SCALES = (None, "standard", "minmax")


class Moments(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray


def _over_blocks(work: Callable[[slice], Array], rows: Array, threads: int) -> list[Array]:
    """Map over blocks of a power of two of rows, which fit a CPU's cache or keep a GPU busy."""
    kind = kind_of(rows)
    step = 1 << max(4, ((1 << 24 if kind.is_gpu else 1 << 16) // rows.shape[1]).bit_length())
    return run(work, spans(rows.shape[0], step), threads if kind.library == "numpy" else 1)


def _add_pairs(terms: Array) -> Array:
    """Add up rows in a binary tree of neighbours, which gives the same bits for any power-of-two block size."""
    xp = namespace(terms)
    while (count := terms.shape[0]) > 1:
        sums = terms[0 : count - 1 : 2, ...] + terms[1:count:2, ...]
        terms = xp.concat([sums, terms[-1:, ...]]) if count % 2 else sums
    return terms[0, ...]


def extremes(rows: Array, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest value of each column."""
    xp = namespace(rows)

    def scan(span: slice) -> Array:
        block = ops.as_float64(rows[span, :])
        return xp.stack([xp.min(block, axis=0), xp.max(block, axis=0)])

    ends = to_host(xp.stack(_over_blocks(scan, rows, threads)))
    return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


def moments(rows: Array, threads: int) -> Moments:
    """Return each column's mean and standard deviation, from one pass about a median, so that no digits cancel."""
    xp, kind, count = namespace(rows), kind_of(rows), rows.shape[0]
    sample = ops.as_float64(ops.take(rows, ops.scattered(count, min(count, 63), rows)))
    shift = xp.sort(sample, axis=0, stable=False)[sample.shape[0] // 2, :]
    units = np.ones(rows.shape[1])
    if ops.float_bits(rows) == 64:  # only float64 reaches sizes whose squares leave its range
        least, greatest = extremes(rows, threads)
        powers = np.frexp(greatest - least)[1]
        units = np.ldexp(1.0, np.where(abs(powers) > 300, np.maximum(powers, -1000), 0))
    factors = None if (units == 1).all() else kind.adopt(1 / units)

    def scan(span: slice) -> Array:
        terms = ops.as_float64(rows[span, :]) - shift
        if factors is not None:
            terms *= factors
        first = _add_pairs(terms) + 0.0
        terms *= terms
        return xp.stack([first, _add_pairs(terms)])

    first, second = to_host(_add_pairs(xp.stack(_over_blocks(scan, rows, threads)))) / count
    return Moments(to_host(shift) + first * units, np.sqrt(np.maximum(second - first * first, 0)) * units)


def divisors(spread: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return `spread`, but 1 for each column that is constant to within float64's rounding at its `level`."""
    return np.where(spread > np.maximum(2.0**-51 * abs(level), 1e-300), spread, 1.0)


def centre_and_weights(scale: str, rows: Array, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors that stand for ``scale=``. Weights keep 24 significant bits, so that shards can agree."""
    if scale == "standard":
        centre, spread = moments(rows, threads)
    else:
        centre, greatest = extremes(rows, threads)
        spread = greatest - centre
    fractions, powers = np.frexp(1 / divisors(spread, centre))
    return centre, np.ldexp(np.rint(fractions * 2.0**24), powers - 24)


def transform(rows: Array, formula: Callable[[Array], Array], threads: int) -> Array:
    """Apply `formula` to blocks of rows in float64. Narrower floats come back as float32, and all else as float64."""
    xp = namespace(rows)
    narrow = 0 < ops.float_bits(rows) < 64
    out = ops.empty(tuple(rows.shape), xp.float32 if narrow else xp.float64, rows)

    def fill(span: slice) -> None:
        out[span, :] = xp.astype(formula(ops.as_float64(rows[span, :])), out.dtype, copy=False)

    _over_blocks(fill, rows, threads)
    return out
