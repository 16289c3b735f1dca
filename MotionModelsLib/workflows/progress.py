"""How a long job on slices tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[int, int], object]
"""Called with the numbers of steps done and in all."""


def silent(done: int, total: int) -> None:
    """The progress that nobody watches."""
