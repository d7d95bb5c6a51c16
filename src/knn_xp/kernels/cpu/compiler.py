"""How the CPU kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.registry import cpu_target

#: The instruction sets that Numba compiles for: the host's, unless NUMBA_CPU_FEATURES says otherwise.
FEATURES = frozenset(
    flag[1:] for flag in cpu_target.target_context.codegen().magic_tuple()[2].split(",") if flag.startswith("+")
)

# Kernels allocate nothing, so they do without Numba's runtime and its atomic reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba notices edits to a kernel's own file only, so a digest of all that kernels draw on goes into their names.
_HERE = Path(__file__).parent
_SOURCES = [
    *sorted(_HERE.glob("*.py")),
    *sorted(_HERE.parent.glob("*.py")),
    *sorted(_HERE.parents[1].glob("metrics/*.py")),
]
_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into each kernel that calls it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a helper that kernels call."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    function.__qualname__ += f"_{_DIGEST:08x}"
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


@cache
def is_on_disk(compiled: Any) -> bool:
    """Whether an earlier process has cached a kernel."""
    folder = compiled.stats.cache_path
    return folder is not None and any(Path(folder).glob(f"*.{compiled.py_func.__qualname__}-*.nbi"))
