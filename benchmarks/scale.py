"""Figures that have no peer: memory, files, Dask, voting and a cold start. Writes scale.md. Needs Linux."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from measure import best_time, with_peak
from run import RESULTS, free_blas

import knn_xp

MIB = 2**20


def _rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 128), dtype=np.float32)


def _timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _search_time(index, Q):
    index.search(Q[:1000], 10)
    return _timed(lambda: index.search(Q, 10))


def in_memory(folder):
    X, Q = _rows(1_000_000), _rows(50_000, 1)
    index = knn_xp.Index(X)
    base = best_time(lambda: index.search(Q[:5000], 10), 0)
    seconds, peak = with_peak(lambda: _timed(lambda: index.search(Q, 10)))
    tenth = knn_xp.Index(X[:100_000])
    yield "1,000,000 x 128, 50,000 queries, k=10", f"{seconds:.1f} s, and {peak:.0f} MiB beyond the index"
    yield (
        "that over a tenth of the queries; of the rows",
        f"{seconds / base:.1f}x; {seconds / _timed(lambda: tenth.search(Q, 10)):.1f}x",
    )
    knn_xp.save(index, folder / "index.npz")
    opening = best_time(lambda: knn_xp.load(folder / "index.npz", mmap=True))
    first = _timed(lambda: knn_xp.load(folder / "index.npz", mmap=True).search(Q[:1], 10))
    yield "`load(mmap=True)` of that index; with its first query", f"{opening * 1e3:.1f} ms; {first * 1e3:.0f} ms"
    adding = _timed(lambda: [index.remove(index.add(Q[at : at + 2])[:1]) for at in range(0, 4000, 2)]) / 2000
    yield "adding two rows to it and removing one", f"{adding * 1e6:.0f} µs"
    model = knn_xp.KNeighborsClassifier(10).fit(X[:100_000], np.arange(100_000) % 10)
    whole, votes = best_time(lambda: model.predict(Q), 0), np.random.default_rng(0).integers(10, size=(len(Q), 10))
    voting = best_time(
        lambda: model.classes_[knn_xp.voting.winners(model._outputs[0].at(votes * 9999), None, 10, "smallest")]
    )
    yield "voting and labels, as a share of `predict` on 100,000 x 128", f"{voting / whole:.1%}"


def beyond_memory(folder):
    """The process may hold 512 MiB of its own, and the file starts outside the page cache."""
    path, Q = folder / "rows.npy", _rows(16_384, 1)
    np.save(path, np.concatenate([_rows(1 << 18, seed) for seed in range(2, 18)]))
    held = _search_time(knn_xp.Index(np.load(path)), Q)
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    resource.setrlimit(resource.RLIMIT_DATA, (512 * MIB, resource.RLIM_INFINITY))
    with knn_xp.config(working_memory=256):
        mapped = knn_xp.Index(np.load(path, mmap_mode="r"))
        seconds, peak = with_peak(lambda: _timed(lambda: mapped.search(Q, 10)))
    work = "a 2 GiB memory map, under a 512 MiB `RLIMIT_DATA` and a 256 MiB budget, 16,384 queries"
    yield work, f"{held / seconds:.0%} of the rate in memory, adding {peak:.0f} MiB"


def on_workers(folder):
    import dask.array as da
    from distributed import Client

    Q, seconds = _rows(8000, 1), []
    for workers in (1, 2):
        with Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
            index = knn_xp.Index(
                da.random.default_rng(0).standard_normal((1_000_000, 128), chunks=(500_000, -1), dtype="f4")
            )
            seconds.append(best_time(lambda index=index: index.search(Q, 10), 0))
    yield (
        "two one-core Dask workers, 1,000,000 x 128, 8,000 queries",
        f"{seconds[0] / seconds[1] / 2:.0%} of twice one worker's rate",
    )


_COLD = """
import time, numpy as np
X = np.random.default_rng(0).random((100_000, 128), dtype=np.float32)
marks = [time.perf_counter()]
import knn_xp
marks.append(time.perf_counter())
for rows, queries in ((X[:1000], X[:10]), (X, X[:2000]), (X[:, :3], None)):
    knn_xp.kneighbors(rows, 10, queries)
    marks.append(time.perf_counter())
print("; ".join(f"{seconds:.3g} s" for seconds in np.diff(marks).round(3)))
"""


def cold_start(folder):
    for cache in ("no cached kernels", "cached kernels"):
        done = subprocess.check_output([sys.executable, "-c", _COLD], env=os.environ | {"NUMBA_CACHE_DIR": str(folder)})
        yield f"a new process with {cache}: import; a small search; a large one; a tree", done.decode().strip()


def _figures(measure):
    with tempfile.TemporaryDirectory() as folder:
        return list(measure(Path(folder)))


if __name__ == "__main__":
    free_blas()
    lines = ["| work | figure |", "|---|---|"]
    for measure in (in_memory, beyond_memory, on_workers, cold_start):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            lines += [f"| {work} | {figure} |" for work, figure in pool.submit(_figures, measure).result()]
        print(lines[-1], flush=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / "scale.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
