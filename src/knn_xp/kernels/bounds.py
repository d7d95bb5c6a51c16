"""Codes, and the bound that makes a screen on them exact. Every kernel takes its coefficients from here.

A row's *point* is ``(embed(row) − centre) · gain``, and its *code* x̂ is that point rounded to a narrow type, at a
known distance of at most e from it. With N = (1 − δ)·‖x̂‖², where δ covers the rounding of products and norms,

    D = N_q + N_x − 2·q̂·x̂

never exceeds ‖q̂ − x̂‖². By the triangle inequality a row can lie within r of a query only if

    D ≤ (r + e_q + e_x)²,

and it lies no further away than √(D + 3δ·(N_q + N_x)) + e_q + e_x.

A kernel that tests a whole group of rows at once takes their greatest e_x. Lest one long row widen that for all, it
may also use their greatest *share*, ε = e_x / (√N_x + SHORT): a row within r is no longer than ‖q̂‖ + r + e_q + e_x,
so its e_x is at most ε·(‖q̂‖ + r + e_q + SHORT) / (1 − ε).
"""

import math
from typing import NamedTuple

from ..arrays import Array, namespace

#: A factor on radii and errors that covers the float32 arithmetic of the tests above.
PAD = 1 + 2.0**-19
#: A point with a coordinate this large has no code. Its error is infinite, so it survives every screen.
WILD = 2.0**30
#: The least step between integer codes, which keeps its reciprocal's products within float32.
FINEST = 2.0**-40
#: A length that is small beside a typical point's, and keeps the shares of the shortest rows finite.
SHORT = 2.0**-4
#: The lengths of rows whose float32 products neither overflow nor lose anything of note to underflow.
SKIMMED = (2.0**-30, 2.0**60)
#: The largest integer of each code type.
LIMITS = {"int8": 127.0, "int16": 32767.0}


class Frame(NamedTuple):
    """Where points are measured from. `gain` is the metric's stretch times `unit`, a power of two."""

    centre: Array
    gain: Array
    unit: float
    #: An error that every code is given, to cover underflow and the rounding of the keys themselves.
    floor: float


class Codes(NamedTuple):
    """Encoded rows. Code i stands for row ``ids[i]``; the other arrays may be padded beyond `size`."""

    precision: str
    ids: Array
    values: Array  # laid out as the kernel that wrote them likes
    scales: Array  # x̂ = scale · values
    norms: Array  # N
    errors: Array  # e
    worst: Array = None  # the greatest error and share in each group, if the kernel wants them

    @property
    def size(self) -> int:
        return int(self.ids.shape[0])


class Rounding(NamedTuple):
    """The coefficients for one type of code: e = grow·(measured error) + spill·‖point‖ + the frame's floor."""

    delta: float
    grow: float
    spill: float
    #: The greatest length of an integer code at which no sum of products overflows int32.
    longest: float


class Skim(NamedTuple):
    """The coefficients of a screen without codes, which sums in float32 over the values as they are.

    A norm of differences suffers no cancellation, so its rough value r is off by a factor of under 1 + δ, beside the
    rounding of wider values to float32. No row beyond (1 + 3δ)·(r + spill·‖q‖ + floor) is as near as one at r.

    The product of a row x with a query of length 1 is off by under 2δ·‖x‖, if both lengths lie within `SKIMMED`.
    """

    delta: float
    spill: float
    floor: float


def skim(features: int, power: float, is_rounded: bool) -> Skim:
    """`is_rounded` says whether float32 fails to hold some values. Each sum must run in eight lanes or more."""
    spill = is_rounded * 2.0**-21 * (math.sqrt(features) if power < 2 else 1)
    return Skim((features / 8 + 24) * 2.0**-23, spill, math.sqrt(features) * 2.0**-60)


def unit_for(size: float) -> float:
    """Return the power of two that brings `size` to about 1."""
    return 2.0 ** max(-500, min(500, -math.frexp(size)[1]))


def rounding(precision: str, features: int, power: float = 2) -> Rounding:
    """Return the coefficients for `features` columns of `precision`, with errors in the norm of that `power`."""
    if precision in LIMITS:
        delta = 2.0**-20  # the products are exact, and under 16 float32 roundings follow
    else:
        delta = (features + 16) * (2.0**-52 if precision == "float64" else 2.0**-23)
    spill = 2.0**-50 if precision == "float64" else 2.0**-22 * (math.sqrt(features) if power < 2 else 1)
    return Rounding(delta, PAD + features * 2.0**-24, spill, 46000.0 - math.sqrt(features))


def limit(radius: Array, query_norms: Array, query_errors: Array, row_errors: Array) -> Array:
    """Return the greatest *score*, N_x − 2·q̂·x̂, that a row within `radius` can have."""
    reach = (radius * PAD + query_errors) + row_errors
    return reach * reach - query_norms


def upper(scores: Array, query_norms: Array, row_norms: Array, delta: float) -> Array:
    """Bound from above the distances between codes with these scores. The errors are still to be added."""
    squares = (scores + 3 * delta * row_norms) + (1 + 3 * delta) * query_norms
    return namespace(squares).sqrt(abs(squares)) * PAD


def lower(scores: Array, query_norms: Array, errors: Array) -> Array:
    """Bound from below the distances between points whose codes have these scores, and `errors` between them."""
    xp, squares = namespace(scores), scores + query_norms
    return xp.sqrt(xp.where(squares > 0, squares, 0.0)) * (1 / PAD) - errors
