"""What all the estimators share."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ..arrays import Portable
from ..arrays.kinds import library_of


def _portable(value: Any) -> Any:
    if type(value) is list:
        return [_portable(each) for each in value]
    return Portable(value) if library_of(value) not in (None, "numpy") else value


class Estimator(BaseEstimator):
    """An estimator whose fitted arrays stay on the device of its data, and still load where there is none."""

    n_features_in_: int
    n_samples_fit_: int

    def _take(self, parameters: dict[str, Any]) -> None:
        """Keep the arguments of ``__init__`` as they are, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in parameters.items() if name != "self"})

    def _commit(self, fitted: dict[str, Any]) -> Self:
        """Replace the fitted state in one step, once nothing more can fail."""
        state = vars(self) | fitted
        state.pop("feature_names_in_", None)
        if (names := fitted.get("feature_names_in_")) is not None:
            state["feature_names_in_"] = np.array(names, dtype=object)
        self.__dict__ = state
        return self

    @property
    def _is_fitted(self) -> bool:
        return "n_features_in_" in vars(self)

    def _check_fitted(self) -> None:
        if not self._is_fitted:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: _portable(value) for name, value in super().__getstate__().items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags
