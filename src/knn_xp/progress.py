"""A progress bar for long work. It shows in a terminal or a notebook, and only after a wait."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .settings import get_config

#: The seconds that work takes before its bar appears.
DELAY = 2.0


class _Progress:
    def __init__(self, total: int, unit: str) -> None:
        self.total, self.unit, self.started = total, unit, time.monotonic()
        self.done, self.batch, self.share = 0, 0, 0.0
        self.bar: Any = None

    def show(self) -> None:
        if self.bar is None and time.monotonic() - self.started >= DELAY and _is_wanted():
            from tqdm.auto import tqdm

            self.bar = tqdm(total=self.total, initial=self.reached, unit=self.unit, desc="knn_xp", leave=False)
        if self.bar is not None:
            self.bar.update(self.reached - self.bar.n)

    @property
    def reached(self) -> int:
        return min(self.total, self.done + int(self.batch * min(1.0, self.share)))


_current: ContextVar[_Progress | None] = ContextVar("knn_xp_progress", default=None)


def _is_wanted() -> bool:
    wanted = get_config().progress
    if wanted is not None:
        return wanted
    return type(sys.stderr).__module__.startswith("ipykernel") or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def bar(total: int, unit: str = " queries") -> Iterator[None]:
    """Follow `total` queries. Work inside another bar counts towards that one."""
    if _current.get() is not None:
        yield
        return
    token = _current.set(progress := _Progress(total, unit))
    try:
        yield
    finally:
        _current.reset(token)
        if progress.bar is not None:
            progress.bar.close()


def begin_batch(size: int) -> None:
    """Count the last batch as done, and start one of `size` queries."""
    if (progress := _current.get()) is not None:
        progress.done, progress.batch, progress.share = progress.done + progress.batch, size, 0.0
        if size:
            progress.show()


def advance_batch(share: float) -> None:
    if (progress := _current.get()) is not None:
        progress.share += share
        progress.show()
