"""Settings that change how a search runs. None of them changes its answer."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from .threads import usable_cores

KERNELS = ("auto", "portable", "numba", "triton")


def check_choice(name: str, value: Any, choices: tuple[str | None, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be an integer of 1 or more; got {value!r}.")
    if value < 1:
        raise ValueError(f"{name} must be 1 or more; got {name}={value}.")
    return int(value)


@dataclass(frozen=True)
class Settings:
    """The settings in force; see `config`."""

    kernels: str = "auto"
    working_memory: float | None = None
    n_threads: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_choice("kernels", self.kernels, KERNELS)
        if self.n_threads is not None:
            check_count("n_threads", self.n_threads)
        if not isinstance(self.progress, bool | None):
            raise ValueError(f"progress must be True, False or None; got {self.progress!r}.")
        memory: Any = self.working_memory
        if memory is not None and not (isinstance(memory, Real) and 0 < float(memory) < math.inf):
            raise ValueError(f"working_memory must be a positive number of MiB, or None; got {memory!r}.")

    @property
    def threads(self) -> int:
        return int(self.n_threads or usable_cores())


_process = Settings()
_scoped: ContextVar[dict[str, Any] | None] = ContextVar("knn_xp_settings", default=None)


def _changed(changes: dict[str, Any], settings: Settings) -> Settings:
    for name in changes:
        check_choice("A setting", name, tuple(field.name for field in fields(Settings)))
    return replace(settings, **changes)


def get_config() -> Settings:
    """Return the settings in force in this thread."""
    changes = _scoped.get()
    return replace(_process, **changes) if changes else _process


def set_config(**changes: Any) -> None:
    """Change settings for the whole process. Takes the arguments of `config`, whose blocks take precedence."""
    global _process
    _process = _changed(changes, _process)


@contextmanager
def config(**changes: Any) -> Iterator[None]:
    """Change settings inside a ``with`` block, for this thread or task alone.

    Parameters
    ----------
    kernels : {"auto", "portable", "numba", "triton"}
        Which inner loops run. A kernel asked for by name raises where it cannot run.
    working_memory : float or None
        MiB of scratch memory for one call, beyond the index and the results. None means 512 on a CPU, and
        half of the free memory, up to 8192, on a GPU.
    n_threads : int or None
        CPU threads. None means all the cores this process may use.
    progress : bool or None
        Whether work that takes over two seconds shows a bar. None means in a terminal or a notebook.

    Examples
    --------
    >>> with config(n_threads=1):
    ...     get_config().n_threads
    1
    """
    _changed(changes, _process)
    token = _scoped.set((_scoped.get() or {}) | changes)
    try:
        yield
    finally:
        _scoped.reset(token)
