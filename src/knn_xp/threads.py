"""The thread pool. It is safe under concurrent calls and after a fork, which Numba's ``parallel=True`` is not."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class _Shared:
    """What the threads of one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(1024, "knn_xp")  # threads start only when needed
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


_shared = _Shared()


def _after_fork() -> None:
    global _shared
    if _shared.blas_users:
        _shared.blas_limit.restore_original_limits()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def usable_cores() -> int:
    """Count the cores this process may use. As with BLAS, ``OMP_NUM_THREADS`` lowers it (joblib's workers set it)."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdigit() else cores


def spans(total: int, step: int) -> list[slice]:
    """Cut ``range(total)`` into slices of `step`."""
    if 0 < total <= step:
        return [slice(0, total)]
    step = max(1, step)
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


def run(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Map `work` over `tasks` on up to `threads` threads, the caller's included. An error stops the rest."""
    if threads == 1 or len(tasks) <= 1:
        return [work(task) for task in tasks]
    waiting = deque(enumerate(tasks))
    results: list[Any] = [None] * len(tasks)

    def drain() -> None:
        try:
            while True:
                try:
                    place, task = waiting.popleft()
                except IndexError:
                    return
                results[place] = work(task)
        finally:
            waiting.clear()

    helpers = [_shared.pool.submit(copy_context().run, drain) for _ in range(min(threads, len(tasks)) - 1)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def ahead(work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """Map `work` over `tasks`, each on another thread while the caller uses the last one's result."""
    pending = deque(_shared.pool.submit(copy_context().run, work, task) for task in tasks[:1])
    for at in range(1, len(tasks) + 1):
        wait(pending)
        pending.extend(_shared.pool.submit(copy_context().run, work, task) for task in tasks[at : at + 1])
        yield pending.popleft().result()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread while ours share out the work. The limit is process-wide, so its users are counted."""
    shared = _shared
    with shared.lock:
        if not shared.blas_users:
            shared.blas_limit = _blas().limit(limits=1)
        shared.blas_users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_users -= 1
            if not shared.blas_users:
                shared.blas_limit.restore_original_limits()
