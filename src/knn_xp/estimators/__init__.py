"""scikit-learn's face: parameters, labels and frames. Search, voting and scaling live in the layers below."""

from .classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from .outliers import LocalOutlierFactor
from .regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from .scalers import MinMaxScaler, StandardScaler
from .selection import KNeighborsClassifierCV, KNeighborsRegressorCV
from .unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "MinMaxScaler",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "StandardScaler",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
