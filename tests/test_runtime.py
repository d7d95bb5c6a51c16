"""Settings, plans, threads, forks, pickles and imports."""

import ast
import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import array_api_strict as strict
import numpy as np
import oracle
import pytest
import threadpoolctl
import torch

import knn_xp
from knn_xp.arrays.kinds import restore_kind
from knn_xp.kernels import portable

SOURCE = Path(knn_xp.__file__).parent


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_config_nests_and_restores():
    before = knn_xp.get_config()
    with knn_xp.config(n_threads=3), knn_xp.config(working_memory=9):
        assert (knn_xp.get_config().n_threads, knn_xp.get_config().working_memory) == (3, 9)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(knn_xp.get_config).result().n_threads == before.n_threads
    assert knn_xp.get_config() == before


def test_set_config_reaches_other_threads():
    knn_xp.set_config(n_threads=5)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(knn_xp.get_config).result().n_threads == 5
    finally:
        knn_xp.set_config(n_threads=None)


@pytest.mark.parametrize("bad", [{"kernels": "fast"}, {"n_threads": 0}, {"working_memory": -1}, {"threads": 2}])
def test_bad_settings_change_nothing(bad):
    before = knn_xp.get_config()
    with pytest.raises(ValueError, match=next(iter(bad))):
        knn_xp.set_config(**bad)
    assert knn_xp.get_config() == before


def test_explain(rng):
    X = rng.standard_normal((50_000, 16), dtype=np.float32)
    large = knn_xp.Index(X).explain(X[:1000], 5)
    assert (large.algorithm, large.method, large.kernel) == ("brute", "screen and refine", "numba")
    assert large.precision in ("int8", "int16")
    assert all(word in str(large) for word in ("kernel", "precision", "tiles", "why"))
    assert knn_xp.Index(X[:20]).explain(X[:2], 5).method == "direct differences"
    assert "do not run on" in knn_xp.Index(strict.asarray(X)).explain(k=5).why
    with knn_xp.config(kernels="portable"):
        assert knn_xp.Index(X).explain(k=5).precision == "float32"


def test_a_kernel_asked_for_by_name_raises_where_it_cannot_run():
    with knn_xp.config(kernels="numba"), pytest.raises(ValueError, match="do not run on array_api_strict"):
        knn_xp.kneighbors(strict.eye(3), 1)


@pytest.mark.uninterpreted
def test_eight_threads_on_one_index(xp, screened, rng):
    X = rng.standard_normal((3000, 8))
    index, blas = knn_xp.Index(xp(X)), threadpoolctl.threadpool_info()

    def search(start):
        with knn_xp.config(kernels=xp.kernels):
            return index.search(xp(X[start : start + 40]), 4)

    with ThreadPoolExecutor(8) as pool:
        for start, found in enumerate(pool.map(search, range(16))):
            xp.compare(found, oracle.search(X, 4, X[start : start + 40]))
    assert threadpoolctl.threadpool_info() == blas


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kernels", ["portable", "numba"])
def test_search_fork_search(kernels):
    code = f"""
import os, numpy as np, knn_xp
knn_xp.set_config(kernels={kernels!r}, n_threads=2)
index = knn_xp.Index(np.random.default_rng(0).random((8000, 8)))
before = index.search(k=3).indices
if not (child := os.fork()):
    os._exit(int((index.search(k=3).indices != before).any()))
print(os.waitpid(child, 0)[1], (index.search(k=3).indices == before).all())
"""
    assert python(code) == "0 True"


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_and_pickles(xp, rng, clone):
    X, y = rng.standard_normal((60, 3)), np.arange(60) % 3
    xp.compare(clone(knn_xp.Index(xp(X))).search(k=2), oracle.search(X, 2))
    model = knn_xp.KNeighborsClassifier(scale="standard", class_weight="balanced").fit(xp(X), xp(y))
    np.testing.assert_array_equal(*(xp.host(each.predict(xp(X))) for each in (model, clone(model))))
    scaler = knn_xp.StandardScaler().fit(xp(X))
    np.testing.assert_array_equal(*(xp.host(each.transform(xp(X))) for each in (scaler, clone(scaler))))


def test_a_pickle_opens_without_its_device_or_library(xp, rng, tmp_path):
    X, y = rng.standard_normal((60, 3)), np.arange(60) % 3
    model = knn_xp.KNeighborsClassifier(scale="minmax").fit(xp(X), xp(y))
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    code = f"""
import pickle, sys
import knn_xp.estimators
sys.modules.update(dict.fromkeys(["torch", "cupy", "array_api_strict"]))
model, X = pickle.load(open({str(tmp_path / "model")!r}, "rb"))
sys.modules = {{name: module for name, module in sys.modules.items() if module}}
print(model.predict(X).tolist())
"""
    assert python(code, CUDA_VISIBLE_DEVICES="") == str(xp.host(model.predict(xp(X))).tolist())


def test_a_missing_gpu_becomes_the_cpu():
    assert restore_kind("torch", "cuda:99").device == torch.device("cpu")


def test_small_jobs_load_nothing_heavy():
    code = """
import sys, numpy as np, knn_xp
knn_xp.kneighbors(np.random.default_rng(0).random((1797, 64)), 5)
print(sorted({"numba", "sklearn", "torch", "scipy"} & set(sys.modules)))
"""
    assert python(code) == "[]"


DIRECT_SEARCH = """
import numpy as np, knn_xp
knn_xp.set_config(kernels="numba")
from knn_xp.kernels.cpu.scanning import scan
print(knn_xp.kneighbors([[0], [1], [3]], 1).indices.ravel().tolist(), len(scan.stats.cache_hits))
"""


def test_compiled_code_is_cached(tmp_path):
    assert [python(DIRECT_SEARCH, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["[1, 0, 1] 0", "[1, 0, 1] 1"]


def test_kernels_run_where_no_folder_is_writable():
    read_only = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError
tempfile.TemporaryFile = refuse  # how Numba tries each folder
"""
    assert python(read_only + DIRECT_SEARCH) == "[1, 0, 1] 0"


LAYERS = [
    "plot",
    "storage",
    "estimators",
    "voting",
    "scaling",
    "search",
    "kernels",
    "metrics",
    "arrays",
    "progress",
    "settings",
    "threads",
]


@pytest.mark.parametrize(
    "path", sorted(set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}), ids=lambda path: path.name
)
def test_imports_point_down(path):
    parts = path.relative_to(SOURCE).with_suffix("").parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == len(parts):
            for target in [node.module] if node.module else [alias.name for alias in node.names]:
                assert LAYERS.index(target.split(".")[0]) > LAYERS.index(parts[0])
        if isinstance(node, ast.Import) and parts[0] not in ("arrays", "kernels"):
            assert not {alias.name for alias in node.names} & {"torch", "cupy"}


@pytest.mark.parametrize(
    ("wanted", "is_terminal", "shown"),
    [(None, False, False), (None, True, True), (False, True, False), (True, False, True)],
)
def test_the_progress_bar(monkeypatch, capsys, wanted, is_terminal, shown):
    monkeypatch.setattr("knn_xp.progress.DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with knn_xp.config(progress=wanted):
        knn_xp.kneighbors(np.eye(90), 1)
    assert ("/90" in capsys.readouterr().err) == shown


def test_an_interrupt_stops_the_other_threads_and_leaves_the_model(monkeypatch, rng):
    X, calls, block_keys = rng.random((4000, 3)), [], portable.block_keys
    index = knn_xp.Index(X, "canberra")

    def interrupted(*args):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return block_keys(*args)

    monkeypatch.setattr(portable, "block_keys", interrupted)
    with knn_xp.config(kernels="portable", n_threads=2):
        with pytest.raises(KeyboardInterrupt):
            index.search(k=1)
        assert len(calls) < 40
        assert index.search(X[:50], 1).indices.ravel().tolist() == list(range(50))
