"""The kinds of work. Each takes a contender, a case and its data, and returns what to time, or None if it cannot."""

import tempfile
from importlib import import_module
from pathlib import Path

_FOLDER = tempfile.TemporaryDirectory()


def _search(contender, case, X, Q, y):
    search = contender.build(X, case)
    return search and (lambda: search(Q))


def _build_and_search(contender, case, X, Q, y):
    return contender.build(X[: max(100, case.k + 1)], case) and (lambda: contender.build(X, case)(Q))


def _model(contender, name, *args, **params):
    """A peer gets all the cores, which knn_xp takes by default."""
    jobs = {"n_jobs": -1} if contender.module.startswith("sklearn") else {}
    return getattr(import_module(contender.estimators), name)(*args, **params, **jobs)


def _fit(contender, case, X, Q, y):
    return lambda: import_module(contender.estimators).KNeighborsClassifier(case.k).fit(X, y)


def _predict(contender, case, X, Q, y):
    model = _fit(contender, case, X, Q, y)()
    return lambda: model.predict(Q)


def _fit_and_predict(contender, case, X, Q, y):
    return lambda: _model(contender, "KNeighborsClassifier", n_neighbors=case.k).fit(X, y).predict(Q)


def _graph(contender, case, X, Q, y):
    return lambda: _model(contender, "NearestNeighbors", n_neighbors=case.k).fit(X).kneighbors_graph(mode="distance")


def _outlier_factor(contender, case, X, Q, y):
    return lambda: _model(contender, "LocalOutlierFactor", case.k).fit_predict(X)


def _choose_k(contender, case, X, Q, y):
    from sklearn.model_selection import GridSearchCV

    counts = range(1, case.k + 1)
    if contender.module == "knn_xp":
        return lambda: _model(contender, "KNeighborsClassifierCV", counts).fit(X, y)
    return lambda: GridSearchCV(_model(contender, "KNeighborsClassifier"), {"n_neighbors": counts}).fit(X, y)


def _files(contender, X):
    library, path = import_module(contender.module), str(Path(_FOLDER.name) / "index")
    if contender.module == "knn_xp":
        index = library.Index(X)
        return lambda: library.save(index, path), lambda: library.load(path)
    index = library.IndexFlatL2(X.shape[1])
    index.add(X)
    return lambda: library.write_index(index, path), lambda: library.read_index(path)


def _load(contender, case, X, Q, y):
    save, load = _files(contender, X)
    save()
    return load


TASKS = {
    "build + search": _build_and_search,
    "radius": _build_and_search,
    "search": _search,
    "fit": _fit,
    "predict": _predict,
    "fit + predict": _fit_and_predict,
    "graph": _graph,
    "outlier factor": _outlier_factor,
    "choose k": _choose_k,
    "save": lambda contender, case, X, Q, y: _files(contender, X)[0],
    "load": _load,
}
