"""Reading the entries of a saved model or population."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError


@contextmanager
def stored(path: Path | str) -> Iterator[None]:
    """Turns a missing or misshapen entry of an archive into a message that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the file is damaged: {error}") from error
