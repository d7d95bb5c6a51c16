"""The inner loops: `portable` for any Array API library, its tuned twins `cpu` and `cuda`, and `sparse`.

A kernel takes arrays and returns arrays. It holds no policy, and `bounds` gives it its coefficients.
"""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..arrays import Kind
from ..metrics import Metric, Norm
from ..metrics.minkowski import Euclidean
from .protocol import Kernel

#: The families of metrics that each tuned kernel computes, and those for which both walk a tree.
FAMILIES = {
    "numba": (
        *("squares", "magnitudes", "largest", "powers", "hamming", "nan_euclidean"),
        *("canberra", "braycurtis", "inner_product", "cosine", "correlation"),
    ),
    "triton": ("squares", "magnitudes", "largest", "inner_product", "cosine"),
}
SPARSE_FAMILIES = ("squares", "magnitudes", "largest", "cosine", "inner_product")
_TREE_FAMILIES = ("squares", "magnitudes", "largest")
_SKIMMED_FAMILIES = (*_TREE_FAMILIES, "inner_product", "cosine")
#: No tree has more axes than this.
_TREE_AXES = {"portable": 256, "numba": 256, "triton": 32}
#: Triton's kernels unroll the sum over the features, so they take no more than this many.
_TRITON_FEATURES = 16384
_EUCLIDEAN = Euclidean()
_MODULES = {"portable": "portable", "numba": "cpu", "triton": "cuda", "sparse": "sparse"}


@cache
def load(name: str) -> Kernel:
    """Import a kernel. The tuned ones bring their compilers with them, so each waits until it is needed."""
    return import_module(f"{__name__}.{_MODULES[name]}")


def can_screen(name: str, metric: Any) -> bool:
    """Whether a kernel that computes a spatial metric's keys can screen for it too."""
    if name == "sparse":
        return metric.family in ("squares", "magnitudes") or (metric.family == "cosine" and metric.weights is None)
    return bool(metric.power == 2 or name != "portable")


def can_skim(name: str, metric: Metric) -> bool:
    """Whether a kernel that computes a metric's keys can screen the rows as they are, without codes."""
    return name == "numba" and metric.family in _SKIMMED_FAMILIES and metric.weights is None


def can_walk(name: str, kind: Kind, metric: Any, features: int) -> bool:
    """Whether a kernel can walk a tree for a spatial metric: its own if it is a norm, or else one of its points."""
    walked, axes = metric if isinstance(metric, Norm) else _EUCLIDEAN, metric.dimensions(features)
    if not kind.is_dense or axes > _TREE_AXES[name]:
        return False
    return name == "portable" or (walked.family in _TREE_FAMILIES and not obstacle(name, kind, walked, axes))


def obstacle(name: str, kind: Kind, metric: Metric, features: int) -> str | None:
    """Say why a kernel cannot compute some keys, if it cannot."""
    if name in ("portable", "sparse"):
        return None
    if metric.family not in FAMILIES[name]:
        power = f" with p = {metric.parameter:g}" if metric.name == "minkowski" else ""
        return f"{name.title()} has no kernel for {metric.name} distances{power}"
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
