"""Which library and device an array belongs to, and moving arrays between them."""

import re
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import array_api_compat as compat
import numpy as np

from . import gpu, host
from .host import NUMPY
from .sparse import SparseRows

Array: TypeAlias = Any

#: NumPy has no bfloat16, so host views of such tensors carry their bits under this name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
_ON_HOST = (np.ndarray, SparseRows)
#: What has been found out about each type of array, since asking again would take much of a small search's time.
_NAMESPACES: dict[type, Any] = {}
_LIBRARIES: dict[type, str | None] = {}


def namespace(x: Array) -> Any:
    """Return the Array API namespace of `x`."""
    if (found := _NAMESPACES.get(type(x))) is None:
        found = _NAMESPACES[type(x)] = NUMPY if isinstance(x, _ON_HOST) else compat.array_namespace(x)
    return found


def library_of(x: Any) -> str | None:
    """Name the supported library that `x` belongs to, if any."""
    if type(x) not in _LIBRARIES:
        _LIBRARIES[type(x)] = _library_of(x)
    return _LIBRARIES[type(x)]


def _library_of(x: Any) -> str | None:
    if isinstance(x, np.ndarray):
        return "numpy"
    if isinstance(x, SparseRows):
        return "sparse"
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
    return x.to_dense() if library == "sparse" else np.asarray(x)


class Kind(NamedTuple):
    """An array library and one of its devices."""

    library: str
    xp: Any
    device: Any

    def __str__(self) -> str:
        return f"{self.library} on {self.place}" if self.is_dense else "sparse rows"

    @property
    def place(self) -> str:
        """The device, under a name that all libraries share."""
        return f"cuda:{self.device.id}" if self.library == "cupy" else str(self.device)

    @property
    def is_host(self) -> bool:
        """Whether NumPy can view these arrays without a copy."""
        return self is HOST or self.place == "cpu"

    @property
    def is_gpu(self) -> bool:
        return self is not HOST and self.place.startswith("cuda")

    @property
    def is_threaded(self) -> bool:
        """Whether our own threads share out the work. Other libraries bring theirs."""
        return self.library in ("numpy", "sparse")

    @property
    def is_dense(self) -> bool:
        return self.library != "sparse"

    @property
    def dense(self) -> "Kind":
        """The kind of the results, and of all that is not rows."""
        return self if self.is_dense else HOST

    @property
    def has_float64(self) -> bool:
        return self.is_host or self.is_gpu or _has_float64(self.xp, self.device)

    def working(self, kernels: str = "auto") -> "Kind":
        """Return the kind that computes for these arrays, under that setting of `kernels`.

        CPU tensors are viewed by NumPy, whose calls cost less and leave no threads spinning beside ours. CuPy arrays
        are viewed by torch, which Triton needs. A device without float64 hands its work to the host.
        """
        if self is HOST or not self.is_dense:
            return self
        if self.library == "cupy" and kernels != "portable" and gpu.has_cuda_torch():
            return _torch_on(self.place)
        return HOST if (self.is_host and kernels in ("auto", "numba")) or not self.has_float64 else self

    def adopt(self, x: Array) -> Array:
        """Return `x` as this kind, copying only between devices. Without float64 here, that becomes float32."""
        if self.library == "numpy":
            return x if type(x) is np.ndarray else to_host(x)
        if self.library == "torch" and type(x) is np.ndarray and self.device.type == "cpu":
            return _host_to_torch(x)
        source = kind_of(x)
        if source.library == self.library and source.place == self.place:
            return x
        if not self.is_dense:
            return SparseRows.of(to_host(x))
        if self.is_gpu and source.place == self.place:
            with self.active(), source.active():
                backwards = source.library == "cupy" and min(x.strides, default=0) < 0  # torch has no such strides
                return self.xp.from_dlpack(x.copy() if backwards else x)
        values = to_host(x)
        if values.dtype == np.float64 and not self.has_float64:
            values = values.astype(np.float32)
        if self.library == "torch":
            return _host_to_torch(values).to(self.device)
        with self.active():
            return self.xp.asarray(values, device=self.device)

    def active(self) -> AbstractContextManager[Any]:
        """Prepare for work on this kind: see `gpu.current`. On a CPU, overflow to infinity raises no warning."""
        return gpu.current(self.library, self.device) if self.is_gpu else np.errstate(all="ignore")

    def synchronize(self) -> None:
        """Wait for the current stream, so that what it wrote can be read from any other."""
        if self.is_gpu:
            gpu.synchronize(self.library, self.device)

    def free_memory(self) -> int:
        """Return the bytes that this device can still give."""
        return gpu.free_memory(self.library, self.device) if self.is_gpu else host.free_memory()

    def fetch(self, rows: np.ndarray) -> Array:
        """Copy rows from a file or from the host, beside any work that is under way on this device."""
        if not self.is_gpu:
            return self.adopt(np.array(rows, rows.dtype.newbyteorder("="), order="C"))
        with gpu.side_stream(self.library, self.device):
            return self.adopt(np.ascontiguousarray(rows, rows.dtype.newbyteorder("=")))

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_kind, (self.library, self.place)


HOST, SPARSE = Kind("numpy", NUMPY, "cpu"), Kind("sparse", NUMPY, "cpu")


def kind_of(x: Array) -> Kind:
    library = "numpy" if type(x) is np.ndarray else library_of(x) or "numpy"
    return HOST if library == "numpy" else Kind(library, namespace(x), x.device)


@cache
def _has_float64(xp: Any, device: Any) -> bool:
    return "float64" in xp.__array_namespace_info__().dtypes(device=device, kind="real floating")


def _host_to_torch(values: np.ndarray) -> Array:
    import torch

    if not values.flags.writeable or min(values.strides, default=0) < 0 or not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="), order="C")
    if values.dtype == BFLOAT16:
        return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(values)


def kind_on(device: Any, data: Kind) -> Kind | None:
    """Return the kind that searches host `data` on the `device` that a user names, or None if no move is needed."""
    place = f"cuda:{device.id}" if hasattr(device, "id") else str(device)
    if device is None or place == data.place or (place == "cuda" and data.is_gpu):
        return None
    if not (data.is_host and data.is_dense):
        raise ValueError(f"device={place!r} is for dense data on the host, but X is {data}. Pass device=None.")
    if not re.fullmatch(r"cuda(:\d+)?", place):
        raise ValueError(f"device must be None, 'cpu', 'cuda' or 'cuda:N'; got {device!r}.")
    for library in ("torch", "cupy"):
        if (kind := restore_kind(library, place if ":" in place else f"cuda:{gpu.current_number()}")).is_gpu:
            return kind
    raise ValueError(f"device={place!r} was asked for, but neither torch nor CuPy finds such a GPU. Pass device=None.")


@cache
def _torch_on(place: str) -> Kind:
    return restore_kind("torch", place)


def restore_kind(library: str, place: str) -> Kind:
    """Find a pickled kind on this machine. A missing GPU becomes the CPU, and a missing library NumPy."""
    if library == "sparse":
        return SPARSE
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
        kind = kind_of(self.array)
        return restore_array, (to_host(self.array) if kind.is_dense else self.array, kind)

    @staticmethod
    def unwrapped(state: dict[str, Any]) -> dict[str, Any]:
        """Undo the wrapping in an object's state that ``copy.copy`` handed over without pickling it."""
        return {name: value.array if isinstance(value, Portable) else value for name, value in state.items()}


def restore_array(values: np.ndarray, kind: Kind) -> Array:
    return kind.adopt(values)
