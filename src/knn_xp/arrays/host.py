"""NumPy as an Array API namespace, with its most used functions bound straight to their compiled forms.

A small search makes a hundred calls on tiny arrays, and NumPy's Python wrappers would take a third of its time.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np

NUMPY = SimpleNamespace(
    **{name: value for name, value in vars(np).items() if not name.startswith("_")}
    | {
        "all": partial(np.logical_and.reduce, axis=None),
        "any": partial(np.logical_or.reduce, axis=None),
        "max": partial(np.maximum.reduce, axis=None),
        "min": partial(np.minimum.reduce, axis=None),
        "sum": partial(np.add.reduce, axis=None),
        "argmax": np.ndarray.argmax,
        "argsort": np.ndarray.argsort,
        "astype": np.ndarray.astype,
        "nonzero": np.ndarray.nonzero,
        "reshape": np.ndarray.reshape,
        "searchsorted": np.ndarray.searchsorted,
    }
)
