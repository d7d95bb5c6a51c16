"""Streams and memory on a CUDA device, in torch and in CuPy."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any


@cache
def has_cuda_torch() -> bool:
    return find_spec("torch") is not None and bool(import_module("torch").cuda.is_available())


@contextmanager
def current(library: str, device: Any) -> Iterator[None]:
    """Make `device` current, have torch follow CuPy's stream there, and explain any lack of memory."""
    with ExitStack() as stack:
        full: tuple[type[Exception], ...] = ()
        if library == "cupy":
            cupy = import_module("cupy")
            stack.enter_context(device)
            full = (cupy.cuda.memory.OutOfMemoryError,)
        if library == "torch" or has_cuda_torch():
            cuda = import_module("torch").cuda
            stack.enter_context(cuda.device(device.id if library == "cupy" else device))
            full += (cuda.OutOfMemoryError,)
            if library == "cupy":
                pointer = cupy.cuda.get_current_stream().ptr
                stack.enter_context(cuda.stream(cuda.ExternalStream(pointer) if pointer else cuda.default_stream()))
        try:
            yield
        except full as error:
            raise MemoryError(
                "The GPU ran out of memory. Free some, ask for fewer queries or neighbours at a time, or lower "
                "config(working_memory=...). Indexes and fitted models are unchanged."
            ) from error


def synchronize(library: str, device: Any) -> None:
    cuda = import_module(library).cuda
    with current(library, device):
        (cuda.get_current_stream() if library == "cupy" else cuda.current_stream()).synchronize()


def free_memory(library: str, device: Any) -> int:
    """Count the bytes that the driver has free, and those that the library's pool holds unused."""
    module = import_module(library)
    if library == "cupy":
        with device:
            return int(device.mem_info[0] + module.get_default_memory_pool().free_bytes())
    pool = module.cuda.memory_stats_as_nested_dict(device)
    unused = pool["reserved_bytes"]["all"]["current"] - pool["allocated_bytes"]["all"]["current"] if pool else 0
    return int(module.cuda.mem_get_info(device)[0] + unused)


def current_number() -> int:
    return int(import_module("torch").cuda.current_device()) if has_cuda_torch() else 0


@cache
def _side(library: str, number: int) -> Any:
    cuda = import_module(library).cuda
    return cuda.Stream(non_blocking=True) if library == "cupy" else cuda.Stream()


@contextmanager
def side_stream(library: str, device: Any) -> Iterator[None]:
    """Do some work on a stream that waits for no other, and wait for it."""
    with current(library, device):
        stream = _side(library, device.id if library == "cupy" else device.index)
        with stream if library == "cupy" else import_module("torch").cuda.stream(stream):
            yield
        stream.synchronize()
