"""List the pairs that pass a screen with given radii."""

from typing import Any

import numpy as np

from . import gaps, sweep
from .compiler import inline, kernel
from .encoding import Words
from .products import PANEL
from .sweep import RADIUS, Probes, lay_out


@inline
def advance(probes: Probes, first: int, codes: Words, features: int, start: int, stop: int, power: Any) -> Any:
    """Sweep on from `start`. With no `power` the codes are integers, and the sweep of gaps is not even compiled."""
    if power is not None:
        if probes.paneled:
            return gaps.sweep_panel(probes, first, codes, features, start, stop, power)
        return gaps.sweep_one(probes, first, codes, features, start, stop, power)
    if probes.paneled:
        return sweep.sweep_panel(probes, first, codes, features, start, stop)
    return sweep.sweep_one(probes, first, codes, start, stop)


@kernel
def near(
    probes: Probes,
    queries: Words,
    codes: Words,
    features: int,
    radius: np.ndarray,
    stage: int,
    cursor: np.ndarray,
    out: np.ndarray,
    power: Any,
) -> int:
    """Fill `out` with queries and positions, and return their number. `cursor` keeps the place for the next call."""
    start, first, position, filled, size = cursor[0], cursor[1], cursor[2], 0, len(codes.ids)
    if not (first or position):
        lay_out(probes, queries)
        for query in range(len(radius)):
            probes.terms[RADIUS, query] = radius[query]
    while start < size and filled + len(probes.hits) <= out.shape[1]:
        stop = min(size, start + stage)
        position, hits = advance(probes, first, codes, features, position, stop, power)
        for hit in range(hits):
            out[0, filled], out[1, filled] = probes.hits[hit, 0], probes.hits[hit, 1]
            filled += 1
        if position >= stop:
            first += PANEL if probes.paneled else 1
            if first >= len(radius):
                start, first = stop, 0
            position = start
    cursor[0], cursor[1], cursor[2] = start, first, position
    return filled
