import datetime
import json
import os
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import StratifiedKFold

import knn_xp
from knn_xp.kernels import cpu

X, Q = np.split(np.random.default_rng(0).standard_normal((90, 3)), [80])
Y = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)
MODELS = {
    "classifier": lambda: knn_xp.KNeighborsClassifier(scale="standard", weights="distance", class_weight={0: 2.0}),
    "regressor": lambda: knn_xp.KNeighborsRegressor(metric="mahalanobis", metric_params={"VI": np.eye(3) + 0.5}),
    "radius classifier": lambda: knn_xp.RadiusNeighborsClassifier(0.7, outlier_label="most_frequent", p=np.inf),
    "radius regressor": lambda: knn_xp.RadiusNeighborsRegressor(3.0, metric="cosine", scale="minmax"),
    "selector": lambda: knn_xp.KNeighborsClassifierCV(range(1, 4), StratifiedKFold(2), weights=["uniform", "distance"]),
    "outliers": lambda: knn_xp.LocalOutlierFactor(5, novelty=True),
    "neighbours": lambda: knn_xp.NearestNeighbors(p=3, metric_params={"w": [1, 2, 0]}),
    "transformer": lambda: knn_xp.KNeighborsTransformer(),
    "standard scaler": lambda: knn_xp.StandardScaler(),
    "range scaler": lambda: knn_xp.MinMaxScaler((-1, 1)),
}
FIXTURES = Path(__file__).parent / "files" / "format-1"


def answer(model, queries, host=np.asarray):
    name = next(
        name
        for name in ("predict_proba", "decision_function", "predict", "transform", "kneighbors", "search")
        if hasattr(model, name)
    )
    result = getattr(model, name)(queries)
    return result.toarray() if sparse.issparse(result) else host(result[1] if isinstance(result, tuple) else result)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.mark.parametrize("name", MODELS)
def test_saved_on_one_backend_and_loaded_on_another(xp, path, name):
    with knn_xp.config(kernels="auto"):
        model = MODELS[name]().fit(xp(X), xp(Y))
        expected = answer(model, xp(Q), xp.host)
        knn_xp.save(model, path)
        loaded = knn_xp.load(path)
        assert repr(loaded) == repr(model)
        np.testing.assert_array_equal(answer(loaded, Q), expected)
        knn_xp.save(loaded, path)
        np.testing.assert_array_equal(answer(knn_xp.load(path, like=xp([0])), xp(Q), xp.host), expected)


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*.npz")), ids=lambda file: file.stem)
@pytest.mark.parametrize("mmap", [False, True])
def test_files_of_format_1_open(file, mmap):
    expected = json.loads((FIXTURES / "answers.json").read_text())
    np.testing.assert_allclose(
        answer(knn_xp.load(file, mmap=mmap), expected["queries"]), expected[file.stem], rtol=1e-12
    )


@pytest.mark.parametrize("rows", [X, X > 0, sparse.csr_array(X), torch.asarray(X).bfloat16()], ids=str.split("a b c d"))
def test_a_changed_index(path, rows):
    index = knn_xp.Index(rows, "manhattan")
    index.add(Q)
    index.remove([0, 7, 89])
    knn_xp.save(index, path)
    loaded = knn_xp.load(path)
    for ours, theirs in zip(loaded.search(k=4), index.search(k=4), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    loaded.remove(1)
    assert (loaded.add(Q[:1]).tolist(), len(loaded)) == ([90], 87)


@pytest.mark.parametrize(
    "labels",
    [
        ["ä\n", '$b"', "\U0001f600"],
        np.array(["a\0", "b", ""], object),
        np.array(["a", "b", "c"], "T"),
        [b"\xff", b"b", b"c"],
        [True, False, True],
        np.array([2**63 + 1, 0, 5], np.uint64),
        np.array(["2020", "2021", "2022"], "M8[D]"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    ],
)
def test_labels_and_names_come_back(path, labels):
    frame = pd.DataFrame(np.eye(3), columns=["é", "__class__", '"'])
    model = knn_xp.KNeighborsClassifier(1).fit(frame, labels)
    knn_xp.save(model, path)
    loaded = knn_xp.load(path)
    assert loaded.feature_names_in_.tolist() == list(frame)
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame.iloc[:, ::-1])


def test_unfitted_growing_and_precomputed_models(path):
    def again(model):
        knn_xp.save(model, path)
        return knn_xp.load(path)

    model = again(
        again(knn_xp.KNeighborsRegressor(scale="standard")).partial_fit(X[:9], Y[:9]).partial_fit(X[9:30], Y[9:30])
    )
    whole = knn_xp.KNeighborsRegressor(scale="standard").fit(X, Y)
    np.testing.assert_array_equal(model.partial_fit(X[30:], Y[30:]).predict(Q), whole.predict(Q))
    np.testing.assert_allclose(again(knn_xp.StandardScaler().fit(X[:9])).partial_fit(X[9:]).var_, X.var(axis=0))
    for distances in (cdist(X, X), knn_xp.kneighbors_graph(X, 6, mode="distance")):
        model = again(knn_xp.KNeighborsRegressor(metric="precomputed").fit(distances, Y))
        np.testing.assert_array_equal(model.predict(cdist(Q, X)), knn_xp.KNeighborsRegressor().fit(X, Y).predict(Q))


@pytest.mark.parametrize(
    ("d", "metric"), [(3, "euclidean"), (40, "euclidean"), (40, "inner_product"), (40, "manhattan")]
)
@pytest.mark.parametrize("mmap", [False, True])
def test_a_large_index_is_not_encoded_again(monkeypatch, rng, path, d, metric, mmap):
    rows = rng.standard_normal((4_300_000 // d, d), dtype=np.float32)
    index = knn_xp.Index(rows, metric)
    expected = index.search(rows[:300], 4)
    knn_xp.save(index, path)
    blank, build = cpu.blank_codes, cpu.build_tree
    monkeypatch.setattr(
        cpu, "build_tree", lambda metric, rows, *rest: build(metric, rows, *rest) if len(rows) < 9999 else None
    )
    monkeypatch.setattr(
        cpu, "blank_codes", lambda precision, ids, d: blank(precision, ids, d) if len(ids) <= 512 else None
    )
    tracemalloc.start()
    loaded = knn_xp.load(path, mmap=mmap)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 2**20) == mmap
    knn_xp.save(loaded, path)  # over the very file that it maps
    with knn_xp.config(working_memory=8):
        for each in (loaded, knn_xp.load(path, mmap=mmap)):
            np.testing.assert_array_equal(each.search(rows[:300], 4), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: knn_xp.Index(X, lambda a, b: 0), "Index.metric is a callable"),
        (lambda: knn_xp.KNeighborsClassifier(weights=np.exp).fit(X, Y), "KNeighborsClassifier.weights is a callable"),
        (lambda: X, "of type ndarray"),
    ],
)
def test_what_cannot_be_stored_is_refused_first(path, make, message):
    with pytest.raises(TypeError, match=message):
        knn_xp.save(make(), path)
    assert not list(path.parent.iterdir())


def test_a_full_disk_leaves_the_old_file(monkeypatch, path):
    knn_xp.save(knn_xp.Index(X), path)
    path.chmod(0o600)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            knn_xp.save(knn_xp.Index(Q), path)
    assert (list(path.parent.iterdir()), len(knn_xp.load(path))) == ([path], 80)
    knn_xp.save(knn_xp.Index(Q), path)
    assert (path.stat().st_mode & 0o777, len(knn_xp.load(path))) == (0o600, 10)


def test_numpy_can_read_the_file(path):
    knn_xp.save(knn_xp.Index(X), path)
    with np.load(path) as arrays:
        np.testing.assert_array_equal(arrays["0"], X)


def test_any_damage_is_noticed_or_harmless(path):
    model = knn_xp.KNeighborsClassifier(1, scale="minmax").fit(X[:4], Y[:4])
    knn_xp.save(model, path)
    good, refused = path.read_bytes(), 0
    versions = [good[:at] for at in range(0, len(good), 97)]
    versions += [good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :] for at in range(0, len(good), 3)]
    for version in versions:
        path.write_bytes(version)
        try:
            loaded = knn_xp.load(path)
        except ValueError as error:
            refused += str(error).startswith(f"Cannot load {path}")
        else:
            np.testing.assert_array_equal(loaded.kneighbors(Q, 3), model.kneighbors(Q, 3))
    assert refused > len(versions) // 2


def _rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(*change))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: _rewritten(path, (b'"format": 1', b'"format": 2')), "format 2.*Upgrade"),
        (lambda path: _rewritten(path, (b"(80, 3), }          ", b"(800000000000, 3), }")), "size belies"),
        (lambda path: _rewritten(path, (b"<f8", b"|O8")), "claims to be object"),
        (lambda path: np.savez(path, X), "without knn_xp's header"),
        (lambda path: path.write_bytes(pickle.dumps(X)), "not a file from knn_xp.save"),
    ],
)
def test_foreign_newer_and_false_files(path, spoil, message, mmap):
    knn_xp.save(knn_xp.Index(X), path)
    spoil(path)
    with pytest.raises(ValueError, match=message):
        knn_xp.load(path, mmap=mmap)
