"""The host: NumPy as an Array API namespace, and its memory."""

import mmap
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

#: The most used functions are bound straight to their compiled forms. A small search makes a hundred calls on tiny
#: arrays, and NumPy's Python wrappers would take a third of its time.
NUMPY = SimpleNamespace(
    **{name: value for name, value in vars(np).items() if not name.startswith("_")}
    | {
        "all": partial(np.logical_and.reduce, axis=None),
        "any": partial(np.logical_or.reduce, axis=None),
        "max": partial(np.maximum.reduce, axis=None),
        "min": partial(np.minimum.reduce, axis=None),
        "sum": partial(np.add.reduce, axis=None),
        "argmax": np.ndarray.argmax,
        "argsort": np.ndarray.argsort,
        "astype": np.ndarray.astype,
        "nonzero": np.ndarray.nonzero,
        "reshape": np.ndarray.reshape,
        "searchsorted": np.ndarray.searchsorted,
    }
)


def free_memory() -> int:
    """Return the bytes that this process can still take: the least that the machine, its container and limits allow."""
    import psutil

    process, free = psutil.Process(), [psutil.virtual_memory().available]
    if psutil.LINUX:
        used = process.memory_info()
        limits = (process.rlimit(psutil.RLIMIT_AS)[0], used.vms), (process.rlimit(psutil.RLIMIT_DATA)[0], used.data)
        free += [limit - taken for limit, taken in limits if limit != psutil.RLIM_INFINITY]
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents) if controller in ("", "memory") else ():
                path = (
                    "/sys/fs/cgroup"
                    / Path(controller)
                    / folder
                    / ("memory.limit_in_bytes" if controller else "memory.max")
                )
                if path.exists() and (limit := path.read_text().strip()).isdigit():
                    free.append(int(limit) - (used.rss - used.shared))
    return int(min(free))


def release(block: np.ndarray) -> None:
    """Let go of the pages under a block of a read-only memory map, so that a pass over a file leaves none in use."""
    owner: Any = block
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and block.size:
        whole = np.frombuffer(owner, np.uint8)
        if not whole.flags.writeable:
            start, stop = (end - whole.ctypes.data for end in np.lib.array_utils.byte_bounds(block))
            owner.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, stop - start + start % mmap.PAGESIZE)
