"""Read rows of any dtype as float64, as each family of metrics wants them.

Rows are C-contiguous. `FORM` says how to read one: see `form`.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from ...metrics import Metric
from ...metrics.angles import RESCALING

#: The values that one program of an elementwise kernel holds at a time.
VALUES = 1024
BFLOAT16, WEIGHTED = tl.constexpr(1), tl.constexpr(2)
_STEPS = tl.constexpr(len(RESCALING))
_LIMITS, _FACTORS = (tl.constexpr(side) for side in zip(*RESCALING, strict=True))


def form(metric: Metric, rows: torch.Tensor) -> int:
    return (rows.dtype == torch.bfloat16) * BFLOAT16.value | (metric.weights is not None) * WEIGHTED.value


def readable(rows: torch.Tensor) -> torch.Tensor:
    """View booleans as bytes, and bfloat16 as its bits, which Triton's interpreter can read too."""
    stand_in = {torch.bool: torch.uint8, torch.bfloat16: torch.int16}.get(rows.dtype)
    return rows.contiguous() if stand_in is None else rows.contiguous().view(stand_in)


def vectors(metric: Metric, stand_in: torch.Tensor) -> tuple[Any, ...]:
    """Return the metric's weights, centre and factors, or a float64 `stand_in` that is never read."""
    return (stand_in,) * 3 if metric.weights is None else (metric.weights, metric.centre, metric.factors)


def shape(features: int, chunks: int) -> tuple[int, int]:
    """Return the rows and the columns that a program holds at a time, if it would like a row in so many `chunks`."""
    width = triton.next_power_of_2(features)
    columns = min(width, max(32, min(width // chunks, 512)))
    return max(1, VALUES // max(columns, 8)), columns


@triton.jit
def double(VALUE: tl.constexpr):
    """A float64 constant. A bare number would be rounded to float32."""
    return tl.full((), VALUE, tl.float64)


@triton.jit
def vector(values, columns, D: tl.constexpr):
    return tl.load(values + columns, columns < D, 0.0)[None, :]


@triton.jit
def read(starts, live, columns, D: tl.constexpr, FORM: tl.constexpr):
    """Read `columns` of the rows that begin at `starts`. Columns past the last, and rows not `live`, are zero."""
    values = tl.load(starts[:, None] + columns[None, :], live[:, None] & (columns < D)[None, :], 0)
    if BFLOAT16 & FORM:
        values = (values.to(tl.int32) << 16).to(tl.float32, bitcast=True)
    return values.to(tl.float64)


@triton.jit
def read_scaled(starts, live, columns, vectors, D: tl.constexpr, FORM: tl.constexpr):
    """Read rows as a metric that is not a function of differences sees them."""
    values = read(starts, live, columns, D, FORM)
    if WEIGHTED & FORM:
        values = (values - vector(vectors[1], columns, D)) * vector(vectors[0], columns, D)
    return values


@triton.jit
def rescaling(starts, live, vectors, D: tl.constexpr, C: tl.constexpr, FORM: tl.constexpr):
    """Return each row's factor from `RESCALING`."""
    top = tl.zeros(live.shape, tl.float64)
    for first in range(0, D, C):
        values = read_scaled(starts, live, first + tl.arange(0, C), vectors, D, FORM)
        top = tl.maximum(top, tl.max(tl.abs(values), 1))
    factor = tl.full(live.shape, 1.0, tl.float64)
    for step in tl.static_range(_STEPS):
        factor = tl.where(top < double(_LIMITS.value[step]), double(_FACTORS.value[step]), factor)
    return factor
