"""Makes small traffic come in several slices."""

from unittest.mock import patch

from sim.analysis.sampling import RequestBudget


def limit_slice_size(request_count):
    """Return a context manager in which a slice holds about `request_count` requests."""
    return patch.multiple(RequestBudget, SMALL_SLICE=request_count, LARGE_SLICE=request_count)
