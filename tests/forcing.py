"""Have small inputs take the methods that large ones do."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from knn_xp.search import copies, costs
from knn_xp.search.tiles import Job

METHODS = ("screen", "direct", "skim", "tree")


@contextmanager
def preferring(method, narrow=True):
    """Make one method seem the fastest wherever it can run, and the others follow in the order of `METHODS`."""
    with ExitStack() as stack:
        for rank, name in enumerate(sorted(METHODS, key=lambda name: name != method), 1):
            stack.enter_context(patch.object(costs, name, lambda *args, rank=rank: costs.Estimate(0, rank * 1e7)))
        stack.enter_context(patch.object(costs, "prefers_wide", lambda *args: not narrow))
        stack.enter_context(patch.object(Job, "is_brief", lambda *args: False))
        if narrow:  # copies are then met by the screen, rather than dropped beforehand
            stack.enter_context(patch.object(copies, "thinned_early", lambda *args: None))
        yield
