"""Compile, for a GPU that need not be there, every Triton launch that some searches make. Prints one line for each.

Triton's own launch path runs, with a stand-in for the driver, so arguments are specialised just as on that GPU.
"""

import json
import sys
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from knn_xp.kernels import cuda
from knn_xp.metrics import make_metric
from knn_xp.search.corpus import Corpus
from knn_xp.search.tiles import Job

capability, shared_memory = map(int, sys.argv[1:3])
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
launch, compiled = JITFunction.run, {}


def compile_only(kernel, *args, grid, warmup, **options):
    binary = launch(kernel, *args, grid=grid, warmup=True, **options)
    compiled[binary.hash] = binary


def exercise(n, m, d, dtype, metric, weighted=False):
    """Call each kernel as a search does. Nothing runs, so the results mean nothing."""
    X, Q, ids = torch.ones((n, d), dtype=dtype), torch.ones((m, d), dtype=dtype), torch.zeros((m, 7), dtype=torch.int64)
    chosen, ones = make_metric(metric), torch.ones(d, dtype=torch.float64)
    chosen = type(chosen)(weights=ones, centre=ones, factors=ones) if weighted else chosen
    corpus, job = Corpus(X, chosen), Job(cuda, 3, 1, 1 << 28, True)
    cuda.table_keys(chosen, Q, X, ids, 0)
    cuda.pair_keys(chosen, Q, X, ids[0, 1:], ids[0, :-1], 0)
    cuda.block_keys(chosen, Q, X, 0)
    for precision in cuda.precisions(None, chosen, d) if d < 1000 else ():
        codes, probes, radius = corpus.codes(job, precision), corpus.encode(job, precision, Q), torch.ones(m)
        held = (torch.zeros(m, dtype=torch.int32), torch.zeros((m, n), dtype=torch.int32), torch.zeros((m, n)))
        cuda.screen(corpus.spatial, probes, codes, slice(0, len(codes.norms)), 128, 3).collect(
            radius, cuda.Survivors(*held), 0
        )
        slim, out = cuda._slim(chosen, codes), torch.zeros((m, n), dtype=torch.uint8)
        cuda.marks.near[(1,)](
            cuda._arrays(probes), cuda._arrays(codes), radius, ids[0], out, n, 9, *slim, **cuda._FUSED
        )
    if metric in ("euclidean", "manhattan") and d <= 32:
        cuda.tree_nearest(chosen, cuda.build_tree(chosen, X, None, 4, 1), Q, 10, 1, 0)


with patch.object(JITFunction, "run", compile_only), patch.object(cuda, "_shared_memory", lambda _: shared_memory):
    exercise(1000, 200, 128, torch.float32, "euclidean")
    before = len(compiled)
    for n, m in ((1024, 1), (777, 16), (5000, 129)):
        exercise(n, m, 128, torch.float32, "euclidean")
    recompiled = len(compiled) - before
    exercise(300, 200, 1, torch.bool, "euclidean", weighted=True)
    exercise(300, 200, 30, torch.bfloat16, "cosine")
    exercise(300, 200, 50, torch.int64, "inner_product")
    exercise(300, 200, 200, torch.float16, "cosine", weighted=True)
    exercise(300, 200, 784, torch.uint8, "euclidean")
    exercise(300, 200, 5, torch.float64, "manhattan")
    exercise(300, 200, 128, torch.float32, "chebyshev")
    exercise(300, 200, 4100, torch.float32, "chebyshev")

kernels = [
    {"name": binary.name, "shared": binary.metadata.shared, "mma": "mma" in ptx, "fused": "fma.rn.f64" in ptx}
    for binary in compiled.values()
    for ptx in [binary.asm["ptx"]]
]
print(json.dumps({"recompiled": recompiled, "kernels": kernels}))
