"""Which tuned code this process has loaded, and when more is worth the wait."""

from collections.abc import Hashable

import numpy as np

from .. import kernels
from ..kernels.protocol import Kernel

#: A job whose portable search takes this many nanoseconds is worth waiting for tuned code. So are smaller jobs that
#: have lost as many between them, if that code only has to be loaded; or the second number, if it has to be compiled.
LARGE, LONG = 15 * 10**6, 2 * 10**9


def numba_needs(method: str, by_radius: bool = False, variant: Hashable = False) -> Hashable:
    """Name the code for one of Numba's methods. Each `variant` of it compiles afresh."""
    return "numba", method, by_radius, variant


class History:
    def __init__(self) -> None:
        #: Names the tuned code that costs no more wait. None stands for the portable kernels.
        self.loaded: set[Hashable] = {None}
        #: The nanoseconds that jobs have lost, since the last wait, by not waiting.
        self.lost = 0.0
        self.has_numba = False

    def note(self, kernel: Kernel, needs: Hashable, loss: float) -> None:
        """Record a job that is about to run."""
        self.lost += loss
        if needs not in self.loaded:
            if kernel.NAME == "numba":  # every job checks its values, so that loop loads with the first
                kernel.sift(np.ones((8, 8)), slice(0, 8), None)
                self.has_numba = True
            self.loaded.add(needs)
            self.lost = 0.0

    def is_due(self, kernel: str, method: str) -> bool:
        """Whether small jobs have lost enough to wait for a kernel's method."""
        return self.lost >= LONG or (
            self.lost >= LARGE and kernel == "numba" and kernels.load(kernel).is_cached(method)
        )

    @property
    def state(self) -> Hashable:
        """Changes when the same job would be planned otherwise."""
        return len(self.loaded), self.lost >= LARGE, self.lost >= LONG


HISTORY = History()
