"""Round rows to integer codes, each with its own scale and error."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...metrics.angles import FAINT
from ..bounds import FINEST, PAD, WILD, Rounding
from .bench import COSINE, INNER, TILE, Bench, part
from .compiler import inline, kernel
from .fetching import fetch_listed
from .masks import at_least, at_most, below, choose, first_lanes, store_some
from .rows import Rows
from .simd import LANES, convert, fma, greatest, load, magnitude, maximum, root, splat, store, total
from .sums import sums

#: Adding and then subtracting this rounds a float32 to the nearest integer.
_ROUNDER = np.float32(3 << 22)


class Words(NamedTuple):
    """`Codes` as the kernels take them. Int8 values are stored with 128 added."""

    narrow: bool
    ids: np.ndarray
    values: np.ndarray  # codes x words
    scales: np.ndarray
    norms: np.ndarray
    errors: np.ndarray


class Placement(NamedTuple):
    """A `Frame` with its vectors padded with zeros, and one thread's room for the points of a tile."""

    centre: np.ndarray
    gain: np.ndarray
    unit: float
    floor: float
    points: np.ndarray
    sizes: np.ndarray  # the largest magnitude of each, then the squared length


@inline
def _shrinks_and_asides(bench: Bench, count: int) -> None:
    """List as the bench's keys a factor for each row, and as its others any squared length aside."""
    buffers, tile, longest = bench.buffers, TILE * bench.width, bench.parameter
    if bench.family == INNER:
        sums(bench, bench.family, tile, bench.width, tile, count, bench.lengths)
    for at in range(0, count, LANES):
        lengths, ones, zeros = load(buffers, bench.lengths + at, LANES), splat(1.0, LANES), splat(0.0, LANES)
        shrinks, asides = ones, zeros
        if bench.family >= COSINE:
            is_zero = at_most(lengths, 0.0)
            shrinks, asides = choose(is_zero, ones, ones / root(lengths)), choose(is_zero, ones, zeros)
        elif bench.family == INNER and longest > 0:
            asides = ones * (longest * longest) - lengths
        elif bench.family == INNER:
            has_point = at_least(lengths, FAINT)
            shrinks = choose(has_point, ones * -longest / root(lengths), zeros)
            asides = choose(has_point, zeros, ones * np.inf)
        store(buffers, bench.keys + at, shrinks)
        store(buffers, bench.others + at, asides)


@inline
def _place(bench: Bench, frame: Placement, row: int) -> None:
    """Make a row's point, and list its largest magnitude and its squared length."""
    tops = squares = splat(np.float32(0), LANES)
    shrink = bench.buffers[np.uintp(bench.keys + row)]
    for at in range(0, bench.width, LANES):
        values = part(bench, TILE + row, at) * shrink - load(frame.centre, at, LANES)
        point = convert(values * load(frame.gain, at, LANES), np.float32)
        store(frame.points, row * bench.width + at, point)
        tops, squares = maximum(magnitude(point), tops), fma(point, point, squares)
    frame.sizes[0, np.uintp(row)], frame.sizes[1, np.uintp(row)] = greatest(tops), total(squares)


@inline
def _measure(bench: Bench, frame: Placement, rounding: Rounding, limit: float, codes: Words, at: int, to: int) -> int:
    """Give sixteen points their scales, and their norms and errors before rounding. Returns those that have a code."""
    tops, lengths = load(frame.sizes, at, LANES), root(load(frame.sizes, frame.sizes.shape[1] + at, LANES))
    asides = load(bench.buffers, bench.others + at, LANES) * frame.unit * frame.unit
    tame, zeros = below(lengths, WILD) & below(asides, WILD * WILD), splat(np.float32(0), LANES)
    scales = maximum(tops * (1 / limit), lengths * (rounding.grow / rounding.longest))
    errors = convert(convert(lengths, np.float64) * rounding.spill + frame.floor, np.float32)
    valid = first_lanes(to - at)
    store_some(codes.scales, at, maximum(choose(tame, scales, zeros), FINEST) if limit else zeros + 1, valid)
    store_some(codes.norms, at, choose(tame, convert(asides, np.float32), zeros), valid)
    store_some(codes.errors, at, choose(tame, errors, zeros + np.inf), valid)
    return tame


@inline
def _round(bench: Bench, frame: Placement, codes: Words, row: int) -> None:
    """Store a point's code. List as the bench's lengths its squared steps, and as its keys its squared error."""
    steps, errors, scale = splat(np.int32(0), LANES), splat(np.float32(0), LANES), codes.scales[np.uintp(row)]
    start, inverse = row * codes.values.shape[1], np.float32(1) / scale
    for at in range(0, bench.width, LANES):
        values = load(frame.points, row * bench.width + at, LANES)
        rounded = fma(values, inverse, _ROUNDER) - _ROUNDER
        error, whole = fma(rounded, -scale, values), convert(rounded, np.int32)
        steps, errors = steps + whole * whole, fma(error, error, errors)
        if codes.narrow:
            store(codes.values, start + (at >> 2), convert(whole + 128, np.int8))
        else:
            store(codes.values, start + (at >> 1), convert(whole, np.int16))
    bench.buffers[np.uintp(bench.lengths + row)], bench.buffers[np.uintp(bench.keys + row)] = (
        total(steps),
        total(errors),
    )


@inline
def _complete(bench: Bench, rounding: Rounding, codes: Words, at: int, to: int) -> None:
    """Add to sixteen norms and errors what `_round` listed."""
    valid, scales = first_lanes(to - at), convert(load(codes.scales, at, LANES), np.float64)
    steps = load(bench.buffers, bench.lengths + at, LANES)
    norms = (steps * scales * scales + convert(load(codes.norms, at, LANES), np.float64)) * (1 - rounding.delta)
    measured = root(load(bench.buffers, bench.keys + at, LANES))
    errors = (measured * rounding.grow + convert(load(codes.errors, at, LANES), np.float64)) * PAD
    store_some(codes.norms, at, convert(norms, np.float32), valid)
    store_some(codes.errors, at, convert(errors, np.float32), valid)


@kernel
def encode(
    bench: Bench, frame: Placement, rounding: Rounding, limit: float, rows: Rows, every: Words, start: int, stop: int
) -> None:
    """code = round(point / scale), with the least scale at which values fit the type and products fit int32.

    With a `limit` of 0 the code is the float32 point itself. A tile takes each step together, since one row's steps
    would each wait for the last.
    """
    for first in range(start, stop, bench.capacity):
        count, width = min(bench.capacity, stop - first), bench.width
        sides = every.values[first:], every.scales[first:], every.norms[first:], every.errors[first:]
        codes = Words(every.narrow, every.ids, *sides)
        fetch_listed(bench, rows, every.ids, first, count, stop)
        _shrinks_and_asides(bench, count)
        for row in range(count):
            _place(bench, frame, row)
        for at in range(0, count, LANES):
            wild = ~_measure(bench, frame, rounding, limit, codes, at, count) & first_lanes(count - at)
            while wild:
                row, wild = at + int(trailing_zeros(wild)), wild & wild - 1
                for column in range(row * width, (row + 1) * width, LANES):
                    store(frame.points, column, splat(np.float32(0), LANES))
        for row in range(count):
            if limit:
                _round(bench, frame, codes, row)
                continue
            for column in range(row * width, (row + 1) * width, LANES):
                store(codes.values, column, load(frame.points, column, LANES))
            bench.buffers[np.uintp(bench.lengths + row)] = bench.buffers[np.uintp(bench.keys + row)] = 0
        for at in range(0, count, LANES):
            _complete(bench, rounding, codes, at, count)
