"""Round rows to integer codes, each with its own scale and error."""

from typing import NamedTuple

import numpy as np

from ...metrics.angles import FAINT
from ..bounds import FINEST, PAD, WILD, Rounding
from .compiler import inline, kernel
from .keys import COSINE, INNER, ROW, Bench, fetch, inner
from .rows import Rows, prefetch_row, rows_ahead
from .simd import LANES, convert, fma, greatest, load, magnitude, maximum, splat, store, total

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
    """A `Frame` with its vectors padded with zeros, and one thread's room for a few points."""

    centre: np.ndarray
    gain: np.ndarray
    unit: float
    floor: float
    points: np.ndarray


@inline
def _place(bench: Bench, frame: Placement, rows: Rows, row: int, slot: int) -> tuple[float, float, float]:
    """Put a row's point in a slot. Returns its largest magnitude, its length, and its squared length aside."""
    length = fetch(bench, rows, row, np.intp(ROW))
    shrink = 1.0 / np.sqrt(length) if length > 0 else 1.0
    aside = 1.0 if bench.family >= COSINE and length == 0 else 0.0
    if bench.family == INNER:
        length, longest = inner(bench, np.intp(ROW), np.intp(ROW)), bench.parameter
        if longest > 0:
            aside = longest * longest - length
        else:
            shrink, aside = (-longest / np.sqrt(length), 0.0) if length >= FAINT else (0.0, np.inf)
    tops = squares = splat(np.float32(0), LANES)
    for at in range(0, bench.features, LANES):
        values = load(bench.buffers, ROW * bench.width + at, LANES) * shrink - load(frame.centre, at, LANES)
        point = convert(values * load(frame.gain, at, LANES), np.float32)
        store(frame.points, slot + at, point)
        tops, squares = maximum(magnitude(point), tops), fma(point, point, squares)
    return greatest(tops), np.sqrt(total(squares)), aside * frame.unit * frame.unit


@inline
def _round(frame: Placement, slot: int, scale: float, codes: Words, position: int) -> tuple[int, float]:
    """Store the code of the point in a slot. Returns the code's squared length in steps, and its squared error."""
    steps, errors = splat(np.int32(0), LANES), splat(np.float32(0), LANES)
    start, inverse = position * codes.values.shape[1], np.float32(1) / scale
    for at in range(0, len(frame.gain), LANES):
        values = load(frame.points, slot + at, LANES)
        rounded = fma(values, inverse, _ROUNDER) - _ROUNDER
        error, whole = fma(rounded, -scale, values), convert(rounded, np.int32)
        steps, errors = steps + whole * whole, fma(error, error, errors)
        if codes.narrow:
            store(codes.values, start + (at >> 2), convert(whole + 128, np.int8))
        else:
            store(codes.values, start + (at >> 1), convert(whole, np.int16))
    return total(steps), total(errors)


@kernel
def encode(
    bench: Bench, frame: Placement, rounding: Rounding, limit: float, rows: Rows, codes: Words, start: int, stop: int
) -> None:
    """code = round(point / scale), with the least scale at which values fit the type and products fit int32.

    With a `limit` of 0 the code is the float32 point itself.
    """
    per_top, per_length = np.float32(1 / limit), np.float32(rounding.grow / rounding.longest)
    ahead, width = rows_ahead(rows), len(frame.gain)
    slots = len(frame.points) // width
    # Several rows take each step together, since one row's steps would each wait for the last.
    for first in range(start, stop, slots):
        for position in range(first, min(first + slots, stop)):
            at, slot = np.uintp(position), (position - first) * width
            prefetch_row(rows, codes.ids[np.uintp(min(position + ahead, stop - 1))])
            top, length, aside = _place(bench, frame, rows, codes.ids[at], slot)
            error = rounding.spill * length + frame.floor
            if not (length < WILD and aside < WILD * WILD):
                for column in range(slot, slot + width, LANES):
                    store(frame.points, column, splat(np.float32(0), LANES))
                top, length, aside, error = np.float32(0), np.float32(0), 0.0, np.inf
            codes.scales[at] = max(top * per_top, length * per_length, np.float32(FINEST))
            codes.norms[at], codes.errors[at] = aside, error
        for position in range(first, min(first + slots, stop)):
            at = np.uintp(position)
            if not limit:
                for column in range(0, width, LANES):
                    point = load(frame.points, (position - first) * width + column, LANES)
                    store(codes.values, position * width + column, point)
                codes.scales[at], codes.errors[at] = 1, codes.errors[at] * PAD
                continue
            scale = codes.scales[at]
            steps, square = _round(frame, (position - first) * width, scale, codes, position)
            codes.norms[at] = (np.float64(steps) * scale * scale + codes.norms[at]) * (1 - rounding.delta)
            codes.errors[at] = (rounding.grow * np.sqrt(square) + codes.errors[at]) * PAD
