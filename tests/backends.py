"""The array libraries, devices and kernels that the tests run on."""

from dataclasses import dataclass
from importlib.util import find_spec

import array_api_strict as strict
import numpy as np
import oracle
import torch

import knn_xp


@dataclass(frozen=True)
class Backend:
    library: str
    device: str
    kernels: str

    def __str__(self):
        return f"{self.library}-{self.device}-{self.kernels}"

    @property
    def on_gpu(self):
        return self.device.startswith("cuda")

    @property
    def is_interpreted(self):
        return self.kernels == "triton" and not self.on_gpu

    @property
    def is_present(self):
        if self.kernels == "triton" and (find_spec("triton") is None or self.on_gpu != torch.cuda.is_available()):
            return False  # a process either interprets Triton or compiles it
        if not self.on_gpu:
            return True
        if self.library == "torch":
            return torch.cuda.is_available()
        return find_spec("cupy") is not None and __import__("cupy").is_available()

    def __call__(self, values, dtype=None):
        """Make an array of this backend."""
        values = np.array(values, dtype=dtype, order="C")
        if self.library == "torch":
            return torch.from_numpy(values).to(self.device)
        if self.library == "strict":
            return strict.asarray(values, device=strict.Device(self.device))
        return __import__(self.library).asarray(values)

    def host(self, result):
        """Check that `result` is of this backend, and return it as a NumPy array."""
        like = self([0])
        assert type(result) is type(like)
        assert result.device == like.device
        if self.library == "torch":
            return result.cpu().numpy()
        if self.library == "strict":
            return np.from_dlpack(result.to_device(strict.Device("CPU_DEVICE")))
        return result.get() if self.library == "cupy" else result

    def check(self, X, k, queries=None, metric="euclidean", algorithm="auto", leaf_size=30, **how):
        """Search on this backend, and compare with the oracle."""
        asked = None if queries is None else self(queries)
        found = knn_xp.kneighbors(self(X), k, asked, metric=metric, algorithm=algorithm, leaf_size=leaf_size, **how)
        return self.compare(found, oracle.search(X, k, queries, metric, **how), metric)

    def compare(self, found, expected, metric="euclidean"):
        distances, indices = map(self.host, found)
        assert (distances.dtype, indices.dtype) == (np.float64, np.int64)
        np.testing.assert_array_equal(indices, expected[1])
        np.testing.assert_allclose(distances, expected[0], rtol=1e-14, atol=4e-16 * (metric == "cosine"))
        return distances, indices


BACKENDS = [
    Backend("numpy", "cpu", "portable"),
    Backend("numpy", "cpu", "numba"),
    Backend("torch", "cpu", "portable"),
    Backend("torch", "cpu", "numba"),
    Backend("strict", "device1", "auto"),
    Backend("torch", "cpu", "triton"),
    Backend("torch", "cuda", "portable"),
    Backend("torch", "cuda", "triton"),
    Backend("cupy", "cuda", "portable"),
    Backend("cupy", "cuda", "triton"),
]
