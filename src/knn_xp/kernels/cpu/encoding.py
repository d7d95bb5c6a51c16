"""Round rows to integer codes, each with its own scale and error."""

from typing import NamedTuple

import numpy as np

from ..bounds import FINEST, PAD, WILD, Rounding
from .compiler import inline, kernel, routine
from .keys import AHEAD, COSINE, ROW, Bench, fetch
from .rows import Rows, prefetch_row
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
    """A `Frame` with its vectors padded with zeros, and one thread's room for a point."""

    centre: np.ndarray
    gain: np.ndarray
    unit: float
    floor: float
    point: np.ndarray


@routine
def place(bench: Bench, frame: Placement, rows: Rows, row: int) -> tuple[float, float, float]:
    """Put a row's point in ``frame.point``. Returns its largest magnitude, its squared length and that aside."""
    length = fetch(bench, rows, row, np.intp(ROW))
    shrink = 1.0 / np.sqrt(length) if length > 0 else 1.0
    tops = squares = splat(np.float32(0), LANES)
    for at in range(0, bench.features, LANES):
        values = load(bench.buffers, ROW * bench.width + at, LANES) * shrink - load(frame.centre, at, LANES)
        point = convert(values * load(frame.gain, at, LANES), np.float32)
        store(frame.point, at, point)
        tops, squares = maximum(magnitude(point), tops), fma(point, point, squares)
    aside = frame.unit * frame.unit if bench.family == COSINE and length == 0 else 0.0
    return greatest(tops), total(squares), aside


@inline
def _round(point: np.ndarray, features: int, scale: float, codes: Words, position: int) -> tuple[int, float]:
    """Store a point's code. Returns the code's squared length in steps, and its squared error."""
    steps, errors = splat(np.int32(0), LANES), splat(np.float32(0), LANES)
    start, inverse = position * codes.values.shape[1], np.float32(1) / scale
    for at in range(0, features, LANES):
        values = load(point, at, LANES)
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
    """code = round(point / scale), with the least scale at which values fit the type and products fit int32."""
    per_top, per_length = np.float32(1 / limit), np.float32(rounding.grow / rounding.longest)
    for position in range(start, stop):
        prefetch_row(rows, codes.ids[min(position + AHEAD, stop - 1)])
        top, squares, aside = place(bench, frame, rows, codes.ids[position])
        length = np.sqrt(squares)
        if not (length < WILD and aside < WILD * WILD):
            for at in range(bench.features):
                frame.point[at] = 0
            top, length, aside = np.float32(0), np.float32(0), np.inf
        scale = max(top * per_top, length * per_length, np.float32(FINEST))
        steps, error = _round(frame.point, bench.features, scale, codes, position)
        codes.scales[position] = scale
        if aside == np.inf:
            codes.norms[position], codes.errors[position] = 0, np.inf
        else:
            codes.norms[position] = (np.float64(steps) * scale * scale + aside) * (1 - rounding.delta)
            codes.errors[position] = (rounding.grow * np.sqrt(error) + rounding.spill * length + frame.floor) * PAD
