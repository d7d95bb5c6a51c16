"""What is timed, against whom, and the ratio aimed for."""

from dataclasses import dataclass, replace

CPU_PEERS = ("intelex", "FAISS", "scikit-learn")
TREE_PEERS = ("pykdtree", "SciPy", "intelex")
ESTIMATOR_PEERS = ("intelex", "scikit-learn")
GPU_PEERS = ("FlashLib", "FAISS GPU", "cuML")
ON_GPU = ("torch GPU", "CuPy", "knn_xp", "knn_xp torch")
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
    #: None means the rows against themselves.
    queries: int | None
    features: int
    k: int
    target: float | None
    #: One of `tasks.TASKS`.
    task: str = "build + search"
    #: The ratio is the fastest peer's time over that of the first of ours.
    ours: tuple[str, ...] = ("knn_xp", "knn_xp torch")
    peers: tuple[str, ...] = CPU_PEERS
    metric: str = "euclidean"
    radius: float | None = None
    dtype: str | None = None
    order: str = "C"

    @property
    def label(self):
        asked = {None: "against itself", 1: "1 query"}.get(self.queries) or f"{self.queries:,} queries"
        words = [self.data, self.dtype, "Fortran order" * (self.order == "F"), f"{self.rows:,} x {self.features:,}"]
        if self.task not in ("fit", "save", "load"):
            words += [asked, f"radius {self.radius:g}" if self.radius else f"k={self.k}"]
        words += [
            self.metric * (self.metric != "euclidean"),
            self.task * (self.task not in ("build + search", "radius")),
        ]
        return ", ".join(filter(None, words))


def _suite(name, target, *rows, **shared):
    return [Case(name, *row[:5], target, **shared | (row[5] if len(row) > 5 else {})) for row in rows]


_DENSE = _suite(
    "dense",
    4,
    *(("Gaussian", 100_000, 4000, d, 10) for d in (16, 32, 128)),
    *(("Gaussian", 50_000, 1000, d, 20) for d in (16, 256, 1024)),
    ("Gaussian", 1_000_000, 1000, 96, 10, {"peers": CPU_PEERS[:2]}),
    *(("Gaussian", 100_000, 2000, 128, 10, {"dtype": dtype}) for dtype in ("float64", "uint8")),
    *((data, 60_000, 2000, 784, 5) for data in ("Fashion-MNIST", "Fashion-MNIST standardised")),
)
_AWKWARD = ("outliers", "heavy tails", "tight clusters", "very tight clusters", "sorted rows", "duplicates")
_PORTABLE = Case("portable", "Gaussian", 100_000, 2000, 128, 10, 1, ours=("portable", "portable torch"))
_ALONE = {"ours": ("knn_xp",)}
_GPU = {"ours": ON_GPU[:2], "peers": GPU_PEERS}

CASES = [
    *_DENSE,
    *_suite("awkward", 2, *(("Gaussian", 100_000, 2000, d, 100) for d in (16, 128))),
    *_suite("awkward", 2, *((data, 100_000, 2000, 64, 10) for data in _AWKWARD)),
    *_suite("one query", 6, ("Gaussian", 1_000_000, 1, 128, 10), task="search", ours=("knn_xp", "knn_xp torch")),
    *(replace(_DENSE[at], suite="AVX2", target=1.5, peers=CPU_PEERS[:2], **_ALONE) for at in (0, 2, 5, 9)),
    replace(_PORTABLE, peers=("matmul + argpartition",), target=3),
    replace(_PORTABLE, peers=("torch.cdist + topk",), target=2),
    replace(_PORTABLE, peers=("scikit-learn",)),
    *_suite(
        "trees",
        3,
        *(("uniform", 100_000, None, d, 10) for d in (2, 3, 5)),
        ("uniform", 100_000, 20_000, 8, 10),
        ("heavy tails", 1_000_000, 200_000, 3, 10),
        ("tight clusters", 500_000, None, 3, 1),
        ("uniform", 10_000_000, 100_000, 3, 10, {"peers": ("pykdtree", "intelex")}),
        peers=TREE_PEERS,
        **_ALONE,
    ),
    *_suite("trees", 1.5, ("cities", 234_908, None, 2, 10), peers=TREE_PEERS, **_ALONE),
    *_suite("metrics", 5, ("cities", 224_908, 10_000, 2, 10), metric="haversine", peers=("scikit-learn",), **_ALONE),
    *_suite(
        "metrics",
        2,
        *(("Gaussian", 50_000, 1000, d, 10, {"metric": "manhattan", "peers": CPU_PEERS[:2]}) for d in (16, 784)),
        *(("Gaussian", 50_000, 200, 32, 10, {"metric": metric}) for metric in ("chebyshev", "p=3")),
        *(("word vectors", 28_000, 2000, 384, 10, {"metric": metric}) for metric in ("cosine", "inner_product")),
        **_ALONE,
    ),
    *_suite(
        "radius",
        2,
        ("uniform", 1_000_000, 100_000, 3, 1, {"radius": 0.02, "peers": ("SciPy",)}),
        ("Gaussian", 100_000, 2000, 128, 1, {"radius": 12.8, "peers": ("FAISS", "scikit-learn")}),
        task="radius",
        **_ALONE,
    ),
    *_suite(
        "estimators",
        2,
        *(
            (data, n, None if task != "fit + predict" else n // 4, d, k, {"task": task})
            for data, n, d in (("diamonds", 10_000, 4), ("diamonds", 40_000, 7), ("Fashion-MNIST", 10_000, 784))
            for task, k in (("fit + predict", 5), ("graph", 15), ("outlier factor", 20))
        ),
        ("TF-IDF", 20_000, 2000, 100_000, 10, {"metric": "cosine", "peers": ("scikit-learn",)}),
        peers=ESTIMATOR_PEERS,
        **_ALONE,
    ),
    *_suite("estimators", 20, ("diamonds", 10_000, None, 7, 30), task="choose k", peers=ESTIMATOR_PEERS, **_ALONE),
    *(
        Case("small", data, n, m, d, 5, target, task, ("knn_xp",), ESTIMATOR_PEERS if m == 1 else ("scikit-learn",))
        for data, n, d in (("iris", 150, 4), ("digits", 1797, 64))
        for task, m, target in (("fit", n, 1), ("predict", 1, 3), ("predict", n, 1))
    ),
    *(
        Case("files", "Gaussian", 1_000_000, 1, 128, 1, None, task, ("knn_xp",), ("FAISS",))
        for task in ("save", "load")
    ),
    *_suite("GPU", 4, ("Gaussian", 1 << 20, 8192, 128, 10, {"ours": ON_GPU}), peers=GPU_PEERS),
    *_suite("GPU", 4, *(("Gaussian", 1 << 20, 8192, d, k) for d, k in ((32, 10), (128, 100), (1024, 10))), **_GPU),
    *_suite("GPU", 4, ("Gaussian", 10 << 20, 1, 128, 10), task="search", **_GPU),
    *_suite("GPU", None, ("Gaussian", 10 << 20, 2048, 128, 10), task="search", dtype="uint8", **_GPU),
    *_suite(
        "GPU",
        2,
        ("Gaussian", 1 << 20, 8192, 128, 10, {"dtype": "float16"}),
        ("Gaussian", 1 << 16, 8192, 256, 16),
        ("Fashion-MNIST", 60_000, 10_000, 784, 5),
        ("word vectors", 22_000, 8192, 384, 10),
        *((data, 1 << 20, 8192, 128, 10) for data in _AWKWARD[:3]),
        **_GPU,
    ),
    Case("GPU", "Gaussian", 1 << 20, 8192, 128, 10, 5, ours=("portable torch GPU",), peers=("addmm + topk GPU",)),
    Case("GPU", "Gaussian", 1 << 20, 8192, 128, 10, 5, ours=("portable CuPy",), peers=("CuPy matmul + argpartition",)),
    Case("GPU", "Gaussian", 1 << 20, 8192, 128, 10, None, "fit + predict", ON_GPU[:2], ("cuML",)),
    *_suite("GPU", 10, ("uniform", 1 << 20, None, 3, 10), ours=ON_GPU[:2], peers=("cupyx KDTree",)),
    *_suite("GPU", 1, ("uniform", 1 << 20, None, 3, 10), ours=ON_GPU[:2], peers=("jztree",)),
    *_suite(
        "GPU",
        50,
        *(("Gaussian", 1 << 17, 2048, 128, 10, {"metric": metric}) for metric in ("manhattan", "chebyshev")),
        ours=ON_GPU[:2],
        peers=("torch.cdist + topk GPU",),
    ),
]
ENVIRONMENTS = {"AVX2": AVX2}
