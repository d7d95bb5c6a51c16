"""scikit-learn's face: parameters, labels and frames. Search, voting and scaling live in the layers below."""

from .classifier import KNeighborsClassifier
from .scalers import MinMaxScaler, StandardScaler

__all__ = ["KNeighborsClassifier", "MinMaxScaler", "StandardScaler"]
