"""Add up terms in the order of `metrics.base.fold`. Three folds at a time happen in registers."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from .bench import FACTORS, FOLDS, INNER, LARGEST, MAGNITUDES, SQUARES, WEIGHTS, Bench, part, slots_for
from .compiler import inline, routine
from .simd import LANES, greatest, load, magnitude, maximum, store, total

#: Beside SQUARES, MAGNITUDES and LARGEST of differences, and INNER for products: the second side's own values.
ADDED, GREATEST = -1, -2


@inline
def _term(bench: Bench, how: int, weighted: bool, a: int, b: int, at: int) -> Any:
    first, second = load(bench.buffers, a + at, LANES), load(bench.buffers, b + at, LANES)
    if how == INNER or how < 0:
        return first * second if how == INNER else second
    difference = (first - second) * part(bench, WEIGHTS, at) if weighted else first - second
    term = difference * difference if how == SQUARES else magnitude(difference)
    return term * part(bench, FACTORS, at) if weighted else term


@inline
def _takes_greatest(how: int) -> bool:
    return (how == LARGEST) | (how == GREATEST)


@inline
def _join(how: int, low: Any, high: Any) -> Any:
    return maximum(low, high) if _takes_greatest(how) else low + high


@inline
def _two(bench: Bench, how: int, weighted: bool, a: int, b: int, at: int, gap: int) -> Any:
    low = _term(bench, how, weighted, a, b, at)
    return _join(how, low, _term(bench, how, weighted, a, b, at + gap)) if at + gap < bench.width else low


@inline
def _four(bench: Bench, how: int, weighted: bool, a: int, b: int, at: int, gap: int) -> Any:
    low = _two(bench, how, weighted, a, b, at, 2 * gap)
    return _join(how, low, _two(bench, how, weighted, a, b, at + gap, 2 * gap)) if at + gap < bench.width else low


@inline
def _eight(bench: Bench, how: int, weighted: bool, a: int, b: int, at: int, gap: int) -> Any:
    low = _four(bench, how, weighted, a, b, at, 2 * gap)
    return _join(how, low, _four(bench, how, weighted, a, b, at + gap, 2 * gap)) if at + gap < bench.width else low


@inline
def _fill(bench: Bench, how: int, weighted: bool, a: int, step: int, b: int, count: int, out: int) -> None:
    buffers, folds = bench.buffers, FOLDS * bench.width
    gap: Any = max(LANES, 1 << 61 - np.intp(leading_zeros(np.uint64(bench.width - 1))))  # an eighth of the padded width
    for slot in range(slots_for(bench, count)):
        at = gap
        while True:
            at -= LANES
            sums = _eight(bench, how, weighted, a + slot * step, b + slot * bench.width, at, gap)
            # Counting down, the upper half of each fold is ready by the time that its lower half is.
            half = gap >> 1
            while half > at and half >= LANES:
                sums = _join(how, sums, load(buffers, folds + at + half, LANES))
                half >>= 1
            if not at:
                break
            store(buffers, folds + at, sums)
        if bench.across:
            store(buffers, out + slot * LANES, sums)
        else:
            buffers[np.uintp(out + slot)] = greatest(sums) if _takes_greatest(how) else total(sums)


@routine
def sums(bench: Bench, how: int, a: int, step: int, b: int, count: int, out: int) -> None:
    """List at `out` the sum for each of `count` rows from `b`. The other side is at `a`, and moves on by `step`."""
    plain = np.bool_(False)
    if how == INNER:
        _fill(bench, np.intp(INNER), plain, a, step, b, count, out)
    elif bench.weighted or how < 0:
        _fill(bench, how, bench.weighted, a, step, b, count, out)
    elif how == SQUARES:
        _fill(bench, np.intp(SQUARES), plain, a, step, b, count, out)
    elif how == MAGNITUDES:
        _fill(bench, np.intp(MAGNITUDES), plain, a, step, b, count, out)
    else:
        _fill(bench, np.intp(LARGEST), plain, a, step, b, count, out)
