"""What is timed, against whom, and the ratio aimed for."""

from dataclasses import dataclass, replace

CPU_PEERS = ("intelex", "FAISS", "scikit-learn")
#: Holds each library to AVX2, as far as it has a switch for that.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


@dataclass(frozen=True)
class Case:
    suite: str
    data: str
    rows: int
    queries: int
    features: int
    k: int
    target: float
    #: "build + search", "search" on a built index, or a classifier's "fit" or "predict".
    task: str = "build + search"
    #: The ratio is the fastest peer's time over that of the first of ours.
    ours: tuple[str, ...] = ("knn_xp", "knn_xp torch", "knn_xp one call")
    peers: tuple[str, ...] = CPU_PEERS

    @property
    def label(self):
        task = "" if self.task == "build + search" else f", {self.task}"
        asked = "1 query" if self.queries == 1 else f"{self.queries:,} queries"
        return f"{self.data}, {self.rows:,} x {self.features}, {asked}, k={self.k}{task}"


_DENSE = [
    *(Case("dense", "Gaussian", 100_000, 4000, d, 10, 4) for d in (16, 32, 128)),
    *(Case("dense", "Gaussian", 50_000, 1000, d, 20, 4) for d in (16, 256, 1024)),
    Case("dense", "Gaussian", 1_000_000, 1000, 96, 10, 4),
    *(Case("dense", data, 100_000, 2000, 128, 10, 4) for data in ("Gaussian float64", "uniform uint8")),
    *(Case("dense", data, 60_000, 2000, 784, 5, 4) for data in ("Fashion-MNIST", "Fashion-MNIST standardised")),
]
_AWKWARD = ("outliers", "heavy tails", "tight clusters", "very tight clusters", "sorted rows", "duplicates")
_PORTABLE = Case("portable", "Gaussian", 100_000, 2000, 128, 10, 1, ours=("portable", "portable torch"))

CASES = [
    *_DENSE,
    *(Case("awkward", "Gaussian", 100_000, 2000, d, 100, 2) for d in (16, 128)),
    *(Case("awkward", data, 100_000, 2000, 64, 10, 2) for data in _AWKWARD),
    Case("one query", "Gaussian", 1_000_000, 1, 128, 10, 6, "search", ours=("knn_xp", "knn_xp torch")),
    *(replace(_DENSE[at], suite="AVX2", target=1.5, ours=("knn_xp",)) for at in (0, 2, 5, 9)),
    replace(_PORTABLE, peers=("matmul + argpartition",), target=3),
    replace(_PORTABLE, peers=("torch.cdist + topk",), target=2),
    replace(_PORTABLE, peers=("scikit-learn",)),
    *(
        Case("small", data, n, m, d, 5, 1, task, ours=("knn_xp",), peers=("scikit-learn",))
        for data, n, d in (("iris", 150, 4), ("digits", 1797, 64))
        for task, m in (("fit", n), ("predict", 1), ("predict", n))
    ),
]
ENVIRONMENTS = {"AVX2": AVX2}
