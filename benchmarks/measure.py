"""Time one contender, in a process of its own so that no other library's threads or memory get in its way."""

import ctypes
import re
import time
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import datasets
import numpy as np
from contenders import CONTENDERS, metric_of
from tasks import TASKS

#: The queries whose neighbours are checked.
CHECKED = 100
_STATUS = Path("/proc/self/status")


def _resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", _STATUS.read_text())[1]) / 1024


def with_peak(job):
    """Also return the MiB that `job` adds to the process at its peak. Only Linux tells."""
    if not _STATUS.exists():
        return job(), None
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory that the process still holds would hide the job's
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    return job(), round(_resident("VmHWM") - before, 1)


def _job(contender, case):
    X, Q, y = datasets.load(case)
    X, Q = contender.convert(X), None if Q is None else contender.convert(Q)
    job = TASKS[case.task](contender, case, X, Q, contender.convert(y) if contender.on_gpu else y)
    if job is None or not contender.on_gpu:
        return job
    return lambda: (job(), import_module("torch").cuda.synchronize())[0]


def _with_gpu_peak(job):
    """Only torch's allocator keeps a peak, and it serves knn_xp for CuPy arrays too."""
    cuda = import_module("torch").cuda
    cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated()
    return job(), round((cuda.max_memory_allocated() - before) / 2**20, 1) or None


def _on_host(found):
    found = found[1] if isinstance(found, tuple) else found
    found = found[:CHECKED]
    return found.get() if hasattr(found, "get") else np.asarray(found.cpu() if hasattr(found, "cpu") else found)


def best_time(job, seconds=0.5):
    """Return the least time of two runs or more."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < seconds and len(times) < 200):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(name, cases):
    """Return, for each case, the best seconds, the peak MiB, and the first queries' neighbours; or None."""
    warnings.simplefilter("ignore")
    results, contender = [], CONTENDERS[name]
    for case in cases:
        if (job := _job(contender, case)) is None:
            results.append(None)
            continue
        if not results:
            _job(contender, replace(case, rows=min(case.rows, 20_000)))()  # imports, compiles and starts threads
        start = time.perf_counter()
        found, peak = _with_gpu_peak(job) if contender.on_gpu else with_peak(job)
        seconds = time.perf_counter() - start
        if seconds < 0.8 or name.startswith("knn_xp"):  # the first run of a kind may have compiled
            seconds = min(seconds, best_time(job, 0.15))
        if name.startswith("knn_xp"):
            peak = with_peak(job)[1]
        is_checked = "search" in case.task and case.data != "TF-IDF"
        results.append((seconds, peak, _on_host(found) if is_checked else None))
    return results


def _distances(case, Q, X):
    Q, X = Q.astype(np.float64), X.astype(np.float64)
    if case.metric == "inner_product":
        return -Q @ X.T
    if case.metric == "haversine":
        return import_module("sklearn.metrics.pairwise").haversine_distances(Q, X)
    how = {"metric": "cityblock"} if case.metric == "manhattan" else metric_of(case)
    return import_module("scipy.spatial.distance").cdist(Q, X, **how)


def share_wrong(case, answers):
    """For each answer, the share of queries with a row that lies beyond their true k-th distance."""
    X, Q, _ = datasets.load(case)
    count, k = min(CHECKED, max(10, 2**29 // X.size)), case.k + (Q is None)
    Q, step = (X if Q is None else Q)[:count], max(512, 2**15 // X.shape[1])
    least = np.full((len(Q), k), np.inf)
    for at in range(0, len(X), step):
        least = np.partition(np.hstack([least, _distances(case, Q, X[at : at + step])]), k - 1, axis=1)[:, :k]
    limits = least.max(axis=1) + 1e-12 * abs(least.max(axis=1))
    return [
        float(
            np.mean(
                [
                    _distances(case, q[None], X[ids]).max() > limit
                    for q, ids, limit in zip(Q, found, limits, strict=False)
                ]
            )
        )
        for found in answers
    ]
