"""Turns the first Ctrl-C into a request to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_interrupt(stop: Callable[[], object], *others: signal.Signals) -> Iterator[None]:
    """The first Ctrl-C, or the first of the ``others``, calls ``stop`` in its handler. A second acts as usual."""
    main = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, *others) if main}
    usual = {number: handler for number, handler in usual.items() if handler is not None}  # a host's own, set in C

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def interrupted(*_: object) -> None:
        restore()
        stop()

    for number in usual:
        signal.signal(number, interrupted)
    try:
        yield
    finally:
        restore()
