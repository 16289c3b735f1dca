"""Saving and restoring the working state of an online calculation."""

from typing import ClassVar

import numpy as np

from ..geometry import Array


class Resumable:
    """A class whose changing attributes, named in ``STATE``, are arrays or plain numbers."""

    STATE: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Array]:
        """A copy of the working state."""
        return {name: np.array(getattr(self, name)) for name in self.STATE}

    def restore(self, state: dict[str, Array]) -> None:
        """Carry on from :meth:`state`."""
        for name in self.STATE:
            setattr(self, name, np.array(state[name]) if state[name].ndim else state[name].item())


def nest(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The arrays under names that set them apart from other parts' arrays."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The arrays that :func:`nest` put under a prefix."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
