"""What all the estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ..arrays import Portable, intake
from ..arrays.kinds import library_of


class Estimator(BaseEstimator):
    """An estimator whose fitted arrays stay on the device of its data, and still load where there is none."""

    def _commit(self, X: Any, features: int, **fitted: Any) -> None:
        """Replace the fitted state in one step, once nothing more can fail."""
        names = intake.column_names(X)
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            fitted["feature_names_in_"] = np.array(names, dtype=object)
        self.__dict__.update(fitted, n_features_in_=features)

    def _check_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {
            name: Portable(value) if library_of(value) not in (None, "numpy") else value
            for name, value in state.items()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(Portable.unwrapped(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags
