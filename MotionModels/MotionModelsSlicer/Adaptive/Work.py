"""The steps of AdaptiveMotion's actions. Unlike the logic and the panel, these need the engine's packages."""

from .Preparation import addPhantom
from .Results import accumulate, export, loadResult
from .Run import Run

__all__ = ["Run", "accumulate", "addPhantom", "export", "loadResult"]
