"""The Fashion-MNIST test set, from Debian's dataset-fashion-mnist, has one right answer."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import knn_xp

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def _read(name, offset):
    return np.frombuffer(gzip.decompress((FOLDER / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset)


@pytest.mark.skipif(not FOLDER.exists(), reason="needs the dataset-fashion-mnist package")
def test_8554_are_right(xp):
    if xp.kernels != "numba" and not xp.on_gpu:
        pytest.skip("too slow without tuned kernels")
    X, Q = (xp(_read(f"{part}-images-idx3", 16).reshape(-1, 784)) for part in ("train", "t10k"))
    predicted = knn_xp.KNeighborsClassifier(5).fit(X, xp(_read("train-labels-idx1", 8))).predict(Q)
    assert np.count_nonzero(xp.host(predicted) == _read("t10k-labels-idx1", 8)) == 8554
