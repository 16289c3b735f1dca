"""Holds linear algebra to one thread: the matrices are small, so more threads only wait for each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, and only one that is loaded can be limited.
from threadpoolctl import LibController, ThreadpoolController


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Unlike ``threadpool_limits``, this costs only microseconds, so the latency path can use it."""
    threaded = [(library, count) for library in _libraries() if (count := library.get_num_threads() or 1) > 1]
    for library, _ in threaded:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, count in threaded:
            library.set_num_threads(count)
