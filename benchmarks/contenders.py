"""Each library, called as its users would. A contender imports its library only when it runs."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "p=3": 3}


class Contender(NamedTuple):
    module: str
    #: (rows, case) -> a function of the queries, which returns their neighbours' indices. None if it cannot.
    #: For rows against themselves the queries are None, and a library that cannot leave a row out finds one more.
    build: Callable
    #: Turns a NumPy array into the library's own input, before the clock starts.
    convert: Callable = lambda x: x
    #: The module with its estimators.
    estimators: str | None = None
    on_gpu: bool = False

    @property
    def is_present(self):
        if find_spec(self.module) is None:
            return False
        return not self.on_gpu or (find_spec("torch") is not None and import_module("torch").cuda.is_available())


def metric_of(case):
    return {"metric": "minkowski", "p": 3} if case.metric == "p=3" else {"metric": case.metric}


def _ours(kernels="auto"):
    def build(X, case):
        import knn_xp

        knn_xp.set_config(kernels=kernels)
        index = knn_xp.Index(X, **metric_of(case))
        return lambda Q: (index.search_radius(Q, case.radius) if case.radius else index.search(Q, case.k)).indices

    return build


def _one_call(X, case):
    return lambda Q: import_module("knn_xp").kneighbors(X, case.k, Q, **metric_of(case)).indices


def _estimator(module, package, **how):
    def build(X, case):
        if case.metric == "inner_product":
            return None
        # Past 8 features brute force is at its best, though "auto" would take a tree up to 15.
        algorithm = "brute" if X.shape[1] > 8 else "auto"
        options = {} if package == "cuml" else {"algorithm": algorithm, "n_jobs": -1}
        model = import_module(module).NearestNeighbors(n_neighbors=case.k, **options, **metric_of(case)).fit(X)
        return lambda Q: (model.radius_neighbors(Q, case.radius) if case.radius else model.kneighbors(Q))[1]

    return Contender(package, build, estimators=module, **how)


def _asking(X, case, search):
    return lambda Q: search(Q, case.k) if Q is not None else search(X, case.k + 1)[:, 1:]


def _faiss(X, case):
    faiss = import_module("faiss")
    if case.radius:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return lambda Q: index.range_search(Q, case.radius**2)[2]
    names = {"euclidean": "L2", "manhattan": "L1", "chebyshev": "Linf", "p=3": "Lp"}
    metric = getattr(faiss, "METRIC_" + names.get(case.metric, "INNER_PRODUCT"))
    rows = X / np.linalg.norm(X, axis=1, keepdims=True).clip(1e-30) if case.metric == "cosine" else X
    # faiss.knn searches the rows in place, which saves IndexFlat's copy.
    return _asking(X, case, lambda Q, k: faiss.knn(Q, rows, k, metric, 3.0)[1])


def _faiss_gpu(X, case):
    faiss = import_module("faiss")
    if not hasattr(faiss, "StandardGpuResources"):
        return None
    import_module("faiss.contrib.torch_utils")
    resources = vars(_faiss_gpu).get("resources") or vars(_faiss_gpu).setdefault(
        "resources", faiss.StandardGpuResources()
    )
    return _asking(X, case, lambda Q, k: faiss.knn_gpu(resources, Q, X, k)[1])


def _pykdtree(X, case):
    if case.metric != "euclidean" or X.shape[1] > 16:
        return None
    tree = import_module("pykdtree.kdtree").KDTree(X)
    return _asking(X, case, lambda Q, k: tree.query(Q, k)[1].reshape(len(Q), k))


def _scipy(X, case):
    if case.metric not in POWERS or X.shape[1] > 16:
        return None
    tree = import_module("scipy.spatial").KDTree(X, balanced_tree=False)
    if case.radius:
        return lambda Q: tree.query_ball_point(Q, case.radius, workers=-1)
    return _asking(X, case, lambda Q, k: tree.query(Q, k, p=POWERS[case.metric], workers=-1)[1].reshape(len(Q), k))


def _recipe(X, case):
    xp = import_module(type(X).__module__.split(".")[0])
    norms = xp.einsum("ij,ij->i", X, X)

    def search(Q):
        blocks = (norms - 2 * (Q[at : at + 256] @ X.T) for at in range(0, len(Q), 256))
        return xp.concatenate([xp.argpartition(block, case.k, axis=1)[:, : case.k].copy() for block in blocks])

    return search


def _in_blocks(scores):
    def build(X, case):
        torch, table = import_module("torch"), scores(X, case)
        return lambda Q: torch.cat(
            [table(q).topk(case.k, largest=False).indices for q in Q.split(1024 if X.is_cuda else 256)]
        )

    return build


def _cdist(X, case):
    return lambda q: import_module("torch").cdist(q, X, POWERS[case.metric])


def _addmm(X, case):
    norms = X.square().sum(1)
    return lambda q: norms.addmm(q, X.T, alpha=-2)


def _flashlib(X, case):
    return _asking(X, case, lambda Q, k: import_module("flashlib").flash_knn(Q, X, k)[1])


def _cupyx(X, case):
    tree = import_module("cupyx.scipy.spatial").KDTree(X)
    return _asking(X, case, lambda Q, k: tree.query(Q, k)[1])


def _jztree(X, case):
    return lambda Q: import_module("jztree").knn.knn.jit(X, k=case.k + 1)[1].block_until_ready()[:, 1:]


def _tensor(x):
    return import_module("torch").from_numpy(x)


def _cuda(x):
    return _tensor(x).cuda()


def _cuda_floats(x):
    return _cuda(x).half() if x.dtype == np.uint8 else _cuda(x)


def _cupy(x):
    return import_module("cupy").asarray(x)


def _floats(x):
    return x if x.dtype in (np.float32, np.float64) else x.astype(np.float32)


CONTENDERS = {
    "knn_xp": Contender("knn_xp", _ours(), estimators="knn_xp"),
    "knn_xp torch": Contender("torch", _ours(), _tensor, "knn_xp"),
    "knn_xp one call": Contender("knn_xp", _one_call),
    "knn_xp estimator": _estimator("knn_xp", "knn_xp")._replace(
        build=lambda X, case: (
            import_module("knn_xp").NearestNeighbors(n_neighbors=case.k, **metric_of(case)).fit(X).kneighbors
        )
    ),
    "portable": Contender("knn_xp", _ours("portable")),
    "portable torch": Contender("torch", _ours("portable"), _tensor),
    "torch GPU": Contender("torch", _ours(), _cuda, "knn_xp", on_gpu=True),
    "CuPy": Contender("cupy", _ours(), _cupy, "knn_xp", on_gpu=True),
    "portable torch GPU": Contender("torch", _ours("portable"), _cuda, on_gpu=True),
    "portable CuPy": Contender("cupy", _ours("portable"), _cupy, on_gpu=True),
    "intelex": _estimator("sklearnex.neighbors", "sklearnex"),
    "scikit-learn": _estimator("sklearn.neighbors", "sklearn"),
    "FAISS": Contender("faiss", _faiss, lambda x: np.ascontiguousarray(x, np.float32)),
    "pykdtree": Contender("pykdtree", _pykdtree, _floats),
    "SciPy": Contender("scipy", _scipy),
    "matmul + argpartition": Contender("numpy", _recipe),
    "torch.cdist + topk": Contender("torch", _in_blocks(_cdist), _tensor),
    "FlashLib": Contender("flashlib", _flashlib, _cuda_floats, on_gpu=True),
    "FAISS GPU": Contender("faiss", _faiss_gpu, _cuda_floats, on_gpu=True),
    "cuML": _estimator("cuml.neighbors", "cuml", convert=lambda x: _cupy(x.astype(np.float32)), on_gpu=True),
    "addmm + topk GPU": Contender("torch", _in_blocks(_addmm), _cuda, on_gpu=True),
    "torch.cdist + topk GPU": Contender("torch", _in_blocks(_cdist), _cuda, on_gpu=True),
    "CuPy matmul + argpartition": Contender("cupy", _recipe, _cupy, on_gpu=True),
    "cupyx KDTree": Contender("cupy", _cupyx, _cupy, on_gpu=True),
    "jztree": Contender("jztree", _jztree, lambda x: import_module("jax.numpy").asarray(x), on_gpu=True),
}
