"""Exact k-nearest neighbours for NumPy, PyTorch and CuPy.

>>> import knn_xp
>>> knn_xp.kneighbors([[0, 0], [3, 4], [9, 9]], k=2, queries=[[3, 5]]).indices
array([[1, 0]])

A search *screens* all rows with fast, narrow arithmetic under a proven bound on its error, then *refines* the few
survivors in float64. The layers, each of which imports only those after it:

- ``plot``, ``storage``: the edges: matplotlib, and files.
- ``estimators``: scikit-learn's face: parameters, labels and frames.
- ``voting``, ``scaling``: pure array functions.
- ``search``: ``Index``, the plan, and the screen, refine and widen steps, written against the Array API.
- ``kernels``: the inner loops, as portable code and as tuned twins.
- ``metrics``: each metric's definition.
- ``arrays``: intake, and what the Array API standard lacks.
- ``progress``, ``settings``, ``threads``: the progress bar, configuration and the thread pool.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .search import Index, Neighbors, Plan, RadiusNeighbors, kneighbors, pairwise_distances
from .settings import config, get_config, set_config

if TYPE_CHECKING:
    from . import plot
    from .estimators import (
        KNeighborsClassifier,
        KNeighborsClassifierCV,
        KNeighborsRegressor,
        KNeighborsRegressorCV,
        KNeighborsTransformer,
        LocalOutlierFactor,
        MinMaxScaler,
        NearestNeighbors,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
        RadiusNeighborsTransformer,
        StandardScaler,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from .storage import load, save

__version__ = "0.1.0"
__all__ = [
    "Index",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "MinMaxScaler",
    "NearestNeighbors",
    "Neighbors",
    "Plan",
    "RadiusNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "StandardScaler",
    "config",
    "get_config",
    "kneighbors",
    "kneighbors_graph",
    "load",
    "pairwise_distances",
    "plot",
    "radius_neighbors_graph",
    "save",
    "set_config",
]


@cache
def __getattr__(name: str) -> Any:
    # The rest loads on first use, because importing scikit-learn takes a second or more.
    if name == "plot":
        return import_module(".plot", __name__)
    if name in __all__:
        return getattr(import_module(".storage" if name in ("load", "save") else ".estimators", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
