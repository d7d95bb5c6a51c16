import os
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from backends import BACKENDS
from forcing import preferring

import knn_xp

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="fail, rather than skip, where a GPU backend is missing")


@pytest.fixture(params=BACKENDS, ids=str)
def xp(request, monkeypatch):
    """Each backend in turn, with its kernels in force."""
    backend = request.param
    if not backend.is_present:
        (pytest.fail if backend.on_gpu and request.config.getoption("--gpu") else pytest.skip)(f"{backend} is missing")
    if backend.is_interpreted:  # the interpreter's time goes by the program
        if request.node.get_closest_marker("uninterpreted"):
            pytest.skip("too much for Triton's interpreter")
        monkeypatch.setattr("knn_xp.kernels.cuda.rows.VALUES", 1 << 16)
    with knn_xp.config(kernels=backend.kernels):
        yield backend


@pytest.fixture
def screened():
    """Have small inputs take the screen that large ones do."""
    with preferring("screen"):
        yield


@pytest.fixture(params=["planned", "screen", "skim"])
def method(request):
    """The planner's own choice, and then each kind of screen."""
    if request.param == "skim" and str(request.node.callspec.params.get("xp")) not in ("None", "numpy-cpu-numba"):
        pytest.skip("only Numba's kernels skim")
    with nullcontext() if request.param == "planned" else preferring(request.param):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
