import atexit
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

slicer = pytest.importorskip("slicer", reason="slicer-core is not installed")
sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[2] / "MotionModels")]

import standin  # noqa: E402
import vtk  # noqa: E402

from MotionModelsSlicer.Scene import VIEWS  # noqa: E402

_OBLIQUE_VIEW = "invalid orientation preset name: Reformat"  # Slicer says so of any scene with an oblique view
DESKTOP = standin.Desktop(Path(tempfile.mkdtemp(prefix="slicer-standin-")))
atexit.register(shutil.rmtree, DESKTOP.folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def desktop(tmp_path, monkeypatch):
    """An empty scene. What Slicer would only log (an error in a slot, an observer or VTK) fails the test."""
    raised, log = [], vtk.vtkStringOutputWindow()
    vtk.vtkOutputWindow.SetInstance(log)
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    DESKTOP.folder, DESKTOP.user = tmp_path, standin.User()
    for name, view in DESKTOP.views.items():
        view.GetSliceNode().SetOrientation(VIEWS[name])
    yield DESKTOP
    DESKTOP.quit()
    DESKTOP.scene.Clear()
    if raised:
        raise raised[0]
    reports = [report for report in log.GetOutput().split("ERROR")[1:] if _OBLIQUE_VIEW not in report]
    assert not reports, "ERROR".join(["", *reports])


@pytest.fixture
def adaptive():
    return slicer.util.getModuleWidget("AdaptiveMotion")


@pytest.fixture
def population():
    return slicer.util.getModuleWidget("PopulationMotion")


@pytest.fixture(scope="session")
def scan():
    from MotionModelsLib.phantoms.scanner import ScanSettings, simulate

    return simulate(ScanSettings.small())
