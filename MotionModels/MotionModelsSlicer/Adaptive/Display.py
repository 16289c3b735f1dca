"""Shows the engine's states in ordinary nodes: a transform, the slice, the reference, two tables and a plot."""

import time

import numpy as np
import slicer

from MotionModelsLib.geometry import Array, Image
from MotionModelsLib.workflows.engine import EngineState

from .. import Nodes, Views
from ..Nodes import GATE_ATTRIBUTE, STATUS_ATTRIBUTE, Node
from .Settings import Outputs, Settings

TABLE_PERIOD_S = 0.1
_TRACE_COLUMNS = ("Time (s)", "Breathing (mm)", "Drift (mm)")


class Display:
    """The nodes of one run. ``anatomy`` is the volume to show; without one, the learnt reference is shown."""

    def __init__(self, settings: Settings, outputs: Outputs, anatomy: Node) -> None:
        self._settings, self._outputs, self._anatomy = settings, outputs, anatomy
        self._slice: Node = None
        self._brightest = -np.inf
        self._shown = self._tablesShown = EngineState()
        self._tablesDue, self._forecasts = 0.0, bool(settings.aheadMs)
        self._texts: dict[str, tuple[str, ...]] = {}
        with slicer.util.NodeModify(outputs.node()):  # so that the panel refreshes once
            self._addNodes()
        self._transform.SetAttribute(STATUS_ATTRIBUTE, self._shown.status)
        self._transform.SetAndObserveTransformNodeID(None)  # out of playback
        for node in filter(None, [anatomy, *settings.targets]):
            Nodes.placeUnder(node, self._transform)
        Views.show(anatomy, fit=True)

    def _addNodes(self) -> None:
        scene, outputs = slicer.mrmlScene, self._outputs
        outputs.anatomy = self._anatomy
        self._transform = outputs.transform = outputs.transform or Nodes.addMotion(scene, "Live motion")
        self._table = outputs.table = outputs.table or scene.AddNewNodeByClass("vtkMRMLTableNode", "Live targets")
        self._trace = outputs.trace = outputs.trace or scene.AddNewNodeByClass("vtkMRMLTableNode", "Breathing trace")
        self._showTables(self._shown)
        if outputs.chart is None:
            outputs.chart = _addChart(self._trace)
            slicer.modules.plots.logic().ShowChartInLayout(outputs.chart)

    def show(self, state: EngineState) -> None:
        """Bring the nodes up to a state. The transform goes first; the tables follow at a slower pace."""
        self._transform.SetAttribute(STATUS_ATTRIBUTE, state.status)
        self._transform.SetAttribute(GATE_ATTRIBUTE, "open" if state.gate_open else "closed")
        if state.frame != self._shown.frame:
            if state.field is not None:
                Nodes.setField(self._transform, state.field)
            if state.slice is not None:
                self._showSlice(state.slice)
        if state.reference is not None:
            self._showReference(state.reference)
        self._shown = state

    def catchUp(self) -> None:
        """Update the tables if they are due, or at once if a target's status has changed."""
        state, now = self._shown, time.perf_counter()
        urgent = state.target_status != self._tablesShown.target_status
        if state is not self._tablesShown and (urgent or now >= self._tablesDue):
            self._showTables(state)
            self._tablesShown, self._tablesDue = state, now + TABLE_PERIOD_S

    def _showSlice(self, image: Image) -> None:
        first = self._slice is None
        if first:
            self._slice = self._outputs.currentSlice or Nodes.addVolume(slicer.mrmlScene, "Live slice", image)
            self._outputs.currentSlice = self._slice
        if first or self._shown.calibration < 1:  # the first planes of a sweep may hold little but air
            self._windowFor(image)
        Nodes.setImage(self._slice, image)
        if first:
            Views.show(self._anatomy or self._slice, self._slice if self._anatomy else None, fit=not self._anatomy)
        if self._settings.followSlices:
            Views.follow(self._slice)

    def _windowFor(self, image: Image) -> None:
        if (brightness := float(image.array.mean())) > self._brightest:
            self._brightest = brightness
            Nodes.setWindow(self._slice, image)

    def _showReference(self, image: Image) -> None:
        node = self._outputs.learntReference
        if node is None:
            node = self._outputs.learntReference = Nodes.addVolume(slicer.mrmlScene, "Learnt reference", image)
            Nodes.placeUnder(node, self._transform)
        elif node is not self._settings.reference:  # chosen as the exhale volume, it has become an input
            Nodes.setImage(node, image)
        if self._anatomy is None:
            self._anatomy = self._outputs.anatomy = node
            Nodes.setWindow(node, image)
            Views.show(node, self._slice, fit=True)

    def _showTables(self, state: EngineState) -> None:
        count = len(state.labels)

        def axes(prefix: str, positions: Array | None) -> dict[str, Array]:
            values = np.full((count, 3), np.nan) if positions is None else positions
            return {f"{prefix}{axis} (mm)": values[:, n] for n, axis in enumerate("RAS")}

        before, self._texts = self._texts, {"Target": state.labels, "Status": state.target_status}
        columns: dict[str, Array | tuple[str, ...] | None] = {
            **{name: None if texts == before.get(name) else texts for name, texts in self._texts.items()},
            **axes("", state.positions),
            "95% radius (mm)": np.full(count, np.nan) if state.radii is None else state.radii,
            **(axes("Forecast ", state.forecast) if self._forecasts else {}),
        }
        Nodes.setColumns(self._table, columns)
        trace = np.empty((0, 3)) if state.trace is None else state.trace.reshape(-1, 3)
        trace = np.nan_to_num(trace[np.isfinite(trace[:, 1])])
        Nodes.setColumns(self._trace, dict(zip(_TRACE_COLUMNS, trace.T, strict=True)))


def _addChart(trace: Node) -> Node:
    chart = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotChartNode", "Breathing plot")
    chart.SetXAxisTitle(_TRACE_COLUMNS[0])
    chart.SetYAxisTitle("mm")
    for column, color in zip(_TRACE_COLUMNS[1:], [(0.1, 0.4, 0.75), (0.85, 0.4, 0.1)], strict=True):
        series = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", column)
        series.SetAndObserveTableNodeID(trace.GetID())
        series.SetXColumnName(_TRACE_COLUMNS[0])
        series.SetYColumnName(column)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleNone)
        series.SetColor(*color)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart
