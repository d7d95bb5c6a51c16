"""Check rows and queries against their metric, by the fastest loop that is loaded."""

import sys

import numpy as np

from .. import kernels
from ..arrays import Array, vetting
from ..metrics import Metric
from ..settings import get_config
from .history import HISTORY

#: With fewer values than this, NumPy's calls cost less than the tuned loop's (measured).
_FEW = 1 << 13


def _sift(x: Array, metric: Metric, copy: bool) -> vetting.Sift | None:
    if type(x) is not np.ndarray or x.size < _FEW or not HISTORY.has_numba or get_config().kernels == "portable":
        return None
    fits = (x.flags.c_contiguous or (copy and x.flags.f_contiguous)) and x.dtype.isnative and sys.byteorder == "little"
    return kernels.load("numba").sift if fits and metric.family in kernels.FAMILIES["numba"] else None


def vetted(x: Array, name: str, metric: Metric, *, copy: bool = False, are_queries: bool = False) -> Array:
    """Return `x`, or a packed copy, unless it holds values that `metric` cannot measure."""
    x, largest = vetting.checked(x, name, copy=copy, allow_nan=metric.allows_nan, sift=_sift(x, metric, copy))
    metric.check(largest, x.shape[1], "queries" if are_queries else name)
    return x


def packed(x: Array, metric: Metric, threads: int = 1) -> Array:
    return x if vetting.is_packed(x) else vetting.packed(x, _sift(x, metric, True), threads)
