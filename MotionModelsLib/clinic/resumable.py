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
