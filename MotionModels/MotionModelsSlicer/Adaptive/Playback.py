"""Keeps the last trusted estimates of a run, and turns them into sequences under a browser."""

from collections import deque

import slicer

from MotionModelsLib.geometry import Image, PullField
from MotionModelsLib.workflows.engine import EngineState

from .. import Nodes
from ..Jobs import Pause, Steps
from .Settings import Outputs

MAX_BYTES = 512 * 2**20


class Playback:
    """At most ``frames`` moments and :data:`MAX_BYTES`. No node is touched until :meth:`publish`."""

    def __init__(self, frames: int) -> None:
        self._moments: deque[tuple[float, PullField, Image]] = deque(maxlen=frames)

    def keep(self, state: EngineState) -> None:
        """Add a state's estimate if it is new and trusted, dropping the oldest to make room."""
        if state.status != "ok" or state.field is None or state.slice is None:
            return
        if self._moments and Nodes.indexValue(state.time_s) == Nodes.indexValue(self._moments[-1][0]):
            return
        if self._moments and state.time_s < self._moments[-1][0]:  # the source has restarted its clock
            self._moments.clear()
        self._moments.append((state.time_s, state.field, state.slice))
        while len(self._moments) > max(MAX_BYTES // (state.field.vectors.nbytes + state.slice.array.nbytes), 1):
            self._moments.popleft()

    def publish(self, outputs: Outputs) -> Steps[None]:
        """Replace the scene's recording with this one, unless this is empty."""
        if not self._moments:
            return
        scene = slicer.mrmlScene
        if outputs.browser:
            Nodes.removeBrowser(outputs.browser)
        if outputs.playedTransform is None:
            outputs.playedTransform = Nodes.addMotion(scene, "Recorded motion", Nodes.PLAYED_MOTION)
        if outputs.playedSlice is None:
            outputs.playedSlice = Nodes.addVolume(scene, "Recorded slice", self._moments[-1][2])
        if outputs.currentSlice:
            outputs.playedSlice.GetDisplayNode().CopyContent(outputs.currentSlice.GetDisplayNode())
        fields, slices = Nodes.addSequence(scene, "Motion recording"), Nodes.addSequence(scene, "Slice recording")
        while self._moments:
            yield Pause(0, "making the recording")
            time_s, field, image = self._moments.popleft()
            Nodes.appendField(fields, time_s, field)
            Nodes.appendImage(slices, time_s, image)
        pairs = [(fields, outputs.playedTransform), (slices, outputs.playedSlice)]
        outputs.browser = Nodes.addBrowser(scene, "AdaptiveMotion recording", pairs)
