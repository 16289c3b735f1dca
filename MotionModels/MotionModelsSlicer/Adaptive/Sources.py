"""Where the slices come from: the engine's own sources, and scene nodes whose images are handed to it."""

import time

import slicer

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Frame
from MotionModelsLib.workflows.engine import Endpoint, Engine, Files, Phantom, Phase, Pushed, Source

from ..Inputs import volumeReader
from ..Logic import absolute
from ..Nodes import Node
from .Settings import Settings

_SECONDS_PER_UNIT = {"s": 1.0, "sec": 1.0, "ms": 1e-3}
_BACKLOG = 8


class Feed:
    """A source that the engine reads by itself."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def supply(self, engine: Engine) -> None:
        """Hand over any slices that are due."""


class VolumeFeed(Feed):
    """Each new image in a volume node, timed by when it is noticed.

    The node is polled, not observed: a writer's first event can come between setting the pixels and their position.
    """

    def __init__(self, node: Node) -> None:
        super().__init__(Pushed())
        self._node, self._start, self._seen = node, time.perf_counter(), self._stamp(node)

    @staticmethod
    def _stamp(node: Node) -> int:
        return node.GetImageData().GetMTime() if node.GetImageData() else 0

    def supply(self, engine: Engine) -> None:
        if (stamp := self._stamp(self._node)) > self._seen:
            self._seen = stamp
            engine.push(Frame(volumeReader(self._node)(), time.perf_counter() - self._start))


class SequenceFeed(Feed):
    """Every item of a volume sequence, at ``speed`` times its own pace, or flat out at speed 0."""

    def __init__(self, sequence: Node, speed: float) -> None:
        super().__init__(Pushed(every_slice=True))
        unit = sequence.GetIndexUnit()
        if sequence.GetIndexType() != sequence.NumericIndex or unit not in _SECONDS_PER_UNIT:
            raise InputError(f"{sequence.GetName()}: the index must be a time in s or ms; its unit is {unit!r}")
        if sequence.GetNumberOfDataNodes() == 0:
            raise InputError(f"{sequence.GetName()}: the sequence is empty")
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)
        self._proxy = browser.GetProxyNode(sequence) if browser else None
        self._sequence, self._scale, self._speed = sequence, _SECONDS_PER_UNIT[unit], speed
        self._next, self._played_s, self._clock = 0, self._time(0), time.perf_counter()

    def _time(self, item: int) -> float:
        return float(self._sequence.GetNthIndexValue(item)) * self._scale

    def supply(self, engine: Engine) -> None:
        before, self._clock = self._clock, time.perf_counter()
        count = self._sequence.GetNumberOfDataNodes()
        if engine.state.phase not in (Phase.WAITING, Phase.RUNNING) or self._next >= count:
            return
        self._played_s += (self._clock - before) * self._speed
        while self._next < count and engine.backlog < _BACKLOG:
            if self._speed and self._time(self._next) > self._played_s:
                return
            image = volumeReader(self._sequence.GetNthDataNode(self._next), self._proxy)()
            engine.push(Frame(image, self._time(self._next)))
            self._next += 1
        if self._next == count:
            engine.finish()


def chosenFeed(settings: Settings) -> Feed:
    """The feed that the settings describe."""
    match settings.source:
        case "scanner":
            return Feed(Endpoint(settings.host.strip(), settings.port, settings.listen))
        case "files":
            series, period_s = settings.series.strip() or None, settings.framePeriodMs / 1000 or None
            return Feed(Files(absolute(settings.slicesPath), settings.speed, series, period_s))
        case "sequence":
            return SequenceFeed(settings.sequence, settings.speed)
        case "volume":
            return VolumeFeed(settings.streamedVolume)
    changes = dict(settings.phantom)
    return Feed(Phantom(settings.speed, changes.pop("small", False), changes))
