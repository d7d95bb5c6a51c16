"""The screen for norms other than 2: sum the gaps between float32 codes, and list the pairs that pass.

By the triangle inequality a row can lie within r only if Σ |q̂ − x̂|^p ≤ (1 + δ)·(r + e_q + e_x)^p. A `power` of 0
stands for the largest gap. Words and sums are float32, held in the arrays of `sweep` as their bits.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..bounds import PAD
from .compiler import inline, routine
from .encoding import Words
from .masks import at_least
from .products import PANEL
from .simd import LANES, as_float, fma, greatest, load, magnitude, maximum, minimum, splat, store, total
from .sweep import ERROR, NORM, QUEUE, RADIUS, Probes, record

#: Sums are held below the first, and limits above the second, so that neither overflow nor underflow drops a row.
_HUGE, _TINY = np.float32(2.0**120), np.float32(2.0**-100)


@inline
def _raised(sizes: Any, power: int) -> Any:
    terms = sizes
    for _ in range(1, power):
        terms = terms * sizes
    return terms


@inline
def _add(sums: Any, gaps: Any, one: float, power: int) -> Any:
    if power == 0:
        return maximum(sums, magnitude(gaps))
    # Multiplying by one sends the addition to the units that the subtraction leaves idle.
    return (
        fma(magnitude(gaps), one, sums)
        if power == 1
        else fma(_raised(magnitude(gaps), power - 1), magnitude(gaps), sums)
    )


@inline
def _word(codes: Words, position: int, at: int) -> Any:
    return as_float(splat(codes.values[np.uintp(position), np.uintp(at)], PANEL))


@inline
def _four_rows(probes: Probes, first: int, codes: Words, features: int, p: int, power: int) -> tuple[Any, ...]:
    a = b = c = d = splat(np.float32(0), PANEL)
    panel, one = first * codes.values.shape[1], codes.scales[0]
    for at in range(features):
        queries = as_float(load(probes.words, panel + at * PANEL, PANEL))
        a = _add(a, queries - _word(codes, p, at), one, power)
        b = _add(b, queries - _word(codes, p + 1, at), one, power)
        c = _add(c, queries - _word(codes, p + 2, at), one, power)
        d = _add(d, queries - _word(codes, p + 3, at), one, power)
    return a, b, c, d


@routine
def sweep_panel(
    probes: Probes, first: int, codes: Words, features: int, start: int, stop: int, power: int
) -> tuple[int, int]:
    terms, size, hits = probes.terms, probes.terms.shape[1], 0
    reach = fma(load(terms, RADIUS * size + first, PANEL), PAD, load(terms, ERROR * size + first, PANEL))
    floor, grow = splat(_TINY, PANEL) - load(terms, NORM * size + first, PANEL), 1 + (features + 16) * 2.0**-23
    while start < stop and hits < QUEUE:
        if power == 0:
            a, b, c, d = _four_rows(probes, first, codes, features, start, 0)
        elif power == 1:
            a, b, c, d = _four_rows(probes, first, codes, features, start, 1)
        elif power == 3:
            a, b, c, d = _four_rows(probes, first, codes, features, start, 3)
        else:
            a, b, c, d = _four_rows(probes, first, codes, features, start, power)
        limits = fma(_raised(reach + greatest(load(codes.errors, start, 4)), power), grow, floor)
        if at_least(limits - minimum(minimum(minimum(a, b), minimum(c, d)), _HUGE), 0):
            store(probes.queue, 0, a)
            store(probes.queue, PANEL, b)
            store(probes.queue, 2 * PANEL, c)
            store(probes.queue, 3 * PANEL, d)
            for row in range(min(4, stop - start)):
                passed = at_least(limits - minimum(as_float(load(probes.queue, row * PANEL, PANEL)), _HUGE), 0)
                while passed:
                    lane = np.intp(trailing_zeros(passed))
                    passed &= passed - 1
                    hits = record(probes, hits, first + lane, start + row, probes.queue[row * PANEL + lane])
        start += 4
    return start, hits


@routine
def sweep_one(
    probes: Probes, query: int, codes: Words, features: int, start: int, stop: int, power: int
) -> tuple[int, int]:
    reach = probes.terms[RADIUS, query] * np.float32(PAD) + probes.terms[ERROR, query]
    pitch, grow, hits = codes.values.shape[1], np.float32(1 + (features + 16) * 2.0**-23), 0
    while start < stop and hits < QUEUE:
        sums = splat(np.float32(0), LANES)
        for at in range(0, pitch, LANES):
            row = as_float(load(codes.values, start * pitch + at, LANES))
            sums = _add(sums, as_float(load(probes.words, query * pitch + at, LANES)) - row, np.float32(1), power)
        value = min(total(sums) if power else greatest(sums), _HUGE)
        if value <= _raised(reach + codes.errors[np.uintp(start)], power) * grow + _TINY - probes.terms[NORM, query]:
            hits = record(probes, hits, query, start, np.float32(value).view(np.int32))
        start += 1
    return start, hits


@inline
def apart(bits: int, delta: float, power: int) -> tuple[Any, Any]:
    """Bound from below and above the distance between two codes, from the bits of their sum."""
    value = max(min(np.int32(bits).view(np.float32), _HUGE) - _TINY, np.float32(0))
    if power > 1:
        value = np.float32(np.float64(value) ** (1 / power))
    return value * np.float32(1 - delta), value * np.float32((1 + delta) * PAD * PAD)
