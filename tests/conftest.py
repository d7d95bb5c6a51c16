import numpy as np
import pytest
from backends import BACKENDS

import knn_xp
from knn_xp.search import plan
from knn_xp.search.tiles import Job


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="fail, rather than skip, where a GPU backend is missing")


@pytest.fixture(params=BACKENDS, ids=str)
def xp(request):
    """Each backend in turn, with its kernels in force."""
    backend = request.param
    if not backend.is_present:
        (pytest.fail if request.config.getoption("--gpu") else pytest.skip)(f"{backend} needs a GPU")
    with knn_xp.config(kernels=backend.kernels):
        yield backend


@pytest.fixture
def screened(monkeypatch):
    """Have small inputs take the screen that large ones do."""
    monkeypatch.setattr(plan, "_times", lambda *args: (1e12, 1e9))
    monkeypatch.setattr(Job, "is_brief", lambda *args: False)


@pytest.fixture(params=["planned", "screened"])
def method(request):
    """The planner's own choice, and then the screen."""
    if request.param == "screened":
        request.getfixturevalue("screened")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
