"""Runs many independent steps: in parallel through joblib, cached on disk, with progress and cancellation."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np

from .. import __version__
from ..errors import InputError
from ..geometry import Array
from ..io.archive import read_archive, write_archive

Arrays = dict[str, Array]
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how many of its steps are done, and how many it has."""

T = TypeVar("T")
_KIND = "cached-step"


class Cancelled(KeyboardInterrupt):
    """The caller asked to stop. Every finished step is in the cache."""


def digest(*parts: object) -> str:
    """A cache key that depends on this release, on arrays' bytes and on the ``repr`` of anything else."""
    total = hashlib.sha256(__version__.encode())
    for part in parts:
        total.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return total.hexdigest()[:32]


def _attempt(function: Callable[..., T], index: int, arguments: Sequence[Any]) -> tuple[int, T | InputError]:
    try:
        return index, function(*arguments)
    except InputError as error:
        return index, error


@dataclass
class Jobs:
    """``workers`` threads (-1 for one a core), unless ``joblib.parallel_config`` names a backend such as Dask.

    Only the caller touches ``cache``. Once ``cancelled`` returns true no step starts, and :class:`Cancelled` follows.
    """

    cache: Path | None = None
    workers: int = -1
    progress: Progress = lambda stage, done, total: None
    cancelled: Callable[[], bool] = lambda: False
    _used: set[str] = field(default_factory=set, init=False, repr=False)

    def map(self, stage: str, function: Callable[..., T], arguments: Sequence[Sequence[Any]]) -> list[T]:
        """``function(*each)`` for each of the arguments."""
        results = dict(self._run(stage, function, dict(enumerate(arguments)), 0))
        return [results[index] for index in range(len(arguments))]

    def cached(
        self, stage: str, function: Callable[..., Arrays], arguments: Sequence[Sequence[Any]], keys: Sequence[str]
    ) -> list[Arrays]:
        """As :meth:`map`, but a step whose key has been seen before is read from the cache."""
        self._used.update(keys)
        results = {index: found for index, key in enumerate(keys) if (found := self._load(key)) is not None}
        missing = {index: each for index, each in enumerate(arguments) if index not in results}
        for index, result in self._run(stage, function, missing, len(results)):
            results[index] = result
            if self.cache:
                write_archive(self.cache / f"{keys[index]}.step", _KIND, {}, result)
        return [results[index] for index in range(len(arguments))]

    def with_cache(self, cache: Path) -> "Jobs":
        """The same settings with another cache."""
        return replace(self, cache=cache)

    def has(self, key: str) -> bool:
        """Whether the cache holds this step."""
        return self.cache is not None and (self.cache / f"{key}.step").is_file()

    def prune(self) -> None:
        """Delete the cached steps that this object was never asked for."""
        for file in self.cache.glob("*.step") if self.cache else ():
            if re.fullmatch(r"(\.partial-.*)?[0-9a-f]{32}", file.stem) and file.stem not in self._used:
                file.unlink()

    def _load(self, key: str) -> Arrays | None:
        if self.cache:
            with suppress(InputError):  # absent or damaged: the step runs again
                return read_archive(self.cache / f"{key}.step", _KIND).arrays
        return None

    def _run(
        self, stage: str, function: Callable[..., T], steps: dict[int, Sequence[Any]], done: int
    ) -> Iterator[tuple[int, T]]:
        """Yields results as they finish. After an error or a cancellation, it still yields those under way."""
        total, errors = done + len(steps), list[InputError]()
        self.progress(stage, done, total)
        calls = (
            joblib.delayed(_attempt)(function, *step) for step in steps.items() if not (errors or self.cancelled())
        )
        for index, result in self._execute(calls):
            if isinstance(result, InputError):
                errors.append(result)
                continue
            yield index, result
            done += 1
            self.progress(stage, done, total)
        if errors:
            raise errors[0]
        if self.cancelled():
            raise Cancelled

    def _execute(self, calls: Iterator[Any]) -> Iterator[Any]:
        if self.workers == 1:  # plain calls, so that steps nested in another's worker stay there
            yield from (function(*arguments) for function, arguments, _ in calls)
            return
        parallel = joblib.Parallel(
            self.workers, prefer="threads", return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs"
        )
        yield from parallel(calls)
