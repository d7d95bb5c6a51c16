"""The inner loops: `portable` for any Array API library, and its tuned twins `cpu` and `cuda`.

A kernel takes arrays and returns arrays. It holds no policy, and `bounds` gives it its coefficients.
"""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from ..arrays import Kind
from ..metrics import Metric
from .protocol import Kernel

#: The families of metrics that each tuned kernel computes.
FAMILIES = {
    "numba": ("squares", "cosine", "magnitudes", "largest"),
    "triton": ("squares", "cosine", "magnitudes", "largest"),
}
#: Triton's kernels unroll the sum over the features, so they take no more than this many.
_TRITON_FEATURES = 16384
_MODULES = {"portable": "portable", "numba": "cpu", "triton": "cuda"}


def load(name: str) -> Kernel:
    """Import a kernel. The tuned ones bring their compilers with them, so each waits until it is needed."""
    return import_module(f"{__name__}.{_MODULES[name]}")


def is_ready(name: str, screening: bool) -> bool:
    """Whether a tuned kernel has run in this process, so that using it again costs no wait."""
    return f"{__name__}.{_MODULES[name]}" in sys.modules and load(name).is_ready(screening)


def obstacle(name: str, kind: Kind, metric: Metric, features: int) -> str | None:
    """Say why a tuned kernel cannot do a job, if it cannot."""
    if metric.family not in FAMILIES[name]:
        return f"{name.title()} has no kernel for {metric.name} distances"
    if name == "numba":
        return None if kind.library == "numpy" else f"Numba's kernels do not run on {kind}"
    if features > _TRITON_FEATURES:
        return f"Triton's kernels take at most {_TRITON_FEATURES:,} features"
    if kind.library == "cupy":
        return "Triton's kernels reach CuPy arrays through a CUDA build of torch, and none is installed"
    if kind.library == "torch" and (kind.is_gpu or os.environ.get("TRITON_INTERPRET") == "1"):
        return _triton_obstacle(kind.place)
    return f"Triton's kernels do not run on {kind}"


@cache
def _triton_obstacle(place: str) -> str | None:
    torch = import_module("torch")
    if find_spec("triton") is None:
        return "Triton is not installed"
    if place != "cpu" and (torch.version.hip or torch.cuda.get_device_capability(place) < (8, 0)):
        return "Triton's kernels need an NVIDIA GPU of the Ampere generation or later"
    return None
