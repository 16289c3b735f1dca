"""Holds linear algebra to one thread: the matrices are small, so more threads only wait for each other."""

import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, and only one that is loaded can be limited.
from threadpoolctl import threadpool_limits


def one_blas_thread() -> threadpool_limits:
    """A context manager for the work of a tracker."""
    return threadpool_limits(1, "blas")
