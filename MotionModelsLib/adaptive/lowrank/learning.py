"""The learning cycle, as work that pauses every few milliseconds so that slices can be served in between."""

from collections.abc import Generator, Sequence
from typing import TypeVar

import numpy as np

from . import contrast, dynamics
from .fitting import improve
from .model import Model
from .modes import FREE
from .plane import Plane, Residuals, exhale_weights
from .weighing import Weighing

Result = TypeVar("Result")
Steps = Generator[float, None, Result]
"""Each pause gives the work done since the last, counted from array sizes in units of about a millisecond."""

FIRST_CYCLES = 8
"""The cycles of calibration. The first few fit the main mode to optical flow, and the next few seed the others."""
_FLOW_CYCLES, _MAIN_CYCLES, _UNSOWN_CYCLES = 2, 3, 5
_SEEDING_SLICES = 230
_FEWEST_FOR_DYNAMICS = 20
_REMEASURED = 150  # slices a cycle
_FRESH = 6  # new slices of a plane that are worth a new appearance
_MOST_LEARNT = 0.97  # the given image keeps the rest, which holds the learnt one in its place


def finish(steps: Steps[Result]) -> Result:
    """Do paused work to its end."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


class Learner:
    """Improves a model from its remembered slices. Slices and planes may be added while a cycle is paused."""

    def __init__(self, model: Model) -> None:
        self._model, self._precision, self._turn = model, np.eye(FREE), 0
        self._observed: list[Plane] = []

    def cycle(self) -> Steps[None]:
        """Refresh the priors, refit the weights, take a step on the modes, and measure some slices afresh."""
        model, planes = self._model, [plane for plane in self._model.planes if plane.memories]
        nodes, cells = len(model.modes.values), sum(plane.cell_count for plane in planes)
        if planes != self._observed:
            model.modes.observe(np.concatenate([plane.cells() for plane in planes]))
            self._observed = planes
            yield cells / 1000
        self._refresh_priors(planes)
        yield nodes / 5000
        evidence = []
        for plane in planes:
            evidence.append(Weighing(plane.memories, model.modes_at(plane), self._precision).evidence())
            yield plane.cell_count * (0.6 + 0.03 * len(plane.memories)) / 1000
        for _ in improve(model.modes, evidence, balance=model.inherited is None or len(planes) > 2):
            yield cells / 7000 + nodes / 60000
        for plane in planes:
            Weighing(plane.memories, model.modes_at(plane), self._precision)
            yield plane.cell_count * (0.4 + 0.015 * len(plane.memories)) / 1000
        model.cycles += 1
        if model.inherited is not None or model.cycles > _FLOW_CYCLES:
            yield from self._remeasure(planes)

    def _refresh_priors(self, planes: Sequence[Plane]) -> None:
        model, memories = self._model, self._model.memories()
        own = model.inherited is None
        if own and model.cycles:  # keep the first weight at the size that its prior assumes
            size = float(np.clip(np.sqrt(np.mean([memory.weights[0] ** 2 for memory in memories])), 0.3, 3.0))
            model.modes.rescale_first(size)
            for memory in memories:
                memory.weights[0] /= size
        sowing = not own or model.cycles >= _UNSOWN_CYCLES
        evidence = np.concatenate([plane.evidence() for plane in planes])
        model.modes.refresh(evidence, exhale_weights(memories, 0.3), model.cycles if sowing else None)
        if len(memories) >= _FEWEST_FOR_DYNAMICS and (not own or model.cycles >= _MAIN_CYCLES):
            seeding = own and (model.cycles <= _UNSOWN_CYCLES or model.taught < _SEEDING_SLICES)
            self._precision = dynamics.expect(memories, seeding=seeding)

    def _remeasure(self, planes: Sequence[Plane]) -> Steps[None]:
        """Linearise afresh the slices of the planes whose turn it is, and learn those planes' appearance."""
        left = _REMEASURED
        for _ in planes:
            plane, self._turn = planes[self._turn % len(planes)], self._turn + 1
            residuals = Residuals(plane) if plane.fresh >= _FRESH and self._model.cycles >= _UNSOWN_CYCLES else None
            modes = self._model.modes_at(plane)
            for memory in list(plane.memories):
                measured = plane.measure(memory, (modes @ memory.weights).T)
                if residuals:
                    residuals.add(*measured)
                yield 0.1 + memory.features.size / 22000
            if residuals:
                self._learn_appearance(plane, residuals)
                yield plane.given.size / (3000 if self._model.other_contrast else 8000)
            if (left := left - len(plane.memories)) <= 0:
                return

    def _learn_appearance(self, plane: Plane, residuals: Residuals) -> None:
        """Move towards the motion-compensated mean of the slices, without letting it leave the reference's place."""
        mean, count = plane.features.corrected(plane.rest_pixels, residuals.mean()), len(plane.memories)
        if self._model.other_contrast:
            mean = contrast.realigned(plane.grid, plane.given, mean)
        else:
            mean = plane.given + (mean - plane.given) * min(count / (count + 2), _MOST_LEARNT)
        self._model.anatomy.learn(plane.grid, mean)
        self._model.build_slab(plane)
        plane.fresh = 0
