"""Time one contender, in a process of its own so that no other library's threads or memory get in its way."""

import ctypes
import re
import time
from pathlib import Path

import datasets
import numpy as np
from contenders import CONTENDERS

#: The queries whose neighbours are checked.
CHECKED = 200
_STATUS = Path("/proc/self/status")


def _resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", _STATUS.read_text())[1]) / 1024


def _with_peak(job):
    """Also return the MiB that `job` adds to the process at its peak. Only Linux tells."""
    if not _STATUS.exists():
        return job(), None
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory that the process still holds would hide the job's
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    return job(), round(_resident("VmHWM") - before, 1)


def _job(contender, case):
    X, Q, y = datasets.load(case.data, case.rows, case.queries, case.features)
    X, Q = contender.convert(X), contender.convert(Q)
    if case.task == "build + search":
        return lambda: contender.build(X, case)(Q)
    if case.task == "search":
        search = contender.build(X, case)
        return lambda: search(Q)
    model = contender.classifier(case.k).fit(X, y)
    return (lambda: model.fit(X, y)) if case.task == "fit" else (lambda: model.predict(Q))


def measure(name, cases):
    """Return, for each case, the best seconds, the peak MiB, and the first queries' neighbours."""
    results = []
    for case in cases:
        job, times = _job(CONTENDERS[name], case), []
        if not results:
            job()  # imports, compiles and starts threads
        while len(times) < 2 or (sum(times) < 0.6 and len(times) < 200):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
        found, peak = _with_peak(job)
        results.append((min(times), peak, np.asarray(found[:CHECKED]) if "search" in case.task else None))
    return results


def share_wrong(case, answers):
    """For each answer, the share of queries with a row that lies beyond their true k-th distance."""
    from scipy.spatial.distance import cdist

    X, Q, _ = datasets.load(case.data, case.rows, case.queries, case.features)
    Q = Q[:CHECKED]
    blocks = (cdist(Q, X[at : at + 512]) for at in range(0, len(X), 512))
    least = np.full((len(Q), case.k), np.inf)
    for block in blocks:
        least = np.partition(np.hstack([least, block]), case.k - 1, axis=1)[:, : case.k]
    limits = least.max(axis=1) * (1 + 1e-12)
    return [
        float(np.mean([cdist(q[None], X[ids]).max() > limit for q, ids, limit in zip(Q, found, limits, strict=True)]))
        for found in answers
    ]
