"""An estimator in a file: its class's name, its parameters, and its fitted attributes."""

from typing import Any

import numpy as np

from .. import estimators, scaling
from ..arrays import Kind
from ..estimators.base import Estimator
from ..estimators.targets import Column, Labels
from ..search.precomputed import Precomputed
from .container import DamagedError
from .values import Reader, Writer, placed

#: The private attributes that are stored, beside those whose names end with an underscore.
_PRIVATE = (
    *("_index", "_due", "_outputs", "_class_weights", "_targets", "_sample_weight", "_reaches", "_densities"),
    *("_summary", "_centre", "_divisor", "_ends", "_sklearn_output_config"),
)
#: The fitted arrays that are of the training data's kind.
_PLACED = (
    *("classes_", "negative_outlier_factor_"),
    *("mean_", "var_", "scale_", "min_", "data_min_", "data_max_", "data_range_"),
)
_RECORDS: dict[str, Any] = {"labels": Labels, "moments": scaling.Moments, "extremes": scaling.Extremes}


def encode(value: Any, writer: Writer, where: str) -> dict[str, Any] | None:
    """Return None for anything that is no estimator of ours, nor a piece of one."""
    for name, record in _RECORDS.items():
        if type(value) is record:
            return {name: writer.fields(value._asdict(), where)}
    if isinstance(value, Column):
        return {"column": writer.encode(value.whole, where)}
    if isinstance(value, Precomputed):
        return {"precomputed": writer.encode(value.matrix, where)}
    name = type(value).__name__
    if not isinstance(value, Estimator) or getattr(estimators, name, None) is not type(value):
        return None
    params = writer.fields(value.get_params(deep=False), where)
    fitted = {key: item for key, item in vars(value).items() if key in _PRIVATE or key.endswith("_")}
    return {"estimator": {"class": name, "params": params, "fitted": writer.fields(fitted, where)}}


def decode(name: str, body: Any, reader: Reader, kind: Kind) -> Any:
    if name in _RECORDS:
        return _RECORDS[name](**reader.fields(body))
    if name == "column":
        return Column(kind.working().adopt(reader.decode(body)))
    if name == "precomputed":
        return Precomputed(placed(reader.decode(body), kind), copy=False)
    chosen: Any = getattr(estimators, body["class"], None) if name == "estimator" else None
    if not (isinstance(chosen, type) and issubclass(chosen, Estimator)):
        raise DamagedError(f"it holds a {name} that this release does not know")
    model, fitted = chosen(**reader.fields(body["params"])), reader.fields(body["fitted"])
    if unknown := [key for key in fitted if key not in _PRIVATE and (key.startswith("_") or not key.endswith("_"))]:
        raise DamagedError(f"it holds unknown attributes, {unknown}")
    if "_index" in fitted:
        kind = fitted["_index"]._kind.dense
    model.__dict__.update({key: placed(item, kind) if key in _PLACED else item for key, item in fitted.items()})
    for key in ("_reaches", "_densities"):
        if key in fitted:
            setattr(model, key, kind.working().adopt(np.asarray(fitted[key])))
    if "_summary" in fitted:
        model._kind = kind
    return model
