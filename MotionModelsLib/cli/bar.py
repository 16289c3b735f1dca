"""A progress bar on the standard error stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def progress_bar(title: str, unit: str = "slice") -> Iterator[Callable[[int, int], None]]:
    """A function of the steps done and in all. The bar appears at its first call, wherever a resumed run stands."""
    bars: list[tqdm] = []

    def show(done: int, total: int) -> None:
        if not bars:
            bars.append(tqdm(desc=title, unit=unit, initial=done, total=total, mininterval=0.5))
        bars[0].update(done - bars[0].n)

    try:
        yield show
    finally:
        for bar in bars:
            bar.close()
