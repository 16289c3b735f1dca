"""Live tracking in a child process, for a host that must never wait, such as Slicer.

::

    engine = Engine(Phantom(), options, out)
    ...  # on a timer:
    state = engine.poll()
    if state is not None:
        show(state)
"""

from ...link.endpoint import Endpoint
from .handle import Engine
from .sources import Files, Phantom, Pushed, Source
from .state import EngineState, Phase

__all__ = ["Endpoint", "Engine", "EngineState", "Files", "Phantom", "Phase", "Pushed", "Source"]
