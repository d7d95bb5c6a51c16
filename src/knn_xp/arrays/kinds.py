"""Which library and device an array belongs to, and moving arrays between them."""

from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import array_api_compat as compat
import numpy as np

from . import gpu
from .host import NUMPY

Array: TypeAlias = Any

#: NumPy has no bfloat16, so host views of such tensors carry their bits under this name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def namespace(x: Array) -> Any:
    """Return the Array API namespace of `x`."""
    return NUMPY if isinstance(x, np.ndarray) else compat.array_namespace(x)


def library_of(x: Any) -> str | None:
    """Name the supported library that `x` belongs to, if any."""
    if isinstance(x, np.ndarray):
        return "numpy"
    if compat.is_torch_array(x):
        return "torch"
    if compat.is_cupy_array(x):
        return "cupy"
    return "array_api_strict" if type(x).__module__.startswith("array_api_strict") else None


def to_host(x: Array) -> np.ndarray:
    """Return `x` as a NumPy array: a view where it lives on the CPU, else a copy."""
    library = library_of(x)
    if library == "torch":
        import torch

        if x.dtype == torch.bfloat16:
            return x.view(torch.int16).numpy(force=True).view(BFLOAT16)
        return x.numpy(force=True)
    if library == "cupy":
        return x.get()
    if library == "array_api_strict":
        return np.from_dlpack(x.to_device(namespace(x).Device("CPU_DEVICE")))
    return np.asarray(x)


class Kind(NamedTuple):
    """An array library and one of its devices."""

    library: str
    xp: Any
    device: Any

    def __str__(self) -> str:
        return f"{self.library} on {self.place}"

    @property
    def place(self) -> str:
        """The device, under a name that all libraries share."""
        return f"cuda:{self.device.id}" if self.library == "cupy" else str(self.device)

    @property
    def is_host(self) -> bool:
        """Whether NumPy can view these arrays without a copy."""
        return self.place == "cpu"

    @property
    def is_gpu(self) -> bool:
        return self.place.startswith("cuda")

    @property
    def has_float64(self) -> bool:
        return self.is_host or self.is_gpu or _has_float64(self.xp, self.device)

    def working(self, kernels: str = "auto") -> "Kind":
        """Return the kind that computes for these arrays, under that setting of `kernels`.

        CPU tensors are viewed by NumPy, whose calls cost less and leave no threads spinning beside ours. CuPy arrays
        are viewed by torch, which Triton needs. A device without float64 hands its work to the host.
        """
        if self.library == "cupy" and kernels != "portable" and gpu.has_cuda_torch():
            return _torch_on(self.place)
        return HOST if (self.is_host and kernels in ("auto", "numba")) or not self.has_float64 else self

    def adopt(self, x: Array) -> Array:
        """Return `x` as this kind, copying only between devices. Without float64 here, that becomes float32."""
        if self.library == "numpy":
            return to_host(x)
        source = kind_of(x)
        if source.library == self.library and source.place == self.place:
            return x
        if self.is_gpu and source.place == self.place:
            with self.active(), source.active():
                backwards = source.library == "cupy" and min(x.strides, default=0) < 0  # torch has no such strides
                return self.xp.from_dlpack(x.copy() if backwards else x)
        host = to_host(x)
        if host.dtype == np.float64 and not self.has_float64:
            host = host.astype(np.float32)
        if self.library == "torch":
            return _host_to_torch(host).to(self.device)
        with self.active():
            return self.xp.asarray(host, device=self.device)

    def active(self) -> AbstractContextManager[Any]:
        """Prepare for work on this kind: see `gpu.current`. On a CPU, overflow to infinity raises no warning."""
        return gpu.current(self.library, self.device) if self.is_gpu else np.errstate(all="ignore")

    def synchronize(self) -> None:
        """Wait for the current stream, so that what it wrote can be read from any other."""
        if self.is_gpu:
            gpu.synchronize(self.library, self.device)

    def free_memory(self) -> int:
        """Return the bytes that this device can still give."""
        return gpu.free_memory(self.library, self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_kind, (self.library, self.place)


HOST = Kind("numpy", NUMPY, "cpu")


def kind_of(x: Array) -> Kind:
    library = library_of(x) or "numpy"
    return HOST if library == "numpy" else Kind(library, namespace(x), compat.device(x))


@cache
def _has_float64(xp: Any, device: Any) -> bool:
    return "float64" in xp.__array_namespace_info__().dtypes(device=device, kind="real floating")


def _host_to_torch(host: np.ndarray) -> Array:
    import torch

    if not host.flags.writeable or min(host.strides, default=0) < 0 or not host.dtype.isnative:
        host = host.astype(host.dtype.newbyteorder("="), order="C")
    if host.dtype == BFLOAT16:
        return torch.from_numpy(host.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(host)


@cache
def _torch_on(place: str) -> Kind:
    return restore_kind("torch", place)


def restore_kind(library: str, place: str) -> Kind:
    """Find a pickled kind on this machine. A missing GPU becomes the CPU, and a missing library NumPy."""
    if library == "numpy" or find_spec(library) is None:
        return HOST
    module = import_module(library)
    if library == "array_api_strict":
        devices = module.__array_namespace_info__().devices()
        return Kind(library, module, next(device for device in devices if str(device) == place))
    xp = import_module(f"array_api_compat.{library}")
    family, _, number = place.partition(":")
    if library == "cupy":
        present = module.is_available() and int(number) < module.cuda.runtime.getDeviceCount()
        return Kind(library, xp, module.cuda.Device(int(number))) if present else HOST
    present = family == "cpu" or int(number or 0) < getattr(module, family).device_count()
    return Kind(library, xp, module.device(place if present else "cpu"))


class Portable(NamedTuple):
    """Pickles an array as host data. It loads as a plain array, on its old device if that exists."""

    array: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_array, (to_host(self.array), kind_of(self.array))

    @staticmethod
    def unwrapped(state: dict[str, Any]) -> dict[str, Any]:
        """Undo the wrapping in an object's state that ``copy.copy`` handed over without pickling it."""
        return {name: value.array if isinstance(value, Portable) else value for name, value in state.items()}


def restore_array(host: np.ndarray, kind: Kind) -> Array:
    return kind.adopt(host)
