"""The inner loops: `portable` for any Array API library, and its tuned twin `cpu`.

A kernel takes arrays and returns arrays. It holds no policy, and `bounds` gives it its coefficients.
"""

import sys
from importlib import import_module

from .protocol import Kernel

#: The families of metrics that the CPU kernels compute.
CPU_FAMILIES = ("squares", "cosine", "magnitudes", "largest")
_MODULES = {"portable": "portable", "numba": "cpu"}


def load(name: str) -> Kernel:
    """Import a kernel. The tuned ones bring their compilers with them, so each waits until it is needed."""
    return import_module(f"{__name__}.{_MODULES[name]}")


def is_ready(name: str, screening: bool) -> bool:
    """Whether a tuned kernel has run in this process, so that using it again costs no wait."""
    return f"{__name__}.{_MODULES[name]}" in sys.modules and load(name).is_ready(screening)
