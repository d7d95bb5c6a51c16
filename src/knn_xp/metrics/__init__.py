"""The metrics, each defined in one place."""

from .base import Metric, Spatial
from .minkowski import Norm
from .names import make_metric

__all__ = ["Metric", "Norm", "Spatial", "make_metric"]
