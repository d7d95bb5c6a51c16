"""What only GPUs need. The tests that take `xp` also run Triton's kernels: on a GPU, or else in its interpreter."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import oracle
import pytest
import samples
import torch

import knn_xp
from knn_xp.arrays import Kind, gpu, ops


@pytest.fixture
def on_gpu(xp):
    if not xp.on_gpu:
        pytest.skip("needs a GPU")
    return xp


@pytest.mark.parametrize(
    ("capability", "shared_memory"), [(80, 166_912), (90, 232_448), pytest.param(86, 101_376, marks=pytest.mark.large)]
)
def test_every_launch_compiles_and_fits(capability, shared_memory):
    pytest.importorskip("triton")
    script = Path(__file__).parent / "scripts" / "compile_offline.py"
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-W", "error", script, str(capability), str(shared_memory)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["recompiled"] == 0
    assert max(kernel["shared"] for kernel in report["kernels"]) <= shared_memory
    assert {kernel["mma"] for kernel in report["kernels"] if kernel["name"] == "least_marks"} == {True}
    assert {kernel["fused"] for kernel in report["kernels"] if kernel["name"] in ("pair_keys", "nearest")} == {False}


@pytest.mark.parametrize("kind", ["gaussian", "bytes", "cauchy", "clusters", "outliers", "zero rows", "row scales"])
def test_rows_wide_enough_for_int8(xp, screened, rng, kind):
    X, Q = samples.draw(kind, rng, 1100, 35, 70)
    xp.check(X, 3, Q, "cosine" if kind == "zero rows" else "euclidean")


def test_rows_that_take_several_steps_and_tiles(xp, screened, rng):
    X, Q = samples.draw("gaussian", rng, 5000, 130, 300)
    with knn_xp.config(working_memory=0.5 if xp.kernels == "triton" else 16):
        xp.check(X, 1, Q[: 2 if xp.kernels == "triton" else None])
    xp.check(X[:700], 2, Q)


@pytest.mark.parametrize("kind", samples.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_gpu_tiles_and_float16_products_on_the_cpu(screened, monkeypatch, rng, kind, metric):
    monkeypatch.setattr(Kind, "is_gpu", property(lambda kind: kind.library == "torch"))
    monkeypatch.setattr(gpu, "current", lambda *args: nullcontext())
    monkeypatch.setattr(gpu, "synchronize", lambda *args: None)
    monkeypatch.setattr(gpu, "free_memory", lambda *args: 1 << 25)
    X, Q = samples.draw(kind, rng, 3000, 140, 19)
    with knn_xp.config(kernels="portable"):
        index = knn_xp.Index(torch.from_numpy(X), metric)
        assert index.explain(k=5).precision == "float16"
        np.testing.assert_array_equal(index.search(torch.from_numpy(Q), 5).indices, oracle.search(X, 5, Q, metric)[1])


def test_triton_says_why_it_cannot_run():
    with knn_xp.config(kernels="triton"), pytest.raises(ValueError, match="do not run on numpy"):
        knn_xp.kneighbors(np.eye(3), 1)


def test_running_out_is_a_memory_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    with pytest.raises(MemoryError, match="working_memory"), gpu.current("torch", "cuda:0"):
        raise torch.OutOfMemoryError


def test_running_out_leaves_the_index_usable(on_gpu, rng):
    X = rng.standard_normal((400_000, 2), dtype=np.float32)
    index = knn_xp.Index(on_gpu(X))
    with pytest.raises(MemoryError, match="GPU ran out"):
        index.search(k=399_999)
    on_gpu.compare(index.search(on_gpu(X[:9]), 3), oracle.search(X, 3, X[:9]))


def test_queries_made_on_a_side_stream(on_gpu, screened, rng):
    X = rng.standard_normal((20_000, 96), dtype=np.float32)
    rows, library = on_gpu(X), __import__(on_gpu.library)
    index = knn_xp.Index(rows)
    stream = library.cuda.Stream() if on_gpu.library == "torch" else library.cuda.Stream(non_blocking=True)
    with library.cuda.stream(stream) if on_gpu.library == "torch" else stream:
        delay = ops.full((8192, 8192), 0.0, rows.dtype, rows)
        found = index.search(rows[:50] + (delay @ delay)[:50, :96], 4)
        on_gpu.compare(found, oracle.search(X, 4, X[:50]))


def test_strided_rows(on_gpu, screened, rng):
    X = rng.standard_normal((4000, 80), dtype=np.float32)
    step = -2 if on_gpu.library == "cupy" else 2
    found = knn_xp.kneighbors(on_gpu(X)[::step, 1:], 3, on_gpu(X.T).T[:40, 1:])
    on_gpu.compare(found, oracle.search(X[::step, 1:], 3, X[:40, 1:]))


def test_mixed_devices_are_named(on_gpu):
    with pytest.raises(ValueError, match=r"numpy on cpu.*on cuda:0"):
        knn_xp.Index(on_gpu(np.eye(3))).search(np.eye(3), 1)


def test_a_second_gpu(on_gpu, screened, rng):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    X = rng.standard_normal((4000, 80), dtype=np.float32)
    with torch.cuda.device(1) if on_gpu.library == "torch" else __import__("cupy").cuda.Device(1):
        rows = on_gpu(X)
    indices = knn_xp.kneighbors(rows, 3).indices
    assert indices.device == rows.device
    assert indices[:50].tolist() == oracle.search(X, 4, X[:50])[1][:, 1:].tolist()
