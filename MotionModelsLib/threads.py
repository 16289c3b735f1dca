"""Holds linear algebra to one thread: the matrices are small, so more threads only wait for each other."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, and only one that is loaded can be limited.
from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """A context manager that is cheap enough to enter for every slice."""
    return _controller().limit(limits=1, user_api="blas")
