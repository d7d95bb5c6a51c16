"""Round rows to int8, float16 or float32 codes, each with its own scale and error. A row leaves memory once."""

import triton
import triton.language as tl

from ...metrics.angles import FAINT
from .. import bounds
from .rows import double, read, read_scaled, rescaling, vector

#: The codes in a group, which is one side of the screen's tile.
GROUP = tl.constexpr(128)
_FAINT = tl.constexpr(FAINT)
_PAD, _WILD, _FINEST, _SHORT = map(tl.constexpr, (bounds.PAD, bounds.WILD, bounds.FINEST, bounds.SHORT))


@triton.jit
def _point(row, columns, frame, FAMILY: tl.constexpr, D: tl.constexpr, FORM: tl.constexpr):
    starts, live, vectors, factors, shrinks = row
    if FAMILY == "cosine" or FAMILY == "inner_product":
        values = read_scaled(starts, live, columns, vectors, D, FORM) * factors[:, None] * shrinks[:, None]
    else:
        values = read(starts, live, columns, D, FORM)
    return ((values - vector(frame[0], columns, D)) * vector(frame[1], columns, D)).to(tl.float32)


@triton.jit(do_not_specialize=["start", "stop", "size", "groups"], do_not_specialize_on_alignment=["ids"])
def encode(
    rows,
    vectors,
    frame,
    ids,
    values,
    scales,
    norms,
    errors,
    worst,
    start,
    stop,
    size,
    groups,
    floor,
    grow,
    spill,
    delta,
    FAMILY: tl.constexpr,
    D: tl.constexpr,
    PITCH: tl.constexpr,
    R: tl.constexpr,
    C: tl.constexpr,
    FORM: tl.constexpr,
):
    """code = round(point / scale). Positions from `size` to `stop` are padding, which lies infinitely far away.

    `frame` is the centre, the gain, and an array of the unit and the metric's parameter.
    """
    positions = start + tl.program_id(0).to(tl.int64) * R + tl.arange(0, R)
    inside = positions < stop
    live = inside & (positions < size)
    starts = rows + tl.load(ids + positions, live, 0) * D
    factors, shrinks, aside = tl.full((R,), 1.0, tl.float64), tl.zeros((R,), tl.float64), tl.zeros((R,), tl.float64)
    if FAMILY == "cosine":
        factors = rescaling(starts, live, vectors, D, C, FORM)
    if FAMILY == "cosine" or FAMILY == "inner_product":
        lengths, unit, longest = tl.zeros((R,), tl.float64), tl.load(frame[2]), tl.load(frame[2] + 1)
        for first in range(0, D, C):
            scaled = read_scaled(starts, live, first + tl.arange(0, C), vectors, D, FORM) * factors[:, None]
            lengths += tl.sum(scaled * scaled, 1)
        seen = lengths >= double(_FAINT)
        shrinks = 1.0 / tl.sqrt(tl.where(seen, lengths, 1.0))
        if FAMILY == "cosine":
            aside = tl.where(seen, aside, 1.0)
        elif longest > 0:
            aside, shrinks = longest * longest - lengths, factors
        else:
            aside, shrinks = tl.where(seen, aside, float("inf")), -longest * shrinks
        aside = aside * unit * unit
    row = (starts, live, vectors, factors, shrinks)

    top, length = tl.zeros((R,), tl.float32), tl.zeros((R,), tl.float32)
    for first in range(0, D, C):
        point = _point(row, first + tl.arange(0, C), frame, FAMILY, D, FORM)
        top, length = tl.maximum(top, tl.max(tl.abs(point), 1)), length + tl.sum(point * point, 1)
    length = tl.sqrt(length)
    tame = live & (length < _WILD) & (aside < _WILD * _WILD)
    CODE: tl.constexpr = values.dtype.element_ty
    scale = tl.maximum(tl.where(tame, top, 0.0) * (1 / 127 if CODE == tl.int8 else 2.0**-14), _FINEST)
    if CODE == tl.float32:
        scale = tl.full((R,), 0.5, tl.float32)  # see `gaps`

    steps, error, inverse = tl.zeros((R,), tl.float64), tl.zeros((R,), tl.float32), 1.0 / scale
    for first in range(0, PITCH, C):
        columns = first + tl.arange(0, C)
        point = tl.where(tame[:, None], _point(row, columns, frame, FAMILY, D, FORM), 0.0)
        if CODE == tl.float32:
            code, places = (
                point,
                (positions // GROUP * GROUP * D + positions % GROUP)[:, None] + columns[None, :] * GROUP,
            )
        else:
            places = positions[:, None] * PITCH + columns[None, :]
            if CODE == tl.int8:
                whole = tl.floor(point * inverse[:, None] + 0.5).to(tl.int32)
                code, squares = whole.to(tl.int8), tl.sum(whole * whole, 1).to(tl.float64)
            else:
                code = (point * inverse[:, None]).to(tl.float16)
                squares = tl.sum((code.to(tl.float32) * code.to(tl.float32)).to(tl.float64), 1)
            miss = point - code.to(tl.float32) * scale[:, None]
            steps, error = steps + squares, error + tl.sum(miss * miss, 1)
        tl.store(values + places, code, inside[:, None] & (columns < PITCH)[None, :])

    square = steps * scale.to(tl.float64) * scale.to(tl.float64) + tl.where(tame, aside, 0.0)
    norm = (square * (double(1.0) - delta)).to(tl.float32)
    error = tl.where(tame, (grow * tl.sqrt(error) + spill * length + floor) * _PAD, float("inf"))
    tl.store(scales + positions, scale, inside)
    tl.store(norms + positions, tl.where(live, norm, float("inf")), inside)
    tl.store(errors + positions, tl.where(live, error, 0.0), inside)
    share = tl.where(CODE == tl.float32, float("inf"), error / (tl.sqrt(norm) + _SHORT) * _PAD)
    # Floats that are not negative order as their bits do.
    tl.atomic_max(worst + positions // GROUP, error.to(tl.int32, bitcast=True), live, sem="relaxed")
    tl.atomic_max(worst + groups + positions // GROUP, share.to(tl.int32, bitcast=True), live, sem="relaxed")
