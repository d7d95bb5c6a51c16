import os

import numpy as np
import pytest
import torch
from backends import BACKENDS

import knn_xp
from knn_xp.search import costs
from knn_xp.search.tiles import Job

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
def screened(monkeypatch):
    """Have small inputs take the screen that large ones do."""
    monkeypatch.setattr(costs, "screen", lambda *args: costs.Estimate(0, 1e7))
    monkeypatch.setattr(costs, "direct", lambda *args: costs.Estimate(0, 2e7))
    monkeypatch.setattr(costs, "skim", lambda *args: costs.Estimate(0, 2e7))
    monkeypatch.setattr(costs, "tree", lambda *args: costs.Estimate(0, 3e7))
    monkeypatch.setattr(Job, "is_brief", lambda *args: False)


@pytest.fixture(params=["planned", "screened"])
def method(request):
    """The planner's own choice, and then the screen."""
    if request.param == "screened":
        request.getfixturevalue("screened")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
