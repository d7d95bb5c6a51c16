"""What a user asks an index for."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import to_host
from ..metrics import Metric, make_metric
from ..settings import check_choice, check_count

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")


class Recipe(NamedTuple):
    metric: Metric
    algorithm: str = "auto"
    leaf_size: int = 30
    #: The arguments that `metric` was made of: its name, p, and its parameters.
    asked: tuple[Any, ...] = ()


def make_recipe(metric: Any, algorithm: str, p: Any, metric_params: Any, leaf_size: int, features: int) -> Recipe:
    check_choice("algorithm", algorithm, ALGORITHMS)
    chosen = make_metric(metric, p, metric_params, features)
    params = (
        None
        if callable(metric) or metric == "pyfunc"
        else {name: np.array(to_host(value)) for name, value in (metric_params or {}).items() if value is not None}
    )
    return Recipe(chosen, algorithm, check_count("leaf_size", leaf_size), (metric, p, params))
