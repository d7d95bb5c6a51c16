"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns the axes."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from .arrays import intake, ops, to_host
from .arrays.sparse import is_scipy

__all__ = ["decision_regions", "neighbors", "score_by_k"]
#: The most training rows that are drawn, and the most classes in a legend.
_MOST_ROWS, _MOST_CLASSES = 5000, 20


def _text(value: Any) -> str:
    """Keep a user's dollar signs from being read as mathematics."""
    return str(value).replace("$", r"\$")


def _axes(ax: Any) -> Any:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _legend(ax: Any, entries: list[tuple[Any, Any]], title: str | None = None) -> None:
    legend = ax.legend([handle for handle, _ in entries], ["."] * len(entries), title=title, fontsize="small")
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):  # matplotlib drops labels that start with _
        text.set_text(_text(label))


def score_by_k(model: Any, ax: Any = None) -> Any:
    """Draw a fitted `KNeighborsClassifierCV`'s or `KNeighborsRegressorCV`'s mean score against k, for each weighting.

    The bands are one standard error either side, and a ring marks the candidate that was chosen.
    """
    if not hasattr(model, "cv_results_"):
        raise ValueError("score_by_k needs a fitted KNeighborsClassifierCV or KNeighborsRegressorCV.")
    ax, results, entries = _axes(ax), model.cv_results_, []
    ks, means = results["param_n_neighbors"], results["mean_test_score"]
    errors = results["std_test_score"] / np.sqrt(max(1, model.n_splits_ - 1))
    rules = [params.get("weights", model.weights) for params in results["params"]]
    for rule in dict.fromkeys(rules):
        chosen = sorted((at for at, each in enumerate(rules) if each == rule), key=ks.__getitem__)
        (line,) = ax.plot(ks[chosen], means[chosen], marker=".")
        ax.fill_between(
            ks[chosen], (means - errors)[chosen], (means + errors)[chosen], color=line.get_color(), alpha=0.15, lw=0
        )
        entries.append((line, getattr(rule, "__name__", rule or "uniform")))
    (ring,) = ax.plot(model.n_neighbors_, model.best_score_, "ko", markersize=11, fillstyle="none")
    _legend(ax, [*entries, (ring, f"best: k = {model.n_neighbors_}")])
    default = "accuracy" if hasattr(model, "classes_") else "R²"
    ax.set(xlabel="neighbours, k", ylabel=_text(getattr(model.scoring, "__name__", model.scoring or default)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


class _Scene:
    """A model's training rows, in the colours of their classes or targets."""

    def __init__(self, model: Any, ax: Any) -> None:
        self.model = model = getattr(model, "best_estimator_", model)
        model._check_fitted()
        if not hasattr(model, "_sample_weight") or model.metric == "precomputed":
            raise ValueError("This plot needs a classifier or a regressor that was fitted on features.")
        self.rows, self.is_classifier = model._fit_X, hasattr(model, "classes_")
        if model.outputs_2d_ if self.is_classifier else model._targets.row_shape not in ((), (1,)):
            raise ValueError("This plot needs a model with one output.")
        size, self.ax = model.n_samples_fit_, _axes(ax)
        self.drawn = np.sort(np.random.default_rng(0).choice(size, min(size, _MOST_ROWS), replace=False))
        if self.is_classifier:
            self.classes = model._outputs[0].classes
            self.values, count = model._outputs[0].at(np.arange(size)), len(self.classes)
            palette = plt.get_cmap("tab10" if count <= 10 else "tab20")
            self.colours = {
                "cmap": ListedColormap([palette(at % 20) for at in range(count)]),
                "vmin": -0.5,
                "vmax": count - 0.5,
            }
        else:
            self.values = to_host(model._targets.whole).ravel()
            self.colours = {"cmap": "viridis", "vmin": self.values.min(), "vmax": self.values.max()}

    def points(self, ids: np.ndarray) -> np.ndarray:
        if is_scipy(self.rows):
            return self.rows[ids].toarray()
        return ops.as_float64(to_host(ops.take(self.rows, self.model._index._kind.adopt(ids))))

    def finish(self, dots: Any, names: list[Any] | None, extra: list[tuple[Any, str]]) -> None:
        names = names or list(getattr(self.model, "feature_names_in_", ("feature 0", "feature 1")))
        self.ax.set(xlabel=_text(names[0]), ylabel=_text(names[1]))
        if not self.is_classifier:
            self.ax.figure.colorbar(plt.cm.ScalarMappable(dots.norm, dots.cmap), ax=self.ax, label="target")
        elif len(self.classes) <= _MOST_CLASSES:
            marks = (plt.Line2D([], [], marker="o", ls="", color=dots.cmap(at)) for at in range(len(self.classes)))
            extra = [*zip(marks, self.classes.tolist(), strict=True), *extra]
        if extra:
            _legend(self.ax, extra)


def decision_regions(model: Any, ax: Any = None, *, resolution: int = 300) -> Any:
    """Colour the plane by what a model of two features predicts there, under its training rows."""
    if getattr(model, "n_features_in_", 2) != 2:
        raise ValueError(
            f"decision_regions needs a model of 2 features, but this one has {model.n_features_in_}. Fit on two."
        )
    scene = _Scene(model, ax)
    points = scene.points(scene.drawn)
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1.0)
    across, up = np.linspace(low - margin, high + margin, resolution).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    values = to_host(scene.model.predict(scene.model._index._kind.dense.adopt(grid))).reshape(resolution, resolution)
    if scene.is_classifier:  # an outlier's label, which is no class, stays blank
        values = np.where(np.isin(values, scene.classes), np.searchsorted(scene.classes, values), np.nan)
    extent = (across[0], across[-1], up[0], up[-1])
    scene.ax.imshow(
        values, origin="lower", extent=extent, aspect="auto", interpolation="nearest", alpha=0.3, **scene.colours
    )
    dots = scene.ax.scatter(
        *points.T, c=scene.values[scene.drawn], s=18, edgecolors="white", linewidths=0.4, **scene.colours
    )
    scene.finish(dots, None, [])
    return scene.ax


def neighbors(model: Any, query: Any, ax: Any = None) -> Any:
    """Draw one query, the k rows that decided its prediction, numbered by rank, and the other rows faintly.

    With more than two features, the picture shows the two principal components of the rows, after any ``scale=``.
    """
    if not hasattr(model, "kneighbors"):
        raise ValueError("This plot needs a model that decides by its k nearest neighbours.")
    scene = _Scene(model, ax)
    model, kind = scene.model, scene.model._index._kind.dense
    intake.check_columns(query, model._index._columns, "query")
    asked = ops.as_float64(np.atleast_2d(query.toarray() if is_scipy(query) else to_host(query)))
    if len(asked) != 1:
        raise ValueError(f"query must be one row; got {len(asked)}.")
    ids, predicted = (
        to_host(model.kneighbors(kind.adopt(asked)).indices)[0],
        to_host(model.predict(kind.adopt(asked))).item(),
    )
    others, near, names = scene.points(scene.drawn[: max(2, 2**24 // asked.size)]), scene.points(ids), None
    if asked.size != 2:
        weights = model._index._recipe.metric.weights
        centre, weights = others.mean(axis=0), 1.0 if weights is None else weights
        axes = np.linalg.svd((others - centre) * weights, full_matrices=False)[2][:2]
        axes = np.pad(axes, ((0, 2 - len(axes)), (0, 0))).T
        others, near, asked = ((side - centre) * weights @ axes for side in (others, near, asked))
        names = ["first principal component", "second principal component"]
    scene.ax.scatter(
        *others.T, c=scene.values[scene.drawn[: len(others)]], s=12, alpha=0.3, linewidths=0, **scene.colours
    )
    for rank, point in enumerate(near, 1):
        scene.ax.plot(*np.stack([asked[0], point]).T, color="0.4", linewidth=0.7, zorder=2)
        if len(near) <= 20:
            scene.ax.annotate(str(rank), point, xytext=(5, 4), textcoords="offset points", fontsize="small")
    dots = scene.ax.scatter(*near.T, c=scene.values[ids], s=50, edgecolors="black", zorder=3, **scene.colours)
    (star,) = scene.ax.plot(*asked[0], "k*", markersize=14, zorder=4)
    # Close in on the neighbours, which would otherwise be a speck among many rows.
    reach = np.maximum(3 * abs(near - asked).max(axis=0), 0.02 * np.ptp(others, axis=0))
    for limit, middle, half in zip((scene.ax.set_xlim, scene.ax.set_ylim), asked[0], reach, strict=True):
        limit(middle - (half or 1), middle + (half or 1))
    scene.ax.set_title(f"predicted: {_text(predicted) if scene.is_classifier else format(predicted, '.4g')}")
    scene.finish(dots, names, [(star, "query")])
    return scene.ax
