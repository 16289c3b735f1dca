"""Slice views drawn by Slicer's own pipeline and displayable managers, off screen."""

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

MANAGERS = ("MarkupsDisplayableManager", "SegmentationsDisplayableManager2D", "TransformsDisplayableManager2D")


def _window(width, height):
    window = vtk.vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetSize(width, height)
    return window


def _pixels(window):
    window.Render()
    shot = vtk.vtkWindowToImageFilter()
    shot.SetInput(window)
    shot.ReadFrontBufferOff()
    shot.Update()
    width, height = window.GetSize()
    return numpy_support.vtk_to_numpy(shot.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3).copy()


def render(desktop, name, size=256, *, field_mm=None, targets=True):
    """A view as RGB ``[y, x]`` with y upwards, and the RAS position of each pixel."""
    logic = desktop.views[name]
    view = logic.GetSliceNode()
    logic.ResizeSliceNode(size, size)
    if field_mm:
        view.SetFieldOfView(field_mm, field_mm, 1)
    window, renderer, interactor = _window(size, size), vtk.vtkRenderer(), vtk.vtkRenderWindowInteractor()
    window.AddRenderer(renderer)
    interactor.SetRenderWindow(window)
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    factory.SetMRMLApplicationLogic(desktop.host.application)
    group = slicer.vtkMRMLDisplayableManagerGroup()
    if targets:
        for manager in (f"vtkMRML{name}" for name in MANAGERS):
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        group.Initialize(factory, renderer)
        group.SetMRMLDisplayableNode(view)
    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    mapper.SetInputConnection(logic.GetImageDataConnection())
    actor.SetMapper(mapper)
    actor.GetProperty().SetDisplayLocationToBackground()
    renderer.AddViewProp(actor)
    pixels = _pixels(window)
    group.SetMRMLDisplayableNode(None)
    window.Finalize()
    y, x = np.mgrid[:size, :size]
    toRas = slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())
    return pixels, np.stack([x, y, 0 * x], -1) @ toRas[:3, :3].T + toRas[:3, 3]


def renderChart(chartNode, size):
    """A plot node's series in VTK's chart, which Slicer's plot view also uses."""
    chart, actor, renderer = vtk.vtkChartXY(), vtk.vtkContextActor(), vtk.vtkRenderer()
    for index in range(chartNode.GetNumberOfPlotSeriesNodes()):
        series, line = chartNode.GetNthPlotSeriesNode(index), chart.AddPlot(vtk.vtkChart.LINE)
        line.SetInputData(series.GetTableNode().GetTable(), series.GetXColumnName(), series.GetYColumnName())
        line.SetColorF(*series.GetColor())
        line.SetWidth(series.GetLineWidth())
    chart.GetAxis(vtk.vtkAxis.BOTTOM).SetTitle(chartNode.GetXAxisTitle())
    chart.GetAxis(vtk.vtkAxis.LEFT).SetTitle(chartNode.GetYAxisTitle())
    chart.SetShowLegend(chartNode.GetLegendVisibility())
    chart.GetLegend().SetInline(False)
    chart.GetLegend().SetHorizontalAlignment(vtk.vtkChartLegend.CENTER)
    actor.GetScene().AddItem(chart)
    renderer.SetBackground(1, 1, 1)
    renderer.AddActor(actor)
    window = _window(size, size)
    window.AddRenderer(renderer)
    window.Render()
    pixels = _pixels(window)
    window.Finalize()
    return pixels
