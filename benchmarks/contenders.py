"""Each library, called as its users would. A contender imports its library only when it runs."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np


class Contender(NamedTuple):
    module: str
    #: (rows, case) -> a function of the queries, which returns the indices of their neighbours.
    build: Callable
    #: Turns a NumPy array into the library's own input, before the clock starts.
    convert: Callable = np.asarray
    classifier: Callable | None = None

    @property
    def is_present(self):
        return find_spec(self.module.split(".")[0]) is not None


def _ours(kernels="auto"):
    def build(X, case):
        import knn_xp

        knn_xp.set_config(kernels=kernels)
        index = knn_xp.Index(X)
        return lambda Q: index.search(Q, case.k).indices

    return build


def _one_call(X, case):
    return lambda Q: import_module("knn_xp").kneighbors(X, case.k, Q).indices


def _estimator(module):
    def build(X, case):
        model = import_module(module).NearestNeighbors(n_neighbors=case.k, algorithm="brute").fit(X)
        return lambda Q: model.kneighbors(Q)[1]

    return Contender(module, build, classifier=_classifier(module))


def _classifier(module):
    return lambda k: import_module(module).KNeighborsClassifier(k)


def _faiss(X, case):
    # faiss.knn searches the rows in place, which saves IndexFlat's copy.
    return lambda Q: import_module("faiss").knn(Q, X, case.k)[1]


def _recipe(X, case):
    norms = np.einsum("ij,ij->i", X, X)

    def search(Q):
        blocks = (norms - 2 * (Q[at : at + 256] @ X.T) for at in range(0, len(Q), 256))
        return np.concatenate([np.argpartition(block, case.k, axis=1)[:, : case.k].copy() for block in blocks])

    return search


def _cdist(X, case):
    torch = import_module("torch")
    return lambda Q: torch.cat([torch.cdist(q, X).topk(case.k, largest=False).indices for q in Q.split(256)])


def _tensor(x):
    return import_module("torch").from_numpy(x)


CONTENDERS = {
    "knn_xp": Contender("knn_xp", _ours(), classifier=_classifier("knn_xp")),
    "knn_xp torch": Contender("torch", _ours(), _tensor),
    "knn_xp one call": Contender("knn_xp", _one_call),
    "portable": Contender("knn_xp", _ours("portable")),
    "portable torch": Contender("torch", _ours("portable"), _tensor),
    "intelex": _estimator("sklearnex.neighbors"),
    "scikit-learn": _estimator("sklearn.neighbors"),
    "FAISS": Contender("faiss", _faiss, lambda x: x.astype(np.float32, copy=False)),
    "matmul + argpartition": Contender("numpy", _recipe),
    "torch.cdist + topk": Contender("torch", _cdist, _tensor),
}
