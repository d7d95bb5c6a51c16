"""Codes and trees as plain arrays, so that an index opened from a file need not make them again.

They are only a cache. Any that this machine's kernels cannot use, or that are laid out otherwise, are made afresh.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import HOST
from ..kernels.bounds import Codes, Frame
from ..kernels.protocol import Tree
from ..metrics import Norm
from .lookup import Terms
from .parts import Part

#: Names the layout of the Numba kernels' codes and trees. Change it with that layout, or with the order of codes.
LAYOUT = "numba-1"


def export(part: Part) -> dict[str, Any] | None:
    """Return what has been made of all the rows of a part, if anything."""
    corpus, _ = part.corpora.get("numpy", (None, 0))
    if corpus is None or corpus.ids is not None or corpus.metric.family not in kernels.FAMILIES["numba"]:
        return part.stored
    for (_, kernel, _), made in list(corpus.made.items()):
        if kernel == "numba" and isinstance(made, Tree) and isinstance(corpus.metric, Norm):
            return {"layout": LAYOUT, "tree": list(made)}
        if kernel == "numba" and isinstance(made, Codes):
            codes = {"precision": made.precision, "codes": list(made[2:6]), "frame": list(corpus.frame)}
            return {"layout": LAYOUT, "parameter": corpus.spatial.parameter} | codes
    return part.stored


def attach(part: Part, terms: Terms) -> None:
    """Give a part's corpus what was stored for it."""
    stored, metric = part.stored, terms.recipe.metric
    if not stored or terms.kind.library != "numpy" or terms.settings.kernels == "portable":
        return
    kernel, (size, features) = kernels.load("numba"), part.rows.shape
    if stored.get("layout") == LAYOUT and "tree" in stored:
        tree = Tree(*map(_as_if_writable, stored["tree"]))
        _check(kernel.is_tree_of(tree, part.rows))
        part.corpus(HOST, metric, 0).made["tree", "numba", len(tree.cuts).bit_length() - 1] = tree
    elif stored.get("layout") == LAYOUT and stored["precision"] in kernel.precisions(HOST, metric, features):
        corpus, frame = part.corpus(HOST, metric, 0), Frame(*stored["frame"])
        blank = kernel.blank_codes(stored["precision"], np.arange(0), features)
        shapes = [((size + len(side), *side.shape[1:]), side.dtype) for side in blank[2:6]]
        _check([(side.shape, side.dtype) for side in stored["codes"]] == shapes)
        _check(frame.centre.shape == frame.gain.shape == (features,))
        corpus.frame = frame
        if metric.family == "inner_product":
            corpus.spatial = replace(corpus.metric, longest=stored["parameter"])  # type: ignore[call-arg, assignment]
        corpus.made["screen", "numba", stored["precision"]] = Codes(
            stored["precision"], corpus.code_ids(), *map(_as_if_writable, stored["codes"])
        )
    part.stored = None


def _as_if_writable(array: np.ndarray) -> np.ndarray:
    """Kernels only read what is stored, but Numba would compile them all again for arrays that are marked so."""
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def _check(fits: bool) -> None:
    if not fits:
        raise ValueError("The file that this index was opened from is damaged: its codes do not fit its rows.")
